from dataclasses import dataclass
from typing import Annotated

import numpy as np
from pydantic import Field

from hsb_core.toolkit import Array, State, hookimpl


@dataclass(frozen=True)
class Staircase:
    """Cuts one feature into four steps: the best of a few features drawn at random.

    tries: features to draw in each round.
    """

    tries: Annotated[int, Field(ge=1)] = 16

    @property
    def leaves(self) -> int:
        return 4

    def fit(
        self, codes: Array, gradients: Array, weights: Array, random: np.random.Generator
    ) -> State:
        def gain(state: State) -> float:
            leaves = self.assign(codes, state)
            sums = np.array([np.bincount(leaves, each) for each in gradients])
            return (sums**2 / (np.bincount(leaves, weights) + 1e-9)).sum()

        drawn = random.integers(len(codes), size=self.tries)
        return max(({"column": np.array(feature)} for feature in drawn), key=gain)

    def assign(self, codes: Array, state: State) -> Array:
        return codes[state["column"]] // 16


@hookimpl
def hsb_weak_learners() -> dict[str, type]:
    return {"staircase": Staircase}
