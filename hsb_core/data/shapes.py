"""Annotations that are drawn: every tool's shapes, and how they become pixels or boxes."""

import math
import unicodedata
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any, Literal

import numpy as np
from PIL import Image, ImageDraw

from hsb_core.arrays import Array
from hsb_core.data.decoding import check_size, quiet_decoders
from hsb_core.data.sample import IGNORE, Boxes
from hsb_core.errors import DataError

_FAR = 2_000_000


@dataclass(frozen=True, eq=False)
class Shape:
    """One drawn object. Its `label` is its class's name."""

    label: str
    kind: Literal["polygons", "box", "line", "dots", "bitmap"]
    parts: list[list[Array]]
    """Each part's outline and then its holes, each N x 2 (x, y). A bitmap has its corners."""
    width: float = 0
    """Of a line or a dot, in pixels."""
    bitmap: Any = None
    """An array, height x width, or a function without arguments that decodes one."""
    crowd: bool = False
    box: Array | None = None
    """x, y, width and height, where the annotation states them."""
    name: str = "a shape"
    """How a message points to it."""
    plane: tuple[int, int] | None = None
    """The frame and the plane of a stack that it is drawn on, where the tool can tell."""

    def __post_init__(self) -> None:
        object.__setattr__(self, "label", class_name(self.label))

    def bounds(self, scale: Array | float = 1) -> tuple[Array, Array]:
        """The lowest and the highest x, y."""
        every = np.vstack([ring for part in self.parts for ring in part]) * scale
        return every.min(0) - self.width / 2, every.max(0) + self.width / 2

    def moved(self, scale: Array, origin: Array) -> Shape:
        """In pixels from this x and y."""
        return replace(
            self, parts=[[ring * scale - origin for ring in part] for part in self.parts]
        )

    def area(self) -> float:
        """Of its outlines."""
        rings = (part[0].T for part in self.parts)
        return float(sum(abs(x @ np.roll(y, 1) - y @ np.roll(x, 1)) / 2 for x, y in rings))


def class_name(given: object) -> str:
    """So that names that look the same are the same class."""
    name = unicodedata.normalize("NFC", " ".join(str(given).split()))
    if given is None or not name:
        raise ValueError("a class has no name")
    return name


def points(given: Any) -> Array:
    """N x 2 floats (x, y), from pairs or from one flat list."""
    array = np.asarray(given, np.float64)
    array = array[:, :2] if array.ndim == 2 and array.shape[1] > 2 else array.reshape(-1, 2)
    if not len(array) or not (np.abs(array) < _FAR).all():
        raise ValueError("a shape has no points, or one that is far outside any image")
    return array


def rotated(ring: Array, degrees: float, about: Array | None = None) -> Array:
    """N x 2 points, turned clockwise as seen on the screen, by default about their centre."""
    if not degrees:
        return ring
    about = ring.mean(0) if about is None else about
    cosine, sine = math.cos(math.radians(degrees)), math.sin(math.radians(degrees))
    return points((ring - about) @ np.array([[cosine, sine], [-sine, cosine]]) + about)


def rectangle(corners: Any) -> Array:
    """The 4 x 2 outline of the upright rectangle with these opposite corners."""
    (left, top), (right, bottom) = points(corners).min(0), points(corners).max(0)
    return points([left, top, right, top, right, bottom, left, bottom])


def ellipse(centre: Any, radii: Any) -> Array:
    """An N x 2 outline; the centre and the radii are each x, y."""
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
    small_on_top: bool = False
    areas: Sequence[Shape] = ()
    """The only parts of a large image that were labelled, where the annotation outlines them."""

    def __str__(self) -> str:
        return self.name

    def labels(self, shape: tuple[int, int]) -> Array:
        owners, shapes = self._owners(shape)
        return self._labels_of(shapes)[owners]

    def objects(self, shape: tuple[int, int]) -> Array:
        """Each shape is an object, except that crowds and brush strokes say nothing of objects."""
        owners, shapes = self._owners(shape)
        is_one = [False, *(not each.crowd and each.kind != "line" for each in shapes)]
        return (np.arange(len(is_one), dtype=np.int32) * is_one)[owners]

    def _labels_of(self, shapes: list[Shape]) -> Array:
        return np.array([0, *(self.numbers[each.label] for each in shapes)], np.uint8)

    def _owners(self, shape: tuple[int, int]) -> tuple[Array, list[Shape]]:
        """Each pixel's topmost shape, counted from 1 in the list that comes with it."""
        height, width = self.size or shape
        check_size(self.name, height, width)
        shapes = self.shapes
        if self.small_on_top or all(each.kind == "box" for each in shapes):  # Boxes have no depth.
            shapes = sorted(shapes, key=lambda each: -each.area())
        owners = np.zeros((height, width), np.min_scalar_type(len(shapes)))
        labels = self._labels_of(shapes)
        areas, windows = np.zeros(len(labels), np.int64), {}
        for number, each in enumerate(shapes, 1):
            window, covered = self._rasterise(each, height, width)
            owners[window][covered] = number
            areas[number], windows[number] = np.count_nonzero(covered), window
        # A shape that larger objects hide entirely, as a cell may its nucleus, is meant to show.
        is_object = (labels != 0) & (labels != IGNORE)
        for number in sorted(windows, key=lambda number: -areas[number]):
            on_top = owners[windows[number]]
            if areas[number] and not (on_top == number).any():
                covered = self._rasterise(shapes[number - 1], height, width)[1]
                on_top[covered & is_object[on_top] & (areas[on_top] > areas[number])] = number
        return owners, shapes

    def _rasterise(self, shape: Shape, height: int, width: int) -> tuple[tuple[slice, ...], Array]:
        """The rows and columns around a shape, and which of their pixels it covers."""
        scale = np.array([width, height] if self.relative else [1, 1])
        low, high = shape.bounds(scale)
        corners = np.clip([np.floor(low), np.ceil(high)], 0, (width, height)).astype(int)
        (left, top), (right, bottom) = corners
        window, size = np.s_[top:bottom, left:right], (bottom - top, right - left)
        try:
            covered = (
                _covered(shape, scale, corners[0], size) if min(size) else np.zeros(size, bool)
            )
        except (ValueError, TypeError, OverflowError) as problem:
            raise DataError(
                f"{self.name}: {shape.name} of class '{shape.label}' is not valid: {problem}"
            ) from None
        return window, covered

    def boxes(self, shape: tuple[int, int]) -> Boxes | None:
        if self.size and self.size != shape:
            if self.size == shape[::-1]:
                return None  # Drawn on the stored photo: go by its pixels.
            raise DataError(
                f"{self.name}: is for a size of {self.size[1]} x {self.size[0]}, but its "
                f"image is {shape[1]} x {shape[0]}"
            )
        corners = np.zeros((len(self.shapes), 4))
        scale = np.array(shape[::-1] if self.relative else [1, 1])
        for row, each in zip(corners, self.shapes):
            if each.box is not None:
                row[:] = each.box * np.tile(scale, 2)
            elif each.kind != "bitmap":
                low, high = each.bounds(scale)
                row[:] = (*low, *(high - low))
            else:
                (rows, columns), covered = self._rasterise(each, *shape)
                if covered.any():
                    y, x = covered.nonzero()
                    row[:] = columns.start + x.min(), rows.start + y.min(), np.ptp(x), np.ptp(y)
                    row[2:] += 1
        labels = np.array([self.numbers[each.label] for each in self.shapes], np.uint8)
        return Boxes(corners, labels, np.array([each.crowd for each in self.shapes], bool))


def _covered(shape: Shape, scale: Array, origin: Array, size: tuple[int, int]) -> Array:
    """The shape's pixels within its own bounds, so that its cost follows its size."""
    if shape.kind == "bitmap":
        bitmap = shape.bitmap() if callable(shape.bitmap) else shape.bitmap
        left, top = (origin - np.floor(shape.bounds(scale)[0])).astype(int)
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
    """COCO's run lengths, column by column, as a list or as text, to height x width booleans."""
    from pycocotools import mask as coco

    height, width = encoded["size"]
    check_size("a run-length mask", height, width)
    if isinstance(encoded["counts"], list):
        counts = np.array(encoded["counts"], np.int64)
        if counts.sum(dtype=np.float64) != height * width:
            raise ValueError("its runs do not fill its size")
        return (np.arange(len(counts)) % 2 == 1).repeat(counts).reshape(width, height).T
    with quiet_decoders():
        decoded = coco.decode(encoded)  # type: ignore[arg-type]
    if decoded.sum(dtype=np.int64) != coco.area(encoded):  # type: ignore[arg-type]
        raise ValueError("its runs do not fill its size")
    return decoded.astype(bool)
