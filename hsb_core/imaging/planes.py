"""Between images (height x width x channels) and planes (channels x height x width)."""

import numpy as np

from hsb_core.arrays import Array

_LUMA = np.array([0.299, 0.587, 0.114], np.float32)


def as_image(image: Array) -> Array:
    """Height x width x channels, float32. Unsigned integers are scaled so that full range is 1."""
    image = np.atleast_3d(image)
    if image.dtype.kind == "u":
        return np.divide(image, np.iinfo(image.dtype).max, dtype=np.float32)
    return np.asarray(image, np.float32)


def to_planes(image: Array) -> Array:
    return np.ascontiguousarray(as_image(image).transpose(2, 0, 1))


def luminance(image: Array) -> Array:
    """One plane of brightness: luma for three channels, otherwise the channels' mean."""
    image = np.ascontiguousarray(as_image(image))  # The product rounds by layout.
    count = image.shape[2]
    return image @ (_LUMA if count == 3 else np.full(count, 1 / count, np.float32))
