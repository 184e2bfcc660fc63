"""Decides which detections are hits: by IoU as COCO does, or by UIUC's rule."""

from collections.abc import Sequence

import numpy as np

from hsb_core.arrays import Array
from hsb_core.data.sample import Boxes
from hsb_core.errors import HsbError
from hsb_core.windows.detections import Detections, areas, intersections, ious

HIT, MISS, NEITHER = 1, 0, -1
_BAND = 256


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
    pairs = [(np.zeros(0, np.intp), np.zeros(0, np.intp), np.zeros(0))]
    tops, bottoms = truth.corners[:, 1], truth.corners[:, 1] + truth.corners[:, 3]
    order = np.argsort(found.boxes[:, 1])
    for first in range(0, len(order), _BAND):  # So that very many objects are not all compared.
        own = order[first : first + _BAND]
        boxes = found.boxes[own]
        near = np.flatnonzero(
            (bottoms >= boxes[0, 1]) & (tops <= (boxes[:, 1] + boxes[:, 3]).max())
        )
        fit = (ious if rule == "iou" else _uiuc_fit)(boxes, truth.corners[near])
        inside = intersections(boxes, truth.corners[near]) / areas(boxes)[:, None]
        fit = np.where(truth.crowds[near], inside, fit)
        rows, columns = np.nonzero(
            (fit >= min(thresholds)) & (found.labels[own, None] == truth.labels[near])
        )
        pairs.append((own[rows], near[columns], fit[rows, columns]))
    detections, objects, fits = map(np.concatenate, zip(*pairs))
    return match_pairs(len(order), detections, objects, fits, truth.crowds, thresholds)


def match_pairs(
    count: int, found: Array, true: Array, fits: Array, crowds: Array, thresholds: Sequence[float]
) -> Array:
    """The same for `count` detections, from how well some pairs of them and true objects fit."""
    order = np.lexsort((true, -fits, crowds[true], found))
    outcomes = np.full((len(thresholds), count), MISS, np.int8)
    for own, threshold in zip(outcomes, thresholds):
        taken, pairs = set[int](), order[fits[order] >= threshold]
        for at, other in zip(found[pairs].tolist(), true[pairs].tolist()):
            if own[at] == MISS and crowds[other]:
                own[at] = NEITHER
            elif own[at] == MISS and other not in taken:
                own[at] = HIT
                taken.add(other)
    return outcomes
