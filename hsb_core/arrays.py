"""Array types and helpers that every layer shares."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

Array = NDArray[Any]
State = dict[str, Array]
"""What one component has learned."""


def read_only(array: Array) -> Array:
    view = array.view()
    view.setflags(write=False)
    return view


def softmax(scores: Array, axis: int = -1) -> Array:
    if axis == -1 and scores.ndim == 2:  # numpy reduces short rows slowly.
        return np.ascontiguousarray(softmax(np.ascontiguousarray(scores.T), axis=0).T)
    odds = np.exp(scores - scores.max(axis, keepdims=True))
    odds /= odds.sum(axis, keepdims=True)
    return odds


def safe_log(probabilities: Array) -> Array:
    return np.log(np.maximum(probabilities, 1e-30))


def normalised(counts: Array) -> Array:
    """Rows scaled to sum to one; empty rows stay zero."""
    return counts / np.maximum(counts.sum(-1, keepdims=True), 1e-30)


def principal_axes(points: Array, count: int) -> Array:
    """Columns x at most `count`: nearly the axes that keep most of the rows' spread."""
    centred = points - points.mean(0)
    axes: Array = np.random.default_rng(0).standard_normal((points.shape[1], count), np.float32)
    for _ in range(3):  # Subspace iteration: a full decomposition of long rows takes seconds.
        axes = np.linalg.qr(centred.T @ (centred @ axes))[0]
    return axes


def evenly(count: int, most: int) -> Array:
    """At most `most` indices, spread evenly over `range(count)`."""
    kept = min(count, most)
    return np.arange(kept) * count // max(kept, 1)
