"""Cross-fitting: one booster for each fold, so that every training row has an honest score."""

from functools import reduce

import numpy as np

from hsb_core.arrays import Array, Learned
from hsb_core.boosting.binning import fit_edges, to_codes
from hsb_core.boosting.booster import Rows, booster_scores, fit_booster
from hsb_core.boosting.trees import drop_unused_edges
from hsb_core.execution.workers import map_threads
from hsb_core.plugins.registry import OWN_PACKAGE
from hsb_core.recipes.schema import Boost

NEVER_HELD_OUT = -1


def folds_of(groups: Array, count: int) -> Array:
    return np.where(groups == NEVER_HELD_OUT, groups, groups % count)


def fit_folds(
    settings: Boost,
    features: Array,
    targets: Array,
    weights: Array,
    folds: Array,
    fold_count: int,
    seed: int,
    start: Array | None = None,
) -> Learned:
    """Boost on rows x features towards rows x classes, leaving out each fold in turn."""
    edges = fit_edges(features)
    rows = Rows(
        to_codes(features, edges),
        np.ascontiguousarray(targets.T, np.float32),
        (weights / weights.mean()).astype(np.float32),
        None if start is None else np.ascontiguousarray(start.T, np.float32),
    )

    def fit(fold: int) -> Learned:
        random = np.random.default_rng([seed, fold])
        held_out, kept = np.flatnonzero(folds == fold), np.flatnonzero(folds != fold)
        if not len(kept):
            return fit_booster(settings, rows, random)
        most = settings.batch or len(held_out)
        watched = rows.take(np.sort(random.permutation(held_out)[:most]))
        return fit_booster(settings, rows.take(kept), random, watched)

    boosters = list(map_threads(fit, range(fold_count), "Boosting"))
    if _grows_trees(settings):
        edges = drop_unused_edges(edges, [booster["learners"] for booster in boosters])
    return {"edges": edges, "folds": {str(fold): each for fold, each in enumerate(boosters)}}


def fold_scores(settings: Boost, learned: Learned, features: Array, folds: Array | None) -> Array:
    """Rows x classes: from the booster that left out each row's fold, or else the mean of all."""
    codes = to_codes(features, learned["edges"])
    learner, boosters = settings.learner, learned["folds"]
    if folds is None:
        some = [*boosters.values()]
        some = [_joined(some)] if _grows_trees(settings) else some
        total = reduce(np.add, (booster_scores(learner, each, codes) for each in some))
        return (total / len(boosters)).T
    scores = np.empty((len(boosters["0"]["bias"]), len(folds)), np.float32)
    for fold in np.unique(folds):
        chosen = np.flatnonzero(folds == fold)
        booster = boosters[str(max(fold, 0))]
        scores[:, chosen] = booster_scores(learner, booster, codes.take(chosen, 1))
    return scores.T


def _grows_trees(settings: Boost) -> bool:
    return settings.learner.offer.plugin.package == OWN_PACKAGE  # Ours are all trees.


def _joined(boosters: list[Learned]) -> Learned:
    """One booster whose score is the sum of theirs."""
    trees = {
        key: np.concatenate([each["learners"][key] for each in boosters])
        for key in ("feature", "threshold")
    }
    votes = np.concatenate([each["votes"] for each in boosters])
    return {"bias": sum(each["bias"] for each in boosters), "votes": votes, "learners": trees}
