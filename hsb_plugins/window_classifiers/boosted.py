from dataclasses import dataclass
from typing import Annotated, Literal

import numpy as np
from pydantic import Field

from hsb_core.toolkit import Array, Boost, Rows, State, fit_booster, fit_edges, kernel, to_codes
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
    """

    templates: Literal["cells", "survey"] = "cells"
    rounds: Annotated[int, Field(ge=1, le=100_000)] = 500
    depth: Annotated[int, Field(ge=1, le=8)] = 2
    rate: Annotated[float, Field(gt=0, le=1)] = 0.15
    feature_share: Annotated[float, Field(gt=0, le=1)] = 0.06
    reject: Annotated[float, Field(gt=0)] | None = 1.5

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
        return {
            "channel": feature // len(templates),
            "rectangle": templates[feature % len(templates)].astype(np.int32),
            "threshold": np.minimum(thresholds, np.float32(_NEVER)),
            "votes": booster["votes"][:, 0],
        }

    def prepare(self, cells: Array) -> Array:
        return _integrate(np.array(cells, np.float32, order="C"))

    def scan(self, integrals: Array, window: tuple[int, int], state: State) -> Array:
        channel, rectangle = (
            np.ascontiguousarray(state[key], np.int32) for key in ("channel", "rectangle")
        )
        threshold, votes = (
            np.ascontiguousarray(state[key], np.float32) for key in ("threshold", "votes")
        )
        nodes = (len(votes), 2**self.depth - 1)
        shapes = (channel.shape, rectangle.shape, threshold.shape, votes.shape)
        if shapes != (nodes, (*nodes, 4), nodes, (len(votes), 2**self.depth)):
            raise ValueError("the trees' arrays do not match")
        scores = np.empty(
            (integrals.shape[1] - window[0], integrals.shape[2] - window[1]), np.float32
        )
        reject = np.float32(self.reject or np.inf)
        if not _cascade(
            integrals, channel, rectangle, threshold, votes, self.depth, reject, scores
        ):
            raise ValueError("a tree reads outside its window")
        return scores


@kernel
def _integrate(cells: Array) -> Array:
    count, height, width = cells.shape
    sums = np.zeros((count, height + 1, width + 1))
    for channel in range(count):
        for y in range(height):
            running, above, own = 0.0, sums[channel, y], sums[channel, y + 1]
            for x in range(width):
                running += cells[channel, y, x]
                own[x + 1] = above[x + 1] + running
    return sums


@kernel
def _cascade(
    integrals: Array,
    channel: Array,
    rectangle: Array,
    threshold: Array,
    votes: Array,
    depth: int,
    reject: float,
    scores: Array,
) -> bool:
    """Tree by tree over the windows that survive, so that no branch depends on the data."""
    count, height, width = integrals.shape
    rows, columns = scores.shape
    flat, totals = integrals.reshape(-1), np.zeros(height * width, np.float32)
    alive, living = np.empty(scores.size, np.uint32), scores.size
    for y in range(rows):
        for x in range(columns):
            alive[y * columns + x] = y * width + x
    gains = np.empty(living, np.float32)
    corners = np.empty((channel.shape[1], 4), np.uint32)
    for tree in range(len(votes)):
        for node in range(len(corners)):
            for corner in range(4):
                y, x = (
                    rectangle[tree, node, corner & 2],
                    rectangle[tree, node, 1 + 2 * (corner & 1)],
                )
                if not (
                    0 <= y <= height - rows
                    and 0 <= x <= width - columns
                    and 0 <= channel[tree, node] < count
                ):
                    return False
                corners[node, corner] = (channel[tree, node] * height + y) * width + x
        # The sooner a window is dropped, the lower it ranks.
        dropped = np.float32(-reject * (2 - np.log1p(tree) / np.log1p(len(votes))))
        kept = np.uint64(0)
        if depth == 1:  # A stump's few values stay in registers.
            a, b, c, d = corners[0, 0], corners[0, 1], corners[0, 2], corners[0, 3]
            cut, low, high = threshold[tree, 0], votes[tree, 0], votes[tree, 1]
            for at in range(living):
                place = alive[at]
                total = (flat[place + a] - flat[place + b]) + (flat[place + d] - flat[place + c])
                gains[at] = high if total > cut else low
        for at in range(living * (depth > 1)):
            place, leaf = alive[at], np.uint64(0)
            for level in range(depth):
                test = np.uint64((1 << level) - 1) + leaf
                total = flat[place + corners[test, 0]] - flat[place + corners[test, 1]]
                total += flat[place + corners[test, 3]] - flat[place + corners[test, 2]]
                leaf += np.uint64(total > threshold[tree, test]) << np.uint64(level)
            gains[at] = votes[tree, leaf]
        for at in range(living):
            place = alive[at]
            score = totals[place] + gains[at]
            totals[place] = score if score >= -reject else dropped
            alive[kept] = place
            kept += np.uint64(score >= -reject)
        living = int(np.int64(kept))
        if not living:
            break
    for y in range(rows):
        for x in range(columns):
            scores[y, x] = totals[y * width + x]
    return True
