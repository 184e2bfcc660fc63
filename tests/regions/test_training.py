import shutil
from dataclasses import replace

import numpy as np
import pytest
from PIL import Image

import hsb_core
from hsb_core.errors import DataError
from hsb_core.execution.workers import workers
from hsb_core.regions import store
from hsb_core.regions.scale import Scale

QUICK = {"stages.segments.boost.rounds": 20}


def iou(labels, truth, label=1):
    return ((labels == label) & (truth == label)).sum() / (
        (labels == label) | (truth == label)
    ).sum()


@pytest.mark.parametrize("recipe", ["thesis", "thesis-colour", "thesis-printed", "default"])
def test_recipes_find_the_objects(recipe, discs):
    figures = hsb_core.evaluate(hsb_core.train(recipe, discs), discs)
    assert figures["iou"] > (0.97 if recipe == "default" else 0.7)


@pytest.mark.parametrize(
    "overrides",
    [
        {
            "hierarchy": {"name": "tree-bp", "neighbours": "fit", "root": "fit"},
            "stages.scene": {"levels": ["image"], "descriptors": ["colours"], "kernel": {}},
        },
        {"pixels.passes": 2, "pixels.boost.method": "gentle", "stages.context.boost.method": "ada"},
        {"levels.1": {"name": "slic"}, "levels.2": {"name": "grid"}, "pixels": None},
        {"stages.regions.kernel": None, "stages.regions.boost": {"learner": "stump", "rounds": 9}},
    ],
)
def test_the_options_of_default_work_and_survive_saving(overrides, discs, scene, tmp_path):
    model = hsb_core.train("default", discs, overrides=overrides)
    model.save(tmp_path / "m.hsb")
    image, truth = scene(99)
    found = hsb_core.load(tmp_path / "m.hsb").predict(image)
    assert np.array_equal(found.probabilities, model.predict(image).probabilities)
    assert iou(found.labels, truth) > 0.85
    np.testing.assert_allclose(found.probabilities.sum(2), 1, atol=1e-4)


@pytest.mark.parametrize("recipe", ["thesis", "default"])
def test_the_model_depends_on_neither_jobs_nor_memory_nor_the_test_list(
    recipe, own_discs, tmp_path, monkeypatch
):
    hsb_core.train(recipe, own_discs, jobs=1).save(tmp_path / "one.hsb")
    monkeypatch.setattr(store, "MEMORY_BUDGET", 300_000)
    shutil.copy(own_discs / "masks" / "s05.png", own_discs / "masks" / "s00.png")
    hsb_core.train(recipe, own_discs, jobs=3).save(tmp_path / "three.hsb")
    assert (tmp_path / "one.hsb").read_bytes() == (tmp_path / "three.hsb").read_bytes()


@pytest.mark.parametrize("count", [1, 2])
def test_a_few_strokes_are_enough(count, scene):
    images, masks = [], []
    for image, truth in map(scene, range(count)):
        strokes = np.full_like(truth, 255)
        strokes[::9] = truth[::9]
        images.append(image)
        masks.append(strokes)
    image, truth = scene(50)
    assert (hsb_core.train("default", (images, masks)).predict(image).labels == truth).mean() > 0.95


def test_classes_are_chosen_in_order_and_must_have_examples(own_discs):
    model = hsb_core.train("thesis", own_discs, classes=["square", "disc"], overrides=QUICK)
    assert model.classes == ["background", "square", "disc"]
    assert hsb_core.evaluate(model, own_discs)["per_class"]["square"]["iou"] > 0.7
    with pytest.raises(DataError, match="Did you mean 'disc'"):
        hsb_core.train("thesis", own_discs, classes=["disk"])
    (own_discs / "dataset.yaml").write_text("classes: [background, disc, square, ghost]")
    with pytest.raises(DataError, match="no training image has the class 'ghost'"):
        hsb_core.train("thesis", own_discs)


@pytest.mark.parametrize("shape", [(1, 1, 3), (2, 50, 3), (9, 9), (20, 20, 4), (3000, 2, 3)])
def test_any_plain_image_can_be_predicted(default_model, shape):
    found = hsb_core.load(default_model).predict(np.full(shape, 255, np.uint8))
    assert found.probabilities.shape == (*shape[:2], 3)
    assert np.isfinite(found.probabilities).all()


def test_bit_depth_and_the_way_in_do_not_change_the_result(default_model, discs):
    model, path = hsb_core.load(default_model), discs / "images" / "s00.png"
    image = np.asarray(Image.open(path))
    expected = model.predict(path).probabilities
    for same in (
        image,
        image.astype(np.uint16) * 257,
        Image.open(path),
        np.asfortranarray(image),
        image / np.float32(255),
    ):
        assert np.array_equal(model.predict(same).probabilities, expected)


@pytest.mark.parametrize(
    ("image", "cause"),
    [
        (np.zeros((9, 9, 5), np.uint8), "has 5 channels, but the model was trained on 3"),
        (np.linspace(0, 255, 243).reshape(9, 9, 3), "is float64, and its values do not fit"),
        (np.arange(243, dtype=np.uint16).reshape(9, 9, 3), "is uint16, and its values do not fit"),
        (
            np.arange(243, dtype=np.uint16).reshape(9, 9, 3) * 16,
            "is uint16, and its values do not fit",
        ),
        (np.zeros((0, 9, 3), np.uint8), "empty"),
    ],
)
def test_images_that_cannot_be_made_like_the_training_ones_are_refused(default_model, image, cause):
    with pytest.raises(DataError, match=cause):
        hsb_core.load(default_model).predict(image)


def test_an_object_that_a_coarse_level_merges_away_is_still_found():
    def scene(seed, side):
        random = np.random.default_rng(seed)
        truth = np.zeros((48, 64), np.uint8)
        y, x = random.integers(4, 22, 2)
        truth[y : y + side, x : x + side] = 1
        return (40 + 160 * truth[..., None] + random.normal(0, 2, (48, 64, 3))).astype(
            np.uint8
        ), truth

    model = hsb_core.train("default", tuple(zip(*(scene(seed, 22) for seed in range(8)))))
    image, truth = scene(9, 11)
    found = model.predict(image)
    assert found.segments.scene.levels.sizes[1] == 1
    assert iou(found.labels, truth) > 0.9


def test_a_test_set_may_lack_some_of_the_classes(thesis_model, scene):
    image, truth = scene(5)
    figures = hsb_core.evaluate(
        thesis_model, ([image], [(truth == 2).astype(int)], ["background", "square"])
    )
    assert [each["pixels"] for each in figures["per_class"].values()] == [48 * 64 - 196, 0, 196]


def test_a_narrow_16_bit_range_is_learned(scene):
    def narrow(image):
        return image[..., 0].astype(np.uint16) + 33_000

    images, masks = zip(*map(scene, range(6)))
    model = hsb_core.train("default", ([*map(narrow, images)], [mask == 1 for mask in masks]))
    image, truth = scene(77)
    assert iou(model.predict(narrow(image)).labels, truth) > 0.95


def test_large_images_are_shrunk_or_tiled(default_model, scene):
    model, (image, truth) = hsb_core.load(default_model), scene(42)
    enlarged = np.asarray(Image.fromarray(image).resize((512, 384), Image.Resampling.BICUBIC))
    found = model.predict(enlarged, scale="photo")
    assert iou(found.labels[4::8, 4::8], truth) > 0.93
    assert found.probabilities.sum(2) == pytest.approx(1, abs=1e-4)
    tiled = model.predict(np.tile(image, (7, 6, 1)))
    assert tiled.segments is None
    assert iou(tiled.labels, np.tile(truth, (7, 6))) > 0.95


def test_large_training_images_are_cut_into_tiles(scene):
    image, truth = scene(1)
    large = ([np.tile(image, (3, 3, 1))], [np.tile(truth, (3, 3))])
    model = hsb_core.train("default", large, overrides={"max_pixels": 4096, "scale": "native"})
    assert np.prod(model.scale.typical) <= 4096
    assert iou(model.predict(image).labels, truth) > 0.95


def test_label_images_from_another_tool_are_the_segments(discs):
    levels = [{"name": "label-images", "label_folder": str(discs / "masks")}]
    model = hsb_core.train(
        "thesis", discs, overrides={"levels": levels, "augment": ["mirror", "crop"]}
    )
    assert hsb_core.evaluate(model, discs)["iou"] == 1
    with pytest.raises(hsb_core.HsbError, match="have a `name`"):
        model.predict(np.zeros((9, 9, 3), np.uint8))


def test_label_images_of_namesakes_are_told_apart_by_folder(discs, scene, tmp_path):
    for at, day in enumerate(("day1", "day2")):
        for kind in ("images", "masks"):
            (tmp_path / "data" / kind / day).mkdir(parents=True)
            shutil.copy(discs / kind / f"s0{at}.png", tmp_path / "data" / kind / day / "a.png")
    levels = [{"name": "label-images", "label_folder": str(tmp_path / "data/masks")}]
    model = hsb_core.train("thesis", tmp_path / "data", overrides={"levels": levels})
    assert len(hsb_core.predict(model, tmp_path / "data/images", tmp_path / "out").written) == 2


def test_one_large_image_scores_the_same_on_any_number_of_threads(default_model):
    model = replace(hsb_core.load(default_model), scale=Scale(True, (240, 320)))
    image = (
        np.random.default_rng(0).integers(0, 256, (40, 54, 3), np.uint8).repeat(6, 0).repeat(6, 1)
    )
    found = []
    for jobs in (1, 3):
        with workers(jobs):
            found.append(model.predict(image))
    assert found[0].segments.scene.levels.sizes[0] > 1000  # Enough to be classified in pieces.
    assert np.array_equal(found[0].probabilities, found[1].probabilities)
