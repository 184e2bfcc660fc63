"""Label Studio's JSON export, in per cent of the image."""

import re
from dataclasses import dataclass
from functools import partial
from pathlib import Path, PurePosixPath
from typing import Any
from urllib.parse import unquote

import numpy as np

from hsb_core.toolkit.formats import (
    FOREGROUND,
    SUFFIXES,
    DataError,
    Dataset,
    Entry,
    NameIndex,
    Shape,
    Source,
    drawn_dataset,
    ellipse,
    parsing,
    points,
    rectangle,
    rotated,
    stated_size,
)
from hsb_plugins.formats.label_studio_brush import decode_bitmask, decode_brush

BRUSH_FILE = re.compile(r"task-\d+-annotation-\d+-by-")
"""How the brush export starts its files' names."""

_PEN = 3
_REGIONS = (
    "polygon",
    "rectangle",
    "ellipse",
    "keypoint",
    "vector",
    "brush",
    "bitmask",
    "magicwand",
)
_ANSWERS = ("choices", "taxonomy", "textarea", "rating", "number", "datetime", "relation")


@dataclass(frozen=True)
class LabelStudio:
    """Label Studio's JSON export: outlines, key points, and painted regions."""

    def read(self, source: Source) -> Dataset | None:
        documents = {
            file: tasks for file, tasks in source.documents(".json").items() if _is_export(tasks)
        }
        if not documents:
            for file in source.files(".png", ".npy"):
                if BRUSH_FILE.match(file.name):
                    raise DataError(
                        f"{file}: Label Studio's brush export does not say which image a mask "
                        "belongs to. Export the project as JSON, which holds the same strokes, "
                        "and put that file beside the images"
                    )
            return None
        # The SDK saves a download as HASH__NAME.
        index = NameIndex(
            ((path.parent / re.sub("^[0-9a-f]{8}__", "", path.name)).as_posix(), path)
            for path in source.images
        )
        entries = []
        for file, tasks in documents.items():
            for number, task in enumerate(tasks, 1):
                where = (
                    f"{file}, task {task.get('id', number) if isinstance(task, dict) else number}"
                )
                with parsing(where, "Label Studio"):
                    if results := _chosen(source, task, where):
                        image = _image(task["data"], where, [source.index, index])
                        shapes, size = _shapes(source, results["result"], file, where)
                        entries.append(Entry(file, image, shapes, size, relative=True))
        return drawn_dataset(source, "Label Studio", entries)


def _is_export(document: Any) -> bool:
    first = document[0] if isinstance(document, list) and document else None
    return isinstance(first, dict) and {"data", "annotations"} <= first.keys()


def _chosen(source: Source, task: dict[str, Any], where: str) -> dict[str, Any] | None:
    done = [each for each in task["annotations"] if not each.get("was_cancelled")]
    if not done:
        source.leave_out("tasks that were skipped or not done", where)
        return None
    if len(done) > 1:
        source.leave_out("a task's annotations other than its ground truth or its last", where)
    return next((each for each in done if each.get("ground_truth")), done[-1])


def _image(data: dict[str, Any], where: str, indexes: list[NameIndex[Path]]) -> Path:
    texts = [value for value in data.values() if isinstance(value, str)]
    address = data.get("image") or max(texts, key=lambda text: Path(text).suffix in SUFFIXES)
    name = unquote(address.rpartition("?d=")[2].partition("?")[0])
    original = PurePosixPath(name).name.partition("-")[2]  # An upload gains a random prefix.
    choices = [(index, each) for each in (name, original) for index in indexes]
    index, name = next(((i, each) for i, each in choices if i.matches(each)), choices[0])
    return index.find(name, where)


def _shapes(
    source: Source, results: list[dict[str, Any]], file: Path, where: str
) -> tuple[list[Shape], tuple[int, int] | None]:
    """A project may ask for an outline and its class in separate controls, joined by their id.

    The size is given only with painted regions, since outlines fit an image of any size.
    """
    regions, size = {}, None
    labels: dict[Any, list[str] | None] = {}
    for at, result in enumerate(results):
        kind, region = result["type"], result.get("id", at)
        if kind.removesuffix("labels") in _REGIONS:
            regions[region] = result
        elif kind == "labels":
            regions.setdefault(region, result)
        elif kind not in _ANSWERS:
            raise ValueError(f"regions of the type '{kind}' are not read")
        if kind.endswith("labels") or (kind == "choices" and not labels.get(region)):
            labels[region] = result["value"].get(kind)
    if any(result.get("id", at) not in regions for at, result in enumerate(results)):
        source.leave_out("answers that mark no region", where)
    shapes = []
    for region, result in regions.items():
        shapes.append(_shape((labels.get(region) or [FOREGROUND])[0], result, file))
        if shapes[-1].kind == "bitmap":
            size = stated_size(result["original_height"], result["original_width"])
    return shapes, size


def _shape(label: str, result: dict[str, Any], file: Path) -> Shape:
    value, whole = result["value"], [[points([0, 0, 1, 1])]]
    if "rle" in value:
        height, width = int(result["original_height"]), int(result["original_width"])
        runs = partial(decode_brush, bytes([*value["rle"]]), height, width)
        return Shape(label, "bitmap", whole, bitmap=runs)
    if "imageDataURL" in value:
        picture = partial(decode_bitmask, str(value["imageDataURL"]), file)
        return Shape(label, "bitmap", whole, bitmap=picture)
    if "points" in value:
        return Shape(label, "polygons", [[points(value["points"]) / 100]])
    if "vertices" in value:
        return _vector(label, value)
    size = np.array([result.get("original_width", 100), result.get("original_height", 100)], float)
    anchor = points([value["x"], value["y"]])[0] * size / 100
    if "radiusX" in value:
        ring = ellipse(anchor, points([value["radiusX"], value["radiusY"]]) * size / 100)
    elif "height" in value or result["type"].startswith("rectangle"):
        ring = rectangle(
            [anchor, anchor + points([value["width"], value["height"]])[0] * size / 100]
        )
    else:
        pen = max(_PEN, min(float(value.get("width", 0)), 100) * size[0] / 100)
        return Shape(label, "dots", [[points([value["x"], value["y"]]) / 100]], pen)
    ring = points(rotated(ring, value.get("rotation") or 0, anchor) / np.maximum(size, 1))
    return Shape(label, "polygons" if "radiusX" in value else "box", [[ring]])


def _vector(label: str, value: dict[str, Any]) -> Shape:
    vertices = value["vertices"]
    if any(vertex.get("isBezier") for vertex in vertices):
        raise ValueError("vectors with curves are not read; draw them with straight lines")
    path = points([[vertex["x"], vertex["y"]] for vertex in vertices]) / 100
    if value.get("closed"):
        return Shape(label, "polygons", [[path]])
    # A line may branch, so each vertex names the one that it is joined to.
    places = {vertex["id"]: at for at, vertex in enumerate(vertices) if "id" in vertex}
    joined = (places.get(v.get("prevPointId"), max(at - 1, 0)) for at, v in enumerate(vertices))
    return Shape(label, "line", [[path[[start, end]]] for end, start in enumerate(joined)], _PEN)
