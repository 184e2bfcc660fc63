from dataclasses import dataclass

import numpy as np

from hsb_core.toolkit import Array, as_image, kernel

_RGB_TO_XYZ = np.array(
    [[0.412453, 0.357580, 0.180423], [0.212671, 0.715160, 0.072169], [0.019334, 0.119193, 0.950227]]
)
_MIXING = (_RGB_TO_XYZ / _RGB_TO_XYZ.sum(1, keepdims=True)).astype(np.float32)
# As polynomials of a root, both of the standard's powers vectorise. Errors are under 1e-5.
_ROOTS = np.linspace(0.29, 1, 200)
_GAMMA = tuple(np.polyfit(_ROOTS, _ROOTS**0.8, 5).astype(np.float32))
_CUBE_ROOT = tuple(np.polyfit(_ROOTS, _ROOTS ** (4 / 3), 5).astype(np.float32))


@dataclass(frozen=True)
class Lab:
    """CIE Lab over 100, with 0.5 added to a and b. Brightness always comes first.

    A grey image passes through, and one with other channels gains their mean in front.
    """

    def process(self, image: Array) -> Array:
        image = as_image(image)
        if image.shape[2] == 3:
            # Stored plane by plane, which is how filters want it.
            planes = np.array(image.transpose(2, 0, 1), order="C")
            _to_lab(*planes.reshape(3, -1))
            return planes.transpose(1, 2, 0)
        return image if image.shape[2] == 1 else np.dstack([image.mean(2), image])


@kernel
def _polynomial(terms: tuple[float, ...], x: float) -> float:
    a, b, c, d, e, f = terms
    return ((((a * x + b) * x + c) * x + d) * x + e) * x + f


@kernel
def _linear(value: np.float32) -> np.float32:
    value = min(max(value, np.float32(0)), np.float32(1))
    base = (value + np.float32(0.055)) * np.float32(1 / 1.055)
    curved = base * base * _polynomial(_GAMMA, np.sqrt(base))
    return curved if value > np.float32(0.04045) else value * np.float32(1 / 12.92)


@kernel
def _perceived(value: np.float32) -> np.float32:
    straight = np.float32(7.787) * value + np.float32(16 / 116)
    curved = _polynomial(_CUBE_ROOT, np.sqrt(np.sqrt(value)))
    return curved if value > np.float32(0.008856) else straight


@kernel
def _to_lab(first: Array, second: Array, third: Array) -> None:
    for at in range(len(first)):
        r, g, b = _linear(first[at]), _linear(second[at]), _linear(third[at])
        x = _perceived(_MIXING[0, 0] * r + _MIXING[0, 1] * g + _MIXING[0, 2] * b)
        y = _perceived(_MIXING[1, 0] * r + _MIXING[1, 1] * g + _MIXING[1, 2] * b)
        z = _perceived(_MIXING[2, 0] * r + _MIXING[2, 1] * g + _MIXING[2, 2] * b)
        first[at] = np.float32(1.16) * y - np.float32(0.16)
        second[at] = np.float32(5) * (x - y) + np.float32(0.5)
        third[at] = np.float32(2) * (y - z) + np.float32(0.5)
