import numpy as np
import pytest

import hsb_core
from hsb_core.data.sample import Boxes
from hsb_core.windows.detections import Detections, areas, intersections, ious, suppress
from hsb_core.windows.gathering import clear_of_objects
from hsb_core.windows.matching import match_boxes
from hsb_core.windows.pyramid import _cell_means
from hsb_plugins.window_classifiers.clusters import agglomerate, distances

RANDOM = np.random.default_rng


def test_cell_means():
    planes = RANDOM(0).random((2, 12, 20), np.float32)
    np.testing.assert_allclose(
        _cell_means(planes, 4), planes.reshape(2, 3, 4, 5, 4).mean((2, 4)), atol=1e-6
    )


@pytest.mark.parametrize(("templates", "depth"), [("cells", 2), ("survey", 1)])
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
        random.random((2, 9, 12), np.float32) + 0.05,
    )
    votes = np.zeros((25, 5, 7))
    for tree, y, x in np.ndindex(votes.shape):
        leaf = 0
        for level in range(depth):
            at = (tree, 2**level - 1 + leaf)
            top, left, bottom, right = state["rectangle"][at]
            total = cells[state["channel"][at], y + top : y + bottom, x + left : x + right].sum()
            leaf += 2**level * int(total > state["threshold"][at])
        votes[tree, y, x] = state["votes"][tree, leaf]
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
