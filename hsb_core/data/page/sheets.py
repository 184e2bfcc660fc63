"""A sheet is what is painted at one time: a plain image, or one plane or tile of a larger one."""

from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path

import numpy as np

from hsb_core.arrays import Array
from hsb_core.data.lazy.image import LazyImage, Region
from hsb_core.data.lazy.labels import tile_side
from hsb_core.data.lazy.opening import open_image
from hsb_core.data.lazy.samples import StackSample
from hsb_core.data.page.files import MAX_OBJECTS, Corner, PageFiles, Painting
from hsb_core.data.sample import IGNORE, Sample

_PHOTO_SUFFIXES = {".jpg", ".jpeg", ".heic", ".heif"}
_MAX_PHOTO_PIXELS = 52_000_000  # Photos are shrunk for the model, so they are painted whole.


@dataclass(frozen=True, eq=False)
class Paintable:
    """One image file, with the labels that it came with and those that the page has saved."""

    files: PageFiles
    name: str
    """Its path from the labelled folder."""
    original: Sample | None
    """From the folder's own annotations, which are never written to."""
    axes: str | None = None

    @property
    def path(self) -> Path:
        return self.files.root / self.name

    def open(self) -> LazyImage:
        """As training reads it."""
        if isinstance(self.original, StackSample):
            return self.original.stack
        if self.original:
            return replace(open_image(self.original.decode().pixels, "YXC"), name=str(self.path))
        return open_image(self.path, self.axes)

    @cached_property
    def layout(self) -> Layout:
        image = self.open()
        is_photo = self.path.suffix.lower() in _PHOTO_SUFFIXES and image.channels == 3
        is_whole = is_photo and image.height * image.width <= _MAX_PHOTO_PIXELS
        return Layout(
            *image.shape, image.channels, image.dtype, None if is_whole else tile_side(image)
        )

    def painting(self, corner: Corner | None, classes: int) -> Painting:
        """What the page has saved of a sheet, or else what it came with."""
        saved = self.files.read(self.name, corner, self.layout.shape_at(corner), classes)
        return saved or self.original_painting(self.layout.region(corner))

    def original_painting(self, region: Region) -> Painting:
        original, place = self.original, (region.rows, region.columns)
        if isinstance(original, StackSample):
            is_labelled = any(each.region[:2] == region[:2] for each in original.labelled)
            if is_labelled:
                return _numbered(original.labels_in(region), original.lazy.identities(region))
        elif original:
            decoded = original.decode()
            identities = original.identities_for(decoded)
            labels = original.labels_for(decoded)[place]
            return _numbered(labels, None if identities is None else identities[place])
        sizes = (self.layout.height, self.layout.width)
        shape = [len(range(size)[span]) for size, span in zip(sizes, place)]
        return Painting(np.full(shape, IGNORE, np.uint8), np.zeros(shape, np.uint16))


def _numbered(labels: Array, identities: Array | None) -> Painting:
    objects = np.zeros(labels.shape, np.uint16)
    if identities is not None:
        inside = (labels != 0) & (labels != IGNORE) & (identities > 0)
        objects[inside] = np.unique(identities[inside], return_inverse=True)[1] % MAX_OBJECTS + 1
    return Painting(labels.copy(), objects)


@dataclass(frozen=True)
class Layout:
    """How an image divides into sheets."""

    frames: int
    planes: int
    height: int
    width: int
    channels: int
    dtype: np.dtype
    tile: int | None

    def corner(self, frame: int, plane: int, y: int, x: int) -> Corner | None:
        """Of the sheet that holds this place. A plain image has none."""
        if not self.tile:
            return Corner(frame, plane, 0, 0) if self.frames * self.planes > 1 else None
        return Corner(frame, plane, y - y % self.tile, x - x % self.tile)

    def region(self, corner: Corner | None) -> Region:
        frame, plane, top, left = corner or (0, 0, 0, 0)
        bottom = min(top + (self.tile or self.height), self.height)
        right = min(left + (self.tile or self.width), self.width)
        return Region(frame, plane, slice(top, bottom), slice(left, right))

    def shape_at(self, corner: Corner | None) -> tuple[int, int]:
        _, _, rows, columns = self.region(corner)
        return rows.stop - rows.start, columns.stop - columns.start
