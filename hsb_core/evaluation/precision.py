"""COCO's average precision."""

import numpy as np

from hsb_core.arrays import Array
from hsb_core.windows.matching import HIT, NEITHER

COCO_THRESHOLDS = np.linspace(0.5, 0.95, 10).tolist()
_RECALLS = np.linspace(0, 1, 101)


def precision_and_recall(
    outcomes: Array, weights: Array, objects: Array | float
) -> tuple[Array, Array]:
    """After each detection, best first. `outcomes` or `weights` may have several rows."""
    hits = ((outcomes == HIT) * weights).cumsum(-1)
    judged = ((outcomes != NEITHER) * weights).cumsum(-1)
    return hits / np.maximum(judged, 1), hits / objects


def average_precisions(precision: Array, recall: Array) -> list[float]:
    """For each row: the mean of the best precision at or beyond each of 101 recalls."""
    envelopes = np.zeros((len(precision), precision.shape[1] + 1))
    envelopes[:, :-1] = np.maximum.accumulate(precision[:, ::-1], 1)[:, ::-1]
    return [float(e[own.searchsorted(_RECALLS)].mean()) for e, own in zip(envelopes, recall)]
