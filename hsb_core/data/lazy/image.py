"""One image of any size, with any of depth, time and channels."""

import math
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from itertools import product
from typing import Any, NamedTuple

import numpy as np

from hsb_core.arrays import Array
from hsb_core.data.decoding import MAX_BYTES, MAX_CHANNELS, MAX_PIXELS, Decoded, decoding
from hsb_core.data.lazy.axes import HOW_TO_STATE, ORDER
from hsb_core.data.lazy.stored import Stored
from hsb_core.data.pixel_size import PixelSize
from hsb_core.data.tiff import blank_no_data
from hsb_core.errors import DataError
from hsb_core.plugins.parts import Part

MAX_SIDE = 2_000_000
MAX_PLANES = 1_000_000
MAX_VOXELS = 10**12
ALL = slice(None)


class Region(NamedTuple):
    """Part of one frame. Positions count from 0, and `rows` and `columns` may have a step."""

    frame: int = 0
    plane: Any = 0
    """A position, or a slice of them."""
    rows: slice = ALL
    columns: slice = ALL


@dataclass(frozen=True, eq=False)
class LazyImage:
    """An image whose pixels are read only when a region of it is asked for."""

    name: str
    stored: Callable[[], Stored] = field(repr=False)
    """Opens the file again if need be, so that an image holds no file and can be pickled."""
    stored_axes: str
    stored_shape: tuple[int, ...]
    dtype: np.dtype[Any]
    pixel_size: PixelSize | None = None
    frame_seconds: float | None = None
    has_alpha: bool = False
    source: Part | None = field(default=None, repr=False)
    """The component that reads it. An array has none."""
    is_result: bool = field(default=False, repr=False)
    """Its channels, if it has several, are then classes."""
    palette: Array | None = field(default=None, repr=False)
    """For a mask that is to be written, 256 x 3: each value's red, green and blue."""

    def __post_init__(self) -> None:
        size = f"{self.name}: {self.extent}"
        if self.dtype.kind not in "biuf":
            raise DataError(f"{self.name}: holds {self.dtype}, and not plain numbers")
        if min(self.stored_shape) < 1:
            raise DataError(f"{size} is empty")
        if self.channels > MAX_CHANNELS and not self.is_result:
            raise DataError(
                f"{size} has {self.channels} channels, more than the limit of {MAX_CHANNELS}. If "
                f"they are planes or frames, say so {HOW_TO_STATE}"
            )
        if (
            max(self.height, self.width) > MAX_SIDE
            or self.frames * self.planes > MAX_PLANES
            or math.prod(self.shape) > MAX_VOXELS
        ):
            raise DataError(
                f"{size} is more than the limit of 2 million pixels a side, a million planes and "
                "a million megapixels"
            )

    def __str__(self) -> str:
        return self.name

    def _length(self, axis: str) -> int:
        return dict(zip(self.stored_axes, self.stored_shape)).get(axis, 1)

    @property
    def frames(self) -> int:
        return self._length("T")

    @property
    def planes(self) -> int:
        return self._length("Z")

    @property
    def height(self) -> int:
        return self._length("Y")

    @property
    def width(self) -> int:
        return self._length("X")

    @property
    def channels(self) -> int:
        return self._length("C") - self.has_alpha

    @property
    def shape(self) -> tuple[int, int, int, int]:
        """Frames, planes, height and width."""
        return self.frames, self.planes, self.height, self.width

    @property
    def axes(self) -> str:
        """Its axes but for the channels, in their stored order. A mask has these."""
        return "".join(axis for axis in self.stored_axes if axis in "TZYX")

    @property
    def extent(self) -> str:
        """Its size in words."""
        counts = ((self.planes, "planes"), (self.frames, "frames"))
        return ", ".join(
            [f"{self.width} x {self.height}", *(f"{n} {w}" for n, w in counts if n > 1)]
        )

    def place_name(self, frame: int, plane: int) -> str:
        names = [f"frame {frame}"] * (self.frames > 1) + [f"plane {plane}"] * (self.planes > 1)
        return ", ".join(names)

    @property
    def is_stack(self) -> bool:
        return self.frames * self.planes > 1

    @property
    def is_large(self) -> bool:
        """Whether even one plane is too much to hold in memory."""
        pixels = self.height * self.width
        return pixels > MAX_PIXELS or pixels * self.channels * self.dtype.itemsize > MAX_BYTES

    def regions(self, side: int | None = None) -> Iterator[Region]:
        """Every plane of every frame, in tiles if a `side` is given."""
        rows, columns = (spans(length, side or length) for length in self.shape[2:])
        places = product(range(self.frames), range(self.planes), rows, columns)
        return (Region(*place) for place in places)

    def read(self, region: Region = Region()) -> Array:  # noqa: B008  (it cannot be changed)
        """Height x width x channels in its own numeric type; planes come first for a slice."""
        return self.decoded(region).pixels

    def decoded(self, region: Region) -> Decoded:
        """`read`, with the places where there is no data."""
        stored = self.stored()
        pixels, clear = self.values(region), None
        if self.has_alpha:
            pixels, clear = pixels[..., :-1], pixels[..., -1] == 0
        if pixels.dtype == bool:
            pixels = pixels.astype(np.uint8) * np.uint8(255)
        missing = blank_no_data(pixels, stored.no_data)
        if clear is not None:
            missing = clear if missing is None else missing | clear
        return Decoded(pixels, missing=missing, pixel_size=self.pixel_size)

    def values(self, region: Region) -> Array:
        """`read`, but just as the values are stored, with any alpha."""
        frame, plane = region[:2]
        if not (
            0 <= frame < self.frames and (isinstance(plane, slice) or 0 <= plane < self.planes)
        ):
            raise DataError(f"{self}: has no plane {plane} in frame {frame}; it is {self.extent}")
        planes = plane if isinstance(plane, slice) else slice(plane, plane + 1)
        wanted = {"T": slice(frame, frame + 1), "Z": planes, "Y": region.rows, "X": region.columns}
        with decoding(self.name):
            block = self._block(wanted)
        others = [axis for axis in ORDER if axis not in self.stored_axes]
        axes = self.stored_axes + "".join(others)
        block = np.moveaxis(
            block[(..., *[None] * len(others))], [*map(axes.index, ORDER)], range(5)
        )
        block = np.array(block.reshape(block.shape[1:5]), self.dtype, order="C")
        return block if isinstance(plane, slice) else block[0]

    def _block(self, wanted: dict[str, slice]) -> Array:
        """From the smallest level of a pyramid that still has the detail that is asked for."""
        stored, width = self.stored(), self.stored_axes.index("X")
        rows, columns = range(self.height)[wanted["Y"]], range(self.width)[wanted["X"]]
        levels = [
            level
            for level in stored.levels
            if self.width / level.shape[width] <= 1.01 * min(rows.step, columns.step)
            and all(
                a in "YX" or n == m
                for a, n, m in zip(self.stored_axes, level.shape, self.stored_shape)
            )
        ]
        if not (levels and rows and columns):
            return np.asarray(stored.array[tuple(wanted.get(a, ALL) for a in self.stored_axes)])
        level, picks = levels[-1], {}
        for axis, places in (("Y", rows), ("X", columns)):
            at = self.stored_axes.index(axis)
            own = np.array(places) * level.shape[at] // self.stored_shape[at]
            wanted, picks[at] = wanted | {axis: slice(int(own[0]), int(own[-1]) + 1)}, own - own[0]
        block = np.asarray(level[tuple(wanted.get(axis, ALL) for axis in self.stored_axes)])
        for at, own in picks.items():
            block = block.take(own, at)
        return block

    def overview(self, side: int, frame: int = 0, plane: int = 0) -> Array:
        """A whole plane, thinned out until it is at most `side` pixels long."""
        every = slice(None, None, -(-max(self.height, self.width) // side))
        return self.read(Region(frame, plane, every, every))


def spans(length: int, size: int) -> list[slice]:
    return [slice(at, min(at + size, length)) for at in range(0, length, size)]
