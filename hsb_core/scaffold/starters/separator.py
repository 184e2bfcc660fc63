from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from hsb_core.toolkit import Array, Foreground, State, connected_areas, hookimpl


@dataclass(frozen=True)
class LargeAreas:
    """Connected areas, without those that are far smaller than a typical true object.

    share: the least part of the median true area that an object has.
    """

    share: float = 0.2

    def fit(self, examples: Sequence[tuple[Foreground, Array]]) -> State:
        areas = [np.unique_counts(truth[truth > 0]).counts for _, truth in examples]
        return {"least": np.asarray(self.share * np.median(np.concatenate(areas)))}

    def separate(self, foreground: Foreground, state: State) -> Array:
        objects = connected_areas(foreground.mask)
        return objects * (np.bincount(objects.ravel()) >= state["least"])[objects]


@hookimpl
def hsb_separators() -> dict[str, type]:
    return {"large-areas": LargeAreas}
