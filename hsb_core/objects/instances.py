"""One image's objects, kept as runs of pixels, so that the cost follows their outlines."""

from dataclasses import dataclass, fields
from functools import cached_property
from typing import Any, NamedTuple, Self

import numpy as np

from hsb_core.arrays import Array, read_only
from hsb_core.imaging.components import runs_of


class Runs(NamedTuple):
    """The objects' own runs, object by object, and then in reading order."""

    positions: Array
    """Among all runs."""
    rows: Array
    lefts: Array
    lengths: Array
    firsts: Array
    """Where each object's runs begin."""

    def boxes(self) -> Array:
        """Objects x 4: x, y, width and height."""
        _, rows, lefts, lengths, firsts = self
        low = np.minimum.reduceat(np.column_stack([lefts, rows]), firsts)
        high = np.maximum.reduceat(np.column_stack([lefts + lengths, rows + 1]), firsts)
        return np.hstack([low, high - low])


@dataclass(frozen=True, eq=False)
class Instances:
    shape: tuple[int, int]
    starts: Array
    """Each run's flat position, and then the image's size."""
    numbers: Array
    """Each run's object, from 1; or 0."""
    labels: Array
    """Each object's class."""

    @classmethod
    def of(cls, pixels: Array, labels: Array, same: Array | None = None) -> Self:
        """From a map of any numbers, with the class of each, numbered by class and reading order.

        `same` gives, for each number, the one that stands for its whole object.
        """
        starts, held = runs_of(pixels)
        held = held if same is None else same[held]
        used, first = np.unique(held[held > 0], return_index=True)
        used = used[np.lexsort((first, labels[used]))]
        numbers = np.zeros(len(labels), np.int32)
        numbers[used] = np.arange(1, len(used) + 1)
        return cls(pixels.shape, starts, numbers[held], labels[used])

    @classmethod
    def classed(cls, pixels: Array, mask: Array) -> Self:
        """From a map of objects, and the mask that gives each of their pixels its class."""
        labels = np.zeros(pixels.max() + 1, np.uint8)
        labels[pixels] = mask
        return cls.of(pixels, labels)

    def __len__(self) -> int:
        return len(self.labels)

    def __getstate__(self) -> dict[str, Any]:
        return {each.name: getattr(self, each.name) for each in fields(self)}

    @cached_property
    def pixels(self) -> Array:
        """Height x width: each pixel's object."""
        return read_only(self.numbers.repeat(np.diff(self.starts)).reshape(self.shape))

    @cached_property
    def runs(self) -> Runs:
        own = np.flatnonzero(self.numbers)
        own = own[np.argsort(self.numbers[own], kind="stable")]
        rows, lefts = np.divmod(self.starts[own], self.shape[1])
        firsts = self.numbers[own].searchsorted(np.arange(1, len(self) + 1))
        return Runs(own, rows, lefts, self.starts[own + 1] - self.starts[own], firsts)

    def total(self, values: Array) -> Array:
        """Each object's sum, of a value for each of `runs`."""
        return np.add.reduceat(values, self.runs.firsts)

    def reduced(self, how: np.ufunc, image: Array) -> Array:
        """Objects x channels: their pixels' sum, minimum or maximum."""
        kind = np.float64 if image.dtype.kind == "f" else np.int64
        by_run = np.empty((len(self.starts) - 1, image.shape[2]), kind)
        width, step = self.shape[1], 2**20 // self.shape[1] + 1
        for top in range(0, len(image), step):  # A sum first widens all that it is given.
            first, end = self.starts[:-1].searchsorted([top * width, (top + step) * width])
            for channel, plane in enumerate(np.moveaxis(image[top : top + step], 2, 0)):
                by_run[first:end, channel] = how.reduceat(
                    plane.astype(kind).ravel(), self.starts[first:end] - top * width
                )
        return how.reduceat(by_run[self.runs.positions], self.runs.firsts)

    @cached_property
    def areas(self) -> Array:
        return self.total(self.runs.lengths)

    @cached_property
    def centroids(self) -> Array:
        """Objects x 2: x and y, where the first pixel's centre is 0."""
        _, rows, lefts, lengths, _ = self.runs
        middles = np.column_stack([lefts + (lengths - 1) / 2, rows])
        return self.total(middles * lengths[:, None]) / self.areas[:, None]

    @cached_property
    def boxes(self) -> Array:
        """Objects x 4: x, y, width and height."""
        return self.runs.boxes()
