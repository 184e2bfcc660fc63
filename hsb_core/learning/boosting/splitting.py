"""The one split search: weighted least squares on histograms, a level of a tree at a time."""

from typing import Any

import numpy as np
from llvmlite import ir
from numba import types
from numba.extending import intrinsic

from hsb_core.arrays import Array, State
from hsb_core.execution.kernels import kernel
from hsb_core.execution.workers import job_count, map_threads
from hsb_core.learning.boosting.binning import BINS
from hsb_core.learning.boosting.trees import NO_SPLIT, descend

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
    # One more row, of no weight, pads lists of rows to a multiple of four.
    cells = np.zeros((len(weights) + 1, LANES), np.float32)
    for lane, values in enumerate((weights, *gradients)):
        cells[:-1, lane] = values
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
    nodes = np.zeros(len(cells), np.uint8)
    rows = np.empty(len(cells) + 4, np.uint32)
    counted = np.zeros(2 * widest, np.bool_)
    groups = len(features) // _GROUP
    packed = np.empty((groups if depth > 1 else 1, len(cells)), np.uint64)
    shares = min(job_count(), groups)

    def search(share: int) -> None:
        for_share = (share * groups // shares * _GROUP, (share + 1) * groups // shares * _GROUP)
        _search_level(
            codes, packed, cells, nodes, rows[:count], counted, level, features, *for_share,
            min_weight, histograms, gains, cuts,
        )  # fmt: skip

    for level in range(depth):
        count = _rows_of_smaller_siblings(nodes[:-1], level, counted, rows)
        list(map_threads(search, range(shares)))
        _keep_best(gains, cuts, features, level, tree["feature"], tree["threshold"])
        if level + 1 < depth:
            descend(codes, tree["feature"], tree["threshold"], level, nodes[:-1])
    return tree


@intrinsic
def _add_row(_: Any, histograms: Any, base: Any, cells: Any, row: Any, codes: Any) -> Any:
    """Add a row's cell to one bin, given by a byte of `codes`, of each histogram from `base` on."""

    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
        def cell_at(position: int) -> Any:
            view = context.make_array(signature.args[position])(
                context, builder, arguments[position]
            )
            start = builder.bitcast(view.data, ir.VectorType(ir.FloatType(), LANES).as_pointer())
            return builder.gep(start, [arguments[position + 1]])

        first, cell, index = cell_at(0), builder.load(cell_at(2), align=4), arguments[1].type
        for member in range(_GROUP):
            code = builder.and_(builder.lshr(arguments[4], index(8 * member)), index(BINS - 1))
            target = builder.gep(builder.gep(first, [code]), [index(member * BINS)])
            builder.store(builder.fadd(builder.load(target, align=4), cell), target, align=4)

    return types.void(histograms, types.intp, cells, types.intp, types.uint64), emit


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
    while count % 4:
        rows[count] = len(nodes)
        count += 1
    return count


@kernel
def _search_level(
    codes: Array,
    packed: Array,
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
        own = packed[start // _GROUP] if len(packed) > 1 else np.empty(len(cells), np.uint64)
        if level == 0 or len(packed) == 1:
            _pack(codes, features[start : start + _GROUP], own)
        _fill(own, cells, nodes, max(half - 1, 0), rows, fresh)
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
def _pack(codes: Array, group: Array, packed: Array) -> None:
    a, b, c, d = codes[group[0]], codes[group[1]], codes[group[2]], codes[group[3]]
    e, f, g, h = codes[group[4]], codes[group[5]], codes[group[6]], codes[group[7]]
    halves = packed.view(np.uint32)
    for row in range(codes.shape[1]):
        halves[2 * row] = a[row] | b[row] << 8 | c[row] << 16 | d[row] << 24
        halves[2 * row + 1] = e[row] | f[row] << 8 | g[row] << 16 | h[row] << 24


@kernel
def _fill(
    packed: Array, cells: Array, nodes: Array, parent_bits: int, rows: Array, out: Array
) -> None:
    size = _GROUP * BINS
    # All loads come before the stores, which they would otherwise have to wait for.
    for at in range(0, len(rows), 4):
        a, b, c, d = rows[at], rows[at + 1], rows[at + 2], rows[at + 3]
        p, q, r, s = packed[a], packed[b], packed[c], packed[d]
        w, x, y, z = nodes[a], nodes[b], nodes[c], nodes[d]
        _add_row(out, (w & parent_bits) * size, cells, a, p)
        _add_row(out, (x & parent_bits) * size, cells, b, q)
        _add_row(out, (y & parent_bits) * size, cells, c, r)
        _add_row(out, (z & parent_bits) * size, cells, d, s)


@kernel
def _best_cut(histogram: Array, min_weight: float, running: Array) -> tuple[Any, int]:
    weight = first = second = third = np.float32(0)
    for at in range(BINS):
        weight += histogram[LANES * at]
        first += histogram[LANES * at + 1]
        second += histogram[LANES * at + 2]
        third += histogram[LANES * at + 3]
        running[0, at], running[1, at], running[2, at], running[3, at] = (
            weight,
            first,
            second,
            third,
        )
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
