"""The one split search: weighted least squares on histograms, a level of a tree at a time."""

from typing import Any

import numpy as np
from llvmlite import ir
from numba import types
from numba.extending import intrinsic

from hsb_core.arrays import Array, State
from hsb_core.boosting.binning import BINS
from hsb_core.boosting.trees import NO_SPLIT, descend
from hsb_core.execution.kernels import kernel
from hsb_core.execution.workers import job_count, map_threads

LANES = 4
"""A histogram cell holds a weight and three gradients, and is updated in one vector addition."""
_GROUP = 8  # Features filled side by side, so that rows in the same bin do not wait on each other.


def grow_tree(
    codes: Array,
    gradients: Array,
    weights: Array,
    random: np.random.Generator,
    depth: int = 1,
    feature_share: float = 1.0,
    min_weight: float = 0.0,
) -> State:
    """The `feature` and `threshold` of each node of a full tree that all classes share.

    Beyond three classes, splits are scored on a random projection of the gradients.
    """
    codes = np.ascontiguousarray(codes, np.uint8)
    if not codes.shape[1] == gradients.shape[1] == len(weights) or not 1 <= depth <= 8:
        raise ValueError("codes, gradients and weights need the same rows, and depth is 1 to 8")
    if len(gradients) >= LANES:
        gradients = random.standard_normal((LANES - 1, len(gradients)), np.float32) @ gradients
    cells = np.zeros((len(weights), LANES), np.float32)
    for lane, values in enumerate((weights, *gradients)):
        cells[:, lane] = values
    chosen = max(round(feature_share * len(codes)), min(len(codes), 2 * _GROUP))
    features = np.sort(random.permutation(len(codes))[:chosen])
    features = np.resize(features, -(-chosen // _GROUP) * _GROUP)

    widest = 2 ** (depth - 1)
    histograms = np.empty((len(features), widest, BINS * LANES), np.float32)
    gains = np.empty((len(features), widest), np.float32)
    cuts = np.empty((len(features), widest), np.uint8)
    tree = {
        "feature": np.zeros(2**depth - 1, np.int32),
        "threshold": np.full(2**depth - 1, NO_SPLIT, np.uint8),
    }
    nodes = np.zeros(len(weights), np.uint8)
    rows = np.empty(len(weights) + 1, np.uint32)
    counted = np.zeros(2 * widest, np.bool_)
    groups = len(features) // _GROUP
    shares = min(job_count(), groups)

    def search(share: int) -> None:
        for_share = (share * groups // shares * _GROUP, (share + 1) * groups // shares * _GROUP)
        _search_level(
            codes, cells, nodes, rows[:count], counted, level, features, *for_share,
            min_weight, histograms, gains, cuts,
        )  # fmt: skip

    for level in range(depth):
        count = _rows_of_smaller_siblings(nodes, level, counted, rows)
        list(map_threads(search, range(shares)))
        _keep_best(gains, cuts, features, level, tree["feature"], tree["threshold"])
        if level + 1 < depth:
            descend(codes, tree["feature"], tree["threshold"], level, nodes)
    return tree


@intrinsic
def _add_cell(_: Any, target: Any, at: Any, source: Any, row: Any) -> Any:
    """Add the `row`-th cell of `source` to the `at`-th cell of `target`."""

    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
        vector = ir.VectorType(ir.FloatType(), LANES)

        def address(position: int) -> Any:
            array = context.make_array(signature.args[position])(
                context, builder, arguments[position]
            )
            start = builder.bitcast(array.data, vector.as_pointer())
            return builder.gep(start, [arguments[position + 1]])

        total = builder.fadd(builder.load(address(0), align=4), builder.load(address(2), align=4))
        builder.store(total, address(0), align=4)

    return types.void(target, types.intp, source, types.intp), emit


@kernel
def _rows_of_smaller_siblings(nodes: Array, level: int, counted: Array, rows: Array) -> int:
    """Only the smaller of two siblings is counted; the other is their parent less that one."""
    half = (1 << level) >> 1
    counted[0] = True
    if half:
        sizes = np.zeros((4, 2 * half), np.int32)
        for row in range(len(nodes)):
            sizes[row & 3, nodes[row]] += 1
        for left in range(half):
            surplus = 0
            for copy in range(4):
                surplus += sizes[copy, left] - sizes[copy, left + half]
            counted[left] = surplus < 0
            counted[left + half] = surplus >= 0
    count = 0
    for row in range(len(nodes)):
        rows[count] = row
        count += counted[nodes[row]]
    return count


@kernel
def _search_level(
    codes: Array,
    cells: Array,
    nodes: Array,
    rows: Array,
    counted: Array,
    level: int,
    features: Array,
    first: int,
    last: int,
    min_weight: float,
    histograms: Array,
    gains: Array,
    cuts: Array,
) -> None:
    half = (1 << level) >> 1
    fresh = np.empty((max(half, 1), _GROUP, BINS * LANES), np.float32)
    running = np.empty((LANES + 1, BINS), np.float32)
    for start in range(first, last, _GROUP):
        fresh[:] = 0
        _fill(codes, features[start : start + _GROUP], cells, nodes, max(half - 1, 0), rows, fresh)
        for feature in range(start, start + _GROUP):
            for parent in range(len(fresh)):
                small, whole = fresh[parent, feature - start], histograms[feature, parent]
                right = histograms[feature, parent + half]
                if half and counted[parent]:
                    for at in range(BINS * LANES):
                        right[at] = whole[at] - small[at]
                        whole[at] = small[at]
                else:
                    for at in range(BINS * LANES):
                        whole[at] -= small[at]
                        right[at] = small[at]
            for node in range(1 << level):
                gain, cut = _best_cut(histograms[feature, node], np.float32(min_weight), running)
                gains[feature, node], cuts[feature, node] = gain, cut


@kernel
def _fill(
    codes: Array, group: Array, cells: Array, nodes: Array, parent_bits: int, rows: Array, out: Array
) -> None:
    columns = (
        codes[group[0]], codes[group[1]], codes[group[2]], codes[group[3]],
        codes[group[4]], codes[group[5]], codes[group[6]], codes[group[7]],
    )  # fmt: skip
    for at in range(len(rows)):
        row = rows[at]
        base = (nodes[row] & parent_bits) * (_GROUP * BINS)
        _add_cell(out, base + (columns[0][row] & (BINS - 1)), cells, row)
        _add_cell(out, base + BINS + (columns[1][row] & (BINS - 1)), cells, row)
        _add_cell(out, base + 2 * BINS + (columns[2][row] & (BINS - 1)), cells, row)
        _add_cell(out, base + 3 * BINS + (columns[3][row] & (BINS - 1)), cells, row)
        _add_cell(out, base + 4 * BINS + (columns[4][row] & (BINS - 1)), cells, row)
        _add_cell(out, base + 5 * BINS + (columns[5][row] & (BINS - 1)), cells, row)
        _add_cell(out, base + 6 * BINS + (columns[6][row] & (BINS - 1)), cells, row)
        _add_cell(out, base + 7 * BINS + (columns[7][row] & (BINS - 1)), cells, row)


@kernel
def _best_cut(histogram: Array, min_weight: float, running: Array) -> tuple[float, int]:
    weight = first = second = third = np.float32(0)
    for at in range(BINS):
        weight += histogram[LANES * at]
        first += histogram[LANES * at + 1]
        second += histogram[LANES * at + 2]
        third += histogram[LANES * at + 3]
        running[0, at], running[1, at], running[2, at], running[3, at] = weight, first, second, third
    # Subtracted histograms leave rounding dust, which must not pass for rows.
    least = max(np.float32(min_weight), weight * np.float32(1e-5), np.float32(1e-20))
    if weight < 2 * least:
        return 0.0, NO_SPLIT
    unsplit = (first * first + second * second + third * third) / weight
    for at in range(BINS):
        left, a, b, c = running[0, at], running[1, at], running[2, at], running[3, at]
        d, e, f, right = first - a, second - b, third - c, weight - left
        gain = (a * a + b * b + c * c) / left + (d * d + e * e + f * f) / right - unsplit
        running[LANES, at] = gain if (left >= least) & (right >= least) else np.float32(0)
    best, cut = np.float32(0), NO_SPLIT
    for at in range(BINS):
        if running[LANES, at] > best:
            best, cut = running[LANES, at], at
    return best, cut


@kernel
def _keep_best(
    gains: Array, cuts: Array, features: Array, level: int, feature: Array, threshold: Array
) -> None:
    for node in range(1 << level):
        best = 0
        for candidate in range(len(features)):
            if gains[candidate, node] > gains[best, node]:
                best = candidate
        feature[(1 << level) - 1 + node] = features[best]
        threshold[(1 << level) - 1 + node] = cuts[best, node]
