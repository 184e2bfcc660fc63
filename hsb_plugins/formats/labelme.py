"""LabelMe JSON: one file beside each image."""

import base64
import io
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np
from PIL import Image

from hsb_core.toolkit.formats import (
    Dataset,
    Entry,
    Shape,
    Source,
    drawn_dataset,
    ellipse,
    opened,
    parsing,
    points,
    rectangle,
    stated_size,
)

_PEN = 10  # As LabelMe's own converter draws lines and points.


@dataclass(frozen=True)
class LabelMe:
    """LabelMe's JSON: one file beside each image."""

    def read(self, source: Source) -> Dataset | None:
        entries = []
        for file, document in source.documents(".json").items():
            if isinstance(document, dict) and "shapes" in document:
                with parsing(file, "LabelMe"):
                    size = stated_size(document.get("imageHeight"), document.get("imageWidth"))
                    shapes = [(s.get("group_id"), _shape(s, file)) for s in document["shapes"]]
                    entries.append(
                        Entry(file, _image(source, file, document), _grouped(shapes), size)
                    )
        return drawn_dataset(source, "LabelMe", entries) if entries else None


def _image(source: Source, file: Path, document: dict[str, Any]) -> Path | Image.Image:
    name = document.get("imagePath") or file.stem
    if source.image_at(name, file) or source.index.matches(name):
        return source.find_image(name, file)
    if document.get("imageData"):
        return _embedded(document["imageData"], file)
    return source.find_image(file.with_suffix("").as_posix(), file)


def _embedded(text: str, file: Path) -> Image.Image:
    with opened(file, io.BytesIO(base64.b64decode(text))) as picture:
        return picture.copy()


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
