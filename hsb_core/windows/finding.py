"""From a pyramid to detections."""

from collections.abc import Sequence

import numpy as np

from hsb_core.arrays import Array
from hsb_core.windows.detections import NOTHING, Detections, suppress
from hsb_core.windows.pyramid import Pyramid
from hsb_core.windows.scanning import Detector, Level, best_places, over_levels

_CANDIDATES = 300


def candidates(
    pyramid: Pyramid, detectors: Sequence[Detector], floors: Sequence[float]
) -> list[Detections]:
    """Each detector's best windows above its floor, scored in log odds."""

    def visit(level: Level, at: int) -> Detections:
        detector = detectors[at]
        odds = detector.log_odds(level.scores(detector))
        rows, columns = best_places(odds, floors[at], _CANDIDATES + odds.size // 200)
        if not len(rows):
            return NOTHING
        boxes = level.boxes(detector.window, rows, columns)
        return Detections(boxes, odds[rows, columns], np.full(len(rows), detector.label))

    found: list[list[Detections]] = [[] for _ in detectors]
    for at, some in over_levels(pyramid, detectors, visit):
        found[at].append(some)
    return [*map(Detections.joined, found)]


def detect(pyramid: Pyramid, detectors: Sequence[Detector], shifts: Array) -> Detections:
    """`shifts` is added to each class's log odds; minus infinity skips the class."""
    recipe = pyramid.recipe
    detectors = [detector for detector in detectors if shifts[detector.label] > -np.inf]
    floor = np.log(max(recipe.floor, 1e-30) / (1 - recipe.floor))
    found = Detections.joined(
        candidates(pyramid, detectors, [floor - shifts[d.label] for d in detectors])
    )
    scores = 1 / (1 + np.exp(-(found.scores + shifts[found.labels])))
    return suppress(found._replace(scores=scores), recipe.suppression)
