"""Decides which detections are hits: by IoU as COCO does, or by UIUC's rule."""

from collections.abc import Sequence

import numpy as np

from hsb_core.arrays import Array
from hsb_core.data.sample import Boxes
from hsb_core.errors import HsbError
from hsb_core.windows.detections import Detections, areas, intersections, ious

HIT, MISS, NEITHER = 1, 0, -1


def _uiuc_fit(found: Array, true: Array) -> Array:
    """At least 0.5 where centre and width are, together, within a quarter of the true size."""
    a, b = found[:, None], true[None]
    offsets = (a[..., :2] + a[..., 2:] / 2 - b[..., :2] - b[..., 2:] / 2) / (b[..., 2:] / 4)
    misfit = np.square(offsets).sum(2) + np.square((a[..., 2] - b[..., 2]) / (b[..., 2] / 4))
    return 1 / (1 + misfit)


def match_boxes(
    found: Detections, truth: Boxes, rule: str, thresholds: Sequence[float] = (0.5,)
) -> Array:
    """Thresholds x detections, best first. An object is found once; a crowd absorbs any."""
    if rule not in ("iou", "uiuc"):
        raise HsbError(f"the matching rule is 'iou' or 'uiuc', not '{rule}'")
    fit = (ious if rule == "iou" else _uiuc_fit)(found.boxes, truth.corners)
    inside = intersections(found.boxes, truth.corners) / areas(found.boxes)[:, None]
    fit = np.where(truth.crowds, inside, fit) * (found.labels[:, None] == truth.labels)
    outcomes = np.full((len(thresholds), len(fit)), MISS, np.int8)
    for own, threshold in zip(outcomes, thresholds):
        free = ~truth.crowds
        for at in np.flatnonzero((fit >= threshold).any(1)):
            if (options := fit[at] * free).max() >= threshold:
                own[at], free[options.argmax()] = HIT, False
            elif (fit[at, truth.crowds] >= threshold).any():
                own[at] = NEITHER
    return outcomes
