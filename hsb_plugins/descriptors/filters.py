from dataclasses import dataclass
from typing import Annotated

import numpy as np
from pydantic import Field

from hsb_core.toolkit import Array, blur, halve, kernel, resize, to_planes


@dataclass(frozen=True)
class Filters:
    """Channels: the image; and at each octave its blur, and the first channel's slope and curvatures.

    octaves: scales, from a sigma of 1 pixel.
    """

    octaves: Annotated[int, Field(ge=0, le=8)] = 4

    def channels(self, image: Array) -> Array:
        planes = to_planes(image)
        count, shape = len(planes), planes.shape[1:]
        out = np.empty((count + self.octaves * (count + 4), *shape), np.float32)
        out[:count] = planes
        smooth = planes
        for octave in range(self.octaves):
            # The first two octaves stay at full size, where thin things are still sharp.
            smooth = blur(halve(smooth), 0.8) if octave > 1 else blur(smooth, 1.7 if octave else 1.0)
            stack = np.empty((count + 4, *smooth.shape[1:]), np.float32)
            stack[:count] = smooth
            _differentiate(np.pad(smooth[0], 1, mode="edge"), stack[count:])
            start = count + octave * (count + 4)
            out[start : start + count + 4] = resize(stack, shape)
        for start in range(count, len(out), count + 4):
            # Brightness against the widest blur does not change with the lighting.
            finer = out[max(start - count - 4, 0)]
            np.subtract(finer, out[-count - 4], out=out[start + count + 3])
        return out


@kernel
def _differentiate(padded: Array, out: Array) -> None:
    """The gradient's length, and the Hessian's two eigenvalues."""
    half, quarter = np.float32(0.5), np.float32(0.25)
    for y in range(out.shape[1]):
        above, here, below = padded[y], padded[y + 1], padded[y + 2]
        slope, larger, smaller = out[0, y], out[1, y], out[2, y]
        for x in range(out.shape[2]):
            dx, dy = here[x + 2] - here[x], below[x + 1] - above[x + 1]
            slope[x] = half * np.sqrt(dx * dx + dy * dy)
        for x in range(out.shape[2]):
            twice = here[x + 1] + here[x + 1]
            xx, yy = here[x] + here[x + 2] - twice, above[x + 1] + below[x + 1] - twice
            xy = quarter * (above[x] + below[x + 2] - above[x + 2] - below[x])
            gap = np.sqrt(quarter * (xx - yy) * (xx - yy) + xy * xy)
            larger[x], smaller[x] = half * (xx + yy) + gap, half * (xx + yy) - gap
