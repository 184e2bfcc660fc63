"""A soft cascade of trees on sums over rectangles, scanned over integral images.

Rows of windows are scanned as one long row, and the places that wrap around are cut off after.
"""

import numpy as np

from hsb_core.toolkit import Array, State, kernel

_BLOCK = 1024
_VECTOR_GAIN = 8  # Tests of neighbouring windows that take as long as one of a scattered window.

_Trees = tuple[Array, Array, Array, Array, Array]
"""Each test's flat corners and threshold; each leaf's vote; and for each tree, the score below
which a window is dropped there, and the score that it then gets."""


def scan_cascade(
    integrals: Array, window: tuple[int, int], state: State, depth: int, reject: float
) -> Array:
    """Each window's summed votes. One that falls below `-reject`, or below a tree's own floor,
    is dropped, and ranks by how soon it fell.
    """
    channel, rectangle = (
        np.array(state[key], np.int32, order="C") for key in ("channel", "rectangle")
    )
    threshold, votes = (
        np.array(state[key], np.float32, order="C") for key in ("threshold", "votes")
    )
    nodes = (len(votes), 2**depth - 1)
    shapes = (channel.shape, rectangle.shape, threshold.shape, votes.shape)
    if shapes != (nodes, (*nodes, 4), nodes, (len(votes), 2**depth)):
        raise ValueError("the trees' arrays do not match")
    rows, columns = integrals.shape[1] - window[0], integrals.shape[2] - window[1]
    corners = np.empty((*nodes, 4), np.uint32)
    if min(rows, columns) < 1 or not _locate(channel, rectangle, window, integrals.shape, corners):
        raise ValueError("a tree reads outside its window")
    lateness = np.log1p(np.arange(len(votes))) / np.log1p(len(votes))
    least = np.float32(-reject)
    floors = np.maximum(np.broadcast_to(state.get("floors", least), len(votes)), least, dtype="f")
    trees = corners, threshold, votes, floors, (least * (2 - lateness)).astype(np.float32)
    scores = np.zeros((rows, integrals.shape[2]), np.float32)
    scores[:, columns:] = -np.inf
    _scan(integrals.reshape(-1), trees, depth, least, scores.reshape(-1)[: -window[1]])
    return scores[:, :columns]


@kernel
def _locate(
    channel: Array, rectangle: Array, window: tuple[int, int], shape: tuple[int, ...], out: Array
) -> bool:
    count, height, width = shape
    for tree in range(len(out)):
        for node in range(out.shape[1]):
            plane = channel[tree, node]
            for corner in range(4):
                y = rectangle[tree, node, corner & 2]
                x = rectangle[tree, node, 1 + 2 * (corner & 1)]
                if not (0 <= y <= window[0] and 0 <= x <= window[1] and 0 <= plane < count):
                    return False
                out[tree, node, corner] = (plane * height + y) * width + x
    return True


@kernel
def _scan(integrals: Array, trees: _Trees, depth: int, least: float, scores: Array) -> None:
    for first in range(0, len(scores), _BLOCK):
        sums, totals = integrals[first:], scores[first : first + _BLOCK]
        done = _side_by_side(sums, trees, depth, least, totals)
        _survivors(sums, trees, done, depth, least, totals)


@kernel
def _side_by_side(sums: Array, trees: _Trees, depth: int, least: float, totals: Array) -> int:
    """Put every test to every window, which vectorises, while many survive. Count the trees."""
    corners, threshold, votes, floors, dropped = trees
    leaves, gains = np.empty(len(totals), np.int32), np.empty(len(totals), np.float32)
    living = len(totals)
    for tree in range(len(votes)):
        if _VECTOR_GAIN * depth * living < corners.shape[1] * len(totals):
            return tree
        for at in range(len(totals)):
            leaves[at], gains[at] = 0, 0
        for level in range(depth):
            for node in range(1 << level):
                test = (1 << level) - 1 + node
                own, cut = corners[tree, test], threshold[tree, test]
                a, b, c, d = sums[own[0] :], sums[own[1] :], sums[own[2] :], sums[own[3] :]
                here, step = np.int32(node), np.int32(1 << level)
                for at in range(len(totals)):
                    passes = (a[at] - b[at]) + (d[at] - c[at]) > cut
                    leaves[at] += step * np.int32(passes & (leaves[at] == here))
        for leaf in range(1 << depth):
            vote, here = votes[tree, leaf], np.int32(leaf)
            for at in range(len(totals)):
                gains[at] += vote * np.float32(leaves[at] == here)
        living, floor, low = 0, floors[tree], dropped[tree]
        for at in range(len(totals)):
            before, after = totals[at], totals[at] + gains[at]
            gains[at] = (after if after >= floor else low) if before >= least else before
        for at in range(len(totals)):
            totals[at] = gains[at]
            living += totals[at] >= least
    return len(votes)


@kernel
def _survivors(
    sums: Array, trees: _Trees, done: int, depth: int, least: float, totals: Array
) -> None:
    """The remaining trees, one by one over a list of windows, so that no branch depends on data."""
    corners, threshold, votes, floors, dropped = trees
    alive, gains = np.empty(len(totals), np.uint32), np.empty(len(totals), np.float32)
    kept = np.uint64(0)
    for at in range(len(totals)):
        alive[kept] = at
        kept += np.uint64(totals[at] >= least)
    for tree in range(done, len(votes)):
        living, kept = np.int64(kept), np.uint64(0)
        if not living:
            return
        for at in range(living):
            place, leaf = alive[at], np.uint64(0)
            for level in range(depth):
                test = np.uint64((1 << level) - 1) + leaf
                total = sums[place + corners[tree, test, 0]] - sums[place + corners[tree, test, 1]]
                total += sums[place + corners[tree, test, 3]] - sums[place + corners[tree, test, 2]]
                leaf += np.uint64(total > threshold[tree, test]) << np.uint64(level)
            gains[at] = votes[tree, leaf]
        for at in range(living):
            place = alive[at]
            score = totals[place] + gains[at]
            totals[place] = score if score >= floors[tree] else dropped[tree]
            alive[kept] = place
            kept += np.uint64(score >= floors[tree])
