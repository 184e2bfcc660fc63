"""Logistic regression that is drawn towards given weights."""

import numpy as np

from hsb_core.arrays import Array


def fit_logistic(features: Array, truth: Array, weights: Array, usual: Array, pull: float) -> Array:
    """A weight for each column of rows x features, and the intercept, drawn towards `usual`."""
    features = np.column_stack([features, np.ones(len(features))])
    fitted = usual = usual.astype(np.float64)
    weights = weights / weights.mean()
    for _ in range(6):
        likely = 0.5 + 0.5 * np.tanh(features @ fitted / 2)
        curvature = (features.T * (weights * (likely * (1 - likely) + 0.01))) @ features
        slope = features.T @ (weights * (likely - truth)) + pull * (fitted - usual)
        fitted = fitted - np.linalg.solve(curvature + pull * np.eye(len(usual)), slope)
    return fitted.astype(np.float32)
