"""What the page saves, as training reads it."""

import errno
import os

import numpy as np
import pytest
import tifffile
import zarr
from PIL import Image

import hsb_core
from hsb_core import HsbError
from hsb_core.labelling.assistant import Assistant
from hsb_core.labelling.folder import Folder
from hsb_core.labelling.session import recipe_for_strokes


def sheet_of(folder, name, **place):
    key = next(key for key, image in folder.images.items() if image.name == name)
    return folder.sheet(key, **place)


def paint(folder, name, *runs, **place):
    folder.edit(sheet_of(folder, name, **place), np.array(runs))


def contents(root):
    return {path: path.read_bytes() for path in root.rglob("*") if path.is_file()}


def test_a_plain_folder_becomes_a_data_set(folder):
    page = Folder(folder)
    paint(page, "c1.png", (0, 5, 0, 0), (130, 3, 1, 7), (133, 2, 1, 8))
    page.set_class(1, "no: <b>", "#102030")
    page.set_class(None, "007", None)
    for source in (folder, folder / "hsb-labels"):
        dataset = hsb_core.open_dataset(source)
        assert dataset.classes == ["background", "no: <b>", "007"]
        assert dataset.colours["no: <b>"] == (16, 32, 48)
        (sample,) = dataset.training()
        assert np.bincount(sample.read()[1].ravel())[[0, 1, 255]].tolist() == [5, 5, 96 * 128 - 10]
        assert len(np.unique(sample.identities_for(sample.decode())[1, 2:7])) == 2
    assert [image.name for image in Folder(folder).images.values()] == [
        "c0.png",
        "c1.png",
        "c2.png",
    ]


def test_an_image_that_is_erased_again_is_unlabelled(folder):
    page = Folder(folder)
    paint(page, "c1.png", (0, 5, 1, 1))
    paint(page, "c1.png", (0, 5, 255, 0))
    assert not page.painted
    with pytest.raises(HsbError, match="nothing is labelled yet"):
        hsb_core.open_dataset(folder)


def test_a_data_set_is_continued_and_its_own_files_stay_as_they_are(own_discs):
    for name in ("s02", "s05"):
        (own_discs / "masks" / f"{name}.png").unlink()
    before, page = contents(own_discs), Folder(own_discs)
    assert len(page.images) == 12
    original = page.painting(sheet_of(page, "images/s04.png")).labels
    page.set_class(None, "dust", None)
    for name in ("s02", "s04", "s05"):
        paint(page, f"images/{name}.png", (0, 4, 3, 0))
    with pytest.raises(HsbError, match="own files call this class 'disc'"):
        page.set_class(1, "ball", None)
    assert before.items() <= contents(own_discs).items()

    dataset = hsb_core.open_dataset(own_discs)
    assert dataset.classes == ["background", "disc", "square", "dust"]
    assert [sample.name for sample in dataset.split("test")] == ["s00", "s01", "s02"]
    training = {sample.name: sample.read()[1] for sample in dataset.training()}
    original[0, :4] = 3
    assert len(training) == 9 and np.array_equal(training["s04"], original)


def test_two_programs_on_one_folder_keep_each_others_strokes(folder):
    first, second = Folder(folder), Folder(folder)
    paint(first, "c0.png", (0, 2, 1, 0))
    paint(second, "c0.png", (2, 2, 0, 0))
    assert first.painting(sheet_of(first, "c0.png")).labels[0, :5].tolist() == [1, 1, 0, 0, 255]


def test_a_full_disk_or_a_bad_stroke_leaves_what_was_saved(folder, monkeypatch):
    page = Folder(folder)
    paint(page, "c0.png", (0, 2, 1, 0))
    before = contents(folder)
    for run in [(96 * 128, 1, 1, 0), (0, 1, 2, 0), (0, 1, 1, 70_000)]:
        with pytest.raises(HsbError, match="does not fit"):
            paint(page, "c0.png", run)

    def full(file):
        raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))

    monkeypatch.setattr(os, "fsync", full)
    with pytest.raises(HsbError, match=r"c0\.png\.png: cannot be written: No space left"):
        paint(page, "c0.png", (5, 2, 0, 0))
    assert contents(folder) == before


def test_namesakes_keep_their_own_labels_and_links_out_are_left_out(folder, tmp_path):
    Image.open(folder / "c0.png").save(folder / "c0.tif")
    (folder / "c2.png").rename(tmp_path / "outside.png")
    (folder / "link.png").symlink_to(tmp_path / "outside.png")
    page = Folder(folder)
    assert [image.name for image in page.images.values()] == ["c0.png", "c0.tif", "c1.png"]
    paint(page, "c0.png", (0, 1, 0, 0))
    paint(page, "c0.tif", (0, 1, 1, 0))
    assert [each.read()[1][0, 0] for each in hsb_core.open_dataset(folder).samples] == [0, 1]


def test_strokes_on_a_stack_train_a_model_of_stacks(tmp_path, cells):
    planes, labels = map(np.array, zip(*map(cells, range(6))))
    tifffile.imwrite(tmp_path / "z.tif", planes, imagej=True, metadata={"axes": "ZYX"})
    page = Folder(tmp_path)
    for plane in (1, 4):
        paint(page, "z.tif", (24 * 128 + 18, 9, 1, 0), (48 * 128, 60, 0, 0), plane=plane)
    (sample,) = hsb_core.open_dataset(tmp_path).samples
    assert [each.region.plane for each in sample.labelled] == [1, 4]
    found = hsb_core.train("default", tmp_path).predict(tmp_path / "z.tif").labels
    assert (found == labels).mean() > 0.95


def test_a_large_image_is_saved_by_tiles(tmp_path):
    tifffile.imwrite(tmp_path / "big.tif", np.zeros((2100, 2100), np.uint8), tile=(256, 256))
    page = Folder(tmp_path)
    assert sheet_of(page, "big.tif", y=2099, x=1500).shape == (52, 1024)
    paint(page, "big.tif", (1024 + 3, 2, 1, 0), y=2099, x=1500)
    (sample,) = hsb_core.open_dataset(tmp_path).samples
    assert np.argwhere(sample.read()[1] == 1).tolist() == [[2049, 1027], [2049, 1028]]


def test_the_page_works_on_a_colour_slide_at_its_own_scale_as_training_does(tmp_path, monkeypatch):
    monkeypatch.setattr("hsb_core.data.lazy.labels._WHOLE_PLANE", 10_000)
    monkeypatch.setattr("hsb_core.data.lazy.labels._TILE", 128)
    slide = np.random.default_rng(0).integers(60, 90, (200, 200, 3), np.uint8)
    zarr.create_array(tmp_path / "s.zarr", data=slide, dimension_names=["y", "x", "c"])
    page = Folder(tmp_path)
    assistant = Assistant(page, recipe_for_strokes("default", {"max_pixels": 64 * 64}))
    assistant.close()  # Nothing is to be ranked meanwhile.
    assert assistant.segments(sheet_of(page, "s.zarr")).shape[1:] == (128, 128)
