"""COCO outputs score with pycocotools against the user's own ground truth."""

import json
from pathlib import Path

import numpy as np
import pytest
from PIL import Image
from pycocotools.coco import COCO
from pycocotools.cocoeval import COCOeval

import hsb_core
from hsb_core.outputs.identities import ImageIds, image_ids

QUICK = {"default": {}, "windows": {"classifier.rounds": 60, "area": 600, "mining": 1}}


def write_squares(folder, ids, category):
    """Its file names are absolute, as some tools write them."""
    (folder / "private").mkdir(parents=True)
    images, annotations = [], []
    for at, own in enumerate(ids):
        random = np.random.default_rng(own)
        x, y = random.integers(4, 40, 2).tolist()
        image = random.integers(60, 90, (72, 72, 3), dtype=np.uint8)
        image[y : y + 26, x : x + 26, 0] += 150
        Image.fromarray(image).save(path := folder / f"private/i{at}.png")
        images.append({"id": own, "file_name": str(path), "height": 72, "width": 72})
        outline = [x, y, x + 26, y, x + 26, y + 26, x, y + 26]
        shape = {"bbox": [x, y, 26, 26], "segmentation": [outline], "area": 676, "iscrowd": 0}
        annotations.append({"id": at + 1, "image_id": own, "category_id": category} | shape)
    categories = [{"id": category, "name": "square"}]
    document = {"info": {}, "images": images, "annotations": annotations, "categories": categories}
    (folder / "truth.json").write_text(json.dumps(document))
    return folder / "truth.json"


def average_precision(truth, results, kind):
    truth = COCO(truth)
    scorer = COCOeval(truth, truth.loadRes(results), kind)
    scorer.evaluate()
    scorer.accumulate()
    scorer.summarize()
    return scorer.stats[1]


@pytest.mark.parametrize("recipe", QUICK)
def test_results_carry_the_ground_truths_ids(hsb, recipe, tmp_path):
    truth = write_squares(tmp_path / "own", range(90, -1, -10), category=0)
    other = write_squares(tmp_path / "other", [503, 501, 502], category=44)
    model = tmp_path / "m.hsb"
    hsb_core.train(recipe, truth, overrides=QUICK[recipe]).save(model)
    stored = model.read_bytes()
    assert not any("private".encode(code) in stored for code in ("utf-8", "utf-32-le"))
    kind, outputs = ("segm", "coco,detections") if recipe == "default" else ("bbox", "detections")
    for file, options in ((truth, []), (other, ["--ground-truth", other])):
        out = file.parent / "out"
        hsb("predict", model, file.parent / "private", "-o", out, "--outputs", outputs, *options)
        assert average_precision(file, str(out / "detections.json"), kind) > 0.95
        if recipe == "default":
            document = json.loads((out / "objects.json").read_text())
            assert document["categories"] == json.loads(file.read_text())["categories"]
            assert average_precision(file, document["annotations"], kind) > 0.95


def test_namesakes_and_unknown_images_never_share_an_id():
    known = ImageIds.of({"day1/a.png": 4, "day2\\a.png": 9, "C:/photos/b.png": "b"})
    paths = ["/x/day2/a.png", "/x/b.png", "/x/day1/a.png", "/x/a.png", "/x/photos/b.png"]
    assert image_ids(paths, known) == [9, 10, 4, 11, "b"]
    assert image_ids(["/x/c.png", "/x/d.png"], known) == [1, 2]


def test_namesakes_in_two_coco_files_keep_their_own_ids(tmp_path):
    for split, ids in (("train", [11, 12]), ("valid", [21])):
        truth = write_squares(tmp_path / split, ids, category=1)
        document = json.loads(truth.read_text())
        for image in document["images"]:
            image["file_name"] = "/".join(Path(image["file_name"]).parts[-2:])
        truth.write_text(json.dumps(document))
    known = ImageIds.of(hsb_core.open_dataset(tmp_path).image_ids)
    paths = ["copy/valid/private/i0.png", "train/private/i0.png", "elsewhere/i1.png"]
    assert image_ids(paths, known) == [21, 11, 12]
