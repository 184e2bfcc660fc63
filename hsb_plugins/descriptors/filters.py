from dataclasses import dataclass
from typing import Annotated

import numpy as np
from pydantic import Field

from hsb_core.toolkit import Array, blur, halve, kernel, resize, to_planes

_DERIVED = 6


@dataclass(frozen=True)
class Filters:
    """Channels: the image, and at each octave its blur and the first channel's local shape.

    The shape is the slope down and across, the gradient's length, the two principal curvatures,
    and how the blur before differs from the widest, which does not change with the lighting.

    octaves: scales, from a sigma of 1 pixel.
    """

    octaves: Annotated[int, Field(ge=0, le=8)] = 4

    def channels(self, image: Array) -> Array:
        smooth = planes = to_planes(image)
        count, shape = len(planes), planes.shape[1:]
        out = np.empty((count + self.octaves * (count + _DERIVED), *shape), np.float32)
        out[:count] = planes
        blocks = out[count:].reshape(self.octaves, count + _DERIVED, *shape)
        for octave, block in enumerate(blocks):
            # The first two octaves stay at full size, where thin things are still sharp.
            if octave <= 1:
                smooth = blur(smooth, (1.0, 1.7)[octave])
                _add_shape(smooth, block[:-1])
            else:
                smooth = blur(halve(smooth), 0.8)
                small = np.empty((len(block) - 1, *smooth.shape[1:]), np.float32)
                _add_shape(smooth, small)
                block[:-1] = resize(small, shape)
        for finer, block in zip([planes, *blocks], blocks):
            np.subtract(finer[0], blocks[-1, 0], out=block[-1])
        return out


@kernel
def _add_shape(smooth: Array, out: Array) -> None:
    """Copy the planes, and after them put the first one's slopes and curvatures."""
    count, height, width = smooth.shape
    source, target = smooth.reshape(-1), out.reshape(-1)
    for at in range(len(source)):
        target[at] = source[at]
    padded = np.empty((height, width + 2), np.float32)
    for y in range(height):
        for x in range(width):
            padded[y, x + 1] = smooth[0, y, x]
        padded[y, 0], padded[y, -1] = smooth[0, y, 0], smooth[0, y, -1]
    half, quarter = np.float32(0.5), np.float32(0.25)
    for y in range(height):
        above, here, below = padded[max(y - 1, 0)], padded[y], padded[min(y + 1, height - 1)]
        down, across, length = out[count, y], out[count + 1, y], out[count + 2, y]
        larger, smaller = out[count + 3, y], out[count + 4, y]
        for x in range(len(down)):
            down[x] = half * (below[x + 1] - above[x + 1])
            across[x] = half * (here[x + 2] - here[x])
        for x in range(len(down)):
            length[x] = np.sqrt(down[x] * down[x] + across[x] * across[x])
        for x in range(len(down)):
            twice = here[x + 1] + here[x + 1]
            xx, yy = here[x] + here[x + 2] - twice, above[x + 1] + below[x + 1] - twice
            xy = quarter * (above[x] + below[x + 2] - above[x + 2] - below[x])
            gap = np.sqrt(quarter * (xx - yy) * (xx - yy) + xy * xy)
            larger[x], smaller[x] = half * (xx + yy) + gap, half * (xx + yy) - gap
