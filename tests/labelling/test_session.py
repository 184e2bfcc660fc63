from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pytest
import tifffile
from PIL import Image

import hsb_core
from hsb_core import HsbError, Session
from hsb_core.labelling import session as sessions
from hsb_core.regions.strokes import images as working_images

CLASSES = ["background", "cell"]


def strokes_on(labels, *points, radius=3):
    rows, columns = np.indices(labels.shape)
    near = np.any([np.hypot(rows - y, columns - x) <= radius for y, x in points], 0)
    return np.where(near, labels, 255).astype(np.uint8)


def iou(found, true):
    return ((found > 0) & (true > 0)).sum() / ((found > 0) | (true > 0)).sum()


@pytest.fixture
def taught(cells):
    images, labels = zip(*map(cells, range(3)))
    strokes = [strokes_on(each, (24, 22), (72, 64), (48, 40), (24, 34)) for each in labels]
    session = Session(images, classes=CLASSES)
    session.paint(0, strokes[0])
    return session, images, labels, strokes


def test_four_dabs_find_the_cells_of_own_and_new_images(taught, cells):
    session, _, labels, _ = taught
    assert iou(session.predict(1).labels, labels[1]) > 0.8
    image, true = cells(9)
    found = session.predict(image)
    assert iou(found.labels, true) > 0.8
    assert len(found.objects) == len(session.predict(2).objects) == 6
    assert np.allclose(found.probabilities.sum(2), 1, atol=1e-5)


@pytest.mark.parametrize("change", ["dark", "noisy", "tinted"])
def test_an_added_image_is_corrected_as_the_saved_model_would(taught, cells, change):
    session, (image, true) = taught[0], cells(9)
    noise = np.random.default_rng(0).normal(0, 25, image.shape)
    image = {
        "dark": image // 3,
        "noisy": (image + noise).clip(0, 255).astype(np.uint8),
        "tinted": image[..., None] * np.array([0, 0, 1], np.uint8),
    }[change]
    shown, saved = session.predict(session.add(image)), session.model.predict(image)
    assert np.array_equal(shown.probabilities, saved.probabilities)
    assert shown.adjustments == saved.adjustments
    assert iou(shown.labels, true) > 0.7


def test_objects_are_measured_in_the_files_units(taught, cells, tmp_path):
    about = {"imagej": True, "resolution": (2, 2), "metadata": {"unit": "um"}}
    tifffile.imwrite(tmp_path / "a.tif", cells(9)[0], **about)
    row = taught[0].predict(taught[0].add(tmp_path / "a.tif")).object_rows()[0]
    assert row["physical_area"] == pytest.approx(row["area"] / 4)


def test_an_image_of_noise_alone_has_no_cells(taught):
    noise = np.random.default_rng(0).normal(30, 4, (96, 128)).astype(np.uint8)
    assert not taught[0].predict(noise).labels.any()


def test_painted_pixels_keep_their_labels(taught):
    session, _, _, strokes = taught
    strokes[0][2:4, 2:4] = 1
    session.paint(0, strokes[0])
    painted = strokes[0] != 255
    assert np.array_equal(session.predict(0).labels[painted], strokes[0][painted])


def test_the_result_depends_on_the_labels_and_not_on_their_history(taught, monkeypatch):
    session, images, labels, strokes = taught
    session.paint(1, strokes[1])
    monkeypatch.setattr(sessions, "MEMORY_BUDGET", 0)
    other = Session(images, classes=CLASSES)
    for index, own in ((2, 1 - labels[2]), (1, strokes[1]), (0, strokes[0])):
        other.paint(index, own)
        other.predict(index)
    other.paint(2, np.full_like(labels[2], 255))
    assert np.array_equal(other.predict(2).probabilities, session.predict(2).probabilities)


def test_plugins_serve_it_and_features_are_worked_out_once(taught):
    _, images, labels, strokes = taught
    calls = []

    @dataclass(frozen=True)
    class Grey:
        def channels(self, image):
            calls.append("channels")
            return image.transpose(2, 0, 1)

    @dataclass(frozen=True)
    class NearestMean:
        def fit(self, features, targets, weights, random):
            calls.append("fit")
            shares = targets.T * weights
            return {"means": shares @ features / shares.sum(1, keepdims=True)}

        def scores(self, features, state):
            return -np.square(features[:, None] - state["means"]).sum(2)

    hsb_core.register("descriptor", "grey", Grey)
    hsb_core.register("classifier", "nearest", NearestMean)
    recipe = hsb_core.load_recipe("default").resolved()
    recipe["strokes"]["pixels"] = {"descriptors": ["grey"], "nearest": {}, "gain": 20}
    session = Session(images, CLASSES, recipe=recipe)
    for _ in range(3):
        session.paint(0, strokes[0])
        assert iou(session.predict(0).labels, labels[0]) > 0.7
    assert calls == ["channels"] * 2 + ["fit"] * 6  # The image, and a blank one like it.


def test_it_predicts_with_fewer_than_two_classes_painted_and_takes_more(taught):
    session, _, labels, strokes = taught
    session.paint(0, np.where(strokes[0] == 1, 1, 255))
    assert session.predict(1).labels.all()
    session.clear(0)
    assert not session.predict(1).labels.any()
    session.classes = ["background", "unused", "cell"]
    session.paint(0, np.where(strokes[0] == 1, 2, strokes[0]))
    found = session.predict(1).labels
    assert {*np.unique(found)} == {0, 2} and iou(found, labels[1]) > 0.8


def test_three_classes_in_colour(scene):
    images, labels = zip(*map(scene, range(4)))
    session = Session(images, ["background", "disc", "square"])
    for at in range(3):
        session.paint(at, np.where(np.indices(labels[at].shape).sum(0) % 9, 255, labels[at]))
    assert (session.predict(3).labels == labels[3]).mean() > 0.95


def test_it_suggests_an_image_of_a_kind_that_it_has_not_learned(cells):
    images = [cells(at)[0] for at in range(6)]
    images[4:] = [255 - image for image in images[4:]]
    session = Session(images, CLASSES)
    session.paint(0, strokes_on(cells(0)[1], (24, 22), (48, 40)))
    order = session.suggest()
    assert sorted(order) == [1, 2, 3, 4, 5] and order[0] in (4, 5)


def test_a_large_image_is_done_in_tiles_and_a_large_photo_is_shrunk(cells, tmp_path, monkeypatch):
    monkeypatch.setattr(working_images, "_TILE", 128)
    image, labels = (np.tile(each, (2, 2)) for each in cells(0))
    Image.fromarray(image).convert("RGB").save(tmp_path / "a.jpg", quality=95)
    strokes = strokes_on(labels, (24, 22), (168, 192), (48, 40), (24, 34), radius=1)
    for source, shape in ((image, (192, 256)), (tmp_path / "a.jpg", (96, 128))):
        session = Session([source], CLASSES, overrides={"max_pixels": 96 * 128})
        session.paint(0, strokes)
        assert iou(session.predict(0).labels, labels) > 0.65
        segments = session.segments(0)
        assert segments.shape == (4, *shape) and segments[0, 0, 0] != segments[0, -1, -1]


def test_training_on_strokes_gives_the_sessions_masks_and_can_be_saved(taught, cells, tmp_path):
    session, images, _, strokes = taught
    for at in (1, 2):
        session.paint(at, strokes[at])
    hsb_core.train("default", (images, strokes, CLASSES)).save(tmp_path / "trained.hsb")
    session.model.save(tmp_path / "session.hsb")
    new = cells(9)[0]
    for name in ("trained.hsb", "session.hsb"):
        found = hsb_core.load(tmp_path / name).predict(new)
        assert np.array_equal(found.labels, session.predict(new).labels)
        assert len(found.objects) == 6


@pytest.mark.parametrize(
    ("mistake", "message"),
    [
        (lambda s: s.paint(0, np.zeros((5, 5), np.uint8)), r"image 0: .* shape \(96, 128\)"),
        (lambda s: s.paint(0, np.full((96, 128), 2)), "has the label 2"),
        (lambda s: s.paint(0, np.full((96, 128), -1)), "has the label -1"),
        (lambda s: s.predict(3), "there is no image 3"),
        (lambda s: s.predict(s.add("absent.png")), "absent.png"),
        (lambda s: setattr(s, "classes", ["a", "a"]), "different names"),
        (lambda s: Session([], CLASSES), "at least one image"),
        (lambda s: Session(["a.png"], CLASSES, recipe="thesis"), "the key `strokes`"),
    ],
)
def test_a_mistake_is_explained_and_loses_nothing(taught, mistake, message):
    session = taught[0]
    before = session.predict(1).labels
    with pytest.raises(HsbError, match=message):
        mistake(session)
    assert np.array_equal(session.predict(1).labels, before)


@pytest.mark.parametrize(("name", "least"), [("cracks", 0.3), ("horses", 0.6)])
def test_corrections_help_on_real_images(shared, monkeypatch, name, least):
    monkeypatch.syspath_prepend(Path(__file__).parents[2] / "benchmarks")
    import labeller

    task = labeller.Task.of(name, tune=0)
    first, last = labeller.curve(task, labeller.Ours(task), every=7)[0]
    assert last > max(least, first - 0.04)
