"""Connected areas of equal values."""

import numpy as np

from hsb_core.arrays import Array
from hsb_core.execution.kernels import kernel


def runs_of(values: Array) -> tuple[Array, Array]:
    """Runs of equal pixels within rows: their flat starts, and then the end; and their values."""
    is_start = np.ones(values.shape, bool)
    np.not_equal(values[:, 1:], values[:, :-1], out=is_start[:, 1:])
    starts = np.flatnonzero(is_start)
    return np.append(starts, values.size), values.ravel()[starts]


def connected_areas(values: Array, corners: bool = True) -> Array:
    """Height x width, int32: areas of one value other than 0, numbered from 1 in reading order.

    With `corners`, pixels that touch only at a corner are connected too.
    """
    starts, held = runs_of(values)
    numbers = _number_runs(starts, held.astype(np.int64), values.shape[1], int(corners))
    return numbers.repeat(np.diff(starts)).reshape(values.shape)


@kernel
def _root(parents: Array, node: int) -> int:
    while parents[node] != node:
        parents[node] = parents[parents[node]]
        node = parents[node]
    return node


@kernel
def _number_runs(starts: Array, values: Array, width: int, reach: int) -> Array:
    """Each run of equal pixels joins those of its value that it touches in the row above."""
    parents, above = np.arange(len(values)), 0
    for run in range(len(values)):
        row = starts[run] // width * width
        if values[run] == 0 or row == 0:
            continue
        first = max(starts[run] - reach, row) - width
        end = min(starts[run + 1] + reach, row + width) - width
        while starts[above + 1] <= first:
            above += 1
        other = above
        while starts[other] < end:
            if values[other] == values[run]:
                one, two = _root(parents, run), _root(parents, other)
                parents[max(one, two)] = min(one, two)
            other += 1
    numbers, count = np.zeros(len(values), np.int32), 0
    for run in range(len(values)):
        if values[run]:
            root = _root(parents, run)
            count += root == run
            numbers[run] = count if root == run else numbers[root]
    return numbers
