"""The folder that is being labelled: its images, its classes, and every change to its labels."""

import hashlib
import os
import unicodedata
from dataclasses import dataclass, replace
from functools import lru_cache, partial
from pathlib import Path
from threading import Lock

import numpy as np

from hsb_core.arrays import Array
from hsb_core.data import IGNORE
from hsb_core.data.images import PAGE_LABELS, UNREAD_SUFFIXES, files_in
from hsb_core.data.lazy.image import LazyImage
from hsb_core.data.lazy.opening import open_image
from hsb_core.data.lazy.stored import LazyArray
from hsb_core.data.page.files import COLOUR, Corner, PageFiles, Painting
from hsb_core.data.page.reading import by_name, images_in, numbered_for_page, original_dataset
from hsb_core.data.page.sheets import Paintable
from hsb_core.data.sample import BACKGROUND, MAX_CLASSES
from hsb_core.data.settings import stated_geometry
from hsb_core.errors import DataError, HsbError
from hsb_core.execution.files import locked
from hsb_core.outputs.inputs import as_people_count
from hsb_core.outputs.pictures import palette

_FIRST_CLASSES = [BACKGROUND, "object"]
_BACKGROUND_COLOUR = "#6f7bf7"  # Overlays leave the background clear, but its strokes must show.
_MAX_NAME = 60


@dataclass(frozen=True)
class Sheet:
    image: Paintable
    corner: Corner | None

    @property
    def shape(self) -> tuple[int, int]:
        return self.image.layout.shape_at(self.corner)

    def lazy(self) -> LazyImage:
        """Its pixels as an image of their own, which are read again whenever they are wanted."""
        layout = self.image.layout
        array = LazyArray((*self.shape, layout.channels), layout.dtype, partial(_part_of, self))
        return replace(open_image(array, "YXC"), name=str(self.image.path))  # type: ignore[arg-type]


@lru_cache(2)
def pixels_of(sheet: Sheet) -> Array:
    """Height x width x channels."""
    return sheet.image.open().read(sheet.image.layout.region(sheet.corner))


def _part_of(sheet: Sheet, index: tuple[slice, ...]) -> Array:
    return pixels_of(sheet)[index]


class Folder:
    """The files are the truth: each change is made to what they hold, under their lock."""

    def __init__(self, root: Path) -> None:
        root = root.resolve()
        self.files = PageFiles(root.parent if root.name == PAGE_LABELS else root)
        self.root = root = self.files.root
        original = original_dataset(root)
        self.fixed_classes = original.classes if original else []
        """Those that the folder's own annotations name."""
        self.original = original and numbered_for_page(original, self.files)
        known = by_name(root, self.original.samples if self.original else [])
        paths = sorted(images_in(root, self.original), key=as_people_count)
        inside = [path for path in paths if self.holds(path)]
        axes, names = stated_geometry(root)[0], (p.relative_to(root).as_posix() for p in inside)
        self.images = {self._id(n): Paintable(self.files, n, known.get(n), axes) for n in names}
        """By a key that says nothing of the path, and that no other folder's image has."""
        self.left_out = {
            "links that lead out of the folder": len(paths) - len(inside),
            "images of a kind that hsb does not read": len(files_in(root, UNREAD_SUFFIXES)),
        }
        saved = self.files.saved()
        self.painted = {
            Sheet(image, corner): 0
            for image in self.images.values()
            for corner in saved.get(image.name, [])
        }
        """The sheets that the page has saved, each with the revision that last changed it."""
        self.revision = 0
        self.classes()  # A damaged list is reported now.
        self._lock = Lock()

    def _id(self, name: str) -> str:
        return hashlib.sha256(os.fsencode(f"{self.root}/{name}")).hexdigest()[:16]

    def holds(self, path: Path) -> bool:
        return path.resolve().is_relative_to(self.root)

    def id_of(self, sheet: Sheet) -> str:
        return self._id(sheet.image.name)

    def sheet(self, image: str, frame: int = 0, plane: int = 0, y: int = 0, x: int = 0) -> Sheet:
        """The sheet that holds this place in an image."""
        if not ((found := self.images.get(image)) and self.holds(found.path)):
            raise DataError(f"{self.root}: has no such image")
        layout = found.layout
        sizes = layout.frames, layout.planes, layout.height, layout.width
        if not all(0 <= at < size for at, size in zip((frame, plane, y, x), sizes)):
            raise DataError(f"{found.path}: has no such plane or place")
        return Sheet(found, layout.corner(frame, plane, y, x))

    def classes(self) -> dict[str, str]:
        """Each class's colour, in the order of their values."""
        own = self.fixed_classes
        names = [*dict.fromkeys([*self.files.classes(), *own])] or _FIRST_CLASSES
        usual = palette(names, self.original.colours if self.original else None)
        codes = [f"#{bytes(c).hex()}" if c.any() else _BACKGROUND_COLOUR for c in usual]
        chosen = self.files.colours()
        return {name: chosen.get(name, code) for name, code in zip(names, codes)}

    def set_class(self, position: int | None, name: str, colour: str | None) -> None:
        """Rename or recolour the class at a position, or with none add one."""
        name = " ".join(unicodedata.normalize("NFC", name).split())
        with self._lock, locked(self.files.folder):
            classes = [*self.classes().items()]
            if position is None:
                position = len(classes)
                spare = palette([*dict(classes), name])[position]
                classes.append(("", f"#{bytes(spare).hex()}"))
            self._check_class([own for own, _ in classes], position, name, colour)
            classes[position] = name, colour or classes[position][1]
            self.files.write_classes(dict(classes))

    def _check_class(self, names: list[str], position: int, name: str, colour: str | None) -> None:
        if not 0 <= position < min(len(names), MAX_CLASSES):
            raise HsbError(f"There is no class {position}; a folder may have up to {MAX_CLASSES}.")
        if colour and not COLOUR.fullmatch(colour):
            raise HsbError("A colour is written as #rrggbb.")
        if name == names[position] and name:
            return
        if names[position] in self.fixed_classes:
            raise HsbError(f"The data set's own files call this class '{names[position]}'.")
        if not (0 < len(name) <= _MAX_NAME and name.isprintable() and name != "<<"):
            raise HsbError(f"A class needs a name of 1 to {_MAX_NAME} printable characters.")
        others = [other.casefold() for at, other in enumerate(names) if at != position]
        if name.casefold() in others:
            raise HsbError(f"There is a class called '{name}' already.")
        if name == BACKGROUND and position:
            raise HsbError("Only the first class can be the background.")

    def painting(self, sheet: Sheet) -> Painting:
        return sheet.image.painting(sheet.corner, len(self.classes()))

    def edit(self, sheet: Sheet, runs: Array) -> int:
        """Save runs of pixels, each a flat start, a length, a label and an object's number.

        Other pixels stay as they are, so that two tabs never undo each other. Gives the revision.
        """
        with self._lock, locked(self.files.folder):
            classes, image = self.classes(), sheet.image
            painting = image.painting(sheet.corner, len(classes))
            _apply(runs, painting, len(classes))
            if self.files.classes() != [*classes]:
                self.files.write_classes(classes)
            is_blank = painting.labels.min() == IGNORE and not image.original
            if is_blank:
                self.files.remove(image.name, sheet.corner)
            else:
                self.files.write(image.name, sheet.corner, painting, _mask_palette(classes))
            self.revision += 1
            others = {each: at for each, at in self.painted.items() if each != sheet}
            self.painted = others if is_blank else others | {sheet: self.revision}
            return self.revision


def _apply(runs: Array, painting: Painting, classes: int) -> None:
    starts, lengths, labels, objects = runs.astype(np.int64).T
    ends = starts + lengths
    if (
        (starts[1:] < ends[:-1]).any()
        or ends.max(initial=0) > painting.labels.size
        or ((labels >= classes) & (labels != IGNORE)).any()
        or objects.max(initial=0) > np.iinfo(painting.objects.dtype).max
    ):
        raise DataError("a stroke does not fit its image or its classes")
    places = np.arange(lengths.sum()) + (ends - lengths.cumsum()).repeat(lengths)
    painting.labels.flat[places] = labels.repeat(lengths)
    painting.objects.flat[places] = objects.repeat(lengths)


def _mask_palette(classes: dict[str, str]) -> Array:
    """So that any viewer shows a mask in the page's colours."""
    colours = np.zeros((256, 3), np.uint8)
    colours[: len(classes)] = [[*bytes.fromhex(code[1:])] for code in classes.values()]
    return colours
