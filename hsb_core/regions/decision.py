"""From probabilities to labels: each class's probability is weighted, and the largest wins."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from hsb_core.arrays import Array, evenly, safe_log
from hsb_core.execution.kernels import kernel
from hsb_core.objects.separation import CERTAIN

_OFFSETS = np.linspace(-4, 4, 81)
_MAX_ROWS = 100_000
_CAUTION = 0.01  # IoU that a class must gain for each squared unit of log weight.


@dataclass(frozen=True, eq=False)
class HeldOut:
    """Segments or pixels, as scored by the folds that left them out."""

    probabilities: Array
    """Rows x classes."""
    counts: Array
    """Rows x classes: the labelled pixels that each row stands for."""

    @cached_property
    def decision(self) -> Array:
        return fit_decision(self.probabilities, self.counts)

    @cached_property
    def iou(self) -> float:
        """After the decision: the mean over the classes that occur, or of two the second's."""
        labels = (self.probabilities * self.decision).argmax(1)
        count, true = self.counts.shape[1], self.counts.sum(0)
        hits = np.bincount(labels, self.counts[np.arange(len(labels)), labels], count)
        unions = np.bincount(labels, self.counts.sum(1), count) + true - hits
        scored = (true > 0) & (np.arange(count) >= (count == 2))
        return float((hits[scored] / unions[scored]).mean()) if scored.any() else 0.0


def fit_decision(probabilities: Array, counts: Array) -> Array:
    """Class weights with the best mean IoU, from held-out rows and their pixels of each class."""
    kept = evenly(len(counts), _MAX_ROWS)
    scores, counts = safe_log(probabilities[kept]), counts[kept].astype(np.float64)
    rows, classes = np.arange(len(counts)), counts.shape[1]
    areas, true = counts.sum(1), counts.sum(0)
    offsets = np.zeros(classes, np.float32)
    for own in [*range(classes)] * 2:
        others = scores + offsets
        others[:, own] = -np.inf
        rival = others.argmax(1)
        # The first offset at which each row passes from its rival to this class.
        turn = np.searchsorted(_OFFSETS, others[rows, rival] - scores[:, own], side="right")

        def taken(weights: Array, cells: Array = turn * classes + rival) -> Array:
            table = np.bincount(cells, weights, (len(_OFFSETS) + 1) * classes)
            return table.reshape(-1, classes).cumsum(0)

        area, lost, won = taken(areas), taken(counts[rows, rival]), taken(counts[:, own])
        claimed, hits = area[-1] - area[:-1], lost[-1] - lost[:-1]
        claimed[:, own], hits[:, own] = area[:-1].sum(1), won[:-1].sum(1)
        iou = hits / np.maximum(claimed + true - hits, 1e-9)
        offsets[own] = _OFFSETS[(iou.sum(1) - _CAUTION * _OFFSETS**2).argmax()]
    return np.exp(offsets)


def decide(probabilities: Array, weights: Array) -> Array:
    """Labels for classes x height x width probabilities."""
    if weights.shape != probabilities.shape[:1]:
        raise ValueError("there must be one weight for each class")
    flat = np.ascontiguousarray(probabilities, np.float32).reshape(len(weights), -1)
    return _heaviest(flat, weights.astype(np.float32)).reshape(probabilities.shape[1:])


def confidence_in(labels: Array, probabilities: Array) -> Array:
    """Height x width, uint16: the probability of each pixel's own class, where `CERTAIN` is 1."""
    if len(probabilities) == 2:
        own = np.where(labels, probabilities[1], probabilities[0])
    else:
        own = probabilities.ravel()[labels.ravel() * np.intp(labels.size) + np.arange(labels.size)]
    return (own.reshape(labels.shape) * CERTAIN + 0.5).astype(np.uint16)


@kernel
def _heaviest(probabilities: Array, weights: Array) -> Array:
    labels = np.zeros(probabilities.shape[1], np.uint8)
    best = np.zeros(len(labels), np.float32)
    for label in range(len(weights)):
        plane, weight = probabilities[label], weights[label]
        for pixel in range(len(labels)):
            value = plane[pixel] * weight
            labels[pixel] = label if value > best[pixel] else labels[pixel]
            best[pixel] = max(value, best[pixel])
    return labels
