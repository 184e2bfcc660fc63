import numpy as np
import pytest

from hsb_core.execution.workers import workers
from hsb_core.learning.boosting.binning import BINS, fit_edges, to_codes
from hsb_core.learning.boosting.splitting import grow_tree
from hsb_core.learning.boosting.trees import NO_SPLIT, tree_leaves


def problem(seed, rows=400, features=11, classes=2):
    random = np.random.default_rng(seed)
    codes = random.integers(0, BINS, (features, rows), dtype=np.uint8)
    codes[random.random(codes.shape) < 0.4] = 0
    weights = random.uniform(0.5, 2, rows).astype(np.float32)
    return codes, random.normal(size=(classes, rows)).astype(np.float32), weights, random


def gain(gradients, weights, right):
    if right.all() or not right.any():
        return 0.0

    def score(rows):
        return np.square(gradients[:, rows].sum(1, dtype=float)).sum() / weights[rows].sum()

    return score(right) + score(~right) - score(slice(None))


@pytest.mark.parametrize("seed", range(6))
def test_every_node_takes_the_best_split_that_a_plain_search_finds(seed):
    codes, gradients, weights, random = problem(seed, classes=1 + seed % 3)
    tree = grow_tree(codes, gradients, weights, random, depth=3)
    nodes = np.zeros(len(weights), int)
    for level in range(3):
        for node in range(2**level):
            here, at = nodes == node, 2**level - 1 + node
            own = (gradients[:, here], weights[here])
            best = max(gain(*own, row[here] > cut) for row in codes for cut in range(BINS))
            right = codes[tree["feature"][at]] > tree["threshold"][at]
            assert gain(*own, right[here]) == pytest.approx(best, rel=1e-3, abs=1e-4)
            nodes[here & right] += 2**level
    assert np.array_equal(tree_leaves(codes, tree)[0], nodes)


def test_leaves_respect_the_least_weight():
    codes, gradients, weights, random = problem(0)
    tree = grow_tree(codes, gradients, weights, random, depth=5, min_weight=40)
    totals = np.bincount(tree_leaves(codes, tree)[0], weights)
    assert totals[totals > 0].min() >= 39.99


def test_constant_features_are_not_split():
    codes, gradients, weights, random = problem(0)
    assert (grow_tree(codes * 0, gradients, weights, random, 2)["threshold"] == NO_SPLIT).all()


def test_threads_do_not_change_the_tree():
    trees = []
    for jobs in (1, 3):
        with workers(jobs):
            trees.append(grow_tree(*problem(1, features=50, classes=7), 4, 0.7))
    assert all(np.array_equal(trees[0][key], trees[1][key]) for key in trees[0])


@pytest.mark.parametrize("feature", [-1, 11, 2**31 - 1])
def test_a_tree_cannot_read_outside_the_features(feature):
    with pytest.raises(ValueError, match="does not exist"):
        tree_leaves(problem(0)[0], {"feature": np.array([feature]), "threshold": np.array([3])})


@pytest.mark.parametrize("bins", [2, 10, 64])
@pytest.mark.parametrize("order", "CF")
def test_codes_equal_a_binary_search(bins, order):
    random = np.random.default_rng(bins)
    rows = np.array(random.normal(size=(1300, 5)).round(1), np.float32, order=order)
    edges = fit_edges(rows, bins)
    expected = [np.searchsorted(own, column) for own, column in zip(edges, rows.T)]
    assert np.array_equal(to_codes(rows, edges), expected)


def test_a_common_value_takes_one_bin_and_leaves_the_rest_to_the_others():
    values = np.append(np.zeros(2000), np.linspace(1, 2, 2000))[:, None]
    sizes = np.bincount(to_codes(values, fit_edges(values))[0])
    assert (len(sizes), sizes[0]) == (BINS, 2000)
    assert sizes[1:].max() <= 2 * sizes[1:].min()
