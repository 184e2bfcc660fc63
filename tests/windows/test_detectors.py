import contextlib
import io
import json
from dataclasses import replace

import numpy as np
import pytest
from PIL import Image, ImageDraw
from pycocotools.coco import COCO
from pycocotools.cocoeval import COCOeval

import hsb_core
from hsb_core.data.sample import Boxes
from hsb_core.errors import DataError
from hsb_core.execution.workers import workers
from hsb_core.reports.boxes import missed_boxes
from hsb_core.windows import scanning
from hsb_core.windows.detections import Detections, ious
from hsb_core.windows.video import Tracker

QUICK = {"classifier.rounds": 60, "area": 600, "max_windows": 1500, "mining": 1}


def street(seed, boxes=None, tint=0):
    """Rings, among discs that are not wanted."""
    random = np.random.default_rng(seed)
    picture = Image.fromarray(random.integers(90, 130, (90, 140), dtype=np.uint8) + np.uint8(tint))
    pen = ImageDraw.Draw(picture)
    pen.circle((120, int(random.integers(15, 75))), 12, 230)
    if boxes is None:
        width = int(random.integers(36, 60))
        boxes = [[int(random.integers(-4, 45)), int(random.integers(0, 55)), width, width * 2 // 3]]
    for x, y, width, height in boxes:
        pen.ellipse((x, y, x + width, y + height), outline=240, width=4)
    return picture, boxes


def write_coco(folder, scenes, tested=8):
    (folder / "images").mkdir(parents=True)
    document = {"images": [], "annotations": [], "categories": [{"id": 7, "name": "ring"}]}
    for at, (picture, boxes) in enumerate(scenes):
        picture.save(folder / "images" / f"{at:03}.png")
        document["images"].append({"id": at + 1, "file_name": f"{at:03}.png"})
        for box in boxes:
            number = len(document["annotations"]) + 1
            entry = {
                "id": number,
                "image_id": at + 1,
                "category_id": 7,
                "bbox": box,
                "area": box[2] * box[3],
            }
            document["annotations"].append(entry | {"iscrowd": int(at == 2)})
    (folder / "annotations.json").write_text(json.dumps(document))
    (folder / "test.txt").write_text("".join(f"{at:03}\n" for at in range(tested)))
    return folder


@pytest.fixture(scope="module")
def rings(tmp_path_factory):
    return write_coco(tmp_path_factory.mktemp("rings"), [street(seed) for seed in range(50)])


@pytest.fixture(scope="module")
def detector(rings):
    return hsb_core.train("windows", rings, overrides=QUICK)


def test_it_finds_the_objects_whatever_the_jobs(detector, rings, tmp_path):
    figures = hsb_core.evaluate(detector, rings, out=tmp_path)
    assert figures["average_precision"] > 0.95
    assert figures["patch_auc"] > 0.99
    assert "Worst images" in (tmp_path / "report.html").read_text("utf-8")
    assert hsb_core.train("windows", rings, overrides=QUICK, jobs=1).digest() == detector.digest()


def test_average_precision_equals_pycocotools(hsb, rings, tmp_path):
    weak = QUICK | {"classifier.rounds": 2, "mining": 0, "floor": 0}
    hsb_core.train("windows", rings, overrides=weak).save(tmp_path / "m.hsb")
    assert hsb("predict", tmp_path / "m.hsb", rings / "images", "-o", tmp_path)[0] == 0
    assert json.loads((tmp_path / "detections.json").read_text())[0]["file_name"] == "000.png"
    with contextlib.redirect_stdout(io.StringIO()):
        truth = COCO(rings / "annotations.json")
        truth.dataset["info"] = {}
        oracle = COCOeval(truth, truth.loadRes(str(tmp_path / "detections.json")), "bbox")
        oracle.evaluate()
        oracle.accumulate()
        oracle.summarize()
    figures = hsb_core.evaluate(tmp_path / "m.hsb", rings, "all")
    assert 0.02 < oracle.stats[1] < 0.999
    assert [figures["coco_average_precision"], figures["average_precision"]] == pytest.approx(
        oracle.stats[:2], abs=2e-3
    )


def test_the_four_recipes_compare_in_one_table(rings, tmp_path):
    recipes = ["windows", "windows-survey", "windows-bayes", "windows-clusters"]
    rows = hsb_core.compare(
        recipes, rings, tmp_path, overrides={"area": 500, "max_windows": 600, "mining": 0}
    )
    assert [row["patch_auc"] > 0.9 for row in rows] == [True] * 4
    assert "Recall at equal error" in (tmp_path / "report.html").read_text("utf-8")


def test_ready_cut_patches_train_a_detector_for_scenes(tmp_path):
    scenes = [street(seed, [[20, 20, 45, 30]] if seed % 2 else []) for seed in range(80)]
    cut = [
        (p.crop((18, 18, 68, 52) if boxes else (90, 28, 140, 62)), [[0, 0, 50, 34]] * len(boxes))
        for p, boxes in scenes
    ]
    model = hsb_core.train("windows", write_coco(tmp_path, cut), overrides=QUICK)
    found = model.predict(street(500, [[30, 35, 60, 40]])[0])
    assert ious(found.boxes[:1], np.array([[27.0, 32, 67, 46]])) > 0.6


def test_mixed_shapes_get_a_window_each_and_tiny_objects_are_found(tmp_path):
    def scene(seed):
        return street(
            seed, [[10 + seed % 30, 8 + seed % 19, *((14, 42) if seed % 2 else (27, 11))]]
        )

    model = hsb_core.train(
        "windows", write_coco(tmp_path, [*map(scene, range(60))]), overrides=QUICK
    )
    assert len(model.detectors) == 2
    assert hsb_core.evaluate(model, tmp_path)["average_precision"] > 0.9


def test_boxes_come_from_masks_for_several_classes(discs):
    figures = hsb_core.evaluate(hsb_core.train("windows", discs, overrides=QUICK), discs)
    assert [each["average_precision"] > 0.6 for each in figures["per_class"].values()] == [
        True,
        True,
    ]


def test_the_gist_skips_scenes_that_never_hold_the_class(tmp_path):
    scenes = [street(seed) if seed % 2 else street(seed, [], tint=100) for seed in range(60)]
    model = hsb_core.train(
        "windows", write_coco(tmp_path, scenes), overrides=QUICK | {"gist": {"skip": 0.1}}
    )
    assert model.shifts(model.pyramid(np.atleast_3d(street(70, [], tint=100)[0])))[1] == -np.inf
    assert len(model.predict(street(70, [], tint=100)[0]).scores) == 0
    assert len(model.predict(street(71)[0]).confident().scores) == 1


def test_video_rescans_little_and_misses_neither_old_nor_new_objects(detector):
    def frame(*boxes):
        canvas = Image.fromarray(
            np.random.default_rng(0).integers(90, 130, (240, 420), dtype=np.uint8)
        )
        for x, y in boxes:
            ImageDraw.Draw(canvas).ellipse((x, y, x + 48, y + 32), outline=240, width=4)
        return canvas

    tracker, shares = Tracker(detector, 4), []
    for boxes in ([(30, 30)], [(34, 31)], [(34, 31)], [(38, 33), (300, 180)], [(300, 180)]):
        found = tracker.find(np.atleast_3d(frame(*boxes)), "frame").confident()
        assert len(found.boxes) == len(boxes)
        assert (ious(np.array([[*box, 48.0, 32] for box in boxes]), found.boxes).max(1) > 0.6).all()
        shares.append(tracker.scanned_share)
    assert (shares[0], max(shares[1:4]) < 0.4, shares[4]) == (1, True, 1)


@pytest.mark.parametrize("tile", [32, 48, 100])
def test_tiles_score_each_window_once_and_as_the_whole_level_does(detector, tile, monkeypatch):
    own = detector.detectors[0]
    rows, columns = own.window.cells
    larger = replace(own, window=replace(own.window, cells=(rows + 3, columns + 5)))
    image = np.hstack([street(seed)[0] for seed in (70, 71)])[..., None]

    def scan():
        def visit(level, at):
            window = (own, larger)[at].window
            places = np.indices(level.places(window)).reshape(2, -1)
            scores = level.scores((own, larger)[at]).ravel()
            return np.column_stack([np.full(len(scores), at), level.boxes(window, *places), scores])

        with workers(2):
            found = scanning.over_levels(detector.pyramid(image), [own, larger], visit)
            table = np.vstack([each for _, each in found])
        return table[np.lexsort(table.T[:-1])]

    whole = scan()
    monkeypatch.setattr(scanning, "_TILE", tile)
    tiled = scan()
    assert np.array_equal(tiled[:, :-1], whole[:, :-1])
    # Local contrast is measured on a coarse grid, which shifts a little with the tile.
    assert np.corrcoef(tiled[:, -1], whole[:, -1])[0, 1] > 0.97


def test_objects_on_the_seams_of_a_large_image_are_found(detector, monkeypatch):
    monkeypatch.setattr(scanning, "_TILE", 64)
    scenes = [street(seed) for seed in range(200, 206)]
    truth = np.array(
        [np.add(boxes[0], [140 * at, 0, 0, 0]) for at, (_, boxes) in enumerate(scenes)]
    )
    found = detector.predict(np.hstack([picture for picture, _ in scenes])).take(slice(len(truth)))
    assert ious(truth, found.boxes).max(1).min() > 0.6


def test_a_level_past_the_limit_is_refused_before_any_scan(detector):
    tiny = replace(detector, recipe=detector.recipe.model_copy(update={"widths": (4, 50)}))
    with pytest.raises(DataError, match="6000 x 6000 is past the limit of 1,600 megapixels"):
        tiny.predict(np.zeros((6000, 6000), np.uint8))


def test_every_headline_has_an_interval_even_where_all_images_agree(detector, rings):
    figures = hsb_core.evaluate(detector, rings)
    for key in ("average_precision", "coco_average_precision", "patch_auc", "patch_recall"):
        assert figures[f"{key}_low"] < figures[key] <= figures[f"{key}_high"]
    assert figures["average_precision_low"] < 0.9
    assert figures["false_positives_per_image_high"] > figures["false_positives_per_image"]


def test_the_report_marks_the_box_that_was_missed():
    corners = np.array([[0.0, 0, 10, 10], [2, 0, 10, 10], [50, 50, 9, 9]])
    truth = Boxes(corners, np.ones(3, int), np.array([False, False, True]))
    hits = Detections(corners[1:2], np.ones(1), np.ones(1, int))
    assert missed_boxes(hits, truth).tolist() == [[0, 0, 10, 10]]
