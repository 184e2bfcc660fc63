from dataclasses import dataclass
from typing import Annotated, Any

import numpy as np
from pydantic import Field

from hsb_core.toolkit import Array, State, kernel

_LEVELS = 5
_BLOCK = 2048
_EDGES = np.array([-2, -0.5, 0.5, 2], np.float32)  # Times a channel's typical size.


@dataclass(frozen=True)
class Bayes:
    """A restricted Bayesian network: likelihood-ratio tables of a few variables (survey §3.1).

    A variable is one channel at one cell, in five steps that widen exponentially. Pairs are ranked
    by C1 + C2 + C3: what their joint table gains, in held-out logistic loss, over treating them as
    independent, over the better one alone, and over neither.

    variables: how many of the best single variables may be grouped.
    group_size: variables in a table.
    groups: the most tables; they are added while the held-out loss falls.
    """

    variables: Annotated[int, Field(ge=4, le=2000)] = 500
    group_size: Annotated[int, Field(ge=2, le=4)] = 3
    groups: Annotated[int, Field(ge=1, le=1000)] = 150

    def fit(self, positives: Array, negatives: Array, random: np.random.Generator) -> State:
        sizes = np.median(np.abs(negatives[:2000]), axis=(0, 2, 3)) + np.float32(1e-6)
        both = [_quantise(each, sizes).reshape(len(each), -1) for each in (negatives, positives)]
        held = [np.arange(len(each)) * 20 // len(each) % 4 == 3 for each in both]
        learn, check = (
            [each[mask == side] for each, mask in zip(both, held)] for side in (False, True)
        )
        singles = np.arange(both[0].shape[1])[:, None]
        best = np.argsort(_loss(_ratios(_shares(learn, singles)), _shares(check, singles)))[
            : self.variables
        ]
        groups = best[
            self._group([each[:, best] for each in learn], [each[:, best] for each in check])
        ]
        groups = groups[self._select(_ratios(_shares(learn, groups)), groups, check)]
        places = np.stack(np.unravel_index(groups, positives.shape[1:]), axis=2)
        return {"sizes": sizes, "places": places, "tables": _ratios(_shares(both, groups))}

    def _group(self, learn: list[Array], check: list[Array]) -> Array:
        """Grow a group from each variable, adding the one that suits its members best."""
        joint, unseen = _pair_shares(learn), _pair_shares(check)
        count = joint.shape[1]
        alone = _ratios(joint[:, range(count), range(count)].reshape(2, count, _LEVELS, -1).sum(3))
        together = _loss(_ratios(joint), unseen)
        first, second = np.repeat(alone, _LEVELS, 1)[:, None], np.tile(alone, _LEVELS)[None]
        independent = _loss(first + second, unseen)
        one = np.minimum(_loss(first, unseen), _loss(second, unseen))
        gain = independent + one + 2 * np.log(2) - 3 * together
        gain -= gain.mean(0)  # Or the strongest variable would join every group.
        np.fill_diagonal(gain, -np.inf)
        groups = np.arange(count)[:, None]
        for _ in range(self.group_size - 1):
            groups = np.column_stack([groups, gain[groups].sum(1).argmax(1)])
        return np.unique(np.sort(groups), axis=0)

    def _select(self, tables: Array, groups: Array, check: list[Array]) -> list[int]:
        # Tables overlap, so each counts for a fraction.
        margins = [
            sign * 0.25 * np.take_along_axis(tables, _cells(each[:1500], groups), 1)
            for sign, each in zip((-1, 1), check)
        ]
        totals = [np.zeros(each.shape[1], np.float32) for each in margins]
        chosen: list[int] = []
        least = np.inf
        while len(chosen) < min(self.groups, len(groups)):
            losses: Any = sum(
                np.log1p(np.exp(-(m + total).clip(-40))).mean(1)
                for m, total in zip(margins, totals)
            )
            losses[chosen] = np.inf
            if losses.min() >= least:
                break
            least = losses.min()
            chosen.append(int(losses.argmin()))
            totals = [total + each[chosen[-1]] for total, each in zip(totals, margins)]
        return chosen

    def scan(self, cells: Array, window: tuple[int, int], state: State) -> Array:
        tables, places = np.array(state["tables"], np.float32, order="C"), state["places"]
        if tables.shape != (len(places), _LEVELS ** places.shape[1]):
            raise ValueError("the tables do not suit their variables")
        if (places >= (len(cells), *window)).any() or np.greater(window, cells.shape[1:]).any():
            raise ValueError("a table reads outside its window")
        starts = np.ravel_multi_index(tuple(places.transpose(2, 0, 1)), cells.shape)
        # Rows are scanned as one long row; the places that wrap around are cut off after.
        scores = np.zeros((cells.shape[1] - window[0] + 1, cells.shape[2]), np.float32)
        places_scanned = scores.reshape(-1)[: scores.size - window[1] + 1]
        _add_tables(_quantise(cells, state["sizes"]).ravel(), starts, tables, places_scanned)
        return scores[:, : cells.shape[2] - window[1] + 1]


@kernel
def _add_tables(steps: Array, starts: Array, tables: Array, scores: Array) -> None:
    entries = np.empty(_BLOCK, np.uint16)
    for first in range(0, len(scores), _BLOCK):
        totals = scores[first : first + _BLOCK]
        for group in range(len(tables)):
            for at in range(len(totals)):
                entries[at] = 0
            for member in range(starts.shape[1]):
                own = steps[first + starts[group, member] :]
                for at in range(len(totals)):
                    entries[at] = entries[at] * np.uint16(_LEVELS) + own[at]
            table = tables[group]
            for at in range(len(totals)):
                totals[at] += table[entries[at]]


def _quantise(cells: Array, sizes: Array) -> Array:
    steps = np.zeros(cells.shape, np.uint8)
    for edge in _EDGES:
        steps += cells > edge * sizes[:, None, None]
    return steps


def _cells(steps: Array, groups: Array) -> Array:
    """Each window's entry in each group's table: groups x windows."""
    return np.ravel_multi_index(
        tuple(steps.T[members] for members in groups.T), [_LEVELS] * groups.shape[1]
    )


def _shares(classes: list[Array], groups: Array) -> Array:
    """2 x groups x entries: how often background and object windows fall in each, smoothed."""
    size = _LEVELS ** groups.shape[1]
    counts = [
        [np.bincount(_cells(steps, group[None])[0], minlength=size) for group in groups]
        for steps in classes
    ]
    return _smoothed(np.array(counts, np.float32))


def _pair_shares(classes: list[Array]) -> Array:
    """2 x variables x variables x entries."""
    count = classes[0].shape[1]
    marks = (np.eye(_LEVELS, dtype=np.float32)[steps].reshape(len(steps), -1) for steps in classes)
    counts = np.array([each.T @ each for each in marks]).reshape(2, count, _LEVELS, count, _LEVELS)
    return _smoothed(counts.swapaxes(2, 3).reshape(2, count, count, -1))


def _smoothed(counts: Array) -> Array:
    return 0.95 * counts / np.maximum(counts.sum(-1, keepdims=True), 1) + 0.05 / counts.shape[-1]


def _ratios(shares: Array) -> Array:
    return np.log(shares[1] / shares[0])


def _loss(ratios: Array, shares: Array) -> Array:
    return (shares[0] * np.log1p(np.exp(ratios)) + shares[1] * np.log1p(np.exp(-ratios))).sum(-1)
