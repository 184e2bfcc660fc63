"""How found objects overlap true ones."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from hsb_core.arrays import Array
from hsb_core.objects.areas import shared_areas
from hsb_core.objects.instances import Instances

MATCHED, MERGED, SPLIT, UNMATCHED = range(4)


@dataclass(frozen=True, eq=False)
class Overlaps:
    """A row for each pair of one class that share pixels. Objects are positions, from 0."""

    found: Array
    true: Array
    shared: Array
    found_areas: Array
    """Of every found object, without its unlabelled pixels."""
    true_areas: Array

    @classmethod
    def of(cls, found: Instances, true: Instances, is_labelled: Array) -> Overlaps:
        starts = np.union1d(found.starts, true.starts)
        own, theirs = (
            each.pixels.ravel()[starts[:-1]].astype(np.int64) - 1 for each in (found, true)
        )
        both = np.flatnonzero((own >= 0) & (theirs >= 0))
        both = both[found.labels[own[both]] == true.labels[theirs[both]]]
        pairs = shared_areas(own[both], theirs[both], np.diff(starts)[both])
        areas = (
            found.areas
            if is_labelled.all()
            else found.reduced(np.add, is_labelled[..., None])[:, 0]
        )
        return cls(*pairs, areas, true.areas)

    @cached_property
    def ious(self) -> Array:
        return self.shared / (
            self.found_areas[self.found] + self.true_areas[self.true] - self.shared
        )

    def verdicts(self) -> tuple[Array, Array]:
        """What became of each found object, and of each true one.

        A found object that holds most of two true ones has merged them, and a true object that
        holds most of two found ones was split.
        """
        own, theirs = (
            np.full(len(self.found_areas), UNMATCHED),
            np.full(len(self.true_areas), UNMATCHED),
        )
        holds = 2 * self.shared > self.true_areas[self.true]
        is_held = 2 * self.shared > self.found_areas[self.found]
        kinds = {
            MATCHED: self.ious > 0.5,
            SPLIT: is_held & (np.bincount(self.true, is_held)[self.true] > 1),
            MERGED: holds & (np.bincount(self.found, holds)[self.found] > 1),
        }
        for kind, pairs in kinds.items():
            own[self.found[pairs]] = theirs[self.true[pairs]] = kind
        return own, theirs
