from collections.abc import Sequence
from dataclasses import dataclass
from typing import Annotated, Literal, NamedTuple

import numpy as np
from pydantic import Field

from hsb_core.toolkit import (
    Array,
    Beliefs,
    State,
    calibrated,
    fit_calibration,
    map_threads,
    safe_log,
    softmax,
)
from hsb_plugins.hierarchies.propagation import chi_squared, propagate

Fitted = Annotated[float, Field(ge=0)] | Literal["fit"]
_PARENT, _NEIGHBOUR, _ROOT = range(3)
_STRENGTHS = (0, 0.1, 0.25, 0.5, 1, 2, 4, 100)
_CHOICES = {
    "gamma": _STRENGTHS,
    "scale": (0.25, 0.5, 1, 2, 4, 16),  # Times the typical distance.
    "evidence": (0.125, 0.25, 0.5, 1),
    "neighbours": _STRENGTHS[:-1],
    "root": _STRENGTHS[:-1],
}
_START = {"gamma": 1, "scale": 2, "evidence": 0.5, "neighbours": 0, "root": 0}


class _Graph(NamedTuple):
    scores: Array
    first: Array
    second: Array
    kinds: Array
    shares: Array
    distances: Array


@dataclass(frozen=True)
class TreeBeliefPropagation:
    """Belief propagation between each segment and its parent (thesis chapter 5).

    A parameter set to `fit` is chosen for the least held-out log loss.

    gamma: how strongly a segment and an identical parent agree.
    scale: an edge weakens as exp(-χ² / scale).
    evidence: the power of each segment's evidence; below 1, since relatives see the same pixels.
    prior_once: divide the class prior out of each segment's probability, and count it once.
    neighbours: the strength of edges within a level; they make inference approximate.
    root: the strength of edges from the coarsest level to the whole image.
    """

    gamma: Fitted = "fit"
    scale: Annotated[float, Field(gt=0)] | Literal["fit"] = "fit"
    evidence: Fitted = "fit"
    prior_once: bool = True
    neighbours: Fitted = 0.0
    root: Fitted = 0.0

    def infer(self, beliefs: Beliefs, state: State) -> Array:
        return softmax(self._scores(self._graph(beliefs), beliefs.prior, state))

    def fit(self, examples: Sequence[tuple[Beliefs, Array]]) -> State:
        graph = _joined([self._graph(beliefs) for beliefs, _ in examples])
        prior = examples[0][0].prior
        counts = np.vstack(
            [c * (np.arange(len(c)) < b.levels.sizes[0])[:, None] for b, c in examples]
        )
        judged = np.flatnonzero(counts.any(1))
        counts = counts[judged]
        typical = float(graph.distances.mean()) + 1e-6 if len(graph.distances) else 1.0
        units = dict.fromkeys(_CHOICES, 1.0) | {"scale": typical}
        free = [name for name in _CHOICES if getattr(self, name) == "fit"]
        chosen = {
            name: np.asarray(_START[name] * units[name] if name in free else getattr(self, name))
            for name in _CHOICES
        }
        losses: dict[str, float] = {}

        def loss(trial: State) -> float:
            if str(trial) not in losses:
                scores = safe_log(softmax(self._scores(graph, prior, trial)[judged]))
                probabilities = calibrated(fit_calibration(scores, counts), scores)
                losses[str(trial)] = -float(np.vdot(counts, safe_log(probabilities)))
            return losses[str(trial)]

        for name in free * 2:
            trials = [chosen | {name: np.asarray(value * units[name])} for value in _CHOICES[name]]
            chosen = trials[int(np.argmin(list(map_threads(loss, trials))))]
        return chosen

    def _graph(self, beliefs: Beliefs) -> _Graph:
        levels = beliefs.levels
        coarsest = levels.starts[-3]
        first = np.arange(levels.total - 1 if self.root else coarsest)
        second, kinds = levels.parents[first], np.where(first < coarsest, _PARENT, _ROOT)
        shares = np.ones(len(first))
        if self.neighbours:
            a, b, lengths = levels.borders
            perimeters = np.bincount(np.append(a, b), np.tile(lengths, 2), levels.total)
            first, second = np.append(a, first), np.append(b, second)
            kinds = np.append(np.full(len(a), _NEIGHBOUR), kinds)
            shares = np.append(lengths / np.minimum(perimeters[a], perimeters[b]), shares)
        scores = safe_log(beliefs.probabilities) - self.prior_once * safe_log(beliefs.prior)
        return _Graph(
            scores, first, second, kinds, shares, chi_squared(beliefs.features, first, second)
        )

    def _scores(self, graph: _Graph, prior: Array, state: State) -> Array:
        by_kind = np.array([state["gamma"], state["neighbours"], state["root"]])
        strengths = by_kind[graph.kinds] * graph.shares * np.exp(-graph.distances / state["scale"])
        sweeps = 3 if state["neighbours"] else 1
        scores = propagate(
            graph.scores * state["evidence"], graph.first, graph.second, strengths, sweeps
        )
        return scores + self.prior_once * safe_log(prior)


def _joined(graphs: list[_Graph]) -> _Graph:
    offsets = np.cumsum([0, *(len(graph.scores) for graph in graphs)])
    moved = [g._replace(first=g.first + at, second=g.second + at) for g, at in zip(graphs, offsets)]
    return _Graph(*map(np.concatenate, zip(*moved)))
