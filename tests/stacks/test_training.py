"""Data sets of stacks and slides."""

import json
from dataclasses import replace

import numpy as np
import pytest

import hsb_core
from hsb_core.data.lazy.image import LazyImage
from hsb_core.errors import DataError


def labelled_planes(image, mask, **options):
    (sample,) = hsb_core.open_dataset(([image], [mask]), **options).samples
    return [each.region.plane for each in sample.labelled]


def test_neighbouring_planes_help(deep_model, stack, iou, tmp_path):
    deep_model.save(tmp_path / "m.hsb")
    image, mask = stack(5, (12, 64, 80), 2, 150, 8)
    found = hsb_core.load(tmp_path / "m.hsb").predict(image).labels
    alone = replace(deep_model, stacking=None).predict(image, axes="ZYX").labels
    assert iou(found, mask) > iou(alone, mask) + 0.03
    assert np.array_equal(deep_model.predict(image, axes="TYX").labels, alone)


def test_cubic_voxels_of_any_scale_use_three_views(train, stack, iou, tmp_path):
    images, masks = zip(*(stack(seed, (16, 24, 28), 1, 25, 1) for seed in range(3)))
    scaled = [images[0], images[1] * np.float32(3000)]
    train((scaled, masks[:2]), axes="ZYX", pixel_size="1 x 1 x 1 mm").save(tmp_path / "m.hsb")
    assert hsb_core.inspect(tmp_path / "m.hsb")["learned"]["stacks"]["planes_across"] == [*"ZYX"]
    model = hsb_core.load(tmp_path / "m.hsb")
    found = [model.predict(image) for image in (images[2], images[2] * np.uint16(7))]
    assert len(found[0].streamer.sides) == 2
    assert iou(found[0].labels, masks[2]) > 0.8
    assert iou(found[0].labels, found[1].labels) > 0.99


def test_side_views_of_a_few_labelled_planes_are_not_taken_for_strokes(train, stack, iou):
    image, mask = stack(0, (16, 24, 28), 1, 25, 1)
    sparse = np.full_like(mask, 255)
    sparse[1::3] = mask[1::3]
    model = train(([image], [sparse]), axes="ZYX", pixel_size="1 x 1 x 1 mm")
    stages = {axis: (side.strokes, len(side.dense)) for axis, side in model.side_models.items()}
    assert stages == {"Y": (None, 1), "X": (None, 1)}
    assert iou(model.predict(image).labels, mask) > 0.8


def test_strokes_on_a_colour_slide_teach_a_model_of_fixed_scale(small_tiles, train):
    slide = np.random.default_rng(0).integers(60, 90, (320, 700, 3), np.uint8)
    slide[:, 50:600, 0] += 100
    strokes = np.full(slide.shape[:2], 255, np.uint8)
    strokes[270:274, 10:40], strokes[270:274, 520:550] = 0, 1
    model = train(([hsb_core.open_image(slide, "YXC")], [strokes]))
    assert model.strokes and model.scale.native
    assert model.predict(slide[:200, :200]).adjustments.zoom == 1


def test_planes_left_empty_are_unlabelled_only_where_the_objects_go_on(stack):
    image, mask = stack(1, (12, 64, 80), 1, count=8)
    planes = np.arange(12)[:, None, None]
    for blank in (0, 255):
        assert labelled_planes(image, np.where(planes % 5, np.uint8(blank), mask)) == [0, 5, 10]
    assert labelled_planes(image, mask * (planes < 4)) == [0, 1, 2, 3]
    ends = mask * (planes < 4)
    assert len(labelled_planes(np.where(planes < 4, image, image.min()), ends)) == 12


def test_a_stack_is_run_reported_and_inspected(tmp_path, stack, save, cheap):
    image, mask = stack(1, count=8)
    save(tmp_path / "d/images/a.tif", image, "QYX")
    save(tmp_path / "d/masks/a.tif", mask * 255, "CYX", imagej=True)
    (tmp_path / "d/dataset.yaml").write_text("axes: TYX\npixel_size: 2 um\n")
    found = hsb_core.inspect(tmp_path / "d", sheet=tmp_path / "sheet.png")
    assert (found["axes"], found["largest"]) == (["TYX"], "80 x 64, 10 frames")
    assert found["pixel_size"] == ["2 x 2 µm"]
    assert found["pixel_shares"]["foreground"] == pytest.approx(mask.mean())
    figures = hsb_core.run("default", tmp_path / "d", tmp_path / "out", overrides=cheap)
    assert (figures["basis"], figures["iou"] > 0.9) == ("cross-validation", True)
    assert "a (first half), frame" in (tmp_path / "out/report.html").read_text()
    with pytest.raises(DataError, match="learned from all of these"):
        hsb_core.evaluate(tmp_path / "out/model.hsb", tmp_path / "d")
    assert (
        hsb_core.load(tmp_path / "out/model.hsb").predict(tmp_path / "d/images/a.tif").axes == "TYX"
    )


def test_figures_are_those_of_the_predicted_stack(deep_model, stack, iou):
    image, mask = stack(5, (20, 64, 80), 2, 150, 8)
    found = deep_model.predict(image)
    figures = hsb_core.evaluate(deep_model, ([image], [mask]))
    assert (figures["images"], figures["iou"]) == (1, pytest.approx(iou(found.labels, mask)))
    assert figures["object_counts"]["found"] == len(found.objects)
    sparse = np.full_like(mask, 255)
    sparse[[1, 15]] = mask[[1, 15]]
    expected = iou(found.labels[[1, 15]], mask[[1, 15]])
    assert hsb_core.evaluate(deep_model, ([image], [sparse]))["iou"] == pytest.approx(expected)


def test_the_objects_of_a_movie_are_scored_in_its_labelled_frames(flat_model, stack):
    image, mask = stack(5, count=8)
    sparse, frames = np.full_like(mask, 255), [2, 3, 7]
    sparse[frames] = mask[frames]
    expected = hsb_core.evaluate(flat_model, ([image[frames]], [mask[frames]]), axes="TYX")
    figures = hsb_core.evaluate(flat_model, ([image], [sparse]), axes="TYX")
    assert figures["object_counts"]["matches"] > 2
    assert all(figures[key] == expected[key] for key in ("object_counts", "matched", "confusion"))
    sparse[5, :8] = mask[5, :8]  # These pixels are scored, but are too few to show objects.
    figures = hsb_core.evaluate(flat_model, ([image], [sparse]), axes="TYX")
    assert figures["object_counts"] == expected["object_counts"]
    assert np.sum(figures["confusion"]) == np.count_nonzero(sparse != 255)


@pytest.mark.parametrize(
    ("planes", "message"), [(0, "is one plane, but"), (slice(4), "4 planes, but")]
)
def test_a_mask_of_another_shape_is_refused(tmp_path, stack, save, planes, message):
    image, mask = stack(1, count=8)
    save(tmp_path / "images/a.tif", image)
    save(tmp_path / "masks/a.tif", mask[planes], "ZYX"[-mask[planes].ndim :])
    with pytest.raises(DataError, match=rf"masks.a\.tif.*{message}"):
        hsb_core.open_dataset(tmp_path)


def test_a_detector_refuses_stacks(stack):
    with pytest.raises(DataError, match="is a stack"):
        hsb_core.train("windows", tuple(zip(stack(1))), axes="ZYX")


def square(name, x, y, side=20, **more):
    ring = [[x, y], [x + side, y], [x + side, y + side], [x, y + side]]
    geometry = {"type": "Polygon", "coordinates": [ring], **more}
    return {
        "type": "Feature",
        "geometry": geometry,
        "properties": {"classification": {"name": name}},
    }


@pytest.mark.parametrize(
    ("others", "background"),
    [
        ([], 68**2 - 400),
        ([square("Region*", 200, 200, 100)], 100**2 - 400),
        ([square("background", 600, 100)], 400),
    ],
)
def test_a_slide_is_read_only_around_its_shapes(
    tmp_path, small_tiles, save, train, monkeypatch, others, background
):
    slide = np.random.default_rng(0).integers(60, 90, (2000, 2000), np.uint8)
    slide[250:270, 250:270] += 100
    save(tmp_path / "s.tif", slide, "YX", tile=(256, 256))
    (tmp_path / "s.geojson").write_text(json.dumps([square("spot", 250, 250), *others]))
    (sample,) = hsb_core.open_dataset(tmp_path).samples
    assert sum(each.counts for each in sample.labelled)[:2].tolist() == [background, 400]
    read, values = [], LazyImage.values
    monkeypatch.setattr(LazyImage, "values", lambda *a: read.append(a[1]) or values(*a))
    model = train(tmp_path)
    assert max(max(region.rows.stop, region.columns.stop) for region in read) <= 768
    assert model.predict(slide[200:330, 200:330]).labels[55:65, 55:65].all()


def test_samples_of_tissue_leave_the_rest_unlabelled(tmp_path, small_tiles, save):
    slide = np.random.default_rng(0).integers(60, 90, (600, 600), np.uint8)
    slide[:, 300:] += 100
    save(tmp_path / "s.tif", slide, "YX")
    shapes = [square("stroma", 100, 100, 50), square("tumour", 400, 100, 50)]
    (tmp_path / "s.geojson").write_text(json.dumps(shapes))
    (sample,) = hsb_core.open_dataset(tmp_path).samples
    assert sum(each.counts for each in sample.labelled)[:3].tolist() == [0, 2500, 2500]


def test_shapes_lie_on_their_own_planes(tmp_path, stack, save):
    save(tmp_path / "s.tif", stack(1)[0])
    shapes = [square("spot", 5, 5), square("spot", 9, 9, 10, plane={"c": -1, "z": 7, "t": 0})]
    (tmp_path / "s.geojson").write_text(json.dumps(shapes))
    (sample,) = hsb_core.open_dataset(tmp_path).samples
    assert [(each.region.plane, each.counts[1]) for each in sample.labelled] == [(0, 400), (7, 100)]
