"""The areas of objects, and of their overlaps."""

import numpy as np

from hsb_core.arrays import Array


def typical_area(areas: Array) -> float:
    """The area of the object that a typical pixel lies in."""
    if not areas.any():
        return 0
    return float(np.quantile(areas, 0.5, weights=areas, method="inverted_cdf"))


def speck_area(areas: Array) -> float:
    """Where no true objects are known, anything up to this size is a speck."""
    return 0.04 * typical_area(areas)


def shared_areas(
    first: Array, second: Array, lengths: Array | None = None
) -> tuple[Array, Array, Array]:
    """Each distinct pair of numbers, in order, and the count or total length of its places."""
    keys = first.astype(np.int64) << 32 | second
    shared: Array
    if lengths is None:
        keys, shared = np.unique(keys, return_counts=True)
    else:
        keys, which = np.unique(keys, return_inverse=True)
        shared = np.bincount(which, lengths, len(keys))
    return keys >> 32, keys & 0xFFFFFFFF, shared
