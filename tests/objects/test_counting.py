"""From labelled objects, in any format, to tables and figures that agree with each other."""

import contextlib
import csv
import io
import json
import pickle
from dataclasses import dataclass
from types import SimpleNamespace

import numpy as np
import pytest
import roifile
import tifffile
from PIL import Image
from pycocotools import mask as coco_mask
from pycocotools.coco import COCO
from pycocotools.cocoeval import COCOeval
from scipy import ndimage
from skimage.measure import grid_points_in_poly

import hsb_core
from hsb_core.objects import separation
from hsb_plugins.outputs.rois import _roi

QUICK = {"augment": [], "dense": None, "stages.context": None}


def cells(seed, side=96):
    """Discs that are brightest in the middle. Half of them touch another."""
    random, (rows, columns) = np.random.default_rng(seed), np.indices((side, side))
    centres = []
    for y, x in np.ndindex(side // 48, side // 48):
        centres.append(48 * np.array([y, x]) + random.integers(22, 27, 2))
        if random.random() < 0.6:
            turn = random.uniform(0, 6.3)
            centres.append(centres[-1] + 13 * np.array([np.cos(turn), np.sin(turn)]))
    distances = np.array([np.hypot(rows - y, columns - x) for y, x in centres])
    objects = (distances.argmin(0) + 1) * (distances.min(0) < 8)
    image = random.normal(30 + (objects > 0) * (190 - 10 * distances.min(0)), 8)
    return image.clip(0, 255).astype(np.uint8), objects.astype(np.uint16)


@pytest.fixture(scope="module")
def model():
    images, objects = zip(*map(cells, range(12)))
    return hsb_core.train("default", (images, objects, ["background", "cell"]), overrides=QUICK)


def test_touching_cells_are_counted_apart(model):
    for image, objects in map(cells, range(50, 55)):
        prediction = model.predict(image)
        assert prediction.instances.max() == objects.max() > ndimage.label(objects)[1] - 1
        assert prediction.image_rows()[1]["count"] == objects.max()


def test_objects_are_the_same_at_another_zoom_and_across_tiles(model, monkeypatch):
    image, objects = cells(60, 240)
    large = model.predict(image.repeat(2, 0).repeat(2, 1), zoom=2)
    assert large.instances.shape == (480, 480) and large.instances.max() == objects.max()
    assert ((large.instances > 0) != large.labels).mean() < 0.002
    monkeypatch.setattr(separation, "_TILE", 70)
    monkeypatch.setattr(separation, "_MARGIN", 32)
    assert model.predict(image).instances.max() == objects.max()


def test_masks_alone_cost_no_objects(model, tmp_path, monkeypatch):
    monkeypatch.delattr(separation.Separation, "instances")
    Image.fromarray(cells(50)[0]).save(tmp_path / "a.png")
    assert hsb_core.predict(model, tmp_path / "a.png", tmp_path / "out", outputs="masks").written


def test_objects_outlive_their_array_and_a_pickle(model):
    image = cells(50)[0]
    expected, prediction = model.predict(image).object_rows(), model.predict(image)
    image[:] = 0
    assert pickle.loads(pickle.dumps(prediction)).object_rows() == expected


def test_every_output_comes_from_one_map(model, tmp_path):
    image, out = cells(51)[0], tmp_path / "out"
    tifffile.imwrite(
        tmp_path / "a.tif", image, imagej=True, resolution=(2, 2), metadata={"unit": "um"}
    )
    hsb_core.predict(model, tmp_path / "a.tif", out, outputs="instances,objects,coco,geojson,rois")
    instances = tifffile.imread(out / "instances/a.tif")
    rows = [*csv.DictReader((out / "objects.csv").read_text("utf-8").splitlines())]
    annotations = json.loads((out / "objects.json").read_text())["annotations"]
    features = json.loads((out / "geojson/a.geojson").read_text())["features"]
    rois = roifile.roiread(out / "rois/a.RoiSet.zip")
    assert len(rows) == instances.max() > 4
    for row, annotation, feature, roi in zip(rows, annotations, features, rois, strict=True):
        own = instances == int(row["object"])
        assert int(row["area"]) == own.sum() == feature["properties"]["measurements"]["area"]
        assert (row["unit"], float(row["physical_area"])) == ("µm", own.sum() / 4)
        assert (int(row["total_1"]), int(row["max_1"])) == (image[own].sum(), image[own].max())
        assert np.array_equal(coco_mask.decode(annotation["segmentation"]), own)
        assert np.array_equal(inside(roi, own.shape), own)


def inside(roi, shape):
    """The pixels whose centres an odd number of the outlines enclose."""
    rings = roi.coordinates(multi=True)
    return (
        sum(grid_points_in_poly(shape, ring[:, ::-1] - 0.5).astype(int) for ring in rings) % 2 == 1
    )


@pytest.mark.parametrize("seed", range(4))
def test_an_imagej_outline_keeps_holes_and_pieces(seed):
    own = np.pad(np.random.default_rng(seed).random((9, 11)) < 0.7, 3)
    section = SimpleNamespace(corner=(3, 3), step=1, pixels=own[3:-3, 3:-3])
    assert np.array_equal(
        inside(roifile.ImagejRoi.frombytes(_roi(section, "a").tobytes()), own.shape), own
    )


def write_coco(folder, seeds):
    """With the true objects moved a little, and some left out, so that the figures are middling."""
    (folder / "images").mkdir()
    truth = {"images": [], "annotations": [], "categories": [{"id": 3, "name": "cell"}]}
    for seed in seeds:
        image, objects = cells(seed)
        objects = np.roll(objects, seed % 4, 1) * (objects != 2)
        Image.fromarray(image).save(folder / f"images/{seed}.png")
        truth["images"].append({"id": seed, "file_name": f"{seed}.png", "height": 96, "width": 96})
        for number in np.unique(objects)[1:]:
            runs = coco_mask.encode(np.asfortranarray(objects == number, np.uint8))
            truth["annotations"].append(
                {
                    "id": len(truth["annotations"]) + 1,
                    "image_id": seed,
                    "category_id": 3,
                    "iscrowd": 0,
                    "area": int(coco_mask.area(runs)),
                    "bbox": coco_mask.toBbox(runs).tolist(),
                    "segmentation": runs | {"counts": runs["counts"].decode()},
                }
            )
    (folder / "annotations.json").write_text(json.dumps(truth))
    return folder / "annotations.json"


def test_average_precisions_equal_pycocotools(model, tmp_path):
    file = write_coco(tmp_path, range(70, 78))
    figures = hsb_core.evaluate(model, file, out=tmp_path / "report")
    hsb_core.predict(
        model, tmp_path / "images", tmp_path / "out", outputs="detections", ground_truth=file
    )
    stats = {}
    with contextlib.redirect_stdout(io.StringIO()):
        truth = COCO(file)
        for kind in ("bbox", "segm"):
            scorer = COCOeval(truth, truth.loadRes(str(tmp_path / "out/detections.json")), kind)
            scorer.evaluate(), scorer.accumulate(), scorer.summarize()
            stats[kind] = scorer.stats
    assert 0.1 < figures["mask_average_precision"] < 0.9
    assert figures["mask_average_precision"] == pytest.approx(stats["segm"][0])
    assert figures["coco_average_precision"] == pytest.approx(stats["bbox"][0])
    assert figures["average_precision"] == pytest.approx(stats["bbox"][1])
    assert figures["matched_low"] < figures["matched"] < figures["matched_high"]
    page = (tmp_path / "report/report.html").read_text("utf-8")
    assert all(text in page for text in ("Found objects", "merged with another", "Count error"))


def test_matching_figures_follow_their_definitions(model):
    images, truths = zip(*map(cells, range(80, 84)))
    truths = [np.roll(truth, 2, 0) * (truth != 3) for truth in truths]
    expected = []
    for image, truth in zip(images, truths):
        found = model.predict(image).instances
        own, true = ([each == n for n in np.unique(each)[1:]] for each in (found, truth))
        ious = [iou for a in own for b in true if (iou := (a & b).sum() / (a | b).sum()) > 0.5]
        both = len(own) + len(true)
        expected.append(
            [len(ious) / (both - len(ious)), 2 * sum(ious) / both, abs(len(own) / len(true) - 1)]
        )
    figures = hsb_core.evaluate(model, (images, truths, ["background", "cell"]))
    got = [figures[key] for key in ("matched", "panoptic_quality", "count_error")]
    assert got == pytest.approx(np.mean(expected, 0))


@pytest.mark.parametrize("layout", ["ids", "instances", "voc", "labelme"])
def test_identities_survive_reading(layout, tmp_path):
    objects = np.zeros((20, 30), np.uint8)
    objects[4:14, 5:15], objects[4:14, 15:25] = 1, 2
    image, mask = objects * 0 + 9, (objects > 0).astype(np.uint8)
    files = {
        "ids": {"images/a.png": image, "masks/a.png": objects},
        "instances": {"images/a.png": image, "masks/a.png": mask, "instances/a.tif": objects},
        "voc": {
            "JPEGImages/a.jpg": image,
            "SegmentationClass/a.png": mask,
            "SegmentationObject/a.png": objects,
        },
        "labelme": {"a.png": image},
    }
    for name, array in files[layout].items():
        (tmp_path / name).parent.mkdir(exist_ok=True)
        Image.fromarray(array).save(tmp_path / name)
    if layout == "ids":
        (tmp_path / "dataset.yaml").write_text("instances: true")
    if layout == "labelme":
        shapes = [
            {"label": "cell", "shape_type": "rectangle", "points": [[x, 4], [x + 10, 14]]}
            for x in (5, 15)
        ]
        (tmp_path / "a.json").write_text(json.dumps({"shapes": shapes, "imagePath": "a.png"}))
    (sample,) = hsb_core.open_dataset(tmp_path).samples
    identities = sample.identities_for(sample.decode())
    assert len({*zip(identities[mask > 0], objects[mask > 0])}) == len({*identities[mask > 0]}) == 2
    assert sample.read_boxes()[1].corners.tolist() == [[5, 4, 10, 10], [15, 4, 10, 10]]


@dataclass(frozen=True)
class Watching:
    def fit(self, examples):
        return {"ignored": np.array([truth < 0 for _, truth in examples])}

    def separate(self, foreground, state):
        return foreground.mask.astype(np.int32)


def test_a_separator_learns_from_no_label_beside_a_cut_and_from_all_at_the_border():
    image, objects = cells(0, side=192)
    overrides = QUICK | {"objects": Watching(), "max_pixels": 96**2, "scale": "native"}
    model = hsb_core.train(
        "default", ([image], [objects], ["background", "cell"]), overrides=overrides
    )
    tiles = model.separators[0].state["ignored"]
    expected = np.zeros((192, 192), bool)
    expected[84:108] = expected[:, 84:108] = True
    assert np.array_equal(np.block([[*tiles[:2]], [*tiles[2:]]]), expected)
