"""COCO JSON: polygons, run lengths and boxes, in one file or one for each split."""

from collections import Counter, defaultdict
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

from hsb_core.toolkit.formats import (
    Colour,
    Dataset,
    Entry,
    Shape,
    Source,
    class_name,
    decode_runs,
    drawn_dataset,
    parsing,
    points,
    rectangle,
    rotated,
    split_name,
    stated_colour,
    stated_size,
)


@dataclass(frozen=True)
class Coco:
    """COCO JSON: polygons, run lengths, boxes and crowds."""

    def read(self, source: Source) -> Dataset | None:
        documents = {
            file: document
            for file, document in source.documents(".json").items()
            if isinstance(document, dict) and {"images", "annotations"} <= document.keys()
        }
        if not documents:
            return None
        # COCO itself keeps captions and key points for the same images beside the instances.
        files = [file for file in documents if file.name.startswith("instances")] or [*documents]
        others = (file for file in documents if file not in files)
        source.leave_out("COCO files beside those named instances", *others)
        entries = []
        category_ids: dict[str, int] = {}
        listed: list[dict[str, Any]] = []
        colours: dict[str, Colour | None] = {}
        for file in files:
            with parsing(file, "COCO"):
                categories = sorted(documents[file]["categories"], key=lambda each: int(each["id"]))
                names = {int(each["id"]): class_name(each["name"]) for each in categories}
                category_ids |= {name: number for number, name in names.items()}
                colours |= {names[int(c["id"])]: stated_colour(c.get("color")) for c in categories}
                listed += documents[file]["images"]
                entries += _entries(source, file, documents[file], names)
        # Files of several splits may use one name for different images.
        uses = Counter(image["file_name"] for image in listed)
        image_ids = {
            image["file_name"] if uses[image["file_name"]] == 1 else str(entry.image): image["id"]
            for image, entry in zip(listed, entries, strict=True)
        }
        dataset = drawn_dataset(source, "COCO", entries, category_ids, colours=colours)
        return replace(dataset, category_ids=category_ids, image_ids=image_ids)


def _entries(source: Source, file: Path, document: Any, names: dict[int, str]) -> list[Entry]:
    by_image = defaultdict(list)
    for at, annotation in enumerate(document["annotations"], 1):
        has_id = isinstance(annotation, dict) and "id" in annotation
        name = f"annotation {annotation['id']}" if has_id else f"annotation number {at} in the list"
        with parsing(f"{file}, {name}", "COCO"):
            by_image[str(annotation["image_id"])].append((name, annotation))
    split = split_name(file.stem) or split_name(file.parent.name)
    entries = []
    for image in document["images"]:
        size, shapes = stated_size(image.get("height"), image.get("width")), []
        for name, annotation in by_image.pop(str(image["id"]), []):
            with parsing(f"{file}, {name} of {image['file_name']}", "COCO"):
                shapes.append(_shape(name, annotation, names, size))
        path = source.find_image(image["file_name"], file, file.stem.rpartition("_")[2])
        entries.append(Entry(file, path, shapes, size, split=split))
    for image_id, ((name, _), *_) in by_image.items():
        raise ValueError(f"{name} refers to the image id {image_id}, which is not listed")
    return entries


def _shape(
    name: str, annotation: dict[str, Any], names: dict[int, str], size: tuple[int, int] | None
) -> Shape:
    if (category := int(annotation["category_id"])) not in names:
        raise ValueError(f"its category id {category} is not listed")
    if annotation.get("bbox") and len(annotation["bbox"]) != 4:
        raise ValueError("its bbox is not four numbers")
    box = points(annotation["bbox"]).reshape(4) if annotation.get("bbox") else None
    given = annotation.get("attributes")
    attributes = given if isinstance(given, dict) else {}
    outline, crowd = annotation.get("segmentation"), bool(int(annotation.get("iscrowd") or 0))
    # CVAT, known by its attribute `occluded`, marks every brush mask as a crowd.
    if isinstance(outline, dict) and "occluded" in attributes:
        crowd = str(attributes.get("is_crowd", attributes.get("iscrowd"))).lower() in ("true", "1")
    shape = partial(Shape, names[category], crowd=crowd, name=name)
    if isinstance(outline, dict):
        height, width = map(int, outline["size"])
        if size not in (None, (height, width)):
            raise ValueError(f"its mask is {width} x {height}, which is not its image's size")
        runs = partial(decode_runs, {"size": [height, width], "counts": outline["counts"]})
        return shape("bitmap", [[points([0, 0, width, height])]], bitmap=runs, box=box)
    if outline and any(outline):
        rings = outline if isinstance(outline[0], list) else [outline]
        return shape("polygons", [[points(ring)] for ring in rings if ring], box=box)
    if box is None:
        raise ValueError("it has neither a segmentation nor a bbox")
    degrees = float(attributes.get("rotation") or 0)  # CVAT gives the box before it was turned.
    ring = rotated(rectangle(np.array([box[:2], box[:2] + box[2:]])), degrees)
    return shape("box", [[ring]], box=None if degrees else box)
