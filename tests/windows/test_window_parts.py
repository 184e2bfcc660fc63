from dataclasses import replace

import numpy as np
import pytest
from scipy.special import softmax

import hsb_core
from hsb_core.data.sample import Boxes
from hsb_core.windows.cells import Grid, cell_means, cell_middles
from hsb_core.windows.detections import Detections, areas, intersections, ious, suppress
from hsb_core.windows.gathering import clear_of_objects, keep_best
from hsb_core.windows.matching import match_boxes
from hsb_plugins.window_classifiers.clusters import agglomerate, distances

RANDOM = np.random.default_rng


@pytest.mark.parametrize("seed", range(12))
def test_cells_are_means_over_whole_and_part_pixels(seed):
    """In quarters of a pixel, every cell is a block of an enlarged copy."""
    random = RANDOM(seed)
    planes, (top, left, side) = random.random((2, 23, 31), np.float32), random.integers(2, 27, 3)
    fine = planes.repeat(4, 1).repeat(4, 2)[:, top:, left:]
    rows, columns = fine.shape[1] // side, fine.shape[2] // side
    blocks = fine[:, : rows * side, : columns * side].reshape(2, rows, side, columns, side)
    grid = Grid(top / 4, left / 4, side / 4, rows, columns)
    np.testing.assert_allclose(cell_means(planes, grid), blocks.mean((2, 4)), atol=1e-5)
    assert np.array_equal(cell_middles(planes, grid), blocks[:, :, side // 2, :, side // 2])


@pytest.mark.parametrize(("templates", "depth"), [("cells", 2), ("survey", 1), ("cells", 6)])
def test_the_cascade_equals_plain_sums_and_drops_only_low_scores(templates, depth):
    random = RANDOM(0)
    windows = random.random((200, 2, 5, 6), np.float32)
    windows[:100, 0, :2] += 0.2
    plain, quick = (
        hsb_core.component(
            "window_classifier", "boosted", templates=templates, depth=depth, rounds=25, reject=r
        )
        for r in (None, 0.5)
    )
    state, cells = (
        plain.fit(windows[:100], windows[100:], random),
        random.random((2, 40, 35), np.float32),
    )
    every = np.lib.stride_tricks.sliding_window_view(cells.astype(float), (5, 6), (1, 2))
    votes = np.zeros((25, 36, 30))
    for tree, own in enumerate(votes):
        tests = zip(state["channel"][tree], state["rectangle"][tree], state["threshold"][tree])
        passed = [
            every[channel, ..., top:bottom, left:right].sum((2, 3)) > cut
            for channel, (top, left, bottom, right), cut in tests
        ]
        leaves = np.zeros(own.shape, int)
        for level in range(depth):
            leaves += 2**level * np.choose(leaves, passed[2**level - 1 : 2 ** (level + 1) - 1])
        own[:] = state["votes"][tree, leaves]
    np.testing.assert_allclose(
        plain.scan(plain.prepare(cells), (5, 6), state), votes.sum(0), atol=1e-4
    )
    survives, scores = (
        votes.cumsum(0).min(0) >= -0.5,
        quick.scan(quick.prepare(cells), (5, 6), state),
    )
    assert 0 < survives.sum() < survives.size
    np.testing.assert_allclose(scores[survives], votes.sum(0)[survives], atol=1e-4)
    assert (scores[~survives] < -0.5).all()

    wary = replace(quick, slack=0.1)
    floors = wary.fit(windows[:100], windows[100:], RANDOM(1))["floors"]
    assert floors.max() <= -0.1
    survives = (votes.cumsum(0) >= np.maximum(floors, -0.5)[:, None, None]).all(0)
    scores = wary.scan(wary.prepare(cells), (5, 6), state | {"floors": floors})
    assert np.array_equal(scores >= -0.5, survives)
    np.testing.assert_allclose(scores[survives], votes.sum(0)[survives], atol=1e-4)


def test_the_cascades_floors_drop_no_training_object():
    windows = RANDOM(0).random((200, 2, 5, 6), np.float32)
    windows[:100, 0, :2] += 0.1
    boosted = hsb_core.component("window_classifier", "boosted", rounds=25, reject=9, slack=0.01)
    state = boosted.fit(windows[:100], windows[100:], RANDOM(0))
    scores = boosted.scan(boosted.prepare(np.concatenate(windows, 2)), (5, 6), state)[0, ::6]
    assert scores[:100].min() > -9 > np.median(scores[100:])


def test_the_bayes_scan_adds_each_groups_table():
    random, bayes = RANDOM(0), hsb_core.component("window_classifier", "bayes")
    cells = random.normal(size=(3, 50, 47)).astype(np.float32)
    places = random.integers((3, 4, 5), size=(7, 2, 3))
    state = {"sizes": np.ones(3, np.float32), "places": places, "tables": random.random((7, 25))}
    steps, expected = np.digitize(cells, [-2, -0.5, 0.5, 2]), np.zeros((47, 43))
    for table, members in zip(state["tables"], places):
        first, second = (steps[c, y : y + 47, x : x + 43] for c, y, x in members)
        expected += table[5 * first + second]
    np.testing.assert_allclose(bayes.scan(cells, (4, 5), state), expected, atol=1e-5)
    with pytest.raises(ValueError, match="outside its window"):
        bayes.scan(cells, (2, 2), state)


def test_the_cluster_scan_averages_each_zones_chance_of_an_object():
    random, clusters = RANDOM(0), hsb_core.component("window_classifier", "clusters", zones=2)
    cells = random.normal(size=(2, 21, 23)).astype(np.float32)
    terms, shares = random.normal(size=(5, 6)).astype(np.float32), random.random((4, 6), np.float32)
    logs = np.tensordot(terms, [np.ones((21, 23)), *cells, *cells**2], (0, 0))
    chances = np.tensordot(shares, softmax(logs, axis=0), 1)
    zones = zip(chances, np.ndindex(2, 2))
    expected = np.mean([own[y : y + 20, x : x + 22] for own, (y, x) in zones], axis=0)
    found = clusters.scan(cells, (2, 2), {"terms": terms, "object_shares": shares})
    np.testing.assert_allclose(found, expected, atol=1e-5)


def test_the_best_windows_are_kept_in_their_order():
    ranks = RANDOM(0).permutation(30).astype(float)
    windows, kept = keep_best([(own[:, None], own) for own in np.split(ranks, [0, 3, 4, 20])], 12)
    assert windows[:, 0].tolist() == kept.tolist() == ranks[ranks >= 18].tolist()


@pytest.mark.parametrize("seed", range(4))
def test_suppression_equals_the_plain_greedy_rule(seed):
    random = RANDOM(seed)
    found = Detections(
        random.uniform([0, 0, 15, 15], [50, 50, 25, 25], (60, 4)),
        random.random(60),
        random.integers(1, 3, 60),
    )
    left, scores, boxes = np.ones(60, bool), [], []
    while left.any():
        best = (found.scores * left).argmax()
        box, rivals = found.boxes[best : best + 1], left & (found.labels == found.labels[best])
        scores.append(found.scores[best])
        boxes.append(
            np.average(found.boxes, 0, found.scores * rivals * (ious(box, found.boxes)[0] > 0.55))
        )
        left &= ~(
            rivals
            & (
                intersections(box, found.boxes)[0]
                >= 0.5 * np.minimum(areas(box), areas(found.boxes))
            )
        )
    kept = suppress(found, 0.5)
    assert kept.scores.tolist() == scores
    np.testing.assert_allclose(kept.boxes, boxes)


def test_uiucs_rule_is_an_ellipsoid_and_finds_a_car_once():
    truth = Boxes(np.array([[0.0, 0, 100, 40]]), np.array([1]), np.array([False]))

    def outcomes(*boxes):
        return match_boxes(
            Detections(np.array(boxes, float), np.ones(len(boxes)), np.ones(len(boxes))),
            truth,
            "uiuc",
        )[0].tolist()

    assert outcomes(
        [26, 0, 100, 40],
        [0, 11, 100, 40],
        [-13, 0, 126, 40],
        [19, 7.5, 100, 40],
        [24, 0, 100, 40],
        [0, 0, 100, 40],
    ) == [0, 0, 0, 0, 1, 0]


def test_negatives_avoid_objects_but_mining_takes_near_misses():
    truth = Boxes(np.array([[0.0, 0, 40, 40]]), np.array([1]), np.array([False]))
    windows = np.array([[2.0, 2, 40, 40], [28, 0, 40, 40], [50, 0, 40, 40]])
    assert clear_of_objects(windows, truth, 1, near_misses=False).tolist() == [False, False, True]
    assert clear_of_objects(windows, truth, 1, near_misses=True).tolist() == [False, True, True]


def test_clusters_merge_under_equation_2():
    assert distances(np.array([[3.0, 4]]), np.array([[0.0, 4]])) == pytest.approx(3 / 10)
    centres = np.float32([[5, 0], [0, 5], [-5, -5]])
    found = agglomerate(
        centres.repeat(30, 0) + RANDOM(0).normal(0, 0.1, (90, 2)).astype(np.float32), 3
    )
    assert distances(centres, found).min(1).max() < 0.01
