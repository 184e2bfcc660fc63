"""Five measures of a segmentation, from Stutz, Hermans and Leibe's superpixel benchmark."""

import numpy as np
from scipy import ndimage
from skimage.measure import label as connected

from hsb_core.arrays import Array
from hsb_core.data import IGNORE
from hsb_core.imaging.planes import to_planes
from hsb_core.objects.areas import shared_areas


def superpixel_measures(image: Array, segments: Array, truth: Array) -> dict[str, float | None]:
    """A true region is a connected area of one class. The first three skip unlabelled pixels."""
    segments = np.unique(segments, return_inverse=True)[1].reshape(truth.shape)
    flat = segments.ravel()
    areas = np.bincount(flat)
    known = truth != IGNORE
    regions = connected(truth, background=IGNORE, connectivity=1)
    owners, _, shared = shared_areas(segments[known], regions[known])
    largest = np.zeros(len(areas))
    np.maximum.at(largest, owners, shared)
    leaked = (
        np.minimum(shared, np.bincount(owners, shared)[owners] - shared) if len(shared) else shared
    )

    reach = round(0.0025 * np.hypot(*truth.shape))
    near = ndimage.maximum_filter(_differing_sides(segments, "edge") > 0, 2 * reach + 1)
    true_border = known & (_differing_sides(truth, "edge") > 0)
    perimeters = np.bincount(flat, _differing_sides(segments + 1, "constant").ravel())

    colours = to_planes(image).reshape(-1, flat.size).astype(np.float64)
    colours -= colours.mean(1, keepdims=True)
    explained = sum((np.bincount(flat, plane) ** 2 / areas).sum() for plane in colours)

    def share(part: float, whole: float) -> float | None:
        return float(part / whole) if whole else None

    return {
        "segments": len(areas),
        "achievable_accuracy": share(largest.sum(), known.sum()),
        "undersegmentation_error": share(float(leaked.sum()), known.sum()),
        "boundary_recall": share(near[true_border].sum(), true_border.sum()),
        "compactness": share((4 * np.pi * areas**2 / perimeters**2).sum(), flat.size),
        "explained_variation": share(explained, np.square(colours).sum()),
    }


def _differing_sides(labels: Array, outside: str) -> Array:
    padded = np.pad(labels, 1, outside)  # type: ignore[call-overload]
    sides = (padded[:-2, 1:-1], padded[2:, 1:-1], padded[1:-1, :-2], padded[1:-1, 2:])
    return np.add.reduce([side != labels for side in sides], dtype=np.uint8)
