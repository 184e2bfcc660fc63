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
    from scipy.optimize import minimize  # Late, since prediction does without it.

    kept = evenly(len(scores), _MAX_ROWS)
    scores, counts = (np.array(each[kept].T, np.float64, order="C") for each in (scores, counts))
    scores -= scores.mean(0)
    counts /= counts.sum()
    weights = counts.sum(0)
    # A weak pull towards leaving the scores alone keeps separable or absent classes finite.
    unchanged, pull = np.append(np.zeros(len(scores)), 1.0), 0.01 / len(weights)
    # In these units, the loss curves about equally along every parameter.
    spread = np.sqrt(np.square(scores).mean()) + 1e-3
    units = np.append((counts.sum(1) + pull + 1e-4) ** -0.5, 1 / spread)

    def loss(point: Array) -> tuple[float, Array]:
        *offsets, slope = fit = point * units
        likely = softmax(slope * scores + np.array(offsets)[:, None], axis=0)
        excess, drift = likely * weights - counts, fit - unchanged
        cost = pull / 2 * drift @ drift - np.vdot(counts, safe_log(likely))
        return cost, (np.append(excess.sum(1), np.vdot(excess, scores)) + pull * drift) * units

    start = np.append(np.zeros(len(scores)), max(min(spread, 2), _MIN_SLOPE * spread))
    bounds = [*[(None, None)] * len(scores), (_MIN_SLOPE * spread, None)]
    fit = minimize(loss, start, jac=True, method="SLSQP", bounds=bounds, tol=1e-7).x * units
    return {"slope": np.asarray(fit[-1], np.float32), "offsets": fit[:-1].astype(np.float32)}


def fit_log_odds(scores: Array, chances: Array) -> tuple[float, float]:
    """The slope and offset from one score a row to the log odds of an event with these chances."""
    fit = Calibration.fit(
        np.column_stack([0 * scores, scores]), np.column_stack([1 - chances, chances])
    )
    return fit.slope, float(fit.offsets[1] - fit.offsets[0])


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
