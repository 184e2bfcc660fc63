"""Label Studio's JSON export: polygons, rectangles and ellipses, in per cent of the image."""

from pathlib import Path, PurePosixPath
from typing import Any
from urllib.parse import unquote

import numpy as np

from hsb_core.data.dataset import Dataset
from hsb_core.data.formats.drawn import Entry, ImageFinder, assemble, parsing
from hsb_core.data.shapes import Shape, ellipse, points, rectangle, turned


def is_label_studio(document: Any) -> bool:
    first = document[0] if isinstance(document, list) and document else None
    return isinstance(first, dict) and {"data", "annotations"} <= first.keys()


def read_label_studio(source: Path, documents: dict[Path, Any], finder: ImageFinder) -> Dataset:
    entries = []
    for file, tasks in documents.items():
        with parsing(file, "Label Studio"):
            for task in tasks:
                done = [each for each in task["annotations"] if not each.get("was_cancelled")]
                if not done:
                    continue
                chosen = next((each for each in done if each.get("ground_truth")), done[-1])
                shapes = _shapes(chosen["result"])
                entries.append(
                    Entry(file, _image(task["data"], file, finder), shapes, relative=True)
                )
    return assemble(source, "Label Studio", entries)


def _image(data: dict[str, Any], file: Path, finder: ImageFinder) -> Path:
    address = data.get("image") or next(value for value in data.values() if isinstance(value, str))
    name = unquote(address.rpartition("?d=")[2].partition("?")[0])
    original = PurePosixPath(name).name.partition("-")[2]  # An upload gains a random prefix.
    use_original = not finder.index.matches(name) and finder.index.matches(original)
    return finder.index.find(original if use_original else name, str(file))


def _shapes(results: list[dict[str, Any]]) -> list[Shape]:
    """A project may ask for an outline and its class in separate controls, joined by their id."""
    outlines = {}
    labels: dict[Any, list[str] | None] = {}
    for at, result in enumerate(results):
        kind, region = result["type"], result.get("id", at)
        if kind.startswith(("brush", "bitmask")):
            raise ValueError("brush strokes are not read; export them as PNG masks")
        if kind.startswith(("polygon", "rectangle", "ellipse")):
            outlines[region] = result
        if kind.endswith("labels") or (kind == "choices" and not labels.get(region)):
            labels[region] = result["value"].get(kind)
    return [
        _shape((labels.get(region) or ["foreground"])[0], result)
        for region, result in outlines.items()
    ]


def _shape(label: str, result: dict[str, Any]) -> Shape:
    value = result["value"]
    if "points" in value:
        return Shape(label, "polygons", [[points(value["points"]) / 100]])
    size = np.array([result.get("original_width", 100), result.get("original_height", 100)], float)
    anchor = points([value["x"], value["y"]])[0] * size / 100
    if "radiusX" in value:
        ring = ellipse(anchor, points([value["radiusX"], value["radiusY"]]) * size / 100)
    else:
        ring = rectangle(
            [anchor, anchor + points([value["width"], value["height"]])[0] * size / 100]
        )
    ring = points(turned(ring, value.get("rotation") or 0, anchor) / np.maximum(size, 1))
    return Shape(label, "polygons" if "radiusX" in value else "box", [[ring]])
