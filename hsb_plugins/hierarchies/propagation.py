"""Sum-product belief propagation, in logs, for edges that favour equal labels."""

import numpy as np

from hsb_core.toolkit import Array, kernel


def propagate(
    evidence: Array, first: Array, second: Array, strengths: Array, sweeps: int = 1
) -> Array:
    """Each node's log belief, up to a constant. An edge is worth e^J if its ends agree, else e^-J.

    A sweep sends messages along the edges in order, and then back. That is exact for a forest
    whose edges run from child to parent, lowest level first.
    """
    beliefs = np.array(evidence, np.float64, order="C")
    ends = np.array([first, second], np.int64)
    if ends.shape != (2, len(strengths)) or (
        ends.size and not 0 <= ends.min() <= ends.max() < len(beliefs)
    ):
        raise ValueError("every edge needs a strength and two nodes that exist")
    _sweep(beliefs, ends, np.array(strengths, np.float64), sweeps)
    return beliefs


@kernel
def _sweep(beliefs: Array, ends: Array, strengths: Array, sweeps: int) -> None:
    edges, classes = len(strengths), beliefs.shape[1]
    messages = np.zeros((2, edges, classes))
    cavity = np.empty(classes)
    for turn in range(2 * sweeps):
        way = turn % 2
        for step in range(edges):
            edge = edges - 1 - step if way else step
            source, target = ends[way, edge], ends[1 - way, edge]
            # A message leaves out what its recipient sent.
            peak, total = -np.inf, 0.0
            for label in range(classes):
                cavity[label] = beliefs[source, label] - messages[1 - way, edge, label]
                peak = max(peak, cavity[label])
            for label in range(classes):
                cavity[label] = np.exp(cavity[label] - peak)
                total += cavity[label]
            leak = np.exp(-2 * min(strengths[edge], 340.0))
            for label in range(classes):
                message = np.log((1 - leak) * cavity[label] / total + leak)
                beliefs[target, label] += message - messages[way, edge, label]
                messages[way, edge, label] = message


def chi_squared(features: Array, first: Array, second: Array) -> Array:
    """Thesis Eq. 5.4 between pairs of rows; 0/0 is 0."""
    a, b = features[first], features[second]
    return (np.square(a - b) / (np.abs(a) + np.abs(b) + np.float32(1e-30))).sum(1)
