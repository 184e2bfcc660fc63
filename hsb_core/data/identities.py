"""The objects that an annotation holds."""

import numpy as np

from hsb_core.arrays import Array
from hsb_core.imaging.components import connected_areas


def true_objects(labels: Array, identities: Array | None) -> Array:
    """Height x width: each pixel's object, numbered from 1. Pixels whose label is 0 have none.

    Pixels without an identity form connected areas. An object may lie in pieces, as one that
    is crossed or partly hidden does; but a scattered identity is a layer of many objects.
    """
    if identities is None:
        return connected_areas(labels)
    keys = np.where(labels > 0, identities.astype(np.int64) * 256 + labels, 0)
    pieces = connected_areas(keys)
    areas = np.bincount(pieces.ravel())
    piece_keys = np.zeros(len(areas), np.int64)
    piece_keys[pieces] = keys
    _, first, owners = np.unique(piece_keys, return_index=True, return_inverse=True)
    largest = np.zeros(len(first))
    np.maximum.at(largest, owners, areas)
    clumps = np.zeros(len(areas), np.int32)
    clumps[pieces] = connected_areas(labels > 0)
    is_crossed = np.bincount(owners, clumps != clumps[first[owners]]) == 0
    is_whole = (is_crossed | (largest > 0.5 * np.bincount(owners, areas)))[owners] & (
        piece_keys >= 256
    )
    kept = np.where(is_whole, first[owners], np.arange(len(areas)))
    return np.unique(kept, return_inverse=True)[1].astype(np.int32)[pieces]
