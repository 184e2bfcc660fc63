"""What each boosting method asks of the next round, and how a leaf then votes.

Scores and targets are classes x rows. A target is the row's share of that class.
"""

import numpy as np

from hsb_core.arrays import Array, safe_log, softmax
from hsb_core.recipes.schema import Boost

_MAX_VOTE = 4.0
_MIN_ERROR = 1e-6


def starting_scores(method: str, targets: Array, weights: Array) -> Array:
    if method != "gradient":
        return np.zeros(len(targets), np.float32)
    return np.log((targets @ weights + 1e-3) / weights.sum()).astype(np.float32)


def _exponential_terms(scores: Array, targets: Array) -> tuple[Array, Array]:
    growth = np.exp(np.clip(scores, -40, 40))
    return targets / growth, (1 - targets) * growth


def derivatives(method: str, scores: Array, targets: Array, weights: Array) -> tuple[Array, Array]:
    """The loss's downhill gradient and its curvature."""
    if method == "gradient":
        likely = softmax(scores, axis=0)
        gradients = targets - likely
        gradients *= weights
        likely -= likely * likely
        likely *= weights
        return gradients, likely
    wanted, unwanted = _exponential_terms(scores, targets)
    curvature = (wanted + unwanted) * weights
    renormalise = curvature.size / curvature.sum()
    return (wanted - unwanted) * (weights * renormalise), curvature * renormalise


def loss(method: str, scores: Array, targets: Array, weights: Array) -> float:
    if method == "gradient":
        return -float((targets * safe_log(softmax(scores, axis=0))).sum(0) @ weights)
    return float(np.add(*_exponential_terms(scores, targets)).sum(0) @ weights)


def votes(settings: Boost, gradients: Array, curvature: Array) -> Array:
    """Each leaf's vote (classes x leaves), from the sums over its rows."""
    if settings.method == "ada":
        error = max(0.5 - 0.5 * np.abs(gradients).sum() / curvature.sum(), _MIN_ERROR)
        step = np.sign(gradients) * 0.5 * np.log((1 - error) / error)
    else:
        step = np.clip(gradients / (curvature + settings.l2 + 1e-12), -_MAX_VOTE, _MAX_VOTE)
    return (settings.rate * step).astype(np.float32)
