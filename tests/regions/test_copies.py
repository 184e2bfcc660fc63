"""Near copies stay together, and changed copies are made only where they are true to the data."""

import numpy as np
import pytest

import hsb_core
from hsb_core.data.survey import survey_training
from hsb_core.evaluation.holdout import folds_of
from hsb_core.regions.augmentation import Augmentation, Piece


def test_exposures_of_one_scene_share_a_fold(scene):
    pairs = [
        ((scene(at // 3)[0] * (1 - at % 3 / 4)).astype(np.uint8), scene(at // 3)[1])
        for at in range(15)
    ]
    dataset = hsb_core.open_dataset(tuple(zip(*pairs)))
    scenes = [
        {int(s.name.split()[1]) // 3 for s in fold.split("test")}
        for fold in folds_of(dataset, 3, 0)
    ]
    assert sorted(at for each in scenes for at in each) == [0, 1, 2, 3, 4]


def test_stated_groups_share_a_fold(own_discs):
    (own_discs / "test.txt").unlink()
    with (own_discs / "dataset.yaml").open("a") as file:
        file.write("groups: {early: ['s0*'], late: [s10, s11]}\n")
    folds = folds_of(hsb_core.open_dataset(own_discs), 2, 0)
    assert sorted(len(fold.split("test")) for fold in folds) == [2, 10]


def allowed(pairs):
    found = survey_training(hsb_core.open_dataset(tuple(zip(*pairs))))
    recipe = hsb_core.load_recipe("default")
    return Augmentation.allowed(recipe, found, len(pairs), 1e6, is_photo=False, has_background=True)


def test_a_class_that_keeps_to_one_side_is_neither_mirrored_nor_turned(scene):
    anywhere = [*map(scene, range(12))]
    left = [(image, labels * (np.arange(64) < 24)) for image, labels in anywhere]
    assert {"mirror", "turn"} <= allowed(anywhere).kinds
    assert not {"mirror", "turn"} & allowed(left).kinds


def test_only_objects_that_keep_their_place_are_shifted(scene):
    assert "shift" in allowed([scene(0)] * 4).kinds
    assert "shift" not in allowed([*map(scene, range(12))]).kinds


@pytest.mark.parametrize("kind", ["mirror", "turn", "crop", "shift", "rescale"])
def test_labels_move_with_their_image(kind, scene):
    labels = scene(3)[1]
    piece = Piece(np.eye(3, dtype=np.float32)[labels], labels, {})
    copies = Augmentation(frozenset([kind]), 4, 0, 0, 0).copies_of(piece, np.random.default_rng(0))
    assert any(not np.array_equal(copy.labels, labels) for copy in copies)
    assert all((copy.image.argmax(2) == copy.labels).mean() > 0.98 for copy in copies)


@pytest.mark.parametrize("seed", range(4))
def test_a_sparse_copy_keeps_a_few_whole_objects_and_no_trace_of_the_others(seed):
    rows, columns = np.indices((200, 200))
    labels = ((np.hypot(rows % 20 - 10, columns % 20 - 10) < 6) & (rows >= 40)).astype(np.uint8)
    piece = Piece(np.eye(2, dtype=np.float32)[labels], labels, {})
    (copy,) = Augmentation(frozenset(), 0, 1, 0, 0).copies_of(piece, np.random.default_rng(seed))
    assert np.allclose(copy.image[..., 1], copy.labels, atol=1e-4)
    assert copy.labels.sum() < labels.sum() / 2
    assert copy.labels.sum() % labels[40:60, :20].sum() == 0


def test_a_model_of_crowded_nuclei_finds_none_in_a_bare_field(shared):
    pairs = [each.read() for each in hsb_core.open_dataset(shared / "dsb2018").split("train")]
    pairs = [(image, labels) for image, labels in pairs if len(image) < 400]
    *_, (image, labels) = pairs = sorted(pairs, key=lambda pair: -pair[1].mean())
    model = hsb_core.train("default", tuple(zip(*pairs[:3])), overrides={"objects": "connected"})
    assert (model.predict(image).labels > labels).mean() < 0.01
