from dataclasses import dataclass
from typing import Annotated

import numpy as np
from pydantic import Field

from hsb_core.toolkit import Array, Foreground, State, blur, connected_areas, nearest
from hsb_plugins.separators import flaws
from hsb_plugins.separators.merge_tree import MergeTree
from hsb_plugins.separators.watershed import basins

_DEEPEST = 200


@dataclass(frozen=True)
class ByShape:
    """Splits areas at their necks. It is for masks that never told touching
    objects apart, and learns only which specks and holes are flaws.

    neck: split where an area is narrower than this share of the thinner part's width.
    """

    neck: Annotated[float, Field(gt=0, le=1)] = 0.9

    def fit(self, examples: flaws.Examples) -> State:
        whole = flaws.with_whole_objects(examples)
        found, truths = [connected_areas(each.mask) for each, _ in whole], [t for _, t in whole]
        hole = flaws.largest_false_hole(found, truths)
        return {"least": np.asarray(flaws.least_area(examples)), "hole": np.asarray(hole)}

    def separate(self, foreground: Foreground, state: State) -> Array:
        mask = flaws.filled(connected_areas(foreground.mask), float(state["hole"])) > 0
        elevation = 1 / (2 + (depth := blur(nearest(~mask, _DEEPEST)[0], 1.0)))
        tree = MergeTree.grow(basins(elevation, mask), elevation, 0, by_pass=True)
        peaks, lesser = np.zeros(len(tree)), np.full(len(tree), np.inf)
        np.maximum.at(peaks, tree.fragments[mask], depth[mask])
        np.minimum.at(lesser, tree.parents, tree.totals(peaks[:, None], most=True)[:, 0])
        # A fragment has no neck. Any other node is whole if it and those below it have wide ones.
        is_narrow = (tree.heights > 1 / (2 + self.neck * lesser))[:, None]
        is_whole = tree.totals(is_narrow)[:, 0] == 0
        objects = tree.best_cover(np.where(is_whole, 0, -1))[tree.fragments]
        return flaws.without_specks(objects, float(state["least"]))
