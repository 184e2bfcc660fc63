"""What the readers of drawn annotations share: finding images, and assembling a data set."""

import json
import os
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any
from xml.etree import ElementTree

from hsb_core.data.dataset import BACKGROUND, Dataset
from hsb_core.data.images import SUFFIXES, ImageSource, files_in
from hsb_core.data.locating import (
    NameIndex,
    child,
    name_in,
    read_bytes,
    read_lists,
    splits_by_folder,
)
from hsb_core.data.sample import IGNORE, Sample
from hsb_core.data.shapes import Drawing, Shape
from hsb_core.errors import DataError

_SPECIAL_LABELS = {BACKGROUND: 0, "_background_": 0, "__ignore__": IGNORE, "Ignore*": IGNORE}


@dataclass(frozen=True)
class Entry:
    """One image's shapes."""

    file: Path
    image: ImageSource
    shapes: list[Shape]
    size: tuple[int, int] | None = None
    relative: bool = False
    split: str | None = None


@contextmanager
def parsing(where: object, what: str) -> Iterator[None]:
    """A document that is not laid out as its format says becomes an error that names it."""
    try:
        yield
    except KeyError as problem:
        raise DataError(f"{where}: not valid {what}: {problem} is missing") from None
    except (
        TypeError,
        ValueError,
        IndexError,
        AttributeError,
        OverflowError,
        RecursionError,
        SyntaxError,
        LookupError,
    ) as problem:
        raise DataError(f"{where}: not valid {what}: {problem}") from None


def read_json(path: Path) -> Any:
    with parsing(path, "JSON"):
        return json.loads(read_bytes(path))


def read_xml(path: Path) -> ElementTree.Element:
    with parsing(path, "XML"):
        return ElementTree.fromstring(read_bytes(path).lstrip())


def stated_size(height: Any, width: Any) -> tuple[int, int] | None:
    size = int(float(height or 0)), int(float(width or 0))
    return size if min(size) > 0 else None


class ImageFinder:
    """Looks beside the annotations, below them, and in the image folders next to them."""

    def __init__(self, folder: Path) -> None:
        self.folder = folder
        self.parent = Path(os.path.normpath(folder / ".."))

    @cached_property
    def pictures(self) -> list[Path]:
        beside = child(self.parent, "images", "JPEGImages", "img", "imgs")
        return files_in(self.folder) or (files_in(beside) if beside else [])

    @cached_property
    def index(self) -> NameIndex[Path]:
        return NameIndex((path.as_posix(), path) for path in self.pictures)

    def near(self, name: str, file: Path, subset: str = "") -> Path | None:
        """The image where `name` points, from the annotation file or from a folder near it."""
        bases = [file.parent, self.folder, Path(os.path.normpath(file.parent / ".."))]
        folders = [f"images/{subset}", subset, "images", ""] if subset else ["", "images"]
        for place in (
            base / folder / name.replace("\\", "/") for folder in folders for base in bases
        ):
            if place.suffix.lower() in SUFFIXES and os.path.isfile(place):  # noqa: PTH113  (it never raises)
                return Path(os.path.normpath(place))
        return None

    def find(self, name: str, file: Path, subset: str = "") -> Path:
        return self.near(name, file, subset) or self.index.find(name, str(file))


def assemble(
    source: Path,
    format: str,
    entries: list[Entry],
    classes: Iterable[str] = (),
    lists: Path | None = None,
    category_ids: dict[str, int] | None = None,
) -> Dataset:
    """`classes` are the tool's own, in order; others that shapes use follow alphabetically."""
    used = sorted({shape.label for entry in entries for shape in entry.shapes})
    names = [BACKGROUND, *(n for n in dict.fromkeys([*classes, *used]) if n not in _SPECIAL_LABELS)]
    numbers = {name: number for number, name in enumerate(names)} | _SPECIAL_LABELS
    paths = [(e.image if isinstance(e.image, Path) else e.file).absolute() for e in entries]
    paths = [Path(os.path.normpath(path)) for path in paths]
    common = Path(os.path.commonpath([path.parent for path in paths])) if paths else Path()
    samples: dict[Path, Sample] = {}
    splits: dict[str, list[Sample]] = {}
    for path, entry in zip(paths, entries):
        drawing = Drawing(
            f"{entry.file} ({path.name})", entry.shapes, numbers, entry.size, entry.relative
        )
        if path in samples:
            raise DataError(
                f"{entry.image}: is annotated twice, in {samples[path].annotation} and in "
                f"{entry.file}"
            )
        samples[path] = Sample(name_in(common, path), entry.image, drawing)
        if entry.split:
            splits.setdefault(entry.split, []).append(samples[path])
    ordered = [samples[path] for path in sorted(samples)]
    if not splits or len(ordered) in map(len, splits.values()):  # One file states no split.
        splits = splits_by_folder(ordered)
    splits = read_lists(lists or (source if source.is_dir() else source.parent), ordered) or splits
    return Dataset(str(source), format, names, ordered, splits, category_ids or {})
