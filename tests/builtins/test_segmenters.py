import numpy as np
import pytest
from skimage import data, segmentation

import hsb_core
from hsb_core.toolkit import as_image, shared_areas
from hsb_plugins.segmenters.felzenszwalb import _sort


def same_partition(first, second):
    pairs = len(np.unique(first.astype(np.int64) << 32 | second))
    return pairs == len(np.unique(first)) == len(np.unique(second))


def felzenszwalb(**parameters):
    return hsb_core.component("segmenter", "felzenszwalb", **parameters)


@pytest.mark.parametrize(
    "photo", [data.chelsea()[::2, ::2], data.coffee()[::3, ::3], data.coins()[::2, ::2]]
)
def test_felzenszwalb_gives_scikit_images_partition(photo):
    settings = [(0.5, 500, 50), (0.75, 500, 200), (0.75, 500, 500), (0.75, 30, 20)]
    segmenters = [felzenszwalb(sigma=sigma, k=k, min_size=size) for sigma, k, size in settings]
    together = segmenters[0].segment_levels(segmenters, photo)
    for (sigma, k, size), segmenter, labels in zip(settings, segmenters, together):
        assert same_partition(labels, segmentation.felzenszwalb(photo, k, sigma, size))
        assert np.array_equal(labels, segmenter.segment(photo))


@pytest.mark.parametrize("seed", range(12))
def test_felzenszwalb_equals_the_plain_algorithm_ties_included(seed):
    random = np.random.default_rng(seed)
    height, width = random.integers(1, 12, 2)
    image = random.integers(0, 4, (height, width, 3), dtype=np.uint8) * 20
    diagonals, k, least = bool(seed % 2), 61.3, 4
    edges = [
        (
            np.linalg.norm(image[y, x].astype(float) - image[y + dy, x + dx]),
            (y, x),
            (y + dy, x + dx),
        )
        for y, x in np.ndindex(height, width)
        for dy, dx in [(0, 1), (1, 0), (1, 1), (1, -1)][: 4 if diagonals else 2]
        if y + dy < height and 0 <= x + dx < width
    ]
    labels, inner = np.arange(height * width).reshape(height, width), np.zeros(height * width)
    for absorbing in (False, True):
        for weight, a, b in sorted(edges, key=lambda edge: edge[0]):
            ends = labels[a], labels[b]
            sizes = [(labels == end).sum() for end in ends]
            alike = all(weight < inner[end] + k / size for end, size in zip(ends, sizes))
            if ends[0] != ends[1] and (min(sizes) < least if absorbing else alike):
                labels[labels == ends[1]], inner[ends[0]] = ends[0], weight
    assert same_partition(
        felzenszwalb(sigma=0, k=k, min_size=least, diagonals=diagonals).segment(image), labels
    )


@pytest.mark.parametrize("count", [0, 1, 2, 3, 16, 17, 500, 20_000])
def test_the_edge_sort_equals_numpys_however_the_keys_crowd(count):
    random = np.random.default_rng(count)
    spread = random.integers(2**63, size=count, dtype=np.uint64)
    shifts = random.integers(63, size=count, dtype=np.uint64)
    for keys in (spread, spread >> shifts, spread % 3, spread % 5 << 60 | spread % 1000):
        expected, keys = np.sort(keys), keys.copy()
        _sort(keys, np.empty_like(keys))
        assert np.array_equal(keys, expected)


def test_the_grid_has_equal_cells():
    labels = hsb_core.component("segmenter", "grid", size=10).segment(np.zeros((40, 60, 3)))
    assert np.bincount(labels.ravel()).tolist() == [100] * 24


@pytest.mark.parametrize("size", [1, 5, 16, 500])
@pytest.mark.parametrize(
    "photo", [data.chelsea()[::2, ::2], data.coins()[::2, ::2, None], data.coffee()[:5]]
)
def test_slic_gives_scikit_images_partition_but_for_rounding(photo, size):
    ours = hsb_core.component("segmenter", "slic", size=size).segment(photo)
    count, compactness = max(1, round(ours.size / size**2)), 10 if photo.shape[2] == 3 else 0.1
    theirs = segmentation.slic(as_image(photo), count, compactness, start_label=0)
    for first, second in ((ours, theirs), (theirs, ours)):
        owners, _, shared = shared_areas(first.ravel(), second.ravel())
        largest = np.maximum.reduceat(shared, np.flatnonzero(np.diff(owners, prepend=-1)))
        assert largest.sum() > 0.99 * ours.size
