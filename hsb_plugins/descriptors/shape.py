from dataclasses import dataclass

import numpy as np

from hsb_core.toolkit import Array, Levels, kernel


@dataclass(frozen=True)
class Shape:
    """A segment's size, extent, direction, elongation and raggedness."""

    def describe(self, image: Array, levels: Levels) -> Array:
        return _shapes(levels.areas, levels.geometry, *levels.borders)


@kernel
def _shapes(areas: Array, geometry: Array, first: Array, second: Array, lengths: Array) -> Array:
    perimeters, neighbours = np.zeros(len(areas)), np.zeros(len(areas))
    for border in range(len(lengths)):
        for end in (first[border], second[border]):
            perimeters[end] += lengths[border]
            neighbours[end] += 1
    out = np.empty((len(areas), 9), np.float32)
    for at, area in enumerate(areas):
        yy, xx, xy = geometry[at, 2] + 1 / 12, geometry[at, 3] + 1 / 12, geometry[at, 4]
        out[at, 0], out[at, 1], out[at, 2] = np.log(area), np.log(yy), np.log(xx)
        level, slanted = (xx - yy) / (xx + yy), 2 * xy / (xx + yy)
        out[at, 3], out[at, 4], out[at, 5] = level, slanted, np.sqrt(level**2 + slanted**2)
        out[at, 6] = area / (12 * np.sqrt(max(xx * yy - xy * xy, 1e-3)))
        out[at, 7], out[at, 8] = perimeters[at] / np.sqrt(area), np.log(1 + neighbours[at])
    return out


@dataclass(frozen=True)
class Position:
    """Where a segment lies in the image, and how near it comes to each side."""

    def describe(self, image: Array, levels: Levels) -> Array:
        return _positions(levels.geometry, *levels.shape)


@kernel
def _positions(geometry: Array, height: int, width: int) -> Array:
    out = np.empty((len(geometry), 8), np.float32)
    for at in range(len(out)):
        for axis, size in enumerate((height, width)):
            centre = (geometry[at, axis] + 0.5) / size - 0.5
            reach = np.sqrt(3 * abs(geometry[at, 2 + axis])) / size
            out[at, axis], out[at, 2 + axis], out[at, 4 + axis] = (
                centre,
                centre - reach,
                centre + reach,
            )
        out[at, 6], out[at, 7] = np.sqrt(out[at, 0] ** 2 + out[at, 1] ** 2), abs(out[at, 1])
    return out
