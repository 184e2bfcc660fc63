"""What the labels of a stack or of a large image offer, whether they are painted or drawn."""

from abc import ABC, abstractmethod
from collections.abc import Iterable
from functools import cached_property
from typing import NamedTuple

import numpy as np

from hsb_core.arrays import Array
from hsb_core.data.lazy.image import LazyImage, Region
from hsb_core.data.sample import IGNORE
from hsb_core.execution.workers import map_threads

_WHOLE_PLANE = 2048 * 2048
_TILE = 1024
_MARGIN = 96  # Pixels around the labels, which the features look at.


class Labelled(NamedTuple):
    """A plane, or a tile of a large one, that has labels."""

    region: Region
    counts: Array
    """The number of pixels with each of the 256 labels."""


def tile_side(image: LazyImage) -> int | None:
    """None if its planes are small enough to be learned from whole."""
    return _TILE if image.height * image.width > _WHOLE_PLANE else None


class LazyLabels(ABC):
    image: LazyImage

    @abstractmethod
    def labels(self, region: Region) -> Array:
        """A byte for each pixel of one plane's region."""

    @abstractmethod
    def identities(self, region: Region) -> Array | None:
        """For each pixel, a number that is the same throughout an object; None if not known."""

    @abstractmethod
    def candidates(self) -> Iterable[Region]:
        """Regions that hold all of its labels."""

    @cached_property
    def labelled(self) -> list[Labelled]:
        return self.find_labelled()

    def find_labelled(self) -> list[Labelled]:
        found = map_threads(self._counted, [*self.candidates()], "Finding labels")
        return [each for each in found if each]

    def _counted(self, region: Region) -> Labelled | None:
        labels = self.labels(region)
        if labels.min() == IGNORE:
            return None
        if tile_side(self.image):
            rows, columns = (
                _around(np.flatnonzero(labels.min(axis) != IGNORE), span)
                for axis, span in ((1, region.rows), (0, region.columns))
            )
            region = region._replace(rows=rows, columns=columns)
        counts = np.bincount(labels.ravel() if labels.any() else [], minlength=256)
        counts[0], counts[IGNORE] = labels.size - counts[1:].sum(), 0
        return Labelled(region, counts)


def _around(places: Array, span: slice) -> slice:
    first, last = span.start + int(places[0]), span.start + int(places[-1])
    return slice(max(first - _MARGIN, span.start), min(last + 1 + _MARGIN, span.stop))
