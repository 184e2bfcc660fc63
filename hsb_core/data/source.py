"""What a format is given to read: the user's path, with its files listed and parsed once."""

import json
import os
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from typing import Any, Protocol
from xml.etree import ElementTree

from hsb_core.data.dataset import Dataset
from hsb_core.data.images import files_in, image_suffix
from hsb_core.data.locating import NameIndex, child, read_bytes
from hsb_core.errors import DataError


class Format(Protocol):
    """Reads one tool's files. Formats with a higher class attribute `priority` are asked first."""

    def read(self, source: Source) -> Dataset | None:
        """The data set, or None if the source is not in this format."""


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
        AttributeError,
        ArithmeticError,
        RecursionError,
        SyntaxError,
        LookupError,
    ) as problem:
        raise DataError(f"{where}: not valid {what}: {problem}") from None


def read_document(path: Path) -> Any:
    """The root `Element` of an XML file, or the value in a JSON file."""
    if path.suffix.lower() == ".xml":
        with parsing(path, "XML"):
            return ElementTree.fromstring(read_bytes(path).lstrip())
    with parsing(path, "JSON"):
        return json.loads(read_bytes(path))


def normal_path(path: Path) -> Path:
    """Without `..`. Links keep their names."""
    return Path(os.path.normpath(path))


class _Listing:
    """What all formats share of one folder."""

    def __init__(self, folder: Path) -> None:
        self.folder = folder
        self.documents: dict[Path, Any] = {}

    @cached_property
    def files(self) -> list[Path]:
        return files_in(self.folder, None)

    @cached_property
    def images(self) -> list[Path]:
        beside = child(normal_path(self.folder / ".."), "images", "JPEGImages", "img", "imgs")
        own = [path for path in self.files if image_suffix(path)]
        return own or (files_in(beside) if beside else [])

    @cached_property
    def index(self) -> NameIndex[Path]:
        return NameIndex((path.as_posix(), path) for path in self.images)


@dataclass(frozen=True)
class Source:
    """The folder or annotation file that the user named."""

    path: Path
    boxes: bool
    """Boxes are wanted, where there are both boxes and masks."""
    _listing: _Listing
    left_out: dict[str, list[str]] = field(default_factory=dict)

    @classmethod
    def at(cls, path: Path, boxes: bool = False) -> Source:
        return cls(path, boxes, _Listing(path if path.is_dir() else path.parent))

    @property
    def folder(self) -> Path:
        """The named folder, or the one that holds the named file."""
        return self._listing.folder

    @property
    def images(self) -> list[Path]:
        """The images in and below `folder`, or else in an image folder next to it."""
        return self._listing.images

    @property
    def index(self) -> NameIndex[Path]:
        """Finds `images` by name."""
        return self._listing.index

    def files(self, *suffixes: str) -> list[Path]:
        """The named file, or those in and below the named folder, that have such a suffix."""
        files = self._listing.files if self.path == self.folder else [self.path]
        return [path for path in files if path.suffix.lower() in suffixes]

    def documents(self, *suffixes: str) -> dict[Path, Any]:
        """`files`, parsed as JSON or XML. Other formats see the same values: do not change them."""
        parsed, files = self._listing.documents, self.files(*suffixes)
        parsed |= {path: read_document(path) for path in files if path not in parsed}
        return {path: parsed[path] for path in files}

    def image_at(self, name: str, file: Path, subset: str = "") -> Path | None:
        """The image where `name` points, from the annotation file or from a folder near it."""
        bases = [file.parent, self.folder, normal_path(file.parent / "..")]
        folders = [f"images/{subset}", subset, "images", ""] if subset else ["", "images"]
        for place in (
            base / folder / name.replace("\\", "/") for folder in folders for base in bases
        ):
            if image_suffix(place) and os.path.exists(place):  # noqa: PTH110  (it never raises)
                return normal_path(place)
        return None

    def find_image(self, name: str, file: Path, subset: str = "") -> Path:
        """The image that the annotation `file` calls `name`, perhaps as another machine's path."""
        return self.image_at(name, file, subset) or self.index.find(name, str(file))

    def leave_out(self, why: str, *what: object) -> None:
        """Tell the user of files or shapes that are not used: `why` is "images that ..."."""
        if what:
            self.left_out.setdefault(why, []).extend(map(str, what))
