"""CVAT's XML for images."""

import re
from pathlib import Path
from xml.etree.ElementTree import Element

import numpy as np

from hsb_core.data.dataset import Dataset
from hsb_core.data.formats.drawn import Entry, ImageFinder, assemble, parsing, stated_size
from hsb_core.data.images import check_size
from hsb_core.data.locating import split_name
from hsb_core.data.shapes import Shape, class_name, decode_runs, ellipse, points, rectangle, turned

_PEN = 3
_NO_AREA = ("tag", "skeleton")


def is_cvat(document: object) -> bool:
    return isinstance(document, Element) and document.tag == "annotations"


def read_cvat(source: Path, documents: dict[Path, Element], finder: ImageFinder) -> Dataset:
    entries, classes = [], []
    for file, root in documents.items():
        with parsing(file, "CVAT for images"):
            if root.find("track") is not None:
                raise ValueError("it has video tracks; export as 'CVAT for images'")
            classes += [class_name(name.text) for name in root.iterfind("meta//labels/label/name")]
            for image in root.iterfind("image"):
                drawn = sorted(image, key=lambda each: int(each.get("z_order", 0)))
                shapes = [_shape(each) for each in drawn if each.tag not in _NO_AREA]
                size, subset = (
                    stated_size(image.get("height"), image.get("width")),
                    image.get("subset", ""),
                )
                path = finder.find(image.attrib["name"], file, subset)
                entries.append(Entry(file, path, shapes, size, split=split_name(subset)))
    return assemble(source, "CVAT", entries, classes)


def _shape(element: Element) -> Shape:
    label, kind = element.attrib["label"], element.tag

    def numbers(*names: str) -> list[float]:
        return [float(each) for name in names for each in re.split("[,;]", element.attrib[name])]

    if kind in ("box", "ellipse"):
        if kind == "box":
            ring = rectangle(numbers("xtl", "ytl", "xbr", "ybr"))
        else:
            ring = ellipse(numbers("cx", "cy"), numbers("rx", "ry"))
        ring = turned(ring, float(element.get("rotation", 0)), ring.mean(0))
        return Shape(label, "box" if kind == "box" else "polygons", [[ring]])
    if kind == "polygon":
        return Shape(label, "polygons", [[points(numbers("points"))]])
    if kind in ("polyline", "points"):
        return Shape(
            label, "line" if kind == "polyline" else "dots", [[points(numbers("points"))]], _PEN
        )
    if kind == "mask":
        left, top, width, height = map(int, numbers("left", "top", "width", "height"))
        check_size("a CVAT mask", height, width)
        bitmap = decode_runs({"size": [width, height], "counts": numbers("rle")}).T  # Row by row.
        return Shape(
            label,
            "bitmap",
            [[points(np.array([left, top, left + width, top + height]))]],
            bitmap=bitmap,
        )
    raise ValueError(f"the shape <{kind}> is not supported")
