from dataclasses import dataclass
from typing import Annotated

import numpy as np
from pydantic import Field

from hsb_core.toolkit import Array, blur, kernel, to_planes

_DIRECTIONS = 8


@dataclass(frozen=True)
class Lines:
    """Channels: how much darker and lighter than their surroundings the lines through a pixel are.

    Averaging along a line lifts faint cracks, fibres and legs out of the noise.

    reaches: half of each line's length, in pixels.
    """

    reaches: Annotated[
        tuple[Annotated[int, Field(ge=1, le=64)], ...], Field(min_length=1, max_length=8)
    ] = (
        4,
        12,
    )

    def channels(self, image: Array) -> Array:
        plane = to_planes(image[..., :1])[0]
        detail = blur(plane, 0.7) - blur(plane, 4.0)
        noise = blur(np.abs(detail), 16.0) + np.float32(0.004)
        detail /= noise
        out = np.empty((10 + 2 * len(self.reaches), *plane.shape), np.float32)
        out[0], out[1] = detail, noise
        margin = max(self.reaches)
        angles = np.pi * np.arange(_DIRECTIONS) / _DIRECTIONS
        path = np.arange(1, margin + 1)[:, None]
        offsets = np.round([path * np.sin(angles), path * np.cos(angles)]).astype(np.int64)
        _line_extremes(np.pad(detail, margin), offsets, np.array(sorted(self.reaches)), out[10:])
        # How the shortest lines compare with their neighbours says where a line ends sideways.
        out[2:4] = blur(out[10:12], 2.0)
        out[4:6] = out[10:12] - out[2:4]
        out[6:8] = blur(out[10:12], 8.0)
        out[8:10] = out[10:12] - _extremes_nearby(out[10:12])
        return out


def _extremes_nearby(pair: Array) -> Array:
    """The least of the first plane, and the greatest of the second, within 3 pixels."""
    least = np.pad(
        pair * np.array([1, -1], np.float32)[:, None, None], ((0, 0), (3, 3), (3, 3)), "edge"
    )
    for gap in (1, 2, 3):
        least = np.minimum(least[:, gap:], least[:, :-gap])
        least = np.minimum(least[:, :, gap:], least[:, :, :-gap])
    least[1] *= -1
    return least


@kernel
def _line_extremes(padded: Array, offsets: Array, reaches: Array, out: Array) -> None:
    margin, width = reaches[-1], out.shape[2]
    total = np.empty(width, np.float32)
    for y in range(out.shape[1]):
        for direction in range(offsets.shape[2]):
            centre = padded[y + margin, margin:]
            for x in range(width):
                total[x] = centre[x]
            done = 0
            for which in range(len(reaches)):
                for step in range(done, reaches[which]):
                    dy, dx = offsets[0, step, direction], offsets[1, step, direction]
                    ahead = padded[y + margin + dy, margin + dx :]
                    behind = padded[y + margin - dy, margin - dx :]
                    for x in range(width):
                        total[x] += ahead[x] + behind[x]
                done = reaches[which]
                share = np.float32(1 / (2 * done + 1))
                darkest, lightest = out[2 * which, y], out[2 * which + 1, y]
                for x in range(width):
                    mean = total[x] * share
                    darkest[x] = darkest[x] if direction and darkest[x] < mean else mean
                    lightest[x] = lightest[x] if direction and lightest[x] > mean else mean
