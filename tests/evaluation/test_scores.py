import numpy as np
import pytest
from sklearn import metrics

import hsb_core
from hsb_core.evaluation.curves import STEPS, add_pixels, add_segments, auc
from hsb_core.evaluation.superpixels import superpixel_measures


@pytest.mark.parametrize("seed", range(5))
def test_auc_equals_scikit_learns_with_ties_and_weights(seed):
    random = np.random.default_rng(seed)
    truth, weights = random.random(300) < 0.3, random.random(300)
    scores = (0.25 * truth + 0.75 * random.random(300)).round(1).astype(np.float32)
    expected = metrics.roc_auc_score(truth, scores, sample_weight=weights)
    by_segment, by_pixel = np.zeros((2, 2, 2, STEPS))
    both = np.array([1 - scores, scores])
    add_segments(by_segment, both.T, np.column_stack([~truth, truth]) * weights[:, None])
    add_pixels(by_pixel, both, truth)
    assert auc(by_segment[1]) == pytest.approx(expected)
    assert auc(by_pixel[1]) == pytest.approx(metrics.roc_auc_score(truth, scores))


def test_auc_needs_both_kinds_of_case():
    assert auc(np.array([np.zeros(3), np.ones(3)])) is None


def test_figures_equal_scikit_learns_and_leave_out_ignored_pixels(discs, scene):
    model = hsb_core.train(
        "thesis-grid", discs, overrides={"stages.segments.boost.rounds": 5, "levels.*.size": 6}
    )
    images, masks = zip(*map(scene, range(20, 24)))
    for mask in masks:
        mask[:9] = 255
    figures = hsb_core.evaluate(model, (images, masks, model.classes))
    found = [model.predict(image) for image in images]
    truth = np.concatenate([mask[9:].ravel() for mask in masks])
    labels = np.concatenate([each.labels[9:].ravel() for each in found])
    probabilities = np.concatenate([each.probabilities[9:].reshape(-1, 3) for each in found])
    assert figures["confusion"] == metrics.confusion_matrix(truth, labels).tolist()
    assert figures["iou"] == pytest.approx(
        metrics.jaccard_score(truth, labels, labels=[1, 2], average="macro")
    )
    assert figures["class_accuracy"] == pytest.approx(
        metrics.balanced_accuracy_score(truth, labels)
    )
    area = metrics.roc_auc_score(truth == 1, probabilities[:, 1])
    assert figures["per_class"]["disc"]["pixel_auc"] == pytest.approx(area, abs=2e-3)
    top, right = probabilities.max(1), probabilities.argmax(1) == truth
    gaps = np.bincount(np.minimum(top * 15, 14).astype(int), top - right)
    assert figures["calibration_error"] == pytest.approx(np.abs(gaps).sum() / len(truth), abs=1e-4)


def test_superpixel_measures_of_a_grid():
    rows, columns = np.indices((20, 20))
    truth = (columns >= 13).astype(np.uint8)
    measures = superpixel_measures(truth.astype(np.float32), rows // 10 * 2 + columns // 10, truth)
    assert measures == pytest.approx(
        {
            "segments": 4,
            "achievable_accuracy": 1 - 60 / 400,
            "undersegmentation_error": 120 / 400,
            "boundary_recall": 4 / 40,
            "compactness": np.pi / 4,
            "explained_variation": 0.35**2 / (0.35 * 0.65),
        }
    )
