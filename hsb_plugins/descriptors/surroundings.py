from dataclasses import dataclass
from typing import Annotated

import numpy as np
from pydantic import Field

from hsb_core.toolkit import Array, Levels, blur, halve, to_planes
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
        planes = to_planes(image[..., :1])
        for _ in range(max(self.octave - 2, 0)):
            planes = halve(planes)
        cells = oriented_gradients(planes[0], self.directions, signed=False)[:-1]
        cells = np.sqrt(blur(halve(cells), 0.9))
        margin, (_, height, width) = 2 * self.reach, cells.shape
        padded = np.zeros((height + 2 * margin, width + 2 * margin, self.directions), np.float32)
        padded[margin : margin + height, margin : margin + width] = cells.transpose(1, 2, 0)
        centres = ((levels.geometry[:, :2] + 0.5) * (height, width) / levels.shape).astype(np.intp)
        steps, stride = np.arange(0, 2 * margin + 1, 2), padded.shape[1]
        places = (centres @ (stride, 1))[:, None] + (steps[:, None] * stride + steps).ravel()
        return padded.reshape(-1, self.directions).take(places, 0).reshape(levels.total, -1)
