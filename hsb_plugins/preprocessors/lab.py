from dataclasses import dataclass
from typing import Any

import numpy as np

from hsb_core.toolkit import Array, as_image, kernel, to_planes

_STEPS = 4096
_RGB_TO_XYZ = np.array(
    [[0.412453, 0.357580, 0.180423], [0.212671, 0.715160, 0.072169], [0.019334, 0.119193, 0.950227]]
)
_MIXING = (_RGB_TO_XYZ / _RGB_TO_XYZ.sum(1, keepdims=True)).astype(np.float32)
_AXIS = np.arange(_STEPS + 2) / _STEPS
_LINEAR = np.where(_AXIS > 0.04045, ((_AXIS + 0.055) / 1.055) ** 2.4, _AXIS / 12.92)
_ROOT = np.where(_AXIS > 0.008856, np.cbrt(_AXIS), 7.787 * _AXIS + 16 / 116)
_CURVES = np.array([_LINEAR, _ROOT], np.float32)


@dataclass(frozen=True)
class Lab:
    """CIE Lab over 100, with 0.5 added to a and b. Brightness always comes first.

    A grey image passes through, and one with other channels gains their mean in front.
    """

    def process(self, image: Array) -> Array:
        image = as_image(image)
        if image.shape[2] == 3:
            # Stored plane by plane, which is how filters want it.
            planes = _lab(np.array(to_planes(image)).reshape(3, -1), _MIXING, _CURVES)
            return planes.reshape(3, *image.shape[:2]).transpose(1, 2, 0)
        return image if image.shape[2] == 1 else np.dstack([image.mean(2), image])


@kernel
def _curve(table: Array, which: int, value: Any) -> float:
    place = np.float32(_STEPS) * (np.minimum(value, np.float32(1)) if value > 0 else np.float32(0))
    below = np.uint32(place)
    start = table[which, below]
    return start + (place - np.float32(below)) * (table[which, below + np.uint32(1)] - start)


@kernel
def _lab(pixels: Array, mixing: Array, curves: Array) -> Array:
    for at in range(pixels.shape[1]):
        r = _curve(curves, 0, pixels[0, at])
        g = _curve(curves, 0, pixels[1, at])
        b = _curve(curves, 0, pixels[2, at])
        x = _curve(curves, 1, mixing[0, 0] * r + mixing[0, 1] * g + mixing[0, 2] * b)
        y = _curve(curves, 1, mixing[1, 0] * r + mixing[1, 1] * g + mixing[1, 2] * b)
        z = _curve(curves, 1, mixing[2, 0] * r + mixing[2, 1] * g + mixing[2, 2] * b)
        pixels[0, at] = np.float32(1.16) * y - np.float32(0.16)
        pixels[1, at] = np.float32(5) * (x - y) + np.float32(0.5)
        pixels[2, at] = np.float32(2) * (y - z) + np.float32(0.5)
    return pixels
