"""Detectors, and the dense scan in which they share each level's channels."""

import math
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from itertools import chain, pairwise, product
from typing import Any, NamedTuple

import numpy as np

from hsb_core.arrays import Array, State
from hsb_core.errors import DataError
from hsb_core.execution.workers import map_threads
from hsb_core.plugins.parts import Part
from hsb_core.recipes.windows import WindowRecipe
from hsb_core.windows.pyramid import OVERHANG, Pyramid, Region, Window

MAX_LEVEL_PIXELS = 1_600_000_000  # The largest image, enlarged as far as a default detector does.
_TILE = 1024


@dataclass(frozen=True, eq=False)
class Detector:
    """One class in one shape."""

    label: int
    window: Window
    narrowest: float
    """The width of the smallest object that it looks for."""
    state: State = field(default_factory=dict)
    calibration: tuple[float, float] = (1.0, 0.0)
    """The slope and offset from its classifier's scores to log odds."""

    def powers(self, recipe: WindowRecipe, shape: tuple[int, ...]) -> range:
        """Its levels in this image, as powers of the step; the scale falls as they rise."""
        window = self.window
        narrowest, widest = recipe.widths or (max(self.narrowest, 4), np.inf)
        widest = min(
            widest, (1 + OVERHANG) * min(shape[1], shape[0] * window.width / window.height)
        )
        first, last = np.log([narrowest / window.width, widest / window.width]) / np.log(
            recipe.step
        )
        return range(round(first), round(last) + 1)

    def log_odds(self, scores: Array) -> Array:
        slope, offset = self.calibration
        return slope * scores.astype(np.float64) + offset


class Tile(NamedTuple):
    """In cells. Tiles overlap by a window, so that each place lies whole in one of them."""

    position: tuple[int, ...]
    spans: tuple[range, ...]
    places: tuple[int, ...]
    """The most that are its own, down and across."""


def _tiles(extent: Sequence[range], windows: Iterable[Window], step: float) -> Iterator[Tile]:
    """Tiles start about every `step` cells."""

    def cut(span: range, longest: int) -> list[tuple[int, range, int]]:
        count = math.ceil(max(len(span) - longest + 1, 1) / step)
        starts = [int(number * step) for number in range(count)]
        inner = [
            (number, span[start : stop + longest - 1], stop - start)
            for number, (start, stop) in enumerate(pairwise(starts))
        ]
        return [*inner, (count - 1, span[starts[-1] :], len(span))]

    longest = map(max, zip(*(window.cells for window in windows)))
    for sides in product(*map(cut, extent, longest, strict=False)):
        yield Tile(*zip(*sides))


class _Task(NamedTuple):
    region: Region
    tile: Tile
    windows: dict[int, Window]
    """By the position of each detector that scans this level."""


@dataclass(frozen=True)
class Level:
    """One scale of one image, or a tile of that."""

    recipe: WindowRecipe
    scale: float
    tile: Tile
    cells: Array
    prepared: Any

    def scores(self, detector: Detector) -> Array:
        scores = _scan(self.recipe.classifier, detector, self.prepared, self.cells.shape)
        return scores[: self.tile.places[0], : self.tile.places[1]]

    def places(self, window: Window) -> list[int]:
        sides = zip(self.tile.spans, window.cells, self.tile.places)
        return [min(len(span) - cells + 1, most) for span, cells, most in sides]

    def boxes(self, window: Window, rows: Array, columns: Array) -> Array:
        boxes = np.empty((len(rows), 4))
        boxes[:, 2:] = window.width, window.height
        for side, places, axis in ((0, columns, 1), (1, rows, 0)):
            first = self.tile.spans[axis].start
            middles = (first + places + window.cells[axis] / 2) * self.recipe.cell
            boxes[:, side] = middles - boxes[:, side + 2] / 2
        return boxes / self.scale

    def windows(self, window: Window, rows: Array, columns: Array) -> Array:
        every = np.lib.stride_tricks.sliding_window_view(self.cells, window.cells, (1, 2))
        return np.moveaxis(every[:, rows, columns], 1, 0)


def _prepare(classifier: Part, cells: Array) -> Any:
    return classifier.call("prepare", cells) if classifier.has("prepare") else cells


def _scan(classifier: Part, detector: Detector, prepared: Any, shape: tuple[int, ...]) -> Array:
    rows, columns = detector.window.cells
    scores = classifier.call("scan", prepared, (rows, columns), detector.state)
    return classifier.checked(scores, (shape[1] - rows + 1, shape[2] - columns + 1), np.float32)


def score_windows(classifier: Part, detector: Detector, windows: Array) -> Array:
    """Cut-out windows are scored by a scan over them side by side, so one routine serves both."""
    strip = np.concatenate(list(windows), axis=2)
    return _scan(classifier, detector, _prepare(classifier, strip), strip.shape)[
        0, :: windows.shape[3]
    ]


def over_levels[Result](
    pyramid: Pyramid, detectors: Sequence[Detector], visit: Callable[[Level, int], Result]
) -> Iterator[tuple[int, Result]]:
    """Each detector's position, with what `visit` makes of each of its levels or their tiles."""
    recipe = pyramid.recipe
    ranges = [detector.powers(recipe, pyramid.shape) for detector in detectors]

    # The same tile of neighbouring levels is scanned together, since they share their channels.
    shared: dict[tuple[float, ...], list[_Task]] = {}
    for power in sorted({power for powers in ranges for power in powers}):
        scale = recipe.step**-power
        if math.prod(pyramid.shape) * scale**2 > MAX_LEVEL_PIXELS:
            raise DataError(
                f"an image of {pyramid.shape[1]} x {pyramid.shape[0]} is past the limit of "
                f"{MAX_LEVEL_PIXELS // 10**6:,} megapixels a level; shrink it, or train with "
                "larger `widths`"
            )
        windows = {at: detectors[at].window for at, powers in enumerate(ranges) if power in powers}
        needs = zip(*(window.overhang(recipe.cell) for window in windows.values()))
        extent = pyramid.extent(scale, [max(each) for each in needs])
        base = pyramid.channel_scale(scale)
        for tile in _tiles(extent, windows.values(), _TILE // recipe.cell * (scale / base)):
            task = _Task(Region(scale, tile.spans, extent), tile, windows)
            shared.setdefault((base, *tile.position), []).append(task)

    def scan(tasks: list[_Task]) -> list[tuple[int, Result]]:
        found = []
        for (region, tile, windows), cells in zip(tasks, pyramid.cells([t.region for t in tasks])):
            level = Level(recipe, region.scale, tile, cells, _prepare(recipe.classifier, cells))
            fitting = [at for at, window in windows.items() if min(level.places(window)) > 0]
            found += [(at, visit(level, at)) for at in fitting]
        return found

    return chain.from_iterable(map_threads(scan, [*shared.values()]))


def best_places(scores: Array, least: float, most: int) -> tuple[Array, Array]:
    """The rows and columns of the highest scores, above `least`."""
    flat = scores.reshape(-1)
    chosen = np.flatnonzero(flat > least)
    if len(chosen) > most:
        chosen = np.sort(chosen[np.argpartition(flat[chosen], -most)[-most:]])
    return np.divmod(chosen, scores.shape[1])
