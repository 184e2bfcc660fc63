from dataclasses import dataclass
from typing import Annotated, Literal

import numpy as np
from pydantic import Field

from hsb_core.toolkit import (
    Array,
    Boost,
    Rows,
    State,
    fit_booster,
    fit_edges,
    to_codes,
    tree_leaves,
)
from hsb_plugins.window_classifiers.cascade import scan_cascade
from hsb_plugins.window_classifiers.integrals import integrate
from hsb_plugins.window_classifiers.templates import cell_templates, survey_templates

_NEVER = 1e30


@dataclass(frozen=True)
class Boosted:
    """GentleBoost on sums of channels over rectangles, scanned as a soft cascade.

    A scan computes only the sums that its trees ask for, from integral images.

    templates: `cells` and blocks of 2 x 2; or the `survey`'s 30 large rectangles.
    rounds: trees.
    depth: 1 gives stumps.
    rate: shrinks each tree's vote.
    feature_share: the share of the sums, drawn anew each round, that a tree may test.
    reject: give up on a window once its votes fall this far below zero; `none` never does.
    slack: give up sooner, this far below zero and below every training object's votes so far.
    """

    templates: Literal["cells", "survey"] = "cells"
    rounds: Annotated[int, Field(ge=1, le=100_000)] = 500
    depth: Annotated[int, Field(ge=1, le=8)] = 2
    rate: Annotated[float, Field(gt=0, le=1)] = 0.15
    feature_share: Annotated[float, Field(gt=0, le=1)] = 0.06
    reject: Annotated[float, Field(gt=0)] | None = 1.5
    slack: Annotated[float, Field(gt=0)] | None = None

    def fit(self, positives: Array, negatives: Array, random: np.random.Generator) -> State:
        _, channels, rows, columns = positives.shape
        templates = (cell_templates if self.templates == "cells" else survey_templates)(
            rows, columns
        )
        masks = np.zeros((len(templates), rows, columns), np.float32)
        for mask, (top, left, bottom, right) in zip(masks, templates):
            mask[top:bottom, left:right] = 1
        windows = np.concatenate([positives, negatives]).reshape(-1, rows * columns)
        sums = (windows @ masks.reshape(len(masks), -1).T).reshape(-1, channels * len(masks))
        edges = fit_edges(sums)
        is_object = np.arange(len(sums)) < len(positives)
        weights = len(sums) / np.where(is_object, 2 * len(positives), 2 * len(negatives))
        data = Rows(
            to_codes(sums, edges), is_object[None].astype(np.float32), weights.astype(np.float32)
        )
        learner = {"name": "tree", "depth": self.depth, "feature_share": self.feature_share}
        settings = {
            "method": "gentle",
            "learner": learner,
            "rounds": self.rounds,
            "rate": self.rate,
        }
        booster = fit_booster(Boost.model_validate(settings), data, random)
        feature, cut = booster["learners"]["feature"], booster["learners"]["threshold"]
        thresholds = np.pad(edges, ((0, 0), (0, 1)), constant_values=np.inf)[
            feature, cut.clip(max=edges.shape[1])
        ]
        state = {
            "channel": feature // len(templates),
            "rectangle": templates[feature % len(templates)].astype(np.int32),
            "threshold": np.minimum(thresholds, np.float32(_NEVER)),
            "votes": booster["votes"][:, 0],
        }
        if self.slack and self.reject:
            leaves = tree_leaves(data.codes[:, : len(positives)], booster["learners"])
            lowest = np.take_along_axis(state["votes"], leaves, 1).cumsum(0).min(1)
            state["floors"] = np.minimum(lowest, 0) - np.float32(self.slack)
        return state

    def prepare(self, cells: Array) -> Array:
        return integrate(cells)

    def scan(self, integrals: Array, window: tuple[int, int], state: State) -> Array:
        return scan_cascade(integrals, window, state, self.depth, self.reject or np.inf)
