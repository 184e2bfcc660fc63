"""Features become bytes once, so that every later split search is a histogram."""

import numpy as np

from hsb_core.arrays import Array, evenly
from hsb_core.execution.kernels import kernel
from hsb_core.execution.workers import map_threads

BINS = 64
_SAMPLE = 4096
_CHUNK = 512
_COLUMNS = 48  # A sample of this many stays in the cache while it is turned.


def fit_edges(rows: Array, bins: int = BINS) -> Array:
    """Quantile edges for rows x features: features x (bins - 1), padded with infinity."""
    some, edges = evenly(len(rows), _SAMPLE), np.full((rows.shape[1], bins - 1), np.inf, np.float32)

    def place(start: int) -> None:
        columns = slice(start, start + _COLUMNS)
        sample = np.array(rows[some, columns].T, np.float32, order="C")
        sample.sort(axis=1)
        _place_edges(sample, edges[columns])

    list(map_threads(place, range(0, len(edges), _COLUMNS)))
    return edges


@kernel
def _place_edges(ordered: Array, edges: Array) -> None:
    count = ordered.shape[1]
    for feature in range(len(ordered)):
        values = ordered[feature]
        start = 0
        for edge in range(edges.shape[1]):
            # Sharing out only what is left keeps a common value, such as zero, to one bin.
            stop = start + max(1, (count - start) // (edges.shape[1] + 1 - edge))
            while stop < count and values[stop] == values[stop - 1]:
                stop += 1
            if stop >= count:
                break
            middle = np.float32(0.5 * values[stop - 1] + 0.5 * values[stop])
            edges[feature, edge] = middle if middle < values[stop] else values[stop - 1]
            start = stop


def to_codes(rows: Array, edges: Array) -> Array:
    """How many of its feature's edges lie below each value: features x rows, as bytes."""
    if edges.ndim != 2 or rows.ndim != 2 or rows.shape[1] != len(edges) or edges.shape[1] > 255:
        raise ValueError(f"rows of shape {rows.shape} do not suit edges of shape {edges.shape}")
    rows = np.asarray(rows, np.float32)
    edges = np.ascontiguousarray(edges, np.float32)
    codes = np.empty(rows.shape[::-1], np.uint8)
    step = max(_CHUNK, 2**21 // max(len(edges), 1))

    def fill(start: int) -> None:
        _count_edges(rows, edges, start, min(start + step, len(rows)), codes)

    list(map_threads(fill, range(0, len(rows), step)))
    return codes


@kernel
def _count_edges(rows: Array, edges: Array, first: int, last: int, codes: Array) -> None:
    values = np.empty(_CHUNK, np.float32)
    below = np.empty(_CHUNK, np.float32)
    one, zero = np.float32(1), np.float32(0)
    for start in range(first, last, _CHUNK):
        count = min(_CHUNK, last - start)
        for feature in range(len(edges)):
            if not edges.shape[1] or edges[feature, 0] == np.inf:
                codes[feature, start : start + count] = 0
                continue
            column = rows[start : start + count, feature]
            for row in range(count):
                values[row] = column[row]
                below[row] = 0
            own = edges[feature]
            # Comparing with every edge vectorises, and so beats a binary search.
            for at in range(0, len(own), 3):
                low = own[at]
                if low == np.inf:
                    break
                middle = own[at + 1] if at + 1 < len(own) else np.float32(np.inf)
                high = own[at + 2] if at + 2 < len(own) else np.float32(np.inf)
                for row in range(count):
                    value = values[row]
                    below[row] += (
                        (one if value > low else zero)
                        + (one if value > middle else zero)
                        + (one if value > high else zero)
                    )
            out = codes[feature, start : start + count]
            for row in range(count):
                out[row] = np.int32(below[row])
