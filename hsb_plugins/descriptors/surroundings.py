from dataclasses import dataclass
from typing import Annotated

import numpy as np
from pydantic import Field

from hsb_core.toolkit import Array, Levels, blur, halve, kernel, to_planes
from hsb_plugins.descriptors.gradients import oriented_gradients


@dataclass(frozen=True)
class Surroundings:
    """Oriented gradients on a grid of cells around a segment: the outline that it is part of.

    octave: a cell is 2**octave pixels wide.
    reach: cells on each side of the centre.
    directions: equal steps over half a turn.
    """

    octave: Annotated[int, Field(ge=2, le=8)] = 3
    reach: Annotated[int, Field(ge=0, le=4)] = 2
    directions: Annotated[int, Field(ge=2, le=16)] = 4

    def describe(self, image: Array, levels: Levels) -> Array:
        return self.pool(self.prepare(image), levels)

    def prepare(self, image: Array) -> Array:
        plane = halve(to_planes(image[..., :1])[0], self.octave - 2)
        cells = oriented_gradients(plane, self.directions, signed=False)[:-1]
        return np.sqrt(blur(cells, 0.9, halvings=1))

    def pool(self, cells: Array, levels: Levels) -> Array:
        return _around(cells, levels.geometry, *levels.shape, self.reach).reshape(levels.total, -1)


@kernel
def _around(cells: Array, geometry: Array, height: int, width: int, reach: int) -> Array:
    """Every second cell about each segment's centre; zeros beyond the border."""
    count, rows, columns = cells.shape
    out = np.zeros((len(geometry), 2 * reach + 1, 2 * reach + 1, count), np.float32)
    for at in range(len(out)):
        top = int((geometry[at, 0] + 0.5) * rows / height) - 2 * reach
        left = int((geometry[at, 1] + 0.5) * columns / width) - 2 * reach
        for down in range(2 * reach + 1):
            for across in range(2 * reach + 1):
                y, x = top + 2 * down, left + 2 * across
                if 0 <= y < rows and 0 <= x < columns:
                    for plane in range(count):
                        out[at, down, across, plane] = cells[plane, np.uint64(y), np.uint64(x)]
    return out
