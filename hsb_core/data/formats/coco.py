"""COCO JSON: polygons, run lengths and boxes, in one file or one for each split."""

from collections import defaultdict
from pathlib import Path
from typing import Any

import numpy as np

from hsb_core.data.dataset import Dataset
from hsb_core.data.formats.drawn import Entry, ImageFinder, assemble, parsing, stated_size
from hsb_core.data.images import check_size
from hsb_core.data.locating import split_name
from hsb_core.data.shapes import Shape, class_name, points, rectangle


def is_coco(document: Any) -> bool:
    return isinstance(document, dict) and {"images", "annotations"} <= document.keys()


def read_coco(source: Path, documents: dict[Path, Any], finder: ImageFinder) -> Dataset:
    # COCO itself keeps captions and key points for the same images beside the instances.
    instances = {
        file: each for file, each in documents.items() if file.name.startswith("instances")
    }
    entries = []
    category_ids: dict[str, int] = {}
    for file, document in (instances or documents).items():
        with parsing(file, "COCO"):
            names = {int(each["id"]): class_name(each["name"]) for each in document["categories"]}
            category_ids |= {name: number for number, name in sorted(names.items())}
            by_image = defaultdict(list)
            for annotation in document["annotations"]:
                by_image[str(annotation["image_id"])].append(annotation)
            split = split_name(file.stem) or split_name(file.parent.name)
            for image in document["images"]:
                size = stated_size(image.get("height"), image.get("width"))
                shapes = [_shape(each, names, size) for each in by_image.pop(str(image["id"]), [])]
                path = finder.find(image["file_name"], file, file.stem.rpartition("_")[2])
                entries.append(Entry(file, path, shapes, size, split=split))
            if by_image:
                raise ValueError(
                    f"annotations refer to the image id {next(iter(by_image))}, which is "
                    "not listed, or listed twice"
                )
    return assemble(source, "COCO", entries, category_ids, category_ids=category_ids)


def _shape(
    annotation: dict[str, Any], names: dict[int, str], size: tuple[int, int] | None
) -> Shape:
    if (category := int(annotation["category_id"])) not in names:
        raise ValueError(f"an annotation has the category id {category}, which is not listed")
    box = points(annotation["bbox"]).reshape(4) if annotation.get("bbox") else None
    common: dict[str, Any] = {"crowd": bool(int(annotation.get("iscrowd") or 0)), "box": box}
    outline = annotation.get("segmentation")
    if isinstance(outline, dict):
        height, width = map(int, outline["size"])
        check_size("a COCO mask", height, width)
        if size not in (None, (height, width)):
            raise ValueError(f"a mask is {width} x {height}, which is not its image's size")
        runs = {"size": [height, width], "counts": outline["counts"]}
        return Shape(
            names[category], "bitmap", [[points([0, 0, width, height])]], bitmap=runs, **common
        )
    if outline and any(outline):
        rings = outline if isinstance(outline[0], list) else [outline]
        return Shape(names[category], "polygons", [[points(r)] for r in rings if r], **common)
    if box is None:
        raise ValueError("an annotation has neither a segmentation nor a bbox")
    return Shape(
        names[category], "box", [[rectangle(np.array([box[:2], box[:2] + box[2:]]))]], **common
    )
