"""An image at any scale, as channels pooled in cells."""

import math
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from hsb_core.arrays import Array, read_only
from hsb_core.execution.kernels import kernel
from hsb_core.features.cache import FeatureCache, States
from hsb_core.imaging.filters import halve, resample
from hsb_core.imaging.planes import to_planes
from hsb_core.recipes.windows import WindowRecipe

OVERHANG = 0.2  # How much of an object may lie beyond the border.
_FILTER_REACH = 12  # Pixels around a cut-out window, so that filters see what they would in a scan.
_TILE_REACH = 32  # The same, around a tile.


@dataclass(frozen=True)
class Window:
    """A detector's shape: the object's size in pixels, and the window's in cells."""

    height: float
    width: float
    cells: tuple[int, int]

    def __post_init__(self) -> None:
        if not all(1 <= size < 4096 for size in (self.height, self.width, *self.cells)):
            raise ValueError("a window has an impossible size")

    def overhang(self, cell: int) -> list[int]:
        """Cells that it may reach beyond an image: down, and across."""
        sides = zip(self.cells, (self.height, self.width))
        return [
            math.ceil(cells / 2 - (0.5 - OVERHANG) * size / cell - 0.2) for cells, size in sides
        ]

    def scale_for(self, boxes: Array) -> Array:
        return np.sqrt(self.height * self.width / (boxes[:, 2] * boxes[:, 3]))


class Pyramid:
    def __init__(self, recipe: WindowRecipe, states: States, image: Array) -> None:
        self.recipe, self.states, self.shape = recipe, states, image.shape[:2]
        self._octaves = [to_planes(image)]
        while min(self._octaves[-1].shape[1:]) > 8:
            self._octaves.append(halve(self._octaves[-1]))

    def _view(self, scale: float, top: float, left: float, shape: Sequence[int]) -> Array:
        """Planes of `shape` pixels at `scale`, from a corner given in the image's own pixels."""
        octave = min(max(int(-math.log2(scale) + 0.1), 0), len(self._octaves) - 1)
        rows, columns = (
            (start + (np.arange(size) + 0.5) / scale) / 2**octave - 0.5
            for start, size in zip((top, left), shape)
        )
        return resample(self._octaves[octave], rows, columns)

    def _cells(self, planes: Array) -> Array:
        cell, views = self.recipe.cell, FeatureCache(planes.transpose(1, 2, 0), self.states)

        def pool(channels: Array) -> Array:
            if self.recipe.pooling == "sample":
                return channels[:, cell // 2 :: cell, cell // 2 :: cell].copy()
            return _cell_means(channels, cell)

        return np.concatenate(
            [views.cells(part, pool) for part in self.recipe.descriptors.values()]
        )

    def extent(self, scale: float, border: Sequence[int]) -> list[range]:
        """The rows and columns of cells that cover the image, and `border` more on each side."""
        counts = (round(size * scale / self.recipe.cell) for size in self.shape)
        return [range(-extra, count + extra) for count, extra in zip(counts, border)]

    def cells(self, scale: float, part: Sequence[range], extent: Sequence[range]) -> Array:
        """Some rows and columns of a level's `extent`. Beyond the image, its edge is repeated."""
        cell = self.recipe.cell
        extra = -(-_TILE_REACH // cell)
        seen = [
            range(max(some.start - extra, every.start), min(some.stop + extra, every.stop))
            for some, every in zip(part, extent)
        ]
        top, left = (span.start * cell / scale for span in seen)
        cells = self._cells(self._view(scale, top, left, [cell * len(span) for span in seen]))
        rows, columns = (
            slice(some.start - span.start, some.stop - span.start) for some, span in zip(part, seen)
        )
        return read_only(np.ascontiguousarray(cells[:, rows, columns]))

    def windows(self, window: Window, boxes: Array, flips: Array) -> Array:
        """The window around each box: boxes x channels x rows x columns."""
        cell = self.recipe.cell
        extra = -(-_FILTER_REACH // cell)
        shape = [cell * (count + 2 * extra) for count in window.cells]
        views = []
        for (x, y, width, height), scale, flip in zip(boxes, window.scale_for(boxes), flips):
            top, left = y + (height - shape[0] / scale) / 2, x + (width - shape[1] / scale) / 2
            views.append(self._view(scale, top, left, shape)[:, :, :: -1 if flip else 1])
        cells = self._cells(np.concatenate(views, axis=1))
        cells = cells.reshape(len(cells), len(boxes), -1, cells.shape[2])
        return np.moveaxis(cells[:, :, extra:-extra, extra:-extra], 1, 0).copy()

    def gist(self) -> Array:
        """The channels of a small copy, averaged on a 4 x 4 grid."""
        side = 16 * self.recipe.cell
        planes = next(
            (each for each in self._octaves if min(each.shape[1:]) < 2 * side), self._octaves[-1]
        )
        grid = (np.linspace(0, size - 1, side) for size in planes.shape[1:])
        return _cell_means(read_only(self._cells(resample(planes, *grid))), 4).ravel()


@kernel
def _cell_means(planes: Array, cell: int) -> Array:
    count, height, width = planes.shape
    out = np.empty((count, height // cell, width // cell), np.float32)
    sums, share = np.empty(width, np.float32), np.float32(1 / (cell * cell))
    for plane in range(count):
        for row in range(out.shape[1]):
            for x in range(width):
                sums[x] = 0
            for y in range(row * cell, (row + 1) * cell):
                line = planes[plane, y]
                for x in range(width):
                    sums[x] += line[x]
            means = out[plane, row]
            for column in range(len(means)):
                means[column] = 0
            for x in range(cell):
                for column in range(len(means)):
                    means[column] += share * sums[np.uint64(column * cell + x)]
    return out
