"""CVAT's XML for images."""

import re
from dataclasses import dataclass
from xml.etree.ElementTree import Element

import numpy as np

from hsb_core.toolkit.formats import (
    Dataset,
    Entry,
    Shape,
    Source,
    class_name,
    decode_runs,
    drawn_dataset,
    ellipse,
    parsing,
    points,
    rectangle,
    rotated,
    split_name,
    stated_colour,
    stated_size,
)

_PEN = 3


@dataclass(frozen=True)
class Cvat:
    """CVAT's XML for images."""

    def read(self, source: Source) -> Dataset | None:
        roots = {
            f: root for f, root in source.documents(".xml").items() if root.tag == "annotations"
        }
        entries, colours = [], {}
        for file, root in roots.items():
            with parsing(file, "CVAT for images"):
                if root.find("track") is not None:
                    raise ValueError("it has video tracks; export as 'CVAT for images'")
                for label in root.iterfind("meta//labels/label"):
                    if not label.findtext("parent"):  # A skeleton's points are listed too.
                        name = class_name(label.findtext("name"))
                        colours[name] = stated_colour(label.findtext("color"))
            for image in root.iterfind("image"):
                with parsing(where := f"{file}, image {image.get('name')}", "CVAT for images"):
                    source.leave_out(
                        "tags, which mark no region", *(where for _ in image.iter("tag"))
                    )
                    drawn = sorted(image, key=lambda each: int(each.get("z_order", 0)))
                    shapes = [_shape(each) for each in drawn if each.tag != "tag"]
                    size = stated_size(image.get("height"), image.get("width"))
                    subset = image.get("subset", "")
                    path = source.find_image(image.attrib["name"], file, subset)
                    entries.append(Entry(file, path, shapes, size, split=split_name(subset)))
        return drawn_dataset(source, "CVAT", entries, colours, colours=colours) if roots else None


def _shape(element: Element) -> Shape:
    label, kind = element.attrib["label"], element.tag

    def numbers(*names: str) -> list[float]:
        return [float(each) for name in names for each in re.split("[,;]", element.attrib[name])]

    if kind in ("box", "ellipse"):
        if kind == "box":
            ring = rectangle(numbers("xtl", "ytl", "xbr", "ybr"))
        else:
            ring = ellipse(numbers("cx", "cy"), numbers("rx", "ry"))
        ring = rotated(ring, float(element.get("rotation", 0)))
        return Shape(label, "box" if kind == "box" else "polygons", [[ring]])
    if kind == "polygon":
        return Shape(label, "polygons", [[points(numbers("points"))]])
    if kind in ("polyline", "points"):
        return Shape(
            label, "line" if kind == "polyline" else "dots", [[points(numbers("points"))]], _PEN
        )
    if kind == "skeleton":
        seen = (joint.attrib["points"] for joint in element if joint.get("outside") != "1")
        return Shape(label, "dots", [[points([each.split(",") for each in seen])]], _PEN)
    if kind == "mask":
        left, top, width, height = map(int, numbers("left", "top", "width", "height"))
        bitmap = decode_runs({"size": [width, height], "counts": numbers("rle")}).T  # Row by row.
        return Shape(
            label,
            "bitmap",
            [[points(np.array([left, top, left + width, top + height]))]],
            bitmap=bitmap,
        )
    raise ValueError(f"the shape <{kind}> is not supported")
