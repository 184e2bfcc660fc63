"""What a source tells of a file, and what it must offer."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Protocol

from hsb_core.arrays import Array
from hsb_core.data.pixel_size import PixelSize


@dataclass(frozen=True, eq=False)
class Stored:
    """An image as its file holds it."""

    array: Any
    """It has a `shape` and a `dtype`, and a tuple of slices gives numbers. Threads share it."""
    axes: str
    """A letter for each axis: T, Z, Y, X or C, or else Q where the file does not say."""
    pixel_size: PixelSize | None = None
    frame_seconds: float | None = None
    no_data: float | None = None
    """The value that marks pixels which were not measured."""
    has_alpha: bool = False
    """The last channel is 0 where there is no data, and is no part of the image."""
    levels: Sequence[Any] = ()
    """Smaller copies of `array`, from the largest down."""
    header: Any = None
    """Whatever else the source's `write` needs, so that results lie over the image."""


class ImageReader(Protocol):
    """A source. It may also have `write(path, result)`, which saves results in the same format.

    `result` is a `LazyImage`. Without that method, results are written as TIFF.
    """

    suffixes: Sequence[str]

    def open(self, path: Path) -> Stored:
        """Read as little as possible: the pixels are asked for later."""


@dataclass(frozen=True, eq=False)
class LazyArray:
    """An array whose values are fetched only when it is sliced."""

    shape: tuple[int, ...]
    dtype: Any
    fetch: Callable[[tuple[slice, ...]], Array]

    def __getitem__(self, index: tuple[slice, ...]) -> Array:
        return self.fetch(index)
