"""An image at any scale, as channels pooled in cells."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from hsb_core.arrays import Array, read_only
from hsb_core.features.cache import FeatureCache, States
from hsb_core.imaging.filters import halve, resample
from hsb_core.imaging.planes import to_planes
from hsb_core.recipes.windows import WindowRecipe
from hsb_core.windows.cells import Grid, cell_means, cell_middles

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

    def scale_for(self, boxes: Array) -> Any:
        return np.sqrt(self.height * self.width / (boxes[..., 2] * boxes[..., 3]))


class Region(NamedTuple):
    """Some rows and columns of one level's cells."""

    scale: float
    spans: Sequence[range]
    extent: Sequence[range]
    """All of that level's rows and columns."""

    def seen(self, side: float) -> list[tuple[float, float]]:
        """Where the pixels that its filters read start and stop, with cells of this side."""
        extra = math.ceil(_TILE_REACH / side)
        return [
            (side * max(some.start - extra, every.start), side * min(some.stop + extra, every.stop))
            for some, every in zip(self.spans, self.extent)
        ]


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

    def channel_scale(self, scale: float) -> float:
        """The scale at which a level's channels are computed. Neighbouring levels share it."""
        step = self.recipe.channel_step
        return step ** round(math.log(scale, step)) if step else scale

    def _cells(self, planes: Array, grids: Sequence[Grid]) -> list[Array]:
        """The channels of some planes, pooled on each grid."""
        cache = FeatureCache(planes.transpose(1, 2, 0), self.states)
        pool = cell_middles if self.recipe.pooling == "sample" else cell_means
        pooled = []
        for part in self.recipe.descriptors.values():
            channels = cache.unchecked_channels(part)
            pooled.append([part.finite(pool(channels, grid)) for grid in grids])
        return [read_only(np.concatenate(each)) for each in zip(*pooled)]

    def extent(self, scale: float, border: Sequence[int]) -> list[range]:
        """The rows and columns of cells that cover the image, and `border` more on each side."""
        counts = (round(size * scale / self.recipe.cell) for size in self.shape)
        return [range(-extra, count + extra) for count, extra in zip(counts, border)]

    def cells(self, regions: Sequence[Region]) -> list[Array]:
        """Each region's channels x rows x columns. Their levels must share a `channel_scale`.

        Beyond the image, its edge is repeated.
        """
        base, cell = self.channel_scale(regions[0].scale), self.recipe.cell
        sides = [cell * (base / region.scale) for region in regions]
        seen = np.array([region.seen(side) for region, side in zip(regions, sides)])
        corner = np.floor(seen[..., 0].min(0))
        shape = (np.ceil(seen[..., 1].max(0)) - corner).astype(int).tolist()
        (top, left), grids = corner.tolist(), []
        for region, side in zip(regions, sides):
            rows, columns = region.spans
            y, x = rows.start * side - top, columns.start * side - left
            grids.append(Grid(y, x, side, len(rows), len(columns)))
        return self._cells(self._view(base, top / base, left / base, shape), grids)

    def window(self, window: Window, box: Array, flip: bool = False, ratio: float = 1) -> Array:
        """The window around a box: channels x rows x columns.

        Its channels are computed at `ratio` times its own scale, as in a scan they may be.
        """
        scale, side = window.scale_for(box) * ratio, self.recipe.cell * ratio
        margin = self.recipe.cell * -(-_FILTER_REACH // self.recipe.cell)
        size = np.multiply(window.cells, side)
        shape = np.ceil(size).astype(int) + 2 * margin
        top, left = (box[:2] + box[2:] / 2)[::-1] - shape / scale / 2
        planes = self._view(scale, top, left, shape)[:, :, :: -1 if flip else 1]
        y, x = (shape - size) / 2
        return self._cells(planes, [Grid(y, x, side, *window.cells)])[0]

    def gist(self) -> Array:
        """The channels of a small copy, averaged on a 4 x 4 grid."""
        side = 16 * self.recipe.cell
        planes = next(
            (each for each in self._octaves if min(each.shape[1:]) < 2 * side), self._octaves[-1]
        )
        grid = (np.linspace(0, size - 1, side) for size in planes.shape[1:])
        [cells] = self._cells(resample(planes, *grid), [Grid(0, 0, self.recipe.cell, 16, 16)])
        return cell_means(cells, Grid(0, 0, 4, 4, 4)).ravel()
