import numpy as np
import pytest

import hsb_core
from hsb_core.errors import DataError

IMAGE = np.zeros((20, 30, 3), np.uint8)
MASK = np.tile(np.arange(30, dtype=np.uint8) % 3, (20, 1))
BOX = [2, 3, 10, 5]


@pytest.mark.parametrize(
    ("boxes", "names", "classes"),
    [
        ([BOX], None, ["foreground"]),
        ([BOX], ["car"], ["car"]),
        ([BOX], ["background", "car"], ["car"]),
        ([[*BOX, 1], [*BOX, 0]], ["car", "bus"], ["bus", "car"]),
        ([[*BOX, 2]], ["background", "car", "bus"], ["bus"]),
        ([[*BOX, 4], [*BOX, 0]], None, ["class_4", "class_0"]),
    ],
)
def test_boxes_as_arrays(boxes, names, classes):
    dataset = hsb_core.open_dataset(([IMAGE] * 2, [np.array(boxes), []], names), boxes=True)
    found, none = (sample.read_boxes()[1] for sample in dataset.training())
    assert [dataset.classes[label] for label in found.labels] == classes
    assert (found.corners.tolist(), len(none.labels)) == ([BOX] * len(boxes), 0)


@pytest.mark.parametrize(
    ("given", "names", "message"),
    [
        ([BOX], ["car", "bus"], "image 0: add a fifth column"),
        ([[*BOX, 3]], ["car"], "3 is not the class of an object"),
        ([[*BOX, 0.5]], None, "class positions"),
        ([[2, 3, -1, 5]], None, "width and height above 0"),
        (BOX, None, "expected N x 4"),
        ([BOX, [1]], None, "differ in length"),
        (MASK, ["a", "b"], "mask 0: has values that belong to no class: 2. Pass"),
        (MASK * 120, None, r"ambiguous. Pass `\(images, masks, class names\)`"),
    ],
)
def test_errors_about_arrays_speak_of_arrays(given, names, message):
    with pytest.raises(DataError, match=message) as refusal:
        hsb_core.open_dataset(([IMAGE], [given], names), boxes=True)
    assert "yaml" not in str(refusal.value)


@pytest.mark.parametrize(
    ("own", "models"),
    [(None, ["road", "crack"]), (["road", "crack"], ["background", "foreground"])],
)
def test_two_unnamed_classes_match_any_two(own, models):
    dataset = hsb_core.open_dataset(([IMAGE], [MASK % 2], own)).numbered_as(models)
    assert dataset.classes == models
    assert np.array_equal(dataset.samples[0].read()[1], MASK % 2)


@pytest.mark.parametrize(
    ("models", "advice"),
    [(["background", "foreground"], r"classes=\[NAME\]"), (["background", "cow"], "model's names")],
)
def test_classes_that_cannot_be_matched_come_with_advice(models, advice):
    dataset = hsb_core.open_dataset(([IMAGE], [MASK], ["background", "cat", "dog"]))
    with pytest.raises(DataError, match=f"cannot be matched.*{advice}"):
        dataset.numbered_as(models)
