"""Euclidean distances to the nearest of some pixels."""

import numpy as np

from hsb_core.arrays import Array
from hsb_core.execution.kernels import kernel


def nearest(values: Array, reach: int) -> tuple[Array, Array]:
    """For each pixel, the distance to the nearest value other than 0, and that value.

    Where none is nearer than `reach`, they are `reach` and 0. The time grows with the distances.
    """
    squares, found = _nearest(np.array(values, np.int32, order="C"), int(reach))
    return np.sqrt(squares, dtype=np.float32), found


@kernel
def _nearest(found: Array, reach: int) -> tuple[Array, Array]:
    height, width = found.shape
    gaps = np.empty((height, width), np.int32)
    for y in range(height):
        for x in range(width):
            gaps[y, x] = 0 if found[y, x] else reach
    for step in (1, -1):
        for y in range(1, height) if step == 1 else range(height - 2, -1, -1):
            here, before, own, theirs = gaps[y], gaps[y - step], found[y], found[y - step]
            for x in range(width):
                own[x] = theirs[x] if before[x] + 1 < here[x] else own[x]
                here[x] = min(here[x], before[x] + 1)
    squares, values = np.empty(width, np.int32), np.empty(width, np.int32)
    for y in range(height):
        for x in range(width):
            squares[x], values[x] = gaps[y, x] * gaps[y, x], found[y, x]
        for x in range(width):
            best, source, step = squares[x], x, 1
            while step * step < best:
                for other in (max(x - step, 0), min(x + step, width - 1)):
                    if squares[other] + step * step < best:
                        best, source = squares[other] + step * step, other
                step += 1
            gaps[y, x], found[y, x] = best, values[source]
    return gaps, found
