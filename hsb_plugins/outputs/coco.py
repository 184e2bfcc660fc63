"""COCO's two kinds of file: a data set, and a list of results."""

import json
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from typing import Any, BinaryIO

import numpy as np

from hsb_core.toolkit.outputs import Batch, Entry, Found, Result, Row


@dataclass(frozen=True)
class Coco:
    """objects.json, which holds the objects as a COCO data set."""

    table = "objects.json"

    def rows(self, result: Result) -> Iterator[Row]:
        for found in result.prediction.objects:
            row = _annotation(found, result.prediction.shape)
            yield row | {"area": found.area, "iscrowd": 0, "score": round(found.confidence, 4)}

    def gather(self, batch: Batch, file: BinaryIO) -> None:
        file.write(b'{"annotations": ')
        rows = (row for entry in batch for row in _with_ids(batch, entry))
        _write_list(file, ({"id": number} | row for number, row in enumerate(rows, 1)))
        file.write(b', "images": ')
        _write_list(file, map(_image, batch))
        file.write(b', "categories": ')
        names = batch.classes
        _write_list(file, ({"id": n, "name": names[at]} for at, n in batch.category_ids.items()))
        file.write(b"}")


@dataclass(frozen=True)
class Detections:
    """detections.json, a list of COCO results that pycocotools' `loadRes` reads."""

    table = "detections.json"
    takes = ("masks", "boxes")

    def rows(self, result: Result) -> list[Row]:
        prediction = result.prediction
        return [_annotation(found, prediction.shape) for found in prediction.candidates]

    def gather(self, batch: Batch, file: BinaryIO) -> None:
        rows = (
            row | {"file_name": _file_name(entry)}
            for entry in batch
            for row in _with_ids(batch, entry)
        )
        _write_list(file, rows)


def _annotation(found: Found, shape: tuple[int, int]) -> Row:
    """Its category is its class's position, until the table is gathered."""
    row: Row = {"category_id": found.label, "bbox": found.box, "score": found.confidence}
    if (pixels := found.pixels) is None:
        return row
    # Imported only for masks, since it makes a free-threaded Python take the GIL again.
    from pycocotools import mask as coco

    columns, rows = np.nonzero(np.diff(np.pad(pixels.T, ((0, 0), (1, 1))), axis=1))
    changes = (columns + int(found.box[0])) * shape[0] + rows + int(found.box[1])
    runs = np.diff(changes, prepend=0, append=shape[0] * shape[1]).tolist()
    encoded: Any = coco.frPyObjects({"size": [*shape], "counts": runs}, *shape)  # type: ignore[call-overload]
    return row | {"segmentation": {"size": [*shape], "counts": encoded["counts"].decode()}}


def _with_ids(batch: Batch, entry: Entry) -> Iterator[Row]:
    for row in entry.rows:
        category = batch.category_ids[row["category_id"]]
        yield {"image_id": entry.image_id} | row | {"category_id": category}


def _file_name(entry: Entry) -> str:
    return entry.file.name if entry.stem == entry.file.stem else entry.file.as_posix()


def _image(entry: Entry) -> Row:
    height, width = entry.shape
    return {"id": entry.image_id, "file_name": _file_name(entry), "height": height, "width": width}


def _write_list(file: BinaryIO, rows: Iterable[Row]) -> None:
    file.write(b"[")
    for at, row in enumerate(rows):
        file.write((",\n" * (at > 0) + json.dumps(row)).encode())
    file.write(b"]")
