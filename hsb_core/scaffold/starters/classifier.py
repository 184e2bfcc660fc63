from dataclasses import dataclass
from typing import Annotated

import numpy as np
from pydantic import Field

from hsb_core.toolkit import Array, State, hookimpl


@dataclass(frozen=True)
class Linear:
    """Ridge regression: each class's score is a weighted sum of the features.

    l2: how strongly the weights are drawn towards zero.
    """

    l2: Annotated[float, Field(gt=0)] = 1.0

    def fit(
        self, features: Array, targets: Array, weights: Array, random: np.random.Generator
    ) -> State:
        mean, spread = features.mean(0), features.std(0) + 1e-6
        rows = np.column_stack([(features - mean) / spread, np.ones(len(features))])
        weighted = rows.T * weights
        penalty = self.l2 * np.eye(len(weighted))
        solution = np.linalg.solve(weighted @ rows + penalty, weighted @ targets)
        return {"mean": mean, "slopes": solution[:-1] / spread[:, None], "offsets": solution[-1]}

    def scores(self, features: Array, state: State) -> Array:
        return (features - state["mean"]) @ state["slopes"] + state["offsets"]


@hookimpl
def hsb_classifiers() -> dict[str, type]:
    return {"linear": Linear}
