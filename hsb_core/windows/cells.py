"""Pools channels in square cells, whose sides need not be whole pixels."""

from typing import NamedTuple

import numpy as np

from hsb_core.arrays import Array
from hsb_core.execution.kernels import kernel


class Grid(NamedTuple):
    """Cells laid over an image. The corner and the side are in pixels."""

    top: float
    left: float
    side: float
    rows: int
    columns: int


def cell_middles(planes: Array, grid: Grid) -> Array:
    """Planes x rows x columns: the pixel in the middle of each cell."""
    rows, columns = (
        (start + (np.arange(count) + 0.5) * grid.side).astype(int)
        for start, count in ((grid.top, grid.rows), (grid.left, grid.columns))
    )
    return planes.take(rows, 1, mode="clip").take(columns, 2, mode="clip")


def cell_means(planes: Array, grid: Grid) -> Array:
    """Planes x rows x columns. A pixel counts by how much of it lies in the cell."""
    out = np.empty((len(planes), grid.rows, grid.columns), np.float32)
    _means(planes, float(grid.top), float(grid.left), float(grid.side), out)
    return out


@kernel
def _shares(start: float, side: float, count: int, size: int) -> tuple[Array, Array]:
    """Along one axis: each cell's first pixel, and the weights of that and the next ones."""
    taps = 3 * int(np.ceil((np.ceil(side) + 1) / 3))
    firsts, weights = np.empty(count, np.uint32), np.zeros((taps, count), np.float32)
    for cell in range(count):
        low = min(max(start + cell * side, 0), size - 1)
        high, firsts[cell] = min(low + side, size), int(low)
        for tap in range(taps):
            pixel = int(low) + tap
            weights[tap, cell] = max(min(pixel + 1, high) - max(pixel, low), 0) / (high - low)
    return firsts, weights


@kernel
def _means(planes: Array, top: float, left: float, side: float, out: Array) -> None:
    """Three pixels a pass, down and then across. Spare weights are zero."""
    count, height, width = planes.shape
    rows, down = _shares(top, side, out.shape[1], height)
    columns, across = _shares(left, side, out.shape[2], width)
    sums, zero, last = np.zeros(width + len(across), np.float32), np.float32(0), height - 1
    for plane in range(count):
        source = planes[plane]
        for row in range(len(rows)):
            for tap in range(0, len(down), 3):
                y = np.int64(rows[row]) + tap
                a, b, c = source[min(y, last)], source[min(y + 1, last)], source[min(y + 2, last)]
                p, q, r = down[tap, row], down[tap + 1, row], down[tap + 2, row]
                for x in range(width):
                    sums[x] = (sums[x] if tap else zero) + p * a[x] + q * b[x] + r * c[x]
            means = out[plane, row]
            for tap in range(0, len(across), 3):
                a, b, c = sums[tap:], sums[tap + 1 :], sums[tap + 2 :]
                u, v, w = across[tap], across[tap + 1], across[tap + 2]
                for at in range(len(means)):
                    x = columns[at]
                    total = means[at] if tap else zero
                    means[at] = total + u[at] * a[x] + v[at] * b[x] + w[at] * c[x]
