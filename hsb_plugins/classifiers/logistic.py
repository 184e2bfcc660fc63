from dataclasses import dataclass
from typing import Annotated

import numpy as np
from pydantic import Field

from hsb_core.toolkit import Array, State

_STEPS = 12
_SETTLED = 0.02  # The share of the loss that a further step must promise to remove.


@dataclass(frozen=True)
class Logistic:
    """Logistic regression of each class against the others. It fits and scores in milliseconds.

    l2: the ridge penalty, against a total weight of 1 for all rows.
    focus: how strongly features that tell the classes apart are favoured.
    """

    l2: Annotated[float, Field(gt=0)] = 0.003
    focus: Annotated[float, Field(ge=0, le=4)] = 0.0

    def fit(
        self, features: Array, targets: Array, weights: Array, random: np.random.Generator
    ) -> State:
        """`weights` is (features + 1) x classes; of two classes, it holds only the second."""
        weights = (weights / weights.sum()).astype(np.float32)
        mean = weights @ features
        columns = np.ones((features.shape[1] + 1, len(features)), np.float32)
        centred = np.subtract(features.T, mean[:, None], out=columns[:-1])
        scale = 1 / (np.sqrt(np.square(centred) @ weights) + np.float32(1e-3))
        fitted = []
        for shares in targets.T[int(targets.shape[1] == 2) :]:
            relevance = np.square(centred @ (weights * shares) * scale) + 1e-12
            spread = (relevance / relevance.max() + 0.05) ** self.focus
            penalty = np.append(self.l2 * spread.mean() / spread / scale**2, 1e-3 * self.l2)
            fitted.append(newton(columns, shares, weights, penalty))
        result = np.array(fitted, np.float32).T
        result[-1] -= mean @ result[:-1]
        return {"weights": result}

    def scores(self, features: Array, state: State) -> Array:
        weights = state["weights"] / 2  # The rival's odds count as much again.
        own = weights[:-1].T @ features.T + weights[-1, :, None]
        return (np.concatenate([-own, own]) if len(own) == 1 else own).T


def newton(
    columns: Array, shares: Array, weights: Array, penalty: Array, settled: float = _SETTLED
) -> Array:
    """The coefficients with the least penalised log loss, for features x rows."""

    def judged(coefficients: Array) -> tuple[float, Array]:
        odds = (coefficients.astype(np.float32) @ columns).clip(-30, 30)
        against = np.exp(-odds)
        loss = weights @ (np.log1p(against) + (1 - shares) * odds)
        return loss + penalty @ np.square(coefficients) / 2, 1 / (1 + against)

    coefficients, share = np.zeros(len(columns)), np.clip(weights @ shares, 1e-4, 1 - 1e-4)
    coefficients[-1] = np.log(share / (1 - share))
    loss, likely = judged(coefficients)
    for _ in range(_STEPS):
        scaled = columns * np.sqrt(weights * likely * (1 - likely))
        slope = columns @ (weights * (likely - shares)) + penalty * coefficients
        step = np.linalg.solve(scaled @ scaled.T + np.diag(penalty), slope)
        promise = slope @ step / 2
        # For a rare class, a whole step can overshoot.
        while (tried := judged(coefficients - step))[0] > loss and slope @ step > 1e-6 * loss:
            step /= 2
        coefficients, (loss, likely) = coefficients - step, tried
        if promise < settled * loss:
            break
    return coefficients
