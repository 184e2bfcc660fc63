"""Digests of images' content, by which a model knows those that it learned from."""

import numpy as np

from hsb_core.arrays import Array
from hsb_core.data.intensities import full_scale
from hsb_core.execution.sharing import fingerprint


def content_digest(image: Array) -> int:
    """Equal for equal pixels, also where 8 bits were widened or grey was repeated as colour."""
    # One row is tried first, since it nearly always shows that the whole need not be.
    parts = (slice(len(image) // 2, len(image) // 2 + 1), slice(None))
    if image.shape[2] == 3 and all((image[p, :, 1:] == image[p, :, :1]).all() for p in parts):
        image = image[..., :1]
    if image.dtype != np.uint8 and all(_as_bytes(image[part]) is not None for part in parts):
        image = np.asarray(_as_bytes(image))
    return int.from_bytes(fingerprint([image])[:8])


def _as_bytes(image: Array) -> Array | None:
    """The 8-bit image that this one was converted from, if it was."""
    for factor in (1, 255 / full_scale(image.dtype)):
        values = np.multiply(image, factor, dtype=np.float32)
        if (
            values.min() >= 0
            and values.max() < 255.5
            and np.allclose(values, values.round(), 0, 1e-3)
        ):
            return values.round().astype(np.uint8)
    return None
