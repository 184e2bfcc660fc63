from dataclasses import dataclass
from typing import Annotated

from pydantic import Field

from hsb_core.toolkit import Array, Beliefs, hookimpl


@dataclass(frozen=True)
class Inherit:
    """Each segment takes a share of its parent's belief, from the top down.

    share: how much comes from the parent.
    """

    share: Annotated[float, Field(ge=0, le=1)] = 0.5

    def infer(self, beliefs: Beliefs) -> Array:
        levels, probabilities = beliefs.levels, beliefs.probabilities.copy()
        # The last level is the whole image, and the one before it the coarsest of the recipe's.
        for level in reversed(range(len(levels) - 2)):
            own = levels.span(level)
            probabilities[own] += self.share * (
                probabilities[levels.parents[own]] - probabilities[own]
            )
        return probabilities


@hookimpl
def hsb_hierarchies() -> dict[str, type]:
    return {"inherit": Inherit}
