import numpy as np
import pytest
from sklearn.linear_model import LogisticRegression

import hsb_core
from hsb_core.data.survey import survey_training
from hsb_core.regions.strokes.objects import marked_objects
from hsb_core.regions.strokes.training import are_strokes
from hsb_plugins.classifiers.logistic import newton


def test_newtons_method_agrees_with_scikit_learn():
    random = np.random.default_rng(0)
    features, weights = random.normal(size=(400, 5)), random.uniform(0.5, 2, 400)
    truth = features @ [3, -2, 0, 1, 0] + random.logistic(size=400) > 4
    oracle = LogisticRegression(C=0.5, tol=1e-9).fit(features, truth, weights)
    columns = np.vstack([features.T, np.ones(400)]).astype(np.float32)
    penalty = np.array([2.0] * 5 + [1e-9]) / weights.sum()
    found = newton(columns, truth.astype(np.float32), weights / weights.sum(), penalty, 1e-9)
    assert np.allclose(found, [*oracle.coef_[0], *oracle.intercept_], atol=2e-3)


def test_spots_stand_out_alike_in_a_dimmer_image(cells):
    image = cells(0)[0][..., None].astype(np.float32) / 255
    standout = hsb_core.component("descriptor", "standout")
    bright, dim = (standout.channels(each)[:17] for each in (image, 0.1 + image / 3))
    assert np.abs(bright - dim).mean() < 0.03 < bright.std()


def test_marks_divide_an_area_and_keep_a_speck():
    labels, marks = np.zeros((2, 30, 60), np.uint8)
    labels[2:12, 2:42] = labels[18:28, 2:22] = labels[20, 40] = labels[20, 50] = 1
    marks[7, 5], marks[7, 38], marks[20, 50] = 9, 4, 7
    objects, is_marked = marked_objects(labels, marks)
    assert is_marked.tolist() == [False, False, True, True, True]
    assert (objects[7, 10], objects[7, 30], objects[20, 10], objects[20, 40]) == (4, 2, 1, 0)


@pytest.mark.parametrize(
    ("kinds", "expected"),
    [
        (["dabs"], True),
        (["whole", "dabs", "dabs"], True),
        (["whole"], False),
        (["patch", "patch"], False),
        (["whole", "whole", "whole", "dabs"], False),
    ],
)
def test_strokes_are_told_from_outlines(cells, kinds, expected):
    image, whole = cells(0)
    dabs, patch = np.full((2, *whole.shape), 255, np.uint8)
    dabs[22:26, 20:24], dabs[46:50, 10:60], patch[5:45, 2:86] = 1, 0, whole[5:45, 2:86]
    masks = [{"whole": whole, "dabs": dabs, "patch": patch}[kind] for kind in kinds]
    dataset = hsb_core.open_dataset(([image] * len(masks), masks, ["background", "cell"]))
    assert are_strokes(survey_training(dataset)) is expected
