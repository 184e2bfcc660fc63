from dataclasses import dataclass
from itertools import product
from typing import Annotated

import numpy as np
from pydantic import Field

from hsb_core.toolkit import Array, blur, kernel, local_maximum, resize, to_planes

_SHAPES = 5


@dataclass(frozen=True)
class ScaleSpace:
    """Channels: the first channel's local shape at each scale. None depends on direction.

    The shape is the value against its surroundings, the gradient's length, the two principal
    curvatures, and the curvature along the gradient.

    scales: from a sigma of 0.7 pixels, each twice the last.
    relative: ignore brightness and contrast, and add how values and colours stand out.
    """

    scales: Annotated[int, Field(ge=3, le=9)] = 6
    relative: bool = True

    def channels(self, image: Array) -> Array:
        blocks = self.channel_pyramid(image)
        return np.concatenate([resize(block, image.shape[:2]) for block in blocks])

    def channel_pyramid(self, image: Array) -> list[Array]:
        planes = to_planes(image)
        pyramid = _pyramid(planes[0], self.scales)
        surroundings = blur(pyramid[2], 1.9, halvings=2)  # A sigma of 16 pixels.
        contrast = _contrast(pyramid[2], surroundings) if self.relative else 0.25
        shapes = []
        for level in pyramid:
            around = resize(surroundings, level.shape) if self.relative else 0 * level
            shapes.append(np.empty((_SHAPES, *level.shape), np.float32))
            _shape(level, around, np.float32(4 / contrast), shapes[-1])
        extras = [_extremes(pyramid[0], contrast), *_colours(planes[1:])] if self.relative else []
        return [*shapes, *extras]


def _pyramid(plane: Array, count: int) -> list[Array]:
    """The first two levels stay at full size, where thin things are still sharp."""
    levels = [blur(plane, 0.7)]
    levels.append(blur(levels[0], 1.2))
    for _ in range(count - 2):
        levels.append(blur(levels[-1], 0.9, halvings=1))
    return levels


def _contrast(plane: Array, surroundings: Array) -> float:
    return float(np.abs(plane - resize(surroundings, plane.shape)).mean()) + 0.002


def _extremes(plane: Array, contrast: float) -> Array:
    """How far each value lies from the highest and the lowest in squares of side 5 and 15."""
    gaps, inverse = np.empty((4, *plane.shape), np.float32), -plane
    for gap, (reach, signed) in zip(gaps, product((2, 7), (plane, inverse))):
        _relative(local_maximum(signed, reach), signed, np.float32(1 / contrast), gap)
    return gaps


def _colours(planes: Array) -> list[Array]:
    """How each further channel stands out from its surroundings, at three scales."""
    if not len(planes):
        return []
    fine = blur(planes, 1.0)
    middle = blur(fine, 1.1, halvings=1)
    coarse = blur(middle, 1.3, halvings=1)
    wide = blur(coarse, 1.8, halvings=1)
    gains = 1 / np.array([*map(_contrast, middle, wide, strict=False)], np.float32)
    blocks = [np.empty_like(level) for level in (fine, middle, coarse)]
    for level, block in zip((fine, middle, coarse), blocks):
        for plane, around, gain, out in zip(level, resize(wide, level.shape[1:]), gains, block):
            _relative(plane, around, gain, out)
    return blocks


@kernel
def _squashed(value: np.float32) -> np.float32:
    """Large values grow as their root, so that a few strong edges do not swamp a classifier."""
    return value / np.sqrt(np.float32(1) + abs(value))


@kernel
def _relative(plane: Array, other: Array, gain: np.float32, out: Array) -> None:
    for y in range(len(plane)):
        own, less, target = plane[y], other[y], out[y]
        for x in range(len(own)):
            target[x] = _squashed(gain * (own[x] - less[x]))


@kernel
def _shape(plane: Array, around: Array, gain: np.float32, out: Array) -> None:
    height, width = plane.shape
    padded = np.empty((3, width + 2), np.float32)
    half, quarter, tiny = np.float32(0.5), np.float32(0.25), np.float32(1e-10)
    above, here, below = padded[0], padded[1], padded[2]
    for y in range(height):
        for row in range(3):
            source, target = plane[min(max(y + row - 1, 0), height - 1)], padded[row]
            for x in range(width):
                target[x + 1] = source[x] * gain
            target[0], target[-1] = target[1], target[-2]
        # A loop for each output, so that each vectorises.
        value, slope, bend, mean = out[0, y], out[1, y], out[4, y], around[y]
        for x in range(width):
            value[x] = _squashed(here[x + 1] - gain * mean[x])
        for x in range(width):
            down, across = below[x + 1] - above[x + 1], here[x + 2] - here[x]
            slope[x] = _squashed(half * np.sqrt(down * down + across * across))
        for side in range(2):
            curvature, sign = out[2 + side, y], np.float32(1 - 2 * side)
            for x in range(width):
                xx, yy, xy = _hessian(above, here, below, x)
                gap = np.sqrt(quarter * (xx - yy) * (xx - yy) + xy * xy)
                curvature[x] = _squashed(half * (xx + yy) + sign * gap)
        for x in range(width):
            xx, yy, xy = _hessian(above, here, below, x)
            down, across = below[x + 1] - above[x + 1], here[x + 2] - here[x]
            along = xx * across * across + yy * down * down + (xy + xy) * down * across
            bend[x] = _squashed(along / (down * down + across * across + tiny))


@kernel
def _hessian(above: Array, here: Array, below: Array, x: int) -> tuple[float, float, float]:
    left, middle, right = np.uint64(x), np.uint64(x + 1), np.uint64(x + 2)
    twice = here[middle] + here[middle]
    mixed = np.float32(0.25) * (above[left] + below[right] - above[right] - below[left])
    return here[left] + here[right] - twice, above[middle] + below[middle] - twice, mixed
