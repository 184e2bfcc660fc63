"""Files that gather every image's rows. They are written as results arrive, and appear whole."""

import csv
import io
import json
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from hsb_core.execution.files import atomic_write

Row = dict[str, Any]
OBJECT_COLUMNS = [
    "image",
    "stem",
    "object",
    "class",
    "area",
    "centroid_x",
    "centroid_y",
    "x",
    "y",
    "width",
    "height",
    "confidence",
]
IMAGE_COLUMNS = ["image", "stem", "class", "share", "presence"]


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
