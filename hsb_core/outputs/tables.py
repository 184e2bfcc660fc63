"""Tables as CSV that a spreadsheet opens safely."""

import codecs
import csv
from collections.abc import Iterable, Mapping
from typing import Any, BinaryIO


def as_text(value: Any) -> Any:
    """A leading apostrophe stops a spreadsheet from taking a name for a formula."""
    risky = isinstance(value, str) and value.lstrip(" ").startswith(
        ("=", "+", "-", "@", "\t", "\r", "\n")
    )
    return f"'{value}" if risky else value


def _cell(value: Any) -> Any:
    return str(value).lower() if isinstance(value, bool) else as_text(value)


def write_csv(file: BinaryIO, columns: list[str], rows: Iterable[Mapping[str, Any]]) -> None:
    writer = csv.writer(codecs.getwriter("utf-8")(file, "backslashreplace"))
    writer.writerow(map(as_text, columns))
    writer.writerows([_cell(row.get(key)) for key in columns] for row in rows)
