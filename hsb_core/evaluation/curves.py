"""ROC and precision-recall curves, with tied scores grouped."""

from typing import Any

import numpy as np

from hsb_core.arrays import Array
from hsb_core.evaluation.intervals import ratios
from hsb_core.execution.kernels import kernel

STEPS = 8192
"""Probabilities are tallied in steps: 128 to each halving of their distance from 0 or 1."""
_CURVE_POINTS = 60


def auc(tally: Array) -> float | None:
    """The area under the ROC curve; a tie counts half. None without both kinds of case.

    A tally is 2 x ascending scores: the weight of negatives and of positives at each.
    """
    return mean_of(aucs(tally[..., None]))


def aucs(tallies: Array) -> Array:
    """`auc` for 2 x scores x resamples, with NaN for None."""
    negatives, positives = tallies.astype(np.float64)
    wins = (positives * (negatives.cumsum(0) - negatives / 2)).sum(0)
    return ratios(wins, negatives.sum(0) * positives.sum(0))


def mean_of(values: Any) -> float | None:
    known = [value for value in values if value is not None and not np.isnan(value)]
    return float(np.mean(known)) if known else None


def curve(tally: Array) -> dict[str, Any] | None:
    """A few evenly spaced points of both curves."""
    false, true = tally[:, np.flatnonzero(tally.any(0))[::-1]].cumsum(1)
    if not (len(true) and true[-1] and false[-1]):
        return None
    travelled = false / false[-1] + true / true[-1]
    kept = np.unique(np.searchsorted(travelled, np.linspace(0, travelled[-1], _CURVE_POINTS)))
    rates = {
        "false_positive_rate": false / false[-1],
        "recall": true / true[-1],
        "precision": true / (true + false),
    }
    return {name: rate[kept].round(5).tolist() for name, rate in rates.items()}


def add_segments(tallies: Array, probabilities: Array, counts: Array) -> None:
    """Add rows x classes of probabilities and of true weight to classes x 2 x STEPS."""
    steps = _steps(np.ascontiguousarray(probabilities, np.float32).reshape(-1))
    negatives = (np.arange(counts.shape[1]) * 2 * STEPS + steps.reshape(counts.shape)).ravel()
    # `add.at` is quick only for flat values of the tallies' own type.
    flat, counts = tallies.reshape(-1), counts.astype(tallies.dtype)
    np.add.at(flat, negatives, (counts.sum(1, keepdims=True) - counts).ravel())
    np.add.at(flat, negatives + STEPS, counts.ravel())


def add_pixels(tallies: Array, probabilities: Array, truth: Array) -> None:
    """Add classes x pixels of probabilities; pixels whose truth is no class are left out."""
    if tallies.shape != (len(probabilities), 2, STEPS) or probabilities[0].shape != truth.shape:
        raise ValueError("the tallies, probabilities and truth do not match")
    for label, plane in enumerate(probabilities):
        steps = _steps(np.ascontiguousarray(plane, np.float32).reshape(-1))
        _tally_pixels(steps, np.array(truth, np.uint8).reshape(-1), label, tallies)


@kernel
def _steps(probabilities: Array) -> Array:
    """A float's leading bits are its logarithm, near enough."""
    steps = np.empty(len(probabilities), np.uint16)
    for at in range(len(steps)):
        low = probabilities[at] < np.float32(0.5)
        distance = np.float32(probabilities[at] if low else np.float32(1) - probabilities[at])
        step = min(max((int(distance.view(np.int32)) >> 16) - 94 * 128, 0), STEPS // 2 - 1)
        steps[at] = step if low else STEPS - 1 - step
    return steps


@kernel
def _tally_pixels(steps: Array, truth: Array, label: int, tallies: Array) -> None:
    own = tallies[label]
    for pixel in range(len(steps)):
        if truth[pixel] < len(tallies):
            own[np.uint8(truth[pixel] == label), steps[pixel]] += 1
