"""The files of the folder hsb-labels:

    dataset.yaml             each class's value
    colours.yaml             each class's colour
    masks/IMAGE.png          class values, with 255 where unlabelled
    instances/IMAGE.png      a number for each marked object, and otherwise 0

IMAGE is the image's whole path from the labelled folder. A stack or a large image has a folder of
that name instead, with a file for each plane or tile, so that saving a stroke stays quick.
"""

import re
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

import numpy as np
import yaml
from PIL import Image

from hsb_core.arrays import Array
from hsb_core.data.decoding import opened
from hsb_core.data.images import PAGE_LABELS
from hsb_core.data.sample import IGNORE, MAX_CLASSES
from hsb_core.errors import DataError
from hsb_core.execution.files import atomic_write, writing
from hsb_core.yamltext import read_yaml

MAX_OBJECTS = 65_535
COLOUR = re.compile("#[0-9a-fA-F]{6}")
_PART = re.compile(r"frame(\d+)-plane(\d+)-y(\d+)-x(\d+)")


class Corner(NamedTuple):
    """Where a plane or a tile begins."""

    frame: int
    plane: int
    top: int
    left: int


class Painting(NamedTuple):
    labels: Array
    """Height x width, uint8."""
    objects: Array
    """Height x width, uint16: 0 where no object is marked."""


@dataclass(frozen=True)
class PageFiles:
    root: Path
    """The folder that is labelled."""

    @property
    def folder(self) -> Path:
        return self.root / PAGE_LABELS

    def classes(self) -> list[str]:
        if not (path := self.folder / "dataset.yaml").is_file():
            return []
        document = read_yaml(path, DataError)[0]
        values = document.get("classes") if isinstance(document, dict) else None
        if not (
            isinstance(values, dict)
            and [*values.values()] == [*map(str, range(min(len(values), MAX_CLASSES)))]
        ):
            raise DataError(
                f"{path}: expected `classes:` with lines `name: 0`, `name: 1` and so on"
            )
        return [*values]

    def colours(self) -> dict[str, str]:
        """As #rrggbb. They are only for display, so any that make no sense are passed over."""
        path = self.folder / "colours.yaml"
        given = read_yaml(path, DataError)[0] if path.is_file() else None
        pairs = given.items() if isinstance(given, dict) else ()
        return {name: colour for name, colour in pairs if COLOUR.fullmatch(str(colour))}

    def write_classes(self, colours: dict[str, str]) -> None:
        """From each class's colour, in the order of their values."""
        values = {name: value for value, name in enumerate(colours)}
        documents = {"colours": colours, "dataset": {"classes": values, "ignore": [IGNORE]}}
        for name, document in documents.items():
            with atomic_write(self.folder / f"{name}.yaml", durable=True) as file:
                yaml.safe_dump(
                    document, file, encoding="utf-8", allow_unicode=True, sort_keys=False
                )

    def path(self, image: str, corner: Corner | None, kind: str = "masks") -> Path:
        """A plain image, which is painted whole, has no corner."""
        part = "/frame{}-plane{}-y{}-x{}".format(*corner) if corner else ""
        return self.folder / kind / f"{image}{part}.png"

    def saved(self) -> dict[str, list[Corner | None]]:
        """For each image that has masks, where they lie."""
        found: dict[str, list[Corner | None]] = {}
        for path in sorted((self.folder / "masks").rglob("*.png")):
            name = path.relative_to(self.folder / "masks").with_suffix("")
            if part := _PART.fullmatch(name.name):
                corner = Corner(*map(int, part.groups()))
                found.setdefault(name.parent.as_posix(), []).append(corner)
            elif path.is_file() and not name.name.startswith("."):
                found[name.as_posix()] = [None]
        return found

    def read(
        self, image: str, corner: Corner | None, shape: tuple[int, ...], classes: int
    ) -> Painting | None:
        if not (path := self.path(image, corner)).is_file():
            return None
        labels = _read_png(path, shape)
        if ((labels >= classes) & (labels != IGNORE)).any():
            raise DataError(f"{path}: has a value that dataset.yaml gives no class")
        numbers = self.path(image, corner, "instances")
        objects = _read_png(numbers, shape) if numbers.is_file() else np.zeros(shape)
        return Painting(labels.astype(np.uint8), objects.astype(np.uint16))

    def write(self, image: str, corner: Corner | None, painting: Painting, palette: Array) -> None:
        """Objects come first: should it stop in between, they only lie on pixels with no label."""
        numbers = self.path(image, corner, "instances")
        if painting.objects.any() or numbers.is_file():
            _write_png(numbers, Image.fromarray(painting.objects))
        mask = Image.fromarray(painting.labels)
        mask.putpalette(palette.tobytes())
        _write_png(self.path(image, corner), mask)

    def remove(self, image: str, corner: Corner | None) -> None:
        for path in (self.path(image, corner, kind) for kind in ("masks", "instances")):
            with writing(path):
                path.unlink(missing_ok=True)


def _read_png(path: Path, shape: tuple[int, ...]) -> Array:
    with opened(path) as picture:
        values = np.asarray(picture)
    if values.shape != shape:
        raise DataError(f"{path}: is not a mask of its image's size, {shape[1]} x {shape[0]}")
    return values


def _write_png(path: Path, picture: Image.Image) -> None:
    with atomic_write(path, durable=True) as file:
        picture.save(file, "PNG", compress_level=1)
