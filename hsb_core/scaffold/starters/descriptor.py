from collections.abc import Sequence
from dataclasses import dataclass
from typing import Annotated

import numpy as np
from pydantic import Field

from hsb_core.toolkit import Array, Levels, State, hookimpl, luminance


@dataclass(frozen=True)
class Shades:
    """A histogram of brightness, whose bins are equally common in the training images.

    bins: how many shades to tell apart.
    """

    bins: Annotated[int, Field(ge=2, le=256)] = 8

    def fit(self, images: Sequence[Array]) -> State:
        values = np.concatenate([luminance(image)[::4, ::4].ravel() for image in images])
        return {"edges": np.quantile(values, np.arange(1, self.bins) / self.bins)}

    def describe(self, image: Array, levels: Levels, state: State) -> Array:
        return levels.histograms(np.searchsorted(state["edges"], luminance(image)), self.bins)


@hookimpl
def hsb_descriptors() -> dict[str, type]:
    return {"shades": Shades}
