from dataclasses import dataclass
from typing import Annotated

import numpy as np
from pydantic import Field

from hsb_core.toolkit import Array, Levels, blur, kernel, resize, to_planes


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
        return self._stacked(image, 2)

    def pool(self, planes: Array, levels: Levels) -> Array:
        return np.concatenate(levels.moments(planes), 1)

    def channels(self, image: Array) -> Array:
        return self._stacked(image, 1) if self.octaves else to_planes(image)

    def channel_pyramid(self, image: Array) -> list[Array]:
        return [block for block, _ in self._blocks(image, 1)]

    def _stacked(self, image: Array, step: int) -> Array:
        blocks = self._blocks(image, step)
        return np.concatenate([_kept(*each, image.shape[:2], step) for each in blocks])

    def _blocks(self, image: Array, step: int) -> list[tuple[Array, bool]]:
        """Each has every `step`-th row and column, unless it is marked as a smaller copy."""
        smooth, shapes = to_planes(image), []
        blocks = [(smooth[:, ::step, ::step], False)]
        for octave in range(self.octaves):
            # The first two octaves stay at full size, where thin things are still sharp.
            is_small = octave > 1
            smooth = blur(smooth, 0.8, halvings=1) if is_small else blur(smooth, (1.0, 1.7)[octave])
            shapes.append((_with_shape(smooth, 1 if is_small else step), is_small))
        *finer, widest = (
            _kept(block[:1], is_small, image.shape[:2], step) for block, is_small in blocks + shapes
        )
        for shape, before in zip(shapes, finer):
            blocks += [shape, (before - widest, False)]
        return blocks


def _kept(block: Array, is_small: bool, shape: tuple[int, ...], step: int) -> Array:
    kept = slice(None, None, step)
    return resize(block, shape, kept, kept) if is_small else block


@kernel
def _with_shape(smooth: Array, step: int) -> Array:
    """The planes, then the first one's slopes and curvatures, at every `step`-th pixel."""
    count, height, width = smooth.shape
    out = np.empty((count + 5, -(-height // step), -(-width // step)), np.float32)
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
            if step == 1:  # Only this loop vectorises.
                for x in range(width):
                    target[x] = source[x]
            else:
                for x in range(len(target)):
                    target[x] = source[np.uint64(x * step)]
    return out
