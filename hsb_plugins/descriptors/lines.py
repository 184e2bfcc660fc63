from dataclasses import dataclass
from functools import cache
from typing import Annotated

import numpy as np
from pydantic import Field

from hsb_core.toolkit import Array, Levels, blur, halve, kernel, to_planes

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
        _beyond_nearby(out[10], np.float32(1), out[8])
        _beyond_nearby(out[11], np.float32(-1), out[9])
        return out


def line_extremes(plane: Array, reaches: tuple[int, ...], out: Array | None = None) -> Array:
    """For each reach, the lowest and the highest mean along the lines through each pixel."""
    margin = max(reaches)
    out = np.empty((2 * len(reaches), *plane.shape), np.float32) if out is None else out
    padded = np.zeros((plane.shape[0] + 2 * margin, plane.shape[1] + 2 * margin), np.float32)
    padded[margin:-margin, margin:-margin] = plane
    _line_extremes(padded, _offsets(margin), np.array(sorted(reaches)), out)
    return out


@cache
def _offsets(reach: int) -> Array:
    """Rows and columns x steps x directions."""
    angles = np.pi * np.arange(_DIRECTIONS) / _DIRECTIONS
    path = np.arange(1, reach + 1)[:, None]
    return np.round([path * np.sin(angles), path * np.cos(angles)]).astype(np.int64)


@kernel
def _beyond_nearby(plane: Array, sign: float, out: Array) -> None:
    """Each value less the least one nearby; or with a negative sign, less the greatest."""
    height, width = plane.shape
    padded = np.full(width + 2 * _NEARBY, np.inf, np.float32)
    least = padded[_NEARBY : _NEARBY + width]
    for y in range(height):
        for x in range(width):
            least[x] = np.inf
        for row in range(max(y - _NEARBY, 0), min(y + _NEARBY + 1, height)):
            for x in range(width):
                least[x] = min(least[x], sign * plane[row, x])
        for x in range(width):
            lowest = padded[x]
            for step in range(1, 2 * _NEARBY + 1):
                lowest = min(lowest, padded[x + step])
            out[y, x] = plane[y, x] - sign * lowest


@kernel
def _line_extremes(padded: Array, offsets: Array, reaches: Array, out: Array) -> None:
    """Some rows at a time, as one long row, since short loops spend their time starting."""
    margin, (_, height, width), stride = reaches[-1], out.shape, padded.shape[1]
    flat, band = padded.reshape(-1), 1 + 2048 // stride
    total = np.empty(band * stride, np.float32)
    extremes = np.empty((len(out), band * stride), np.float32)
    for top in range(0, height, band):
        rows = min(band, height - top)
        start, count = (top + margin) * stride + margin, (rows - 1) * stride + width
        for channel in range(len(out)):
            for at in range(count):
                extremes[channel, at] = -np.inf if channel % 2 else np.inf
        for direction in range(offsets.shape[2]):
            centre, done = flat[start:], 0
            for at in range(count):
                total[at] = centre[at]
            for which in range(len(reaches)):
                for step in range(done, reaches[which]):
                    shift = offsets[0, step, direction] * stride + offsets[1, step, direction]
                    ahead, behind = flat[start + shift :], flat[start - shift :]
                    for at in range(count):
                        total[at] += ahead[at] + behind[at]
                done = reaches[which]
                share = np.float32(1 / (2 * done + 1))
                darkest, lightest = extremes[2 * which], extremes[2 * which + 1]
                for at in range(count):
                    darkest[at] = min(darkest[at], total[at] * share)
                for at in range(count):
                    lightest[at] = max(lightest[at], total[at] * share)
        for channel in range(len(out)):
            for row in range(rows):
                source, target = extremes[channel, row * stride :], out[channel, top + row]
                for x in range(width):
                    target[x] = source[x]
