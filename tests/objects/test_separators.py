"""The parts of the built-in separators against plain oracles, and what they learn."""

from collections import Counter

import numpy as np
import pytest
from scipy import ndimage

import hsb_core
from hsb_core.toolkit import Foreground, connected_areas, shared_areas
from hsb_plugins.separators.candidates import describe_nodes, true_overlaps
from hsb_plugins.separators.merge_tree import MergeTree
from hsb_plugins.separators.watershed import basins

ROWS, COLUMNS = np.indices((64, 96))


def landscape(seed):
    planes = ndimage.gaussian_filter(np.random.default_rng(seed).random((2, 24, 30)), (0, 1, 1))
    return planes[0].astype(np.float32), planes[1] > 0.47


def members(tree):
    """For each node but the background, its pixels."""
    held = [tree.fragments == node for node in range(len(tree))]
    for node, parent in enumerate(tree.parents):
        if parent:
            held[parent] = held[parent] | held[node]
    return held[1:]


@pytest.mark.parametrize("seed", range(5))
def test_each_pixel_lies_in_the_basin_of_its_lowest_neighbour(seed):
    elevation, mask = landscape(seed)
    found, heights = basins(elevation, mask), np.where(mask, elevation, np.inf)
    assert np.array_equal(found > 0, mask)
    assert found.max() == (mask & (heights == ndimage.minimum_filter(heights, 3))).sum()
    for y, x in np.argwhere(mask):
        around = np.s_[max(y - 1, 0) : y + 2, max(x - 1, 0) : x + 2]
        assert found[y, x] == found[around].flat[heights[around].argmin()]


@pytest.mark.parametrize("seed", range(5))
def test_a_trees_nodes_are_measured_as_their_own_pixels_are(seed):
    elevation, mask = landscape(seed)
    tree = MergeTree.grow(basins(elevation, mask), elevation, 0)
    truth = connected_areas(landscape(seed + 9)[1])
    features, areas = describe_nodes(tree, elevation[None])
    ious, held = true_overlaps(tree, truth).ious, members(tree)
    assert (tree.parents[1:] == 0).sum() == connected_areas(mask).max()
    assert (tree.heights[tree.parents] >= tree.heights)[tree.parents > 0].all()
    for node, own in enumerate(held, 1):
        edges = sum(np.diff(np.pad(own, 1), axis=axis).sum() for axis in (0, 1))
        assert (areas[node], features[node, 4]) == pytest.approx(
            (own.sum(), edges / own.sum() ** 0.5)
        )
        each = [
            (own & (truth == n)).sum() / (own | (truth == n)).sum() for n in np.unique(truth)[1:]
        ]
        assert ious[node] == pytest.approx(max(each))


@pytest.mark.parametrize("seed", range(5))
def test_the_best_cover_has_the_highest_total(seed):
    elevation, mask = landscape(seed)
    tree = MergeTree.grow(basins(elevation, mask), elevation, 3)
    values = (
        np.random.default_rng(seed).random(len(tree)) * describe_nodes(tree, elevation[None])[1]
    )

    def best(node):
        return max(values[node], sum(map(best, np.flatnonzero(tree.parents == node))))

    objects = tree.best_cover(values)[tree.fragments]
    roots = np.flatnonzero(tree.parents == 0)[1:]
    assert values[np.unique(objects[mask])].sum() == pytest.approx(sum(map(best, roots)))
    assert all(np.array_equal(objects == n, members(tree)[n - 1]) for n in np.unique(objects[mask]))


def disc(y, x, radius):
    return np.hypot(ROWS - y, COLUMNS - x) < radius


def seen(mask):
    return Foreground(
        mask[..., None].astype(np.float32), mask, np.where(mask, 0.9, 0.1).astype("f4")
    )


def flawed(seed, truth):
    """A mask with specks and pinholes."""
    return (truth > 0) ^ (np.random.default_rng(seed).random(truth.shape) < 0.002)


def pair_and_single(seed):
    y, x = np.random.default_rng(seed).integers(-4, 5, 2)
    truth = 3 * disc(44 + x, 72 + y, 10)
    truth[disc(20 + y, 20, 10)], truth[disc(24, 36 + x // 2, 10)] = 1, 2
    return truth


def separated(name, make, flaw=flawed, **parameters):
    separator = hsb_core.component("separator", name, **parameters)
    state = separator.fit([(seen(flaw(seed, make(seed))), make(seed)) for seed in range(12)])
    return separator.separate(seen(flaw(99, make(99))), state), make(99)


def matches(found, truth):
    own = [found == n for n in np.unique(found[found > 0])]
    true = [truth == n for n in np.unique(truth[truth > 0])]
    return len(own), sum((a & b).sum() > 0.8 * (a | b).sum() for a in own for b in true)


def test_it_learns_to_split_what_the_labels_split_and_to_drop_specks():
    found, truth = separated("learned", pair_and_single)
    assert matches(found, truth) == (3, 3)
    assert found[ndimage.binary_erosion(truth == 3)].all()


def test_it_keeps_together_what_the_labels_do_unless_asked_to_split_by_shape():
    def joined(seed):
        return connected_areas(pair_and_single(seed) > 0)

    assert matches(*separated("learned", joined)) == (2, 2)
    assert matches(separated("shape", joined)[0], pair_and_single(99)) == (3, 3)


def test_true_holes_stay_open():
    found, truth = separated(
        "learned", lambda seed: 1 * (disc(30, 40 + seed % 9, 20) & ~disc(30, 44, 9))
    )
    assert np.array_equal(found > 0, truth > 0)


def test_an_object_that_the_mask_breaks_stays_one():
    def broken(seed, truth):
        return flawed(seed, truth) & (abs(COLUMNS - 40 - seed % 7) > 1)

    found, truth = separated("learned", lambda seed: 1 * disc(30, 40 + seed % 9, 24), broken)
    assert matches(found, truth) == (1, 1)


def test_strokes_do_not_teach_the_size_of_an_object():
    truth = pair_and_single(0)
    strokes = np.where(ROWS == 20, truth, -1)
    separator = hsb_core.component("separator", "learned")
    found = separator.separate(
        seen(flawed(1, truth)), separator.fit([(seen(flawed(0, truth)), strokes)])
    )
    assert matches(found, connected_areas(truth > 0)) == (2, 2)


@pytest.mark.parametrize("name", ["learned", "shape"])
def test_the_space_within_a_ring_of_objects_is_no_hole_to_fill(name):
    separator = hsb_core.component("separator", name)
    truths = [disc(20, 20 + n, 7) + 2 * disc(40, 70, 7) for n in range(6)]
    state = separator.fit([(seen(truth > 0), truth) for truth in truths])
    turns = np.arange(12) * np.pi / 6
    ring = np.any([disc(32 + 24 * np.sin(t), 48 + 24 * np.cos(t), 7) for t in turns], 0)
    found = separator.separate(seen(ring), state)
    assert not found[disc(32, 48, 15)].any()
    assert len(np.unique(found[ring])) == (12 if name == "shape" else 1)


@pytest.mark.parametrize("value", [np.nan, np.inf, -np.inf])
def test_every_pixel_drains_whatever_its_height(value):
    elevation, mask = landscape(0)
    elevation[::3, ::4] = value
    assert np.array_equal(basins(elevation, mask) > 0, mask)


@pytest.mark.parametrize("seed", range(3))
def test_shared_areas_are_the_counts_of_each_pair(seed):
    first, second, lengths = np.random.default_rng(seed).integers(0, 6, (3, 50))
    pairs = sorted(Counter(zip(first, second)).items())
    assert [((a, b), n) for a, b, n in zip(*shared_areas(first, second))] == pairs
    totals = [lengths[(first == a) & (second == b)].sum() for (a, b), _ in pairs]
    assert shared_areas(first, second, lengths)[2].tolist() == totals


def test_two_large_marked_objects_do_not_make_specks_of_small_ones():
    truth = disc(20, 20, 14) + 2 * disc(20, 50, 14) - disc(52, 20, 11) - disc(50, 80, 4)
    separator = hsb_core.component("separator", "learned")
    found = separator.separate(seen(truth != 0), separator.fit([(seen(truth != 0), truth)]))
    assert matches(found, connected_areas(truth != 0)) == (4, 4)
