"""Full binary trees as two flat arrays, and how rows find their leaves.

At depth d a row is at node n < 2**d, whose test is at position 2**d - 1 + n. If the row's code
exceeds the threshold it moves to node n + 2**d, and otherwise stays at n.
"""

import numpy as np

from hsb_core.arrays import Array, State
from hsb_core.execution.kernels import kernel
from hsb_core.plugins.protocols import Splits

NO_SPLIT = 255


def tree_leaves(codes: Array, trees: State) -> Array:
    """The leaf of each row (trees x rows), for one tree or a stack of them."""
    feature = np.array(trees["feature"], np.int32, copy=None, order="C", ndmin=2)
    threshold = np.array(trees["threshold"], np.uint8, copy=None, order="C", ndmin=2)
    if feature.shape != threshold.shape or feature.ndim != 2 or feature.shape[1] > 255:
        raise ValueError("the trees' arrays do not match")
    leaves = np.zeros((len(feature), codes.shape[1]), np.uint8)
    depth = (feature.shape[1] + 1).bit_length() - 1
    if not _walk(np.ascontiguousarray(codes, np.uint8), feature, threshold, depth, leaves):
        raise ValueError("a tree reads a feature that does not exist")
    return leaves


def prune_edges(edges: Array, trees: State) -> tuple[Array, State]:
    """Only the edges that these trees test, so that binning is quick, and the renumbered trees."""
    used = np.zeros((len(edges), NO_SPLIT + 1), bool)
    used[trees["feature"], trees["threshold"]] = True
    ranks = used.cumsum(1) - 1
    ranks[:, NO_SPLIT] = NO_SPLIT
    thresholds = ranks[trees["feature"], trees["threshold"]].astype(np.uint8)
    kept = np.sort(np.where(used[:, : edges.shape[1]], edges, np.inf), axis=1)
    return kept, trees | {"threshold": thresholds}


def tree_splits(edges: Array, trees: State, votes: Array) -> Splits:
    """The tests of a stack of trees with rounds x classes x leaves of votes, the roots first."""
    node, tree = np.nonzero(trees["threshold"].T != NO_SPLIT)
    feature, cut = trees["feature"][tree, node], trees["threshold"][tree, node]
    gains = []
    for level in range(votes.shape[2].bit_length() - 1):
        sides = votes.reshape(*votes.shape[:2], -1, 2, 2**level).mean(2)
        gains.append(sides[:, :, 1] - sides[:, :, 0])
    return Splits(feature, edges[feature, cut], np.concatenate(gains, 2)[tree, :, node] / 2)


@kernel
def _walk(codes: Array, feature: Array, threshold: Array, depth: int, leaves: Array) -> bool:
    for tree in range(len(feature)):
        for node in range(feature.shape[1]):
            if not 0 <= feature[tree, node] < len(codes):
                return False
        for level in range(depth):
            descend(codes, feature[tree], threshold[tree], level, leaves[tree])
    return True


@kernel
def descend(codes: Array, feature: Array, threshold: Array, level: int, nodes: Array) -> None:
    """Move every row one level down. A vector pass per node beats following each row."""
    for node in range(1 << level):
        at = (1 << level) - 1 + node
        cut = threshold[at]
        if cut == NO_SPLIT:
            continue
        column, here, right = codes[feature[at]], np.uint8(node), np.uint8(node + (1 << level))
        for row in range(len(nodes)):
            step = right if (nodes[row] == here) & (column[row] > cut) else np.uint8(0)
            nodes[row] = nodes[row] | step
