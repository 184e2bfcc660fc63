"""LabelMe JSON: one file beside each image."""

import base64
import io
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
from PIL import Image

from hsb_core.data.dataset import Dataset
from hsb_core.data.formats.drawn import Entry, ImageFinder, assemble, parsing, stated_size
from hsb_core.data.images import ImageSource, check_size, decoding
from hsb_core.data.shapes import Shape, ellipse, points, rectangle

_PEN = 10  # As LabelMe's own converter draws lines and points.


def is_labelme(document: Any) -> bool:
    return isinstance(document, dict) and "shapes" in document


def read_labelme(source: Path, documents: dict[Path, Any], finder: ImageFinder) -> Dataset:
    entries = []
    for file, document in documents.items():
        with parsing(file, "LabelMe"):
            size = stated_size(document.get("imageHeight"), document.get("imageWidth"))
            shapes = _grouped(
                [(each.get("group_id"), _shape(each, file)) for each in document["shapes"]]
            )
            entries.append(Entry(file, _image(file, document, finder), shapes, size))
    return assemble(source, "LabelMe", entries)


def _image(file: Path, document: dict[str, Any], finder: ImageFinder) -> ImageSource:
    name = document.get("imagePath") or file.stem
    if found := finder.near(name, file):
        return found
    if document.get("imageData") and not finder.index.matches(name):
        return _embedded(document["imageData"], file)
    return finder.find(
        name if finder.index.matches(name) else file.with_suffix("").as_posix(), file
    )


def _embedded(text: str, file: Path) -> Image.Image:
    with decoding(file):
        picture = Image.open(io.BytesIO(base64.b64decode(text)), formats=["PNG", "JPEG"])
        check_size(file, picture.height, picture.width)
        picture.load()
        return picture


def _shape(given: dict[str, Any], file: Path) -> Shape:
    label, kind, path = (
        given["label"],
        given.get("shape_type") or "polygon",
        points(given["points"]),
    )
    if kind in ("polygon", "oriented_rectangle", "rotation"):
        return Shape(label, "polygons", [[path]])
    if kind == "rectangle":
        return Shape(label, "polygons", [[rectangle(path)]])
    if kind == "circle":
        return Shape(label, "polygons", [[ellipse(path[0], [np.hypot(*(path[1] - path[0]))] * 2)]])
    if kind in ("line", "linestrip", "point", "points"):
        return Shape(label, "line" if "line" in kind else "dots", [[path]], _PEN)
    if kind == "mask":
        bitmap = np.asarray(_embedded(given["mask"], file).convert("L"))
        corner = np.floor(path.min(0))
        return Shape(
            label, "bitmap", [[points([corner, corner + bitmap.shape[::-1]])]], bitmap=bitmap
        )
    raise ValueError(f"the shape type '{kind}' is unknown")


def _grouped(shapes: list[tuple[Any, Shape]]) -> list[Shape]:
    """The parts of one object keep their drawing order, and the first carries the whole box."""
    groups: dict[Any, list[int]] = {}
    for at, (group, shape) in enumerate(shapes):
        groups.setdefault(at if group is None else (group, shape.label), []).append(at)
    found = [shape for _, shape in shapes]
    for members in groups.values():
        corners = np.vstack([found[at].bounds() for at in members])
        for at in members:
            size = np.ptp(corners, axis=0) * (at == members[0])
            found[at] = replace(found[at], box=np.append(corners.min(0), size))
    return found
