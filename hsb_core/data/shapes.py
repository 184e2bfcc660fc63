"""Annotations that are drawn: every tool's shapes, and how they become pixels or boxes."""

import math
import unicodedata
import warnings
from dataclasses import dataclass
from typing import Any, Literal

import numpy as np
from PIL import Image, ImageDraw

from hsb_core.arrays import Array
from hsb_core.data.images import check_size
from hsb_core.data.sample import Boxes
from hsb_core.errors import DataError

_FAR = 200_000


@dataclass(frozen=True, eq=False)
class Shape:
    label: str
    kind: Literal["polygons", "box", "line", "dots", "bitmap"]
    parts: list[list[Array]]
    """Each part's outline and then its holes, as x, y points. A bitmap has its two corners."""
    width: float = 0
    """Of a line or a dot."""
    bitmap: Any = None
    """An array, or COCO's run-length encoding."""
    crowd: bool = False
    box: Array | None = None
    """x, y, width and height, where the annotation states them."""

    def __post_init__(self) -> None:
        object.__setattr__(self, "label", class_name(self.label))

    def bounds(self) -> tuple[Array, Array]:
        every = np.vstack([ring for part in self.parts for ring in part])
        return every.min(0) - self.width / 2, every.max(0) + self.width / 2


def class_name(given: object) -> str:
    """So that names that look the same are the same class."""
    name = unicodedata.normalize("NFC", " ".join(str(given).split()))
    if given is None or not name:
        raise ValueError("a class has no name")
    return name


def points(given: Any) -> Array:
    """x, y pairs, from pairs or from one flat list."""
    array = np.asarray(given, np.float64)
    array = array[:, :2] if array.ndim == 2 and array.shape[1] > 2 else array.reshape(-1, 2)
    if not len(array) or not (np.abs(array) < _FAR).all():
        raise ValueError("a shape has no points, or one that is far outside any image")
    return array


def turned(ring: Array, degrees: float, about: Array) -> Array:
    """Clockwise, as seen on the screen."""
    cosine, sine = math.cos(math.radians(degrees)), math.sin(math.radians(degrees))
    return points((ring - about) @ np.array([[cosine, sine], [-sine, cosine]]) + about)


def rectangle(corners: Any) -> Array:
    (left, top), (right, bottom) = points(corners).min(0), points(corners).max(0)
    return points([left, top, right, top, right, bottom, left, bottom])


def ellipse(centre: Any, radii: Any) -> Array:
    angles = np.linspace(0, 2 * np.pi, 180, endpoint=False)
    return points(
        points(centre) + points(radii) * np.column_stack([np.cos(angles), np.sin(angles)])
    )


@dataclass(frozen=True, eq=False)
class Drawing:
    name: str
    shapes: list[Shape]
    numbers: dict[str, int]
    size: tuple[int, int] | None
    """The height and width that the annotation states."""
    relative: bool = False
    """Coordinates are shares of the image's width and height."""

    def __str__(self) -> str:
        return self.name

    def labels(self, shape: tuple[int, int]) -> Array:
        height, width = self.size or shape
        check_size(self.name, height, width)
        labels = np.zeros((height, width), np.uint8)
        scale = np.array([width, height] if self.relative else [1, 1])
        shapes = self.shapes
        if all(each.kind == "box" for each in shapes):  # Boxes have no depth: small ones show.
            shapes = sorted(shapes, key=lambda each: -np.subtract(*each.bounds()).prod())
        for each in shapes:
            low, high = (bound * scale for bound in each.bounds())
            (left, top), (right, bottom) = np.clip(
                [np.floor(low), np.ceil(high)], 0, (width, height)
            ).astype(int)
            if right > left and bottom > top:
                try:
                    covered = _covered(
                        each, scale, np.array([left, top]), (bottom - top, right - left)
                    )
                except (ValueError, TypeError, OverflowError) as problem:
                    raise DataError(
                        f"{self.name}: a shape of class '{each.label}' is not valid: {problem}"
                    ) from None
                labels[top:bottom, left:right][covered] = self.numbers[each.label]
        return labels

    def boxes(self, shape: tuple[int, int]) -> Boxes | None:
        if self.size and self.size != shape:
            if self.size == shape[::-1]:
                return None  # Drawn on the stored photo: go by its pixels.
            raise DataError(
                f"{self.name}: is for a size of {self.size[1]} x {self.size[0]}, but its "
                f"image is {shape[1]} x {shape[0]}"
            )
        corners = np.zeros((len(self.shapes), 4))
        for row, each in zip(corners, self.shapes):
            low, high = each.bounds()
            row[:] = (*low, *(high - low)) if each.box is None else each.box
        corners *= shape[::-1] * 2 if self.relative else 1
        labels = np.array([self.numbers[each.label] for each in self.shapes], np.uint8)
        return Boxes(corners, labels, np.array([each.crowd for each in self.shapes], bool))


def _covered(shape: Shape, scale: Array, origin: Array, size: tuple[int, int]) -> Array:
    """The shape's pixels within its own bounds, so that its cost follows its size."""
    if shape.kind == "bitmap":
        bitmap = decode_runs(shape.bitmap) if isinstance(shape.bitmap, dict) else shape.bitmap
        left, top = (origin - np.floor(shape.bounds()[0])).astype(int)
        inside = bitmap[top : top + size[0], left : left + size[1]] != 0
        return np.pad(inside, [(0, wanted - has) for wanted, has in zip(size, inside.shape)])
    parts = [[points(ring * scale - origin) for ring in part] for part in shape.parts]
    if shape.kind in ("line", "dots"):
        canvas = Image.new("1", size[::-1])
        pen = ImageDraw.Draw(canvas)
        for (path,) in parts:
            if shape.kind == "line":
                pen.line((path - 0.5).ravel().tolist(), 1, round(shape.width))
            for centre in path - 0.5:
                pen.circle(tuple(centre), (shape.width - 1) / 2, 1)
        return np.asarray(canvas)
    covered = np.zeros(size, bool)
    for part in parts:
        outline, *holes = (_inside(ring, size) for ring in part)
        covered |= outline & ~np.any(holes, axis=0) if holes else outline
    return covered


def _inside(ring: Array, size: tuple[int, int]) -> Array:
    from pycocotools import mask as coco  # Late, so that other formats do not need the GIL.

    if len(ring) < 3:
        return np.zeros(size, bool)
    if np.abs(np.diff(ring, axis=0)).sum() > 10**7:
        raise ValueError("its outline is longer than the limit of 10 million pixels")
    return decode_runs(coco.frPyObjects([ring.ravel().tolist()], *size)[0])


def decode_runs(encoded: dict[str, Any]) -> Array:
    """COCO's run lengths, column by column, as a list or as its compressed text."""
    from pycocotools import mask as coco

    height, width = encoded["size"]
    if isinstance(encoded["counts"], list):
        counts = np.array(encoded["counts"], np.int64)
        if counts.sum(dtype=np.float64) != height * width:
            raise ValueError("its runs do not fill its size")
        return (np.arange(len(counts)) % 2 == 1).repeat(counts).reshape(width, height).T
    with warnings.catch_warnings(action="ignore", category=DeprecationWarning):
        decoded = coco.decode(encoded)  # type: ignore[arg-type]
    if decoded.sum(dtype=np.int64) != coco.area(encoded):  # type: ignore[arg-type]
        raise ValueError("its runs do not fill its size")
    return decoded.astype(bool)
