from dataclasses import dataclass
from typing import Annotated

import numpy as np
from pydantic import Field

from hsb_core.toolkit import Array, Foreground, State, blur, connected_areas, nearest
from hsb_plugins.separators import flaws
from hsb_plugins.separators.candidates import convexities
from hsb_plugins.separators.merge_tree import MergeTree
from hsb_plugins.separators.watershed import basins

_DEEPEST = 200


@dataclass(frozen=True)
class ByShape:
    """Splits areas at their necks into rounder parts. It is for masks that never told touching
    objects apart, and learns only which specks and holes are flaws.

    gain: how much more of their convex hulls the parts must fill than the whole does.
    """

    gain: Annotated[float, Field(ge=0, le=1)] = 0.04

    def fit(self, examples: flaws.Examples) -> State:
        whole = flaws.with_whole_objects(examples)
        found, truths = [connected_areas(each.mask) for each, _ in whole], [t for _, t in whole]
        hole = flaws.largest_false_hole(found, truths)
        return {"least": np.asarray(flaws.least_area(examples)), "hole": np.asarray(hole)}

    def separate(self, foreground: Foreground, state: State) -> Array:
        mask = flaws.filled(connected_areas(foreground.mask), float(state["hole"])) > 0
        elevation = 1 / (2 + blur(nearest(~mask, _DEEPEST)[0], 1.0))
        tree = MergeTree.grow(basins(elevation, mask), elevation, 0)
        convexity, areas = convexities(tree)
        # Halving any object must gain this much, whatever its size.
        values = areas * (convexity.clip(0, 1) + self.gain * np.log2(np.maximum(areas, 1)))
        return flaws.without_specks(tree.best_cover(values)[tree.fragments], float(state["least"]))
