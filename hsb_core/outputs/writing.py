"""One image's output files, for either pipeline."""

import json
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple

from numpy.lib import format as npy
from PIL import Image

from hsb_core.arrays import Array
from hsb_core.execution.files import atomic_write, write_text
from hsb_core.outputs.objects import coco_annotation, find_objects, geojson_feature, measure
from hsb_core.outputs.pictures import draw_boxes, mask_picture, overlay
from hsb_core.regions.prediction import Prediction

if TYPE_CHECKING:
    from hsb_core.model import Model
    from hsb_core.windows.detections import Detections
    from hsb_core.windows.model import WindowModel

FILE_SUFFIXES = {
    "masks": ".png",
    "overlays": ".jpg",
    "probabilities": ".npy",
    "geojson": ".geojson",
}
_JPEG_SIDE = 65_500


def output_path(folder: Path, kind: str, stem: str) -> Path:
    return folder / f"{kind}/{stem}{FILE_SUFFIXES[kind]}"


def _save_overlay(picture: Image.Image, path: Path) -> None:
    picture.thumbnail((_JPEG_SIDE, _JPEG_SIDE))
    with atomic_write(path) as file:
        picture.save(file, "JPEG", quality=88)


def write_masks(
    model: Model,
    image: Array,
    prediction: Prediction,
    folder: Path,
    stem: str,
    outputs: Sequence[str],
) -> dict[str, Any]:
    """Write the files, and return the image's rows for the tables."""
    labels, classes = prediction.labels, prediction.classes
    if "masks" in outputs:
        with atomic_write(output_path(folder, "masks", stem)) as file:
            mask_picture(labels, classes).save(file, "PNG", compress_level=2)
    if "overlays" in outputs:
        path = output_path(folder, "overlays", stem)
        _save_overlay(overlay(model.normalisation, image, labels, classes), path)
    if "probabilities" in outputs:
        with atomic_write(output_path(folder, "probabilities", stem)) as file:
            shape = (*labels.shape, len(classes))
            npy.write_array_header_1_0(
                file, {"descr": "<f4", "fortran_order": False, "shape": shape}
            )
            for band in prediction.bands():
                file.write(band.transpose(1, 2, 0).astype("<f4").tobytes())
    rows: dict[str, Any] = {"objects.csv": [], "objects.json": []}
    features = []
    if {"objects", "coco", "geojson"} & set(outputs):
        confidence, rows["images.csv"] = measure(prediction)
        for found in find_objects(prediction, confidence):
            rows["objects.csv"].append(found.row)
            if "coco" in outputs:
                rows["objects.json"].append(coco_annotation(found, prediction.shape))
            if "geojson" in outputs:
                features.append(geojson_feature(found))
    if "geojson" in outputs:
        collection = {"type": "FeatureCollection", "features": features}
        write_text(output_path(folder, "geojson", stem), json.dumps(collection))
    return rows


def detections_picture(model: Model, image: Array, detections: Detections) -> Image.Image:
    picture = overlay(model.normalisation, image, None, model.classes)
    sure = detections.confident()
    captions = [f"{model.classes[n]} {score:.2f}" for n, score in zip(sure.labels, sure.scores)]
    draw_boxes(picture, zip(sure.boxes, sure.labels, captions), model.classes)
    return picture


def write_boxes(
    model: WindowModel,
    image: Array,
    detections: Detections,
    folder: Path,
    stem: str,
    outputs: Sequence[str],
) -> dict[str, Any]:
    if "overlays" in outputs:
        _save_overlay(
            detections_picture(model, image, detections), output_path(folder, "overlays", stem)
        )
    ids, sure = model.category_ids, detections.confident()
    objects = [
        {
            "object": number,
            "class": model.classes[label],
            "area": round(w * h, 2),
            "confidence": round(score, 4),
        }
        | {"centroid_x": round(x + w / 2, 2), "centroid_y": round(y + h / 2, 2)}
        | {"x": x, "y": y, "width": w, "height": h}
        for number, ((x, y, w, h), label, score) in enumerate(sure.rows(), 1)
    ]
    images = [
        {
            "class": name,
            "presence": round(detections.scores[detections.labels == n].max(initial=0).item(), 4),
        }
        for n, name in enumerate(model.classes)
        if n
    ]
    found = [
        {"category_id": ids[n], "bbox": box, "score": score} for box, n, score in detections.rows()
    ]
    return {"objects.csv": objects, "images.csv": images, "detections.json": found}


class Writer(NamedTuple):
    write: Callable[..., dict[str, Any]]
    possible: tuple[str, ...]
    usual: tuple[str, ...]
    always: tuple[str, ...] = ()


WRITERS = {
    "regions": Writer(write_masks, (*FILE_SUFFIXES, "objects", "coco"), ("masks", "overlays")),
    "windows": Writer(
        write_boxes, ("overlays", "objects", "detections"), ("overlays",), ("detections",)
    ),
}
