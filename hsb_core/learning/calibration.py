"""Logistic calibration: one slope for the scores, and one offset for each class."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from hsb_core.arrays import Array, State, evenly, read_only, safe_log, softmax
from hsb_core.execution.kernels import kernel

_MAX_ROWS = 30_000
_MIN_SLOPE = 0.05


@dataclass(frozen=True, eq=False)
class Calibration:
    slope: float
    offsets: Array
    """One for each class."""

    def __post_init__(self) -> None:
        if self.offsets.ndim != 1:
            raise ValueError("a calibration needs one offset for each class")

    @classmethod
    def fit(cls, scores: Array, counts: Array) -> Self:
        fitted = fit_calibration(scores, counts)
        return cls(float(fitted["slope"]), fitted["offsets"])

    def apply(self, scores: Array) -> Array:
        return calibrated(vars(self), scores)


UNCALIBRATED = Calibration(1.0, np.zeros(0, np.float32))


def fit_calibration(scores: Array, counts: Array) -> State:
    """Fit to held-out scores and the pixels or cases of each class behind them (rows x classes)."""
    kept = evenly(len(scores), _MAX_ROWS)
    scores, counts = (np.array(each[kept].T, np.float64, order="C") for each in (scores, counts))
    scores -= scores.mean(0)
    counts /= counts.sum()
    weights = counts.sum(0)
    # A weak pull towards leaving the scores alone keeps separable or absent classes finite.
    unchanged = np.append(np.zeros(len(scores)), 1.0)
    pull = 0.01 / len(weights)

    def assess(fit: Array) -> tuple[float, Array]:
        likely = softmax(fit[-1] * scores + fit[:-1, None], axis=0)
        penalty = pull / 2 * np.square(fit - unchanged).sum()
        return penalty - np.vdot(counts, safe_log(likely)), likely

    fit = unchanged
    cost, likely = assess(fit)
    for _ in range(30):
        step = _newton_step(scores, counts, weights, likely, pull * (fit - unchanged), pull)
        for shrink in 0.5 ** np.arange(12):
            trial = fit - shrink * step
            trial[-1] = max(trial[-1], _MIN_SLOPE)
            trial_cost, trial_likely = assess(trial)
            if trial_cost < cost:
                break
        if trial_cost > cost - 1e-7:
            break
        fit, cost, likely = trial, trial_cost, trial_likely
    return {"slope": np.asarray(fit[-1], np.float32), "offsets": fit[:-1].astype(np.float32)}


def fit_log_odds(scores: Array, chances: Array) -> tuple[float, float]:
    """The slope and offset from one score a row to the log odds of an event with these chances."""
    fit = Calibration.fit(
        np.column_stack([0 * scores, scores]), np.column_stack([1 - chances, chances])
    )
    return fit.slope, float(fit.offsets[1] - fit.offsets[0])


def _newton_step(
    scores: Array, counts: Array, weights: Array, likely: Array, drift: Array, pull: float
) -> Array:
    expected = likely * weights
    excess = expected - counts
    spread = scores - (likely * scores).sum(0)
    mixed = expected * spread
    curvature = pull * np.eye(len(scores) + 1)
    curvature[:-1, :-1] += np.diag(expected.sum(1)) - expected @ likely.T
    curvature[-1, :-1] = curvature[:-1, -1] = mixed.sum(1)
    curvature[-1, -1] += np.vdot(mixed, spread)
    return np.linalg.solve(curvature, np.append(excess.sum(1), np.vdot(excess, scores)) + drift)


def calibrated(calibration: State, scores: Array) -> Array:
    """Probabilities for rows x classes of scores."""
    offsets = np.array(calibration["offsets"], np.float32)
    if scores.ndim != 2 or offsets.shape != scores.shape[1:]:
        raise ValueError("the calibration does not suit the scores")
    scores = read_only(np.ascontiguousarray(scores, np.float32))
    return _logistic(scores, np.float32(calibration["slope"]), offsets)


@kernel
def _logistic(scores: Array, slope: float, offsets: Array) -> Array:
    shares = np.empty(scores.shape, np.float32)
    for row in range(len(scores)):
        top, total = np.float32(-np.inf), np.float32(0)
        for label in range(len(offsets)):
            shares[row, label] = slope * scores[row, label] + offsets[label]
            top = max(top, shares[row, label])
        for label in range(len(offsets)):
            shares[row, label] = np.exp(shares[row, label] - top)
            total += shares[row, label]
        for label in range(len(offsets)):
            shares[row, label] /= total
    return shares
