from dataclasses import dataclass

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from hsb_core.toolkit import Array, State, hookimpl


@dataclass(frozen=True)
class Template:
    """Matches each window with the difference between the mean object and the mean background."""

    def fit(self, positives: Array, negatives: Array, random: np.random.Generator) -> State:
        difference = positives.mean(0) - negatives.mean(0)
        return {"template": difference / (negatives.var(0) + 1e-3) / difference.size}

    def scan(self, cells: Array, window: tuple[int, int], state: State) -> Array:
        windows = sliding_window_view(cells, (len(cells), *window))[0]
        return np.einsum("yxcij,cij->yx", windows, state["template"])


@hookimpl
def hsb_window_classifiers() -> dict[str, type]:
    return {"template": Template}
