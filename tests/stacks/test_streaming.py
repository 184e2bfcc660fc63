"""Large inputs are done in blocks, which can be resumed, and blank ones are passed over."""

import gc
import pickle

import numpy as np
import pytest
import tifffile

import hsb_core
from hsb_core.regions.model import RegionModel
from hsb_core.stacks import prediction, workspace
from hsb_core.stacks.blank import find_blank


@pytest.fixture
def classified(monkeypatch):
    """The size of each image that the 2-D engine is given."""
    sizes, classify = [], RegionModel.classify

    def counting(model, adapted, name):
        sizes.append(adapted.raw[..., 0].size)
        return classify(model, adapted, name)

    monkeypatch.setattr(RegionModel, "classify", counting)
    return sizes


@pytest.mark.parametrize("stop", [2, 4, 20])
def test_a_stopped_run_resumes_to_the_same_result(
    tmp_path, deep_model, stack, save, small_tiles, classified, monkeypatch, stop
):
    image, _ = stack(3, (40, 64, 80), 2, 150, 20)
    path, expected = save(tmp_path / "a.tif", image), deep_model.predict(image)
    write, written = workspace.atomic_write, []

    def failing(target):
        if len(written) == stop:
            raise KeyboardInterrupt
        written.append(target)
        return write(target)

    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr(workspace, "atomic_write", failing)
        hsb_core.predict(deep_model, path, tmp_path / "out", outputs="masks,instances")
    assert not (tmp_path / "out/masks/a.tif").exists()
    classified.clear()
    hsb_core.predict(deep_model, path, tmp_path / "out", outputs="masks,instances", resume=True)
    assert len(classified) == max(40 - 16 * stop, 0)
    assert np.array_equal(tifffile.imread(tmp_path / "out/masks/a.tif"), expected.labels)
    assert np.array_equal(tifffile.imread(tmp_path / "out/instances/a.tif"), expected.instances)
    assert not any((tmp_path / "out/.hsb/unfinished").iterdir())


@pytest.mark.parametrize("kind", ["even", "glass", "no data"])
def test_blank_tiles_are_passed_over(
    tmp_path, flat_model, stack, save, small_tiles, classified, iou, kind, monkeypatch
):
    monkeypatch.setattr("hsb_core.stacks.blocks.TILE", 512)
    slide = np.full((1536, 2048), 0 if kind == "no data" else 70, np.uint8)
    slide += np.random.default_rng(0).integers(0, 1 + 3 * (kind == "glass"), slide.shape, np.uint8)
    (patch,), (mask,) = stack(1, (1, 200, 200), count=20)
    slide[150:350, 150:350] = patch
    tags = [(42113, "s", 0, "0")] * (kind == "no data")
    save(tmp_path / "s.tif", slide, "YX", tile=(256, 256), extratags=tags)
    hsb_core.predict(flat_model, tmp_path / "s.tif", tmp_path)
    found = tifffile.imread(tmp_path / "masks/s.tif")
    assert iou(found, np.pad(mask, [(150, 1186), (150, 1698)])) > 0.9
    assert sum(classified) < 0.2 * slide.size


@pytest.mark.parametrize("seed", range(5))
def test_a_faint_speck_is_not_blank(seed):
    random = np.random.default_rng(seed)
    tile = random.normal(200, 1.5, (700, 900, 1))
    y, x = random.integers(0, 690, 2)
    tile[y : y + 6, x : x + 6] -= 12
    rows, columns = find_blank(tile.astype(np.uint8), 255).rest
    assert rows.start <= y < y + 6 <= rows.stop and columns.start <= x < x + 6 <= columns.stop
    assert tile[rows, columns].size <= 512**2


def test_a_file_of_the_users_is_not_replaced(tmp_path, flat_model, stack, save):
    save(tmp_path / "images/a.tif", stack(1)[0])
    before = save(tmp_path / "masks/a.tif", stack(1)[1]).read_bytes()
    (message,) = hsb_core.predict(flat_model, tmp_path / "images", tmp_path).failed.values()
    assert "was not written by hsb predict" in message
    assert (tmp_path / "masks/a.tif").read_bytes() == before


def test_ordinary_images_load_no_library_for_stacks(python, thesis_model, discs, tmp_path):
    code = (
        "import sys, hsb_core; hsb_core.predict(*sys.argv[1:]); "
        "print([m for m in ('zarr', 'nibabel', 'hsb_core.stacks') if m in sys.modules])"
    )
    assert python("-c", code, thesis_model, discs / "images/s00.png", tmp_path).stdout == "[]\n"


def test_results_in_a_temporary_folder_last_as_long_as_they_are_held(
    deep_model, stack, monkeypatch
):
    image, _ = stack(3, (12, 64, 80), 2, 150, 20)
    expected = deep_model.predict(image)
    monkeypatch.setattr(prediction, "_IN_MEMORY", 0)
    found, middle = deep_model.predict(image), hsb_core.Region(plane=slice(0, 12))
    folder, raster, pickled = found.workspace.folder, found.raster("labels"), pickle.dumps(found)
    del found
    gc.collect()
    assert expected.labels.any()
    assert np.array_equal(raster.read(middle)[..., 0], expected.labels)
    del raster
    gc.collect()
    assert not folder.exists()
    assert np.array_equal(pickle.loads(pickled).instances, expected.instances)


def test_an_unknown_raster_or_a_part_of_several_planes_is_refused(deep_model, stack):
    found = deep_model.predict(stack(3, (12, 64, 80), 2, 150, 20)[0])
    with pytest.raises(hsb_core.HsbError, match="not 'label'"):
        found.raster("label")
    with pytest.raises(hsb_core.HsbError, match="one plane"):
        found.part(hsb_core.Region(plane=slice(2, 4)))


def test_a_part_has_the_masks_labels_where_there_is_no_data(tmp_path, train, stack, save):
    image, mask = stack(0, count=8)
    image, mask = image.clip(1), mask.copy()
    image[..., 60:], mask[..., 60:] = 255, 2
    model = train(([*image[:4]], [*mask[:4]], ["soil", "crop", "road"]))
    image[:, :20] = 0
    path = save(tmp_path / "images/a.tif", image[4:7], extratags=[(42113, "s", 0, "0")])
    found = model.predict(path)
    part = found.part(hsb_core.Region(plane=1))
    assert (part.labels[:20] == 255).all()
    assert np.array_equal(part.labels, found.labels[1])
    assert sum(row["share"] for row in part.image_rows()) == pytest.approx(44 / 64, abs=1e-5)
    assert all(each.confidence > 0.4 for each in part.objects)
    figures = hsb_core.evaluate(model, ([hsb_core.open_image(path)], [mask[4:7]], model.classes))
    assert (figures["labelled_share"], figures["accuracy"] > 0.9) == (44 / 64, True)


def test_a_part_of_a_dim_stack_is_shown_as_the_model_saw_it(deep_model, stack):
    image = stack(3, (12, 64, 80), 2, 150, 20)[0]
    found = (deep_model.predict(each) for each in (image, image.astype(np.uint16)))
    usual, dim = (np.mean(each.part(hsb_core.Region(plane=1)).overlay()) for each in found)
    assert dim == pytest.approx(usual, rel=0.15)
