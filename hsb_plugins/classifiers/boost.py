from dataclasses import dataclass
from typing import Annotated, Any, Literal

import numpy as np
from pydantic import Field

from hsb_core.toolkit import (
    Array,
    Boost,
    Rows,
    Splits,
    State,
    Table,
    WeakLearner,
    boost_rounds,
    booster_scores,
    first_rounds,
    fit_edges,
    map_threads,
    to_codes,
)

_LEARNER = "learner_"


@dataclass(frozen=True)
class Boosting:
    """Boosted weak learners on binned features. Gradient boosting corrects the stage before it.

    method: discrete AdaBoost, GentleBoost, or Newton steps on the log loss.
    learner: the weak learner.
    rounds: the most weak learners to fit.
    rate: shrinks each round's vote.
    l2: shrinks the votes of leaves that hold few rows.
    batch: rows that one round sees; `none` is all of them.
    patience: stop after this many rounds without a gain on held-out images.
    """

    method: Literal["ada", "gentle", "gradient"] = "gradient"
    learner: WeakLearner = "tree"  # type: ignore[assignment]
    rounds: Annotated[int, Field(ge=1, le=100_000)] = 200
    rate: Annotated[float, Field(gt=0, le=1)] = 1.0
    l2: Annotated[float, Field(ge=0)] = 1.0
    batch: Annotated[int, Field(ge=100)] | None = None
    patience: Annotated[int, Field(ge=1)] | None = None

    @property
    def continues(self) -> bool:
        return self.method == "gradient"

    def fit(
        self, features: Array, targets: Array, weights: Array, random: np.random.Generator
    ) -> State:
        return self.fit_folds(Table.whole(features, targets, weights, random))

    def fit_folds(self, table: Table) -> State:
        """The folds share their bins. Their rounds are stored end to end, `rounds` for each."""
        settings, edges = Boost(**vars(self)), fit_edges(table.features)
        rows = Rows(
            to_codes(table.features, edges),
            np.ascontiguousarray(table.targets.T, np.float32),
            table.weights,
            None if table.start is None else np.ascontiguousarray(table.start.T, np.float32),
        )

        def fit(fold: int) -> tuple[dict[str, Any], int]:
            random = np.random.default_rng([table.seed, fold])
            held_out = np.flatnonzero(table.folds == fold)
            kept = np.flatnonzero(table.folds != fold)
            if not (len(kept) and len(held_out)):
                return boost_rounds(settings, rows, random)
            watched = np.sort(random.permutation(held_out)[: self.batch])
            return boost_rounds(settings, rows.take(kept), random, rows.take(watched))

        tried, best = zip(*map_threads(fit, range(table.fold_count), "Boosting"))
        # Stopping where its own held-out rows do best would flatter a fold, so the others say when.
        boosters = [
            first_rounds(booster, round(np.mean([*best[:fold], *best[fold + 1 :]] or best)))
            for fold, booster in enumerate(tried)
        ]
        learners = {
            key: np.concatenate([booster["learners"][key] for booster in boosters])
            for key in boosters[0]["learners"]
        }
        if self.learner.has("prune"):
            edges, learners = self.learner.call("prune", edges, learners)
        return {
            "edges": edges,
            "bias": np.array([booster["bias"] for booster in boosters]),
            "rounds": np.array([len(booster["votes"]) for booster in boosters]),
            "votes": np.concatenate([booster["votes"] for booster in boosters]),
        } | {_LEARNER + key: array for key, array in learners.items()}

    def scores(self, features: Array, state: State) -> Array:
        every = _booster(state, state["bias"].sum(0), slice(None))
        codes = to_codes(features, state["edges"])
        return (booster_scores(self.learner, every, codes) / len(state["bias"])).T

    def held_out_scores(self, features: Array, folds: Array, state: State) -> Array:
        codes, ends = to_codes(features, state["edges"]), state["rounds"].cumsum()
        scores = np.empty((state["bias"].shape[1], len(folds)), np.float32)
        for fold in np.unique(folds):
            rounds = slice(ends[fold] - state["rounds"][fold], ends[fold])
            own, booster = (
                np.flatnonzero(folds == fold),
                _booster(state, state["bias"][fold], rounds),
            )
            scores[:, own] = booster_scores(self.learner, booster, codes.take(own, 1))
        return scores.T

    def splits(self, state: State) -> Splits | None:
        if not self.learner.has("splits"):
            return None
        every = _booster(state, state["bias"], slice(None))
        return self.learner.call("splits", state["edges"], every["learners"], every["votes"])


def _booster(state: State, bias: Array, rounds: slice) -> dict[str, Any]:
    """Some of the rounds, in the form that `fit_booster` gives."""
    learners = {
        key.removeprefix(_LEARNER): array[rounds]
        for key, array in state.items()
        if key.startswith(_LEARNER)
    }
    return {"bias": bias, "votes": state["votes"][rounds], "learners": learners}
