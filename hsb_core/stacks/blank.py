"""Finds the parts of a tile that hold nothing, such as bare glass or the space around a map."""

from functools import reduce
from typing import NamedTuple

import numpy as np

from hsb_core.arrays import Array
from hsb_core.imaging.places import Place

_CELL, _BIN, _MARGIN = 128, 4, 16
# Shares of the model's range of intensities that noise may span: in pixels, and in bins of them.
_NOISE, _BINNED_NOISE = 0.12, 0.025


class Blank(NamedTuple):
    sample: Place
    """The least even of the blank cells."""
    rest: Place | None
    """Around all that is not blank, with a margin."""


def find_blank(pixels: Array, span: float) -> Blank | None:
    """`span` is the model's range of intensities, in the units of the pixels."""
    if pixels.dtype.kind == "f":
        pixels = np.nan_to_num(pixels)
    low, high = _extremes(pixels, _CELL)
    is_blank, bins = (high - low).max(2) <= _NOISE * span, None
    if (high - low)[is_blank].any():
        low, high = _extremes(bins := _binned(pixels), _CELL // _BIN)
        is_blank &= (high - low).max(2) <= _BINNED_NOISE * span
    if not is_blank.any():
        return None
    # The inside of a large object may be even too, but at another level.
    middles, leeway = (low + high) / 2, _BINNED_NOISE * span / 2
    usual = np.sort(middles[is_blank], axis=0)[np.count_nonzero(is_blank) // 2]
    is_blank &= (np.abs(middles - usual) <= leeway).all(2)
    if not is_blank.any():
        return None
    cell = np.unravel_index(np.where(is_blank, (high - low).max(2), -1).argmax(), is_blank.shape)
    rows, columns = (slice(at * _CELL, (at + 1) * _CELL) for at in map(int, cell))
    if is_blank.all():
        return Blank((rows, columns), None)
    # Filters measure contrast against the whole of what they are given, so little blank is kept.
    is_other = (np.abs((_binned(pixels) if bins is None else bins) - usual) > leeway).any(2)
    is_other &= ~is_blank.repeat(_CELL // _BIN, 0).repeat(_CELL // _BIN, 1)[
        : len(is_other), : is_other.shape[1]
    ]
    rest = bounds(is_other, _BIN, _MARGIN) if is_other.any() else bounds(~is_blank, _CELL, _MARGIN)
    return Blank((rows, columns), rest)


def is_noise(pixels: Array) -> bool:
    """Whether bins of its pixels vary no more than bins of unrelated values would."""
    bins, spread = _binned(pixels), pixels.std((0, 1), np.float64)
    return bool(
        (np.abs(bins - bins.mean((0, 1))) <= 5 * spread / _BIN).all()
        and (bins.std((0, 1)) <= 1.25 * spread / _BIN).all()
    )


def condensed(found: Array) -> Array:
    """One pixel, if that stands for all of the last two axes; otherwise the array itself.

    A blank area's probabilities are one pixel, broadcast, and so have no strides along those.
    """
    return found if any(found.strides[-2:]) else found[..., :1, :1]


def bounds(marked: Array, side: int = 1, margin: int = 0) -> Place:
    """Around the marked cells, each of which is `side` pixels long."""
    places = (np.flatnonzero(marked.any(axis)) for axis in (1, 0))
    rows, columns = (
        slice(max(at[0] * side - margin, 0), (at[-1] + 1) * side + margin) for at in places
    )
    return rows, columns


def measured(pixels: Array, missing: Array) -> tuple[Place, Array]:
    """The part that has data. Gaps within it take its usual value, so that they show no edge."""
    place = bounds(~missing)
    pixels, missing = pixels[place], missing[place]
    if missing.any():
        known = pixels[~missing]
        usual = np.median(known[:: len(known) // 10_000 + 1], axis=0).astype(pixels.dtype)
        pixels = np.where(missing[..., None], usual, pixels)
    return place, pixels


def _extremes(values: Array, side: int) -> tuple[Array, Array]:
    low, high = (_by_cell(how, values, side).astype(np.float64) for how in (np.minimum, np.maximum))
    return low, high


def _binned(pixels: Array) -> Array:
    rows, columns = (-size % _BIN for size in pixels.shape[:2])
    padded = np.pad(pixels, [(0, rows), (0, columns), (0, 0)], "reflect")
    bands = padded.reshape(-1, _BIN, *padded.shape[1:]).sum(1, np.float32)
    return reduce(np.add, (bands[:, at::_BIN] for at in range(_BIN))) / _BIN**2


def _by_cell(how: np.ufunc, values: Array, side: int) -> Array:
    bands = np.array([how.reduce(values[top : top + side]) for top in range(0, len(values), side)])
    return how.reduceat(bands, np.arange(0, values.shape[1], side), axis=1)
