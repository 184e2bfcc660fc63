"""Objects are whole across planes and tiles, and measured as scikit-image measures them."""

import csv
import json
import zipfile

import numpy as np
import pytest
from skimage import measure

import hsb_core
from hsb_core.outputs.pictures import overlay
from hsb_core.scaffold.package import starter_source
from hsb_core.stacks import pictures
from hsb_core.stacks.linking import linked


def same_partition(first, second):
    pairs = np.unique(np.stack([first.ravel(), second.ravel()]), axis=1)
    return pairs.shape[1] == len(np.unique(first)) == len(np.unique(second))


@pytest.mark.parametrize("axes", ["ZYX", "TYX"])
def test_objects_agree_with_their_rows(flat_model, stack, axes):
    found = flat_model.predict(stack(1, count=7)[0], axes=axes)
    keys = ("object", "x", "y", "width", "height", "area", "centroid_x", "centroid_y", "confidence")
    own = [(it.number, *it.box, it.area, *it.centroid, it.confidence) for it in found.objects]
    assert len(own) > 2
    assert np.allclose(own, [[row[key] for key in keys] for row in found.object_rows()], 0, 0.006)


@pytest.mark.parametrize("seed", range(3))
def test_solid_objects_agree_with_regionprops(flat_model, stack, seed):
    image, _ = stack(seed, count=7)
    found = flat_model.predict(image, axes="ZYX", pixel_size="0.5 x 0.25 x 2 um")
    assert same_partition(found.instances, measure.label(found.labels))
    expected = measure.regionprops(found.instances, image, spacing=(2, 0.25, 0.5))
    for row, own in zip(found.object_rows(), expected, strict=True):
        assert (row["object"], row["volume"], row["unit"]) == (own.label, own.num_pixels, "µm")
        assert (row["z"], row["y"], row["x"] + row["width"]) == (*own.bbox[:2], own.bbox[5])
        assert row["area"] == own.image.sum((1, 2)).max()
        assert row["centroid_z"] * 2 == pytest.approx(own.centroid[0], abs=0.02)
        ours = [row[key] for key in ("physical_volume", "physical_major_axis", "mean_1", "max_1")]
        theirs = [own.area, own.axis_major_length, own.intensity_mean, own.intensity_max]
        assert ours == pytest.approx(theirs, 1e-5)


def test_each_frame_has_the_rows_that_it_has_alone(flat_model, stack):
    frames = stack(1)[0][3:6]
    found = flat_model.predict(frames, axes="TYX")
    alone = [
        (at, row)
        for at, each in enumerate(frames)
        for row in flat_model.predict(each).object_rows()
    ]
    for number, (row, (frame, own)) in enumerate(zip(found.object_rows(), alone, strict=True), 1):
        assert row == pytest.approx(own | {"frame": frame, "object": number})
    counts = [row["count"] for row in found.image_rows() if row["class"] == "foreground"]
    assert counts == np.bincount([frame for frame, _ in alone], minlength=3).tolist()


def test_objects_are_whole_across_tiles(flat_model, stack, small_tiles):
    image = stack(1, (1, 520, 530), count=150)[0][0]
    image[250:262], image[:, 100:112] = 150, 150
    found = flat_model.predict(image, axes="YX")
    assert found.adjustments.tiled
    assert same_partition(found.instances, measure.label(found.labels))
    for row, own in zip(found.object_rows(), measure.regionprops(found.instances), strict=True):
        ours = [row[key] for key in ("area", "perimeter", "solidity", "centroid_x")]
        assert ours == pytest.approx(
            [own.area, own.perimeter, own.solidity, own.centroid[1]], abs=0.01
        )


def test_touching_objects_stay_apart():
    def link(areas, overlaps, may_touch=True):
        areas = np.array([0, *areas], float)
        return linked(np.ones(len(areas), np.uint8), areas, np.array(overlaps), may_touch)[
            1:
        ].tolist()

    column = [50, 100, 50, 20, 60, 100, 60]
    overlaps = [(at, at + 1, min(column[at - 1 : at + 1])) for at in range(1, 7)]
    assert link(column, overlaps) == [1, 1, 1, 1, 5, 5, 5]
    assert link(column, overlaps, False) == [1] * 7
    # Two objects side by side, which the third of five planes took for one.
    overlaps = [
        (1, 3, 90),
        (2, 4, 80),
        (3, 5, 90),
        (4, 5, 80),
        (5, 6, 90),
        (5, 7, 80),
        (6, 8, 90),
        (7, 9, 80),
    ]
    owners = link([90, 80, 90, 80, 170, 90, 80, 90, 80], overlaps)
    assert owners == [1, 2, 1, 2, 1, 1, 2, 1, 2]


def test_every_output_numbers_objects_alike(tmp_path, flat_model, stack, save, hsb):
    save(tmp_path / "a.tif", stack(1)[0])
    flat_model.save(model := tmp_path / "m.hsb")
    (tmp_path / "p.py").write_text(starter_source("output"))
    command = "predict", model, tmp_path / "a.tif", "-o", tmp_path, "--plugin", tmp_path / "p.py"
    assert hsb(*command, "--outputs", "objects,geojson,rois,brightness")[0] == 0

    def rows(name):
        return csv.DictReader((tmp_path / name).read_text().splitlines())

    expected = {
        (int(row["object"]), int(row["z"]) + at)
        for row in rows("objects.csv")
        for at in range(int(row["depth"]))
    }
    assert {(int(row["object"]), int(row["plane"])) for row in rows("brightness.csv")} == expected
    features = json.loads((tmp_path / "geojson/a.geojson").read_text())["features"]
    drawn = {
        (f["properties"]["measurements"]["object"], f["geometry"]["plane"]["z"]) for f in features
    }
    assert drawn == expected != set()
    with zipfile.ZipFile(tmp_path / "rois/a.RoiSet.zip") as archive:
        assert {*archive.namelist()} == {f"{number}-{plane}.roi" for number, plane in expected}
    status, _, said = hsb(*command, "--outputs", "coco")
    assert status == 1 and "'coco' takes only ordinary images" in said


def test_an_empty_stack_has_empty_tables(tmp_path, flat_model, save):
    save(tmp_path / "a.tif", np.full((3, 20, 30), 70, np.uint8))
    hsb_core.predict(flat_model, tmp_path / "a.tif", tmp_path, outputs="objects,instances,geojson")
    assert len((tmp_path / "objects.csv").read_text().splitlines()) == 1
    assert ",foreground,0.0," in (tmp_path / "images.csv").read_text()


def test_a_frames_overlay_shows_its_counted_objects(flat_model, stack, monkeypatch):
    drawn = []
    monkeypatch.setattr(
        pictures, "overlay", lambda *given: drawn.append(given[2]) or overlay(*given)
    )
    found = flat_model.predict(stack(1)[0][3:6], axes="TYX")
    found.overlay()
    assert found.instances.max() > 1
    assert np.array_equal(np.array(drawn)[:, ::3, ::3], found.instances)
