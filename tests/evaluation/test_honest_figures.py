"""Figures say what they rest on, and training images never pass for a test."""

import base64
import html
import io
import json
import re
import shutil
from dataclasses import replace

import numpy as np
import pytest
from PIL import Image

import hsb_core
from hsb_core.evaluation.intervals import image_weights, interval
from hsb_core.reports.errors import FALSE, MISSED

QUICK = {"stages.segments.boost.rounds": 10}
SET = ("--set", "stages.segments.boost.rounds=10")
NAMES = ["background", "disc", "square"]


@pytest.fixture
def folder(scene, tmp_path):
    """Writes a data set with no lists."""

    def write(seeds, name="data", classes=NAMES, labelled=np.s_[:]):
        for kind in ("images", "masks"):
            (tmp_path / name / kind).mkdir(parents=True)
        for seed in seeds:
            image, labels = scene(seed)
            mask = np.full_like(labels, 255)
            mask[labelled] = labels[labelled]
            Image.fromarray(image).save(tmp_path / name / f"images/{name}{seed}.png")
            Image.fromarray(mask).save(tmp_path / name / f"masks/{name}{seed}.png")
        (tmp_path / name / "dataset.yaml").write_text(json.dumps({"classes": classes}))
        return tmp_path / name

    return write


def written(out):
    page = html.unescape((out / "report.html").read_text("utf-8"))
    return json.loads((out / "metrics.json").read_text()), page


def test_training_images_are_refused_left_out_or_labelled(hsb, folder, tmp_path):
    data, model = folder(range(5)), tmp_path / "m.hsb"
    hsb("train", "thesis", data, "-o", model, *SET)
    status, _, said = hsb("evaluate", model, data)
    assert (status, "learned from all of these images (5)" in said) == (2, True)
    printed = hsb("evaluate", model, data, "--split", "all", "-o", tmp_path / "out")[1]
    figures, page = written(tmp_path / "out")
    assert (figures["basis"], figures["training_images"]) == ("training", 5)
    assert all("Not a test: 5 images" in text for text in (printed, page))
    renamed = folder(range(3, 8), "copy")
    figures = hsb_core.evaluate(model, renamed)
    assert [each["name"] for each in figures["per_image"]] == ["copy5", "copy6", "copy7"]
    assert (figures["basis"], "leave out 2 images" in figures["warnings"][0]) == ("test", True)
    assert hsb_core.evaluate(model, renamed, "all")["basis"] == "partly training"


@pytest.mark.parametrize("convert", [np.copy, lambda a: a / 255, lambda a: a * np.uint16(257)])
def test_arrays_are_recognised(thesis_model, scene, convert):
    def evaluate(seeds):
        images, masks = zip(*map(scene, seeds))
        figures = hsb_core.evaluate(thesis_model, ([*map(convert, images)], masks, NAMES))
        return figures["basis"], figures["images"]

    assert evaluate([4, 5]) == ("training", 2)
    assert evaluate([4, 5, 99]) == ("test", 1)


def test_run_says_that_it_held_images_out_and_evaluate_agrees(hsb, folder, tmp_path):
    data = folder(range(15))
    printed = hsb("run", "thesis", data, "-o", tmp_path, *SET)[1]
    figures, page = written(tmp_path)
    assert all("3 images of 15 were held out" in text for text in (printed, page))
    model = hsb_core.load(tmp_path / "model.hsb")
    assert hsb_core.evaluate(model, data)["per_image"] == figures["per_image"]
    # A model of format 1 does not know its images, and is scored on the seeded fifth.
    older = hsb_core.evaluate(replace(model, seen=None), data)
    assert (older["per_image"], older["training_images"]) == (figures["per_image"], None)


def test_strokes_on_two_images_are_cross_validated_and_say_so(hsb, folder, tmp_path):
    data = folder(range(2), labelled=np.s_[::4])
    shutil.copy(data / "images/data0.png", data / "images/unlabelled.png")
    _, printed, said = hsb("run", "thesis", data, "-o", tmp_path, *SET)
    figures, page = written(tmp_path)
    assert (figures["basis"], figures["images"]) == ("cross-validation", 2)
    assert (figures["labelled_share"], figures["iou_low"]) == (0.25, None)
    for phrase in ("2-fold cross-validation", "Only 25% of the pixels", "no intervals"):
        assert phrase in printed and phrase in page
    assert figures["warnings"] == re.findall("^warning: (.*)", said, re.MULTILINE) != []
    assert all(warning in page for warning in figures["warnings"])
    assert len(hsb_core.load(tmp_path / "model.hsb").seen) == 2


@pytest.mark.parametrize("copies", [1, 3])
def test_one_image_gives_no_test_however_often_it_is_copied(scene, tmp_path, copies):
    image, mask = scene(0)
    data = ([image] * copies, [mask] * copies, NAMES)
    figures = hsb_core.run("thesis", data, tmp_path, overrides=QUICK)
    assert (figures["basis"], "Nothing is known" in figures["notes"][0]) == ("training", True)


def test_the_averaged_classes_are_named_and_the_weakest_is_up_front(hsb, folder, tmp_path):
    data = folder(range(4), classes=["soil", "crop", "weed"])
    printed = hsb("run", "thesis", data, "-o", tmp_path, *SET)[1]
    figures, page = written(tmp_path)
    ious = {name: each["iou"] for name, each in figures["per_class"].items()}
    assert figures["iou"] == pytest.approx(np.mean([*ious.values()]))
    assert figures["weakest_class"] == min(ious, key=ious.get)
    for phrase in ("classes soil, crop and weed", f"weakest class, {figures['weakest_class']}"):
        assert phrase in printed and phrase in page
    for key in ("iou", "accuracy", "class_accuracy", "pixel_auc", "calibration_error"):
        assert figures[f"{key}_low"] <= figures[key] <= figures[f"{key}_high"]
        assert figures[f"{key}_high"] - figures[f"{key}_low"] > 0.09


@pytest.mark.parametrize("count", [3, 6, 40])
def test_intervals_cover_the_true_mean(count):
    weights = np.array([image_weights(at) for at in range(count)])
    covered = 0
    for scores in np.random.default_rng(0).beta(3, 1, (300, count)):
        draws = scores @ weights / np.where(weights.any(0), weights.sum(0), np.nan)
        low, high = interval("iou", scores.mean(), draws, count).values()
        covered += low <= 0.75 <= high
    assert covered / 300 > 0.92
    assert high - low < 2 / np.sqrt(count)


def test_the_report_draws_missed_and_false_pixels(thesis_model, scene, tmp_path):
    image, truth = scene(99)
    stated = np.where(truth == 1, 0, truth)
    empty = next(x for x in range(54) if not truth[:10, x : x + 10].any())
    stated[:10, empty : empty + 10] = 2
    hsb_core.evaluate(thesis_model, ([image], [stated], NAMES), out=tmp_path)
    (source,) = re.findall('base64,([^"]*)" alt="Errors"', written(tmp_path)[1])
    drawn = np.asarray(Image.open(io.BytesIO(base64.b64decode(source))))[::2, ::2]
    assert np.median(drawn[truth == 1], 0) == pytest.approx(FALSE, abs=8)
    assert drawn[5, empty + 5] == pytest.approx(MISSED, abs=8)
