from collections.abc import Sequence
from dataclasses import dataclass
from functools import cache
from typing import Any

import numpy as np

from hsb_core.toolkit import (
    Array,
    Foreground,
    State,
    Table,
    blur,
    component,
    connected_areas,
    luminance,
    map_threads,
    shared_areas,
    softmax,
    typical_area,
)
from hsb_plugins.separators import cores, flaws
from hsb_plugins.separators.candidates import NodeOverlaps, describe_nodes, true_overlaps
from hsb_plugins.separators.merge_tree import MergeTree
from hsb_plugins.separators.selection import Scored, choose_rule
from hsb_plugins.separators.watershed import basins

_CORES, _SCORER = "cores_", "scorer_"
_FOLDS = 2 * cores.FOLDS
_FEW_NODES = 24
_MAX_REACH = 24


@dataclass(frozen=True)
class Learned:
    """Learns what an object is from the true ones: its size, shape, holes, and where two touch.

    It cuts the mask into fragments, merges them into a tree, scores each node by how well it
    would overlap a true object, and takes the best cover. It splits only if the mask joins true
    objects, and joins across gaps only if the mask breaks them.
    """

    def fit(self, examples: flaws.Examples) -> State:
        state = {"least": np.asarray(flaws.least_area(examples))}
        if not (examples := [e for e in flaws.with_whole_objects(examples) if e[0].mask.any()]):
            return state | {"hole": np.zeros(())}
        truths = [truth for _, truth in examples]
        found = [connected_areas(foreground.mask) for foreground, _ in examples]
        # Neighbours in the list are often tiles of one image, or near copies.
        folds = np.arange(len(examples)) * _FOLDS // max(len(examples), _FOLDS)
        joined_share, joined_count = _minor_parts(found, truths)
        if joined_share > 0.015 and joined_count >= 4:
            state |= _named(_CORES, cores.fit_cores(examples, folds % cores.FOLDS))
        reach = min(0.15 * typical_area(flaws.areas_in(truths)) ** 0.5, _MAX_REACH)
        is_broken = _minor_parts(truths, found)[0] > 0.002
        state["reach"] = np.asarray(int(reach) * is_broken)
        selection, found = _fit_selection(examples, folds, state) or ({}, found)
        return state | selection | {"hole": np.asarray(flaws.largest_false_hole(found, truths))}

    def separate(self, foreground: Foreground, state: State) -> Array:
        least = float(state["least"])
        if "rule" in state and foreground.mask.any():
            tree, features, areas = _candidates(foreground, state)
            scores = _expected(_scorer().scores(features, _under(_SCORER, state)))
            power, threshold = state["rule"].tolist()
            objects = Scored(tree, areas, scores).objects(power, threshold, least)
        else:
            objects = flaws.without_specks(connected_areas(foreground.mask), least)
        return flaws.filled(objects, float(state["hole"]))


def _fit_selection(
    examples: flaws.Examples, folds: Array, state: State
) -> tuple[State, list[Array]] | None:
    """The scorer and its rule, with the held-out objects; or None with too little to learn from."""

    def study(at: int) -> tuple[MergeTree, Array, Array, NodeOverlaps]:
        foreground, truth = examples[at]
        tree, features, areas = _candidates(foreground, state, folds[at] % cores.FOLDS)
        return tree, features, areas, true_overlaps(tree, truth)

    trees, features, areas, overlaps = zip(*map_threads(study, range(len(examples))))
    if sum(len(tree) - 1 for tree in trees) < _FEW_NODES:
        return None
    scorer, least = _fit_scorer(features, areas, overlaps, folds), float(state["least"])
    held_out = [
        Scored(
            tree, own, _expected(_scorer().held_out_scores(rows, np.full(len(rows), fold), scorer))
        )
        for tree, own, rows, fold in zip(trees, areas, features, folds)
    ]
    counts = np.array([len(flaws.areas_in([truth])) for _, truth in examples])
    rule = choose_rule(held_out, overlaps, counts, least)
    return _named(_SCORER, scorer) | {"rule": np.array(rule)}, [
        each.objects(*rule, least) for each in held_out
    ]


def _minor_parts(wholes: Sequence[Array], parts: Sequence[Array]) -> tuple[float, int]:
    """Where maps overlap: the share of pixels that lie outside each whole's largest part, and the
    number of those other parts.
    """
    total = minor = count = 0
    for whole, part in zip(wholes, parts):
        both = (whole > 0) & (part > 0)
        owners, _, shared = shared_areas(whole[both], part[both])
        largest = np.maximum.reduceat(shared, np.flatnonzero(np.diff(owners, prepend=0)))
        total, minor = total + int(shared.sum()), minor + int(shared.sum() - largest.sum())
        count += len(shared) - len(largest)
    return minor / max(total, 1), count


def _candidates(
    foreground: Foreground, state: State, fold: int | None = None
) -> tuple[MergeTree, Array, Array]:
    """The tree, with each node's features and area."""
    mask, brightness = foreground.mask, luminance(foreground.image)
    usual, own = brightness.mean(), brightness[mask].mean()
    planes = [(brightness - usual) / (abs(own - usual) + 0.01), foreground.probability]
    if network := _under(_CORES, state):
        core, contact = cores.find_cores(foreground, network, fold)
        planes += [core, contact]
        elevation = (1 - core + contact) / 2
        tree = MergeTree.grow(basins(blur(elevation, 0.7), mask), elevation, int(state["reach"]))
    else:
        tree = MergeTree.grow(connected_areas(mask), None, int(state["reach"]))
    return tree, *describe_nodes(tree, np.array(planes))


@cache
def _scorer() -> Any:
    learner = {"name": "tree", "depth": 5, "feature_share": 0.3, "min_weight": 1}
    return component(
        "classifier",
        "boost",
        learner=learner,
        rounds=120,
        rate=0.15,
        l2=3,
        batch=15_000,
        patience=15,
    )


def _fit_scorer(
    features: Sequence[Array],
    areas: Sequence[Array],
    overlaps: Sequence[NodeOverlaps],
    folds: Array,
) -> State:
    ious, _, labelled = map(np.concatenate, zip(*overlaps))
    # Node 0 has no labelled pixel, so it is left out too.
    kept = np.flatnonzero(2 * labelled > np.concatenate(areas))
    rows, targets = np.vstack(features)[kept], np.column_stack([1 - ious, ious])[kept]
    own = folds.repeat([*map(len, areas)])[kept]
    weights = np.ones(len(kept), np.float32)
    return _scorer().fit_folds(Table(rows, targets, weights, own, _FOLDS, 0, [rows.shape[1]]))


def _expected(scores: Array) -> Array:
    return softmax(scores)[:, 1]


def _named(prefix: str, state: State) -> State:
    return {prefix + key: array for key, array in state.items()}


def _under(prefix: str, state: State) -> State:
    return {key.removeprefix(prefix): each for key, each in state.items() if key.startswith(prefix)}
