"""From each node's expected IoU to the objects: a best cover, without its doubtful nodes."""

from collections.abc import Sequence
from itertools import product
from typing import NamedTuple

import numpy as np

from hsb_core.toolkit import Array
from hsb_plugins.separators.candidates import NodeOverlaps
from hsb_plugins.separators.merge_tree import MergeTree

_POWERS = (1.0, 1.1, 0.9, 0.8)
_THRESHOLDS = np.arange(12) * 0.05
_USUAL_THRESHOLD = 0.25
_KEPT_SHARE = 0.93


class Scored(NamedTuple):
    tree: MergeTree
    areas: Array
    scores: Array

    def cover(self, power: float) -> Array:
        """For each node, its object. The lower the power, the more is split."""
        return self.tree.best_cover(self.scores * self.areas**power)

    def objects(self, power: float, threshold: float, least: float) -> Array:
        cover = self.cover(power)
        is_kept = (self.scores >= threshold) & (self.areas >= least)
        return (cover * is_kept[cover])[self.tree.fragments]


def choose_rule(
    held_out: Sequence[Scored], overlaps: Sequence[NodeOverlaps], counts: Array, least: float
) -> tuple[float, float]:
    """The power and the threshold that best match and count the true objects.

    The mask's right pixels must stay in objects, even where its pieces seldom match true ones.
    """
    merits = []
    for power in _POWERS:
        tallies = [_tally(own, true, power, least) for own, true in zip(held_out, overlaps)]
        found, matched, right = np.array(tallies).transpose(1, 2, 0)
        quality = 2 * matched / np.maximum(found + counts, 1)
        error = np.abs(found - counts) / np.maximum(counts, 1)
        kept = right.sum(1) / max(right[0].sum(), 1)
        merit = (quality - 0.5 * np.minimum(error, 2)).mean(1) + 0.5 * kept
        merit -= 0.05 * (_THRESHOLDS - _USUAL_THRESHOLD) ** 2 + 0.1 * (power - 1) ** 2
        merits.append(np.where(kept >= _KEPT_SHARE * kept[0], merit, -np.inf))
    return [*product(_POWERS, _THRESHOLDS.tolist())][np.argmax(merits)]


def _tally(own: Scored, true: NodeOverlaps, power: float, least: float) -> Array:
    """3 x thresholds: the objects, the summed IoU of those that match, and their right pixels."""
    nodes = np.unique(own.cover(power))[1:]
    nodes = nodes[(own.areas[nodes] >= least) & (2 * true.labelled[nodes] > own.areas[nodes])]
    ious = true.ious[nodes]
    rows = np.array([np.ones(len(nodes)), ious * (ious > 0.5), true.right[nodes]])
    return rows @ (own.scores[nodes, None] >= _THRESHOLDS)
