"""Files that gather every image's rows. They are written as results arrive, and appear whole."""

import csv
import io
import json
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from itertools import count
from pathlib import Path
from typing import Any

from hsb_core.execution.files import atomic_write

Row = dict[str, Any]
TABLES = {
    "objects.csv": "objects",
    "images.csv": "objects",
    "objects.json": "coco",
    "detections.json": "detections",
}
"""The output that asks for each table."""
_COLUMNS = {
    "objects.csv": "image stem object class area centroid_x centroid_y x y width height confidence",
    "images.csv": "image stem class share presence",
}


def as_text(value: Any) -> Any:
    """A leading apostrophe stops a spreadsheet from taking a name for a formula."""
    risky = isinstance(value, str) and value.lstrip(" ").startswith(
        ("=", "+", "-", "@", "\t", "\r", "\n")
    )
    return f"'{value}" if risky else value


@contextmanager
def csv_table(path: Path, columns: list[str]) -> Iterator[Callable[[Row], object]]:
    with atomic_write(path) as file:
        text = io.TextIOWrapper(file, "utf-8", "backslashreplace", newline="", write_through=True)
        writer = csv.DictWriter(text, columns, extrasaction="ignore")
        writer.writeheader()
        try:
            yield lambda row: writer.writerow({key: as_text(value) for key, value in row.items()})
        finally:
            text.detach()


@contextmanager
def json_list(
    path: Path, opening: str = "[", closing: Callable[[], str] = lambda: "]"
) -> Iterator[Callable[[Row], object]]:
    with atomic_write(path) as file:
        start = file.write(opening.encode())
        yield lambda row: file.write((",\n" * (file.tell() > start) + json.dumps(row)).encode())
        file.write(closing().encode())


@contextmanager
def open_tables(
    folder: Path, names: list[str], classes: list[str]
) -> Iterator[Callable[..., None]]:
    """Yields a function that adds one image's rows to each of the named tables."""
    images: list[Row] = []
    categories = [{"id": number, "name": name} for number, name in enumerate(classes)]
    annotation_ids = count(1)

    def coco_ending() -> str:
        return f'], "images": {json.dumps(images)}, "categories": {json.dumps(categories)}}}'

    def opened(name: str) -> Any:
        if name in _COLUMNS:
            return csv_table(folder / name, _COLUMNS[name].split())
        if name == "objects.json":
            return json_list(folder / name, '{"annotations": [', coco_ending)
        return json_list(folder / name)

    def add_image(
        number: int, file: Path, stem: str, shape: tuple[int, int], rows: dict[str, list[Row]]
    ) -> None:
        file_name = file.name if stem == file.stem else file.as_posix()
        images.append({"id": number, "file_name": file_name, "height": shape[0], "width": shape[1]})
        for name, write in writers.items():
            for row in rows[name]:
                if name in _COLUMNS:
                    write({"image": str(file), "stem": stem} | row)
                elif name == "objects.json":
                    write({"id": next(annotation_ids), "image_id": number} | row)
                else:
                    write({"image_id": number, "file_name": file_name} | row)

    with ExitStack() as stack:
        writers = {name: stack.enter_context(opened(name)) for name in names}
        yield add_image
