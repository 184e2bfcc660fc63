"""Learns the windows' shapes from the boxes."""

from typing import Any

import numpy as np

from hsb_core.arrays import Array
from hsb_core.data.sample import Boxes
from hsb_core.recipes.windows import WindowRecipe
from hsb_core.windows.pyramid import Window
from hsb_core.windows.scanning import Detector

_MAX_SHAPES = 3
_MIN_BOXES = 15
_SPREAD = np.log(2.0)
_MAX_ENLARGEMENT = 3


def _aspect_groups(aspects: Array) -> list[Array]:
    """One window serves boxes whose width over height is within a factor of two of each other."""
    # A shape needs enough boxes to learn from, or else a fair share of the few that there are.
    fewest = np.clip(len(aspects) / 5, 3, _MIN_BOXES)
    for count in range(1, _MAX_SHAPES + 1):
        centres = np.quantile(aspects, (np.arange(count) + 0.5) / count)
        for _ in range(10):
            nearest = np.abs(aspects[:, None] - centres).argmin(1)
            centres = np.array([aspects[nearest == n].mean() for n in np.unique(nearest)])
        trial = [nearest == n for n in np.unique(nearest)]
        if count == 1 or min(group.sum() for group in trial) >= fewest:
            groups = trial
        if all(np.ptp(np.quantile(aspects[group], [0.1, 0.9])) < _SPREAD for group in groups):
            break
    return groups


def plan_detectors(
    recipe: WindowRecipe, shapes: Array, boxes: list[Boxes], used: list[bool]
) -> list[Detector]:
    """A detector, not yet trained, for each shape of each class in the images that are `used`."""
    every = Boxes(*map(np.concatenate, zip(*boxes)))
    image_of = np.repeat(np.arange(len(boxes)), [len(each.labels) for each in boxes])
    usable = ~every.crowds & np.array(used)[image_of]
    cramped: Any = (every.corners[:, 2:] > 0.95 * shapes[image_of, 1::-1]).all(1)
    detectors = []
    for label in np.unique(every.labels[usable]):
        own = np.flatnonzero(usable & (every.labels == label))
        aspects = np.log(every.corners[own, 2] / every.corners[own, 3]).clip(-2.5, 2.5)
        for group in _aspect_groups(aspects):
            areas, stretch = (
                every.corners[own[group], 2:].prod(1),
                np.exp(np.median(aspects[group]) / 2),
            )
            # Enlarging small objects to fill the window would cost time and show nothing new.
            area = np.clip(
                np.median(areas) * 1.5, min(recipe.area, (5 * recipe.cell) ** 2), recipe.area
            )
            size = np.sqrt(area) * np.array([1 / stretch, stretch])
            margin = recipe.margin * (cramped[own[group]].mean() < 0.5)
            narrowest = 0.85 * np.sqrt(np.quantile(areas, 0.02)) * stretch
            cells = np.maximum(np.round(size / recipe.cell), 2).astype(int) + 2 * margin
            window = Window(size[0].item(), size[1].item(), tuple(cells.tolist()))
            narrowest = max(narrowest, window.width / _MAX_ENLARGEMENT)
            detectors.append(Detector(int(label), window, float(narrowest)))
    return detectors
