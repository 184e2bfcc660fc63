"""Tells which format a folder or file is in, and hands it to that reader."""

from collections.abc import Callable
from pathlib import Path
from typing import Any

from hsb_core.data.dataset import Dataset
from hsb_core.data.formats import coco, cvat, geojson, label_studio, labelme, voc, yolo
from hsb_core.data.formats.drawn import ImageFinder, read_json, read_xml
from hsb_core.data.formats.paired import read_paired, read_side_by_side
from hsb_core.data.images import files_in
from hsb_core.data.locating import child
from hsb_core.errors import DataError

Reader = Callable[[Path, dict[Path, Any], ImageFinder], Dataset]

_PARSERS = {".json": read_json, ".geojson": read_json, ".xml": read_xml}
_DOCUMENT_FORMATS: dict[Reader, Callable[[Any], bool]] = {
    coco.read_coco: coco.is_coco,
    labelme.read_labelme: labelme.is_labelme,
    label_studio.read_label_studio: label_studio.is_label_studio,
    geojson.read_geojson: geojson.is_geojson,
    cvat.read_cvat: cvat.is_cvat,
    voc.read_voc_boxes: voc.is_voc,
}


def read_dataset(path: Path, boxes: bool) -> Dataset:
    if not path.exists():
        raise DataError(f"{path}: no such folder or file")
    folder = path if path.is_dir() else path.parent
    if path.is_dir() or path.name in ("dataset.yaml", "labelmap.txt"):
        has_boxes = boxes and child(folder, "annotations.json")
        if dataset := voc.read_voc_folder(folder, boxes) or (not has_boxes and read_paired(folder)):
            return dataset
    files = (
        files_in(path, {*_PARSERS, ".names", ".txt", ".yaml", ".yml"}) if path.is_dir() else [path]
    )
    found: dict[Reader, dict[Path, Any]] = {}
    for file in files:
        if parse := _PARSERS.get(file.suffix.lower()):
            document = parse(file)
            if reader := next((r for r, fits in _DOCUMENT_FORMATS.items() if fits(document)), None):
                found.setdefault(reader, {})[file] = document
        elif settings := yolo.read_settings(file):
            found.setdefault(yolo.read_yolo, {})[file] = settings
    if not found and any(file.suffix == ".txt" and "labels" in file.parts[-3:] for file in files):
        found[yolo.read_yolo] = {}
    if len(found) > 1:
        examples = " and ".join(str(next(iter(documents))) for documents in found.values())
        raise DataError(
            f"{path}: has annotations in several formats, such as {examples}; name the file "
            "or folder of one"
        )
    if not found and path.is_dir() and (dataset := read_side_by_side(path)):
        return dataset
    if not found:
        raise DataError(
            f"{path}: not a data set. Expected the folders images/ and masks/, or an export as "
            "VOC, COCO, LabelMe, CVAT, Label Studio, YOLO or GeoJSON"
        )
    reader, documents = found.popitem()
    return reader(path, documents, ImageFinder(folder))
