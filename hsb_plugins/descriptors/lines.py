from dataclasses import dataclass
from functools import cache
from typing import Annotated

import numpy as np
from pydantic import Field

from hsb_core.toolkit import Array, Levels, blur, halve, kernel, local_maximum, to_planes

_DIRECTIONS = 8
_NEARBY = 3
_Reach = Annotated[int, Field(ge=1, le=64)]


@dataclass(frozen=True)
class Lines:
    """Channels: how much darker and lighter than their surroundings the lines through a pixel are.

    Averaging along a line lifts faint cracks, fibres and legs out of the noise. Segments pool the
    channels of a half-size copy.

    reaches: half of each line's length, in pixels.
    """

    reaches: Annotated[tuple[_Reach, ...], Field(min_length=1, max_length=8)] = (4, 12)

    def describe(self, image: Array, levels: Levels) -> Array:
        return self.pool(self.prepare(image), levels)

    def prepare(self, image: Array) -> Array:
        return self.channels(halve(image[..., 0])[..., None])

    def pool(self, planes: Array, levels: Levels) -> Array:
        return np.concatenate(levels.moments(planes), 1)

    def channels(self, image: Array) -> Array:
        plane = to_planes(image[..., :1])[0]
        out = np.empty((10 + 2 * len(self.reaches), *plane.shape), np.float32)
        detail, noise = out[:2]
        np.subtract(blur(plane, 0.7), blur(plane, 4.0), out=detail)
        np.add(blur(np.abs(detail), 16.0), np.float32(0.004), out=noise)
        detail /= noise
        line_extremes(detail, self.reaches, out[10:])
        # How the shortest lines compare with their neighbours says where a line ends sideways.
        out[2:4] = blur(out[10:12], 2.0)
        np.subtract(out[10:12], out[2:4], out=out[4:6])
        out[6:8] = blur(out[10:12], 8.0)
        np.add(out[10], local_maximum(-out[10], _NEARBY), out=out[8])
        np.subtract(out[11], local_maximum(out[11], _NEARBY), out=out[9])
        return out


def line_extremes(plane: Array, reaches: tuple[int, ...], out: Array | None = None) -> Array:
    """For each reach, the lowest and the highest mean along the lines through each pixel."""
    margin = max(reaches)
    out = np.empty((2 * len(reaches), *plane.shape), np.float32) if out is None else out
    padded = np.zeros((plane.shape[0] + 2 * margin, plane.shape[1] + 2 * margin), np.float32)
    padded[margin:-margin, margin:-margin] = plane
    rows, columns = _offsets(margin)
    _line_extremes(padded, rows * padded.shape[1] + columns, np.array(sorted(reaches)), out)
    return out


@cache
def _offsets(reach: int) -> Array:
    """Rows and columns x directions x steps."""
    angles = np.pi * np.arange(_DIRECTIONS)[:, None] / _DIRECTIONS
    path = np.arange(1, reach + 1)
    return np.round([path * np.sin(angles), path * np.cos(angles)]).astype(np.int64)


@kernel
def _ends(
    flat: Array, start: int, shifts: Array, step: int, reach: int, nothing: Array
) -> tuple[Array, Array]:
    """The pixels one more step ahead and behind, or zeros past the line's reach."""
    if step >= reach:
        return nothing, nothing
    return flat[start + shifts[step] :], flat[start - shifts[step] :]


@kernel
def _line_extremes(padded: Array, paths: Array, reaches: Array, out: Array) -> None:
    """Some rows at a time, as one long row, since short loops spend their time starting."""
    margin, (_, height, width), stride = reaches[-1], out.shape, padded.shape[1]
    flat, band = padded.reshape(-1), 1 + 2048 // stride
    total, nothing = np.empty(band * stride, np.float32), np.zeros(band * stride, np.float32)
    extremes = np.empty((len(out), band * stride), np.float32)
    for top in range(0, height, band):
        rows = min(band, height - top)
        start, count = (top + margin) * stride + margin, (rows - 1) * stride + width
        for channel in range(len(out)):
            for at in range(count):
                extremes[channel, at] = -np.inf if channel % 2 else np.inf
        for direction in range(len(paths)):
            shifts, is_last = paths[direction], direction == len(paths) - 1
            centre, done = flat[start:], 0
            for at in range(count):
                total[at] = centre[at]
            for which in range(len(reaches)):
                reach = reaches[which]
                for step in range(done, reach, 4):  # The loop is bound by its stores.
                    a, b = _ends(flat, start, shifts, step, reach, nothing)
                    c, d = _ends(flat, start, shifts, step + 1, reach, nothing)
                    e, f = _ends(flat, start, shifts, step + 2, reach, nothing)
                    g, h = _ends(flat, start, shifts, step + 3, reach, nothing)
                    for at in range(count):
                        near = total[at] + (a[at] + b[at]) + (c[at] + d[at])
                        total[at] = near + (e[at] + f[at]) + (g[at] + h[at])
                done, share = reach, np.float32(1 / (2 * reach + 1) if is_last else 1)
                darkest, lightest = extremes[2 * which], extremes[2 * which + 1]
                for at in range(count):
                    darkest[at] = min(darkest[at], total[at]) * share
                    lightest[at] = max(lightest[at], total[at]) * share
        for channel in range(len(out)):
            for row in range(rows):
                source, target = extremes[channel, row * stride :], out[channel, top + row]
                for x in range(width):
                    target[x] = source[x]
