"""Finds the parts of a tile that hold nothing, such as bare glass or the space around a map."""

from typing import NamedTuple

import numpy as np

from hsb_core.arrays import Array

_CELL, _BIN = 128, 4
# Shares of the model's range of intensities that noise may span: in pixels, and in bins of them.
_NOISE, _BINNED_NOISE = 0.12, 0.025

Place = tuple[slice, slice]


class Blank(NamedTuple):
    sample: Place
    """The least even of the blank cells. If the model finds nothing in it, the others pass too."""
    rest: Place | None
    """Around all that is not blank, with a margin."""


def find_blank(pixels: Array, span: float) -> Blank | None:
    """`span` is the model's range of intensities, in the units of the pixels."""
    if pixels.dtype.kind == "f":
        pixels = np.nan_to_num(pixels)
    low, high = (
        _by_cell(how, pixels, _CELL).astype(np.float64) for how in (np.minimum, np.maximum)
    )
    ranges = (high - low).max(2)
    is_blank = ranges <= _NOISE * span
    if not is_blank.any():
        return None
    if ranges[is_blank].any():
        rows, columns = (-size % _BIN for size in pixels.shape[:2])
        padded = np.pad(pixels, [(0, rows), (0, columns), (0, 0)], "edge").astype(np.float32)
        binned = _by_cell(np.add, padded, _BIN) / _BIN**2
        low, high = (_by_cell(how, binned, _CELL // _BIN) for how in (np.minimum, np.maximum))
        ranges = (high - low).max(2)
        is_blank &= ranges <= _BINNED_NOISE * span
        if not is_blank.any():
            return None
    # The inside of a large object may be even too, but at another level.
    usual = np.sort(low[is_blank], axis=0)[np.count_nonzero(is_blank) // 2]
    is_blank &= (np.abs(low - usual) <= _BINNED_NOISE * span / 2).all(2)
    if not is_blank.any():
        return None
    cell = np.unravel_index(np.where(is_blank, ranges, -1).argmax(), ranges.shape)
    sample = _around(np.array(cell[:1]), 0), _around(np.array(cell[1:]), 0)
    if is_blank.all():
        return Blank(sample, None)
    down, across = np.nonzero(~is_blank)
    return Blank(sample, (_around(down, 1), _around(across, 1)))


def _by_cell(how: np.ufunc, values: Array, side: int) -> Array:
    bands = np.array([how.reduce(values[top : top + side]) for top in range(0, len(values), side)])
    return how.reduceat(bands, np.arange(0, values.shape[1], side), axis=1)


def _around(cells: Array, margin: int) -> slice:
    return slice(max(int(cells.min()) - margin, 0) * _CELL, (int(cells.max()) + 1 + margin) * _CELL)
