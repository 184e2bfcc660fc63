"""Images that differ from the training images: in exposure, colour, noise, size or kind."""

import csv

import numpy as np
import pytest
from PIL import Image
from scipy import ndimage

import hsb_core
from hsb_core.data.pixel_size import PixelSize

QUICK = {"stages.context": None, "pixels.passes": 1, "objects": "connected"}


def nuclei(seed, side=112, brightness=1.0):
    random, truth = np.random.default_rng(seed), np.zeros((side, side), bool)
    truth[*random.integers(side, size=(2, side * side // 900))] = True
    truth = ndimage.distance_transform_edt(~truth) < 6
    grain = ndimage.gaussian_filter(random.normal(0, 40, truth.shape), 1)
    image = ndimage.gaussian_filter(20 + truth * (70 + grain) + 0.15 * grain, 0.8)
    return (brightness * image).clip(0, 255).astype(np.uint8), truth.astype(np.uint8)


def iou(labels, truth):
    return (labels & truth).sum() / (labels | truth).sum()


@pytest.fixture(scope="module")
def model():
    dataset = tuple(zip(*map(nuclei, range(16))))
    return hsb_core.train("default", dataset, overrides=QUICK, pixel_size="1 um")


@pytest.mark.parametrize("factor", [0.3, 1, 2.2])
def test_another_exposure_is_undone(model, factor):
    image, truth = nuclei(50, brightness=factor)
    found = model.predict(image)
    assert iou(found.labels, truth) > 0.9 and not found.unfamiliar
    assert found.adjustments.exposure == pytest.approx(factor, rel=0.2)


def test_an_image_without_objects_is_not_brightened(model):
    image = ndimage.gaussian_filter(np.random.default_rng(0).normal(20, 2, (112, 112)), 0.8)
    assert not model.predict(image.astype(np.uint8)).labels.any()


def test_brightness_that_tells_classes_apart_is_still_learned():
    def scene(seed, kind):
        image, truth = nuclei(seed, 64, brightness=kind)
        return image, truth * kind

    scenes = [scene(seed, 1 + seed % 2) for seed in range(12)]
    model = hsb_core.train(
        "default", (*zip(*scenes), ["background", "dim", "bright"]), overrides=QUICK
    )
    for image, truth in (scene(50, 1), scene(51, 2)):
        assert (model.predict(image).labels == truth)[truth > 0].mean() > 0.9


@pytest.mark.parametrize("colour", [(0, 0, 1), (0, 1, 0), (1, 0, 1), (1, 1, 1)])
def test_a_grey_image_may_be_saved_in_one_colour(model, colour):
    image = nuclei(50)[0]
    tinted = image[..., None] * np.array(colour, np.uint8)
    assert (model.predict(tinted).labels == model.predict(image).labels).mean() > 0.999


def test_noise_is_withstood(model):
    image, truth = nuclei(50)
    noisy = np.random.default_rng(0).normal(image, 5).clip(0, 255).astype(np.uint8)
    assert iou(model.predict(noisy).labels, truth) > 0.88


def doubled(image):
    return np.asarray(Image.fromarray(image).resize([2 * n for n in image.shape], Image.BICUBIC))


@pytest.mark.parametrize(
    ("options", "zoom"),
    [
        ({}, 2),
        ({"zoom": 1.9}, 1.9),
        ({"scale": "native"}, 1),
        ({"pixel_size": PixelSize(0.4, 0.4, "µm")}, 2.5),
        ({"pixel_size": PixelSize(1.05, 1.05, "µm")}, 1),
        ({"pixel_size": PixelSize(1, 1, "cm")}, 2),
        ({"pixel_size": PixelSize(0.4, 0.4, "µm"), "zoom": 3}, 3),
    ],
)
def test_the_zoom_is_the_users_or_the_files_or_what_the_image_shows(model, options, zoom):
    found = model.predict(doubled(nuclei(50)[0]), **options)
    assert found.adjustments.zoom == pytest.approx(zoom)


def test_a_larger_field_is_tiled_and_not_shrunk(model):
    image, truth = nuclei(50, 330)
    found = model.predict(image)
    assert (found.adjustments.zoom, found.adjustments.tiled) == (1, True)
    assert iou(found.labels, truth) > 0.9


def test_an_image_of_something_else_is_marked_and_announced(model, hsb, tmp_path, scene):
    model.save(tmp_path / "m.hsb")
    stripes = (np.indices((112, 112))[0] // 2 % 2 * 60 + 20).astype(np.uint8)
    for name, image in {"own": nuclei(50)[0], "photo": scene(0)[0], "stripes": stripes}.items():
        Image.fromarray(image).save(tmp_path / f"{name}.png")
    files, out = sorted(tmp_path.glob("*.png")), tmp_path / "out"
    status, _, said = hsb("predict", tmp_path / "m.hsb", *files, "-o", out, "--outputs", "images")
    rows = {
        row["stem"]: row for row in csv.DictReader((out / "images.csv").read_text().splitlines())
    }
    assert {stem: row["unfamiliar"] for stem, row in rows.items()} == {
        "own": "false",
        "photo": "true",
        "stripes": "true",
    }
    assert "colour" in rows["photo"]["reason"]
    assert status == 0 and "stripes.png is unfamiliar" in said and "own.png" not in said
