from dataclasses import dataclass
from typing import Annotated

import numpy as np
from pydantic import Field

from hsb_core.toolkit import Array, Levels, blur, kernel, resize, to_planes

_DERIVED = 6


@dataclass(frozen=True)
class Filters:
    """Channels: the image, and at each octave its blur and the first channel's local shape.

    The shape is the slope down and across, the gradient's length, the two principal curvatures,
    and how the blur before differs from the widest, which does not change with the lighting.

    octaves: scales, from a sigma of 1 pixel.
    """

    octaves: Annotated[int, Field(ge=0, le=8)] = 4

    def describe(self, image: Array, levels: Levels) -> Array:
        return self.pool(self.prepare(image), levels)

    def prepare(self, image: Array) -> Array:
        """Every second row and column is all that the engine would pool of the channels."""
        return self._sampled(image, 2)

    def pool(self, planes: Array, levels: Levels) -> Array:
        return np.concatenate(levels.moments(planes), 1)

    def channels(self, image: Array) -> Array:
        return self._sampled(image, 1)

    def _sampled(self, image: Array, step: int) -> Array:
        smooth, kept = to_planes(image), slice(None, None, step)
        planes, count = smooth[:, kept, kept], len(smooth)
        out = np.empty((count + self.octaves * (count + _DERIVED), *planes.shape[1:]), np.float32)
        out[:count] = planes
        blocks = out[count:].reshape(self.octaves, count + _DERIVED, *planes.shape[1:])
        for octave, block in enumerate(blocks):
            # The first two octaves stay at full size, where thin things are still sharp.
            if octave <= 1:
                smooth = blur(smooth, (1.0, 1.7)[octave])
                _add_shape(smooth, step, block[:-1])
            else:
                smooth = blur(smooth, 0.8, halvings=1)
                small = np.empty((len(block) - 1, *smooth.shape[1:]), np.float32)
                _add_shape(smooth, 1, small)
                block[:-1] = resize(small, image.shape[:2], kept, kept)
        for finer, block in zip([out, *blocks], blocks):
            np.subtract(finer[0], blocks[-1, 0], out=block[-1])
        return out


@kernel
def _add_shape(smooth: Array, step: int, out: Array) -> None:
    """The planes, then the first one's slopes and curvatures, at every `step`-th pixel."""
    count, height, width = smooth.shape
    padded = np.empty((height, width + 2), np.float32)
    for y in range(height):
        for x in range(width):
            padded[y, x + 1] = smooth[0, y, x]
        padded[y, 0], padded[y, -1] = smooth[0, y, 0], smooth[0, y, -1]
    half, quarter = np.float32(0.5), np.float32(0.25)
    derived = np.empty((5, width), np.float32)
    down, across, length = derived[0], derived[1], derived[2]
    larger, smaller = derived[3], derived[4]
    for y in range(0, height, step):
        above, here, below = padded[max(y - 1, 0)], padded[y], padded[min(y + 1, height - 1)]
        for x in range(width):
            down[x] = half * (below[x + 1] - above[x + 1])
            across[x] = half * (here[x + 2] - here[x])
        for x in range(width):
            length[x] = np.sqrt(down[x] * down[x] + across[x] * across[x])
        for x in range(width):
            twice = here[x + 1] + here[x + 1]
            xx, yy = here[x] + here[x + 2] - twice, above[x + 1] + below[x + 1] - twice
            xy = quarter * (above[x] + below[x + 2] - above[x + 2] - below[x])
            gap = np.sqrt(quarter * (xx - yy) * (xx - yy) + xy * xy)
            larger[x], smaller[x] = half * (xx + yy) + gap, half * (xx + yy) - gap
        for plane in range(len(out)):
            source = smooth[plane, y] if plane < count else derived[plane - count]
            target = out[plane, y // step]
            for x in range(len(target)):
                target[x] = source[np.uint64(x * step)]
