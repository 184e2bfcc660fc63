from collections import Counter

import numpy as np
import pytest

from hsb_core.imaging.levels import Levels


@pytest.fixture(params=range(5))
def case(request):
    random = np.random.default_rng(request.param)
    shape = tuple(random.integers(1, 24, 2))
    maps = [
        random.integers(-2, count, (shape[0] // size + 1, shape[1] // size + 1)) * 1000
        for size, count in ((2, 9), (3, 4), (5, 2))
    ]
    maps = [
        np.kron(m, np.ones((s, s), int))[: shape[0], : shape[1]] for m, s in zip(maps, (2, 3, 5))
    ]
    members = [
        labels == value for labels in [*maps, np.zeros(shape)] for value in np.unique(labels)
    ]
    return Levels(maps, shape), members, random


def test_maps_are_renumbered_and_end_with_the_whole_image(case):
    levels, members, _ = case
    painted = [labels == n for labels, size in zip(levels, levels.sizes) for n in range(size)]
    assert np.array_equal(painted, members)
    assert levels.areas.tolist() == [each.sum() for each in members]


def test_pooling_equals_a_loop_over_segments(case):
    levels, members, random = case
    planes, codes = random.random((2, *levels.shape)), random.integers(-1, 6, (2, *levels.shape))
    means, deviations = levels.moments(planes)
    assert means == pytest.approx(np.array([planes[:, each].mean(1) for each in members]), abs=1e-5)
    assert deviations == pytest.approx(
        np.array([planes[:, each].std(1) for each in members]), abs=1e-3
    )
    expected = [
        [(plane[each] == code).sum() for plane in codes for code in range(5)] for each in members
    ]
    assert levels.counts(codes, 5).tolist() == expected


@pytest.mark.parametrize("bins", [1, 400])
def test_counts_are_right_for_few_bins_and_for_many(case, bins):
    levels, members, random = case
    codes = random.integers(bins, size=levels.shape)
    expected = [np.bincount(codes[each], minlength=bins) for each in members]
    assert np.array_equal(levels.counts(codes, bins), expected)


@pytest.mark.parametrize("first", [1, 3])
def test_coarser_levels_equal_those_made_anew(case, first):
    levels, _, random = case
    kept, anew = levels.coarser(first), Levels(levels[first:-1], levels.shape)
    planes = random.random((2, 5, 4))
    assert np.array_equal(kept[:], anew[:])
    assert np.array_equal(kept.parents, anew.parents)
    assert sorted(zip(*kept.borders)) == sorted(zip(*anew.borders))
    np.testing.assert_allclose(kept.geometry, anew.geometry, atol=1e-6)
    np.testing.assert_allclose(kept.moments(planes), anew.moments(planes), atol=1e-5)


@pytest.mark.parametrize("grid", [(1, 1), (3, 5), (40, 7)])
def test_coarse_planes_are_stretched_over_the_image(case, grid):
    levels, _, random = case
    small = random.random((1, *grid))
    rows, columns = (
        ((np.arange(n) + 0.5) * cells / n + 1e-9).astype(int)
        for n, cells in zip(levels.shape, grid)
    )
    stretched = small[:, rows][:, :, columns]
    assert levels.moments(small)[0] == pytest.approx(levels.moments(stretched)[0], abs=1e-5)


def test_a_parent_overlaps_most_and_ties_go_to_the_lowest(case):
    levels, members, _ = case
    for level in range(len(levels) - 1):
        above = range(levels.total)[levels.span(level + 1)]
        for row in range(levels.total)[levels.span(level)]:
            overlaps = [(members[row] & members[other]).sum() for other in above]
            assert levels.parents[row] == above[np.argmax(overlaps)]
    assert levels.parents[-1] == -1


def test_borders_and_geometry_equal_plain_counts(case):
    levels, members, random = case
    expected = Counter()
    for labels, start in zip(levels, levels.starts):
        for a, b in ((labels[1:], labels[:-1]), (labels[:, 1:], labels[:, :-1])):
            expected.update((min(p) + start, max(p) + start) for p in zip(a[a != b], b[a != b]))
    assert {(a, b): length for a, b, length in zip(*levels.borders)} == expected
    values = random.random((levels.total, 1))
    for row, each in enumerate(members):
        y, x = np.nonzero(each)
        moments = [y.mean(), x.mean(), y.var(), x.var(), (x * y).mean() - x.mean() * y.mean()]
        assert levels.geometry[row] == pytest.approx(moments, abs=1e-6)
        near = {sum(pair) - row: length for pair, length in expected.items() if row in pair} or {
            row: 1
        }
        mean = np.average(values[[*near], 0], weights=[*near.values()])
        assert levels.around(values)[row, 0] == pytest.approx(mean, abs=1e-4)


def test_spreading_and_rasterising_average_the_painted_values(case):
    levels, members, random = case
    values = random.random((levels.sizes[1], 2))
    painted = levels.paint(values, 1)
    assert levels.spread(values, 1) == pytest.approx(
        np.array([painted[:, m].mean(1) for m in members]), abs=1e-5
    )
    assert levels.rasterise(values, 1, (1, 1)).ravel() == pytest.approx(
        painted.mean((1, 2)), abs=1e-5
    )
