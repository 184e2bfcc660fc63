"""The boosting loop. The weak learner chooses leaves; the method chooses their votes."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from hsb_core.arrays import Array, State, read_only
from hsb_core.execution.kernels import kernel
from hsb_core.execution.workers import map_threads
from hsb_core.learning.boosting import losses
from hsb_core.plugins.parts import Part
from hsb_core.recipes.schema import Boost

_CHECK_EVERY = 5
_CHUNK = 4096


@dataclass
class Rows:
    codes: Array
    """Features x rows, from `to_codes`."""
    targets: Array
    """Classes x rows: each row's share of each class."""
    weights: Array
    scores: Array | None = None
    """Classes x rows: where boosting starts from, if not from the classes' shares."""

    def take(self, chosen: Array) -> Rows:
        scores = None if self.scores is None else self.scores.take(chosen, 1)
        return Rows(
            self.codes.take(chosen, 1), self.targets.take(chosen, 1), self.weights[chosen], scores
        )


def fit_booster(
    settings: Boost, rows: Rows, random: np.random.Generator, held_out: Rows | None = None
) -> dict[str, Any]:
    """Boost, and return `bias`, `votes` (rounds x classes x leaves) and the stacked `learners`.

    With `held_out` rows and `patience`, it keeps the rounds up to the lowest loss on them.
    """
    booster, best = boost_rounds(settings, rows, random, held_out)
    return first_rounds(booster, best)


def first_rounds(booster: dict[str, Any], count: int) -> dict[str, Any]:
    learners = {key: array[:count] for key, array in booster["learners"].items()}
    return booster | {"votes": booster["votes"][:count], "learners": learners}


def boost_rounds(
    settings: Boost, rows: Rows, random: np.random.Generator, held_out: Rows | None = None
) -> tuple[dict[str, Any], int]:
    """As `fit_booster`, but with every round that it tried; and how many were best."""
    method, learner = settings.method, settings.learner
    leaf_count = learner.instance.leaves
    if not 1 <= leaf_count <= 256:
        raise learner.fault(f"has {leaf_count} leaves; it may have 1 to 256")
    bias = losses.starting_scores(method, rows.targets, rows.weights) * (rows.scores is None)
    batch_count = -(-len(rows.weights) // (settings.batch or len(rows.weights)))
    batches = [rows]
    if batch_count > 1:
        order = random.permutation(len(rows.weights))
        batches = [rows.take(np.sort(part)) for part in np.array_split(order, batch_count)]
    watching = bool(settings.patience and held_out and len(held_out.weights))
    tracked = [*batches, held_out] if held_out and watching else batches
    scores = [_start(bias, each) for each in tracked]

    states: list[State] = []
    votes: list[Array] = []
    best_loss, best_count = np.inf, 1
    for done in range(1, settings.rounds + 1):
        turn = done % batch_count
        batch = batches[turn]
        gradients, curvature = losses.derivatives(
            method, scores[turn], batch.targets, batch.weights
        )
        given = map(read_only, (batch.codes, gradients, curvature.sum(0)))
        states.append(learner.fit(*given, random))
        leaves = [_assign(learner, each.codes, states[-1]) for each in tracked]
        sums = (_sum_by_leaf(leaves[turn], each, leaf_count) for each in (gradients, curvature))
        votes.append(losses.votes(settings, *sums))
        for own_leaves, own_scores in zip(leaves, scores):
            _add_votes(votes[-1][None], own_leaves[None], own_scores)
        if not watching:
            best_count = done
        elif done % _CHECK_EVERY == 1 or done == settings.rounds:
            current = losses.loss(method, scores[-1], tracked[-1].targets, tracked[-1].weights)
            if current < best_loss:
                best_loss, best_count = current, done
            elif done - best_count >= (settings.patience or 0):
                break
        if batch_count == 1 and np.abs(votes[-1]).max() < 1e-7:
            break  # No weak learner beats chance.
    try:
        stacked = {key: np.stack([each[key] for each in states]) for key in states[0]}
    except KeyError, ValueError:
        raise learner.fault("must return arrays of the same names and shapes each round") from None
    return {"bias": bias, "votes": np.stack(votes), "learners": stacked}, best_count


def booster_scores(learner: Part, booster: dict[str, Any], codes: Array) -> Array:
    """What `fit_booster` returned, applied to features x rows of codes: classes x rows."""
    votes = np.ascontiguousarray(booster["votes"], np.float32)
    if votes.ndim != 3 or votes.shape[1:] != (len(booster["bias"]), learner.instance.leaves):
        raise ValueError("the booster's votes do not suit its learner")

    def score(start: int) -> Array:
        chunk = np.ascontiguousarray(codes[:, start : start + _CHUNK])
        scores = booster["bias"].astype(np.float32)[:, None].repeat(chunk.shape[1], 1)
        _add_votes(votes, _assign_all(learner, chunk, booster["learners"], len(votes)), scores)
        return scores

    chunks = list(map_threads(score, range(0, max(codes.shape[1], 1), _CHUNK)))
    return chunks[0] if len(chunks) == 1 else np.hstack(chunks)


def _start(bias: Array, rows: Rows) -> Array:
    scores = np.zeros(rows.targets.shape, np.float32)
    scores += bias[:, None] if rows.scores is None else rows.scores
    return scores


def checked_leaves(learner: Part, leaves: Array, shape: tuple[int, ...]) -> Array:
    as_bytes = learner.checked(leaves, shape, np.uint8)
    is_signed = leaves.dtype.kind == "i"
    if (is_signed and leaves.min(initial=0) < 0) or leaves.max(
        initial=0
    ) >= learner.instance.leaves:
        raise learner.fault(f"returned a leaf outside 0 to {learner.instance.leaves - 1}")
    return as_bytes


def _assign(learner: Part, codes: Array, state: State) -> Array:
    leaves = learner.call("assign", read_only(codes), state)
    return checked_leaves(learner, leaves, codes.shape[1:])


def _assign_all(learner: Part, codes: Array, stacked: State, rounds: int) -> Array:
    if learner.has("assign_all"):
        leaves = learner.call("assign_all", read_only(codes), stacked)
        return checked_leaves(learner, leaves, (rounds, codes.shape[1]))
    states = ({key: value[at] for key, value in stacked.items()} for at in range(rounds))
    return np.stack([_assign(learner, codes, state) for state in states])


@kernel
def _sum_by_leaf(leaves: Array, values: Array, leaf_count: int) -> Array:
    sums = np.zeros((len(values), leaf_count))
    partial = np.empty((4, leaf_count))  # Four sums, so that rows in one leaf need not queue.
    for output in range(len(values)):
        partial[:] = 0
        own = values[output]
        for row in range(len(leaves)):
            partial[row & 3, leaves[row]] += own[row]
        for copy in range(4):
            for leaf in range(leaf_count):
                sums[output, leaf] += partial[copy, leaf]
    return sums


@kernel
def _add_votes(votes: Array, leaves: Array, scores: Array) -> None:
    grouped = len(votes) // 4 * 4
    for output in range(len(scores)):
        total = scores[output]
        for at in range(0, grouped, 4):
            a, b, c, d = leaves[at], leaves[at + 1], leaves[at + 2], leaves[at + 3]
            for row in range(len(total)):
                total[row] += (votes[at, output, a[row]] + votes[at + 1, output, b[row]]) + (
                    votes[at + 2, output, c[row]] + votes[at + 3, output, d[row]]
                )
        for at in range(grouped, len(votes)):
            own, a = votes[at, output], leaves[at]
            for row in range(len(total)):
                total[row] += own[a[row]]
