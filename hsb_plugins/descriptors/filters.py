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
            smooth = (
                blur(halve(smooth), 0.8) if octave > 1 else blur(smooth, 1.7 if octave else 1.0)
            )
            stack = (
                block[:-1]
                if octave <= 1
                else np.empty((len(block) - 1, *smooth.shape[1:]), np.float32)
            )
            stack[:count] = smooth
            _differentiate(np.pad(smooth[0], 1, mode="edge"), stack[count:])
            if octave > 1:
                block[:-1] = resize(stack, shape)
        for finer, block in zip([planes, *blocks], blocks):
            np.subtract(finer[0], blocks[-1, 0], out=block[-1])
        return out


@kernel
def _differentiate(padded: Array, out: Array) -> None:
    half, quarter = np.float32(0.5), np.float32(0.25)
    for y in range(out.shape[1]):
        above, here, below = padded[y], padded[y + 1], padded[y + 2]
        down, across, length, larger, smaller = (
            out[0, y],
            out[1, y],
            out[2, y],
            out[3, y],
            out[4, y],
        )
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
