"""Logistic regression that is drawn towards given weights."""

import numpy as np

from hsb_core.arrays import Array


def fit_logistic(features: Array, truth: Array, weights: Array, usual: Array, pull: float) -> Array:
    """A weight for each column of rows x features, and the intercept, drawn towards `usual`."""
    from scipy.optimize import minimize  # Late, since prediction does without it.
    from scipy.special import expit, log_expit

    features = np.column_stack([features, np.ones(len(features))])
    signs, weights, pull = 2.0 * truth - 1, weights / weights.sum(), pull / len(truth)
    # The features are much alike. Along these axes, the loss curves about equally.
    curvature = 0.1 * (features.T * weights) @ features + pull * np.eye(len(usual))
    axes = np.linalg.inv(np.linalg.cholesky(curvature)).T

    def loss(point: Array) -> tuple[float, Array]:
        drift = axes @ point
        margins = signs * (features @ (usual + drift))
        slope = pull * drift - features.T @ (weights * signs * expit(-margins))
        return pull / 2 * drift @ drift - weights @ log_expit(margins), axes.T @ slope

    best = minimize(loss, np.zeros(len(usual)), jac=True, method="BFGS", tol=1e-4).x
    return (usual + axes @ best).astype(np.float32)
