"""Scores every second row and column, and the pixels between them only where the scores change."""

from collections.abc import Callable

import numpy as np

from hsb_core.arrays import Array
from hsb_core.execution.workers import map_threads
from hsb_core.imaging.filters import resample

_CHUNK = 2048
_STEEP = 0.1  # Of the probabilities' roots, so that the first sign of a thin line counts too.


def score_adaptively(score: Callable[[Array], Array], before: Array, is_wanted: Array) -> Array:
    """Classes x height x width probabilities: new ones where they are wanted, else as `before`.

    `score` gives pixels x classes for flat positions.
    """
    result, (height, width) = before.copy(), is_wanted.shape
    is_on_lattice = np.zeros_like(is_wanted)
    is_on_lattice[::2, ::2] = True
    _fill(result, score, is_wanted & is_on_lattice)
    coarse = result[:, ::2, ::2].copy()
    between = resample(coarse, np.arange(height) / 2, np.arange(width) / 2)
    np.copyto(result, between, where=is_wanted)
    is_steep = _steep_cells(coarse).repeat(2, 0).repeat(2, 1)[:height, :width]
    _fill(result, score, is_wanted & is_steep & ~is_on_lattice)
    return result


def _fill(result: Array, score: Callable[[Array], Array], is_chosen: Array) -> None:
    pixels = np.flatnonzero(is_chosen)
    chunks = [pixels[at : at + _CHUNK] for at in range(0, len(pixels), _CHUNK)]
    for chunk, probabilities in zip(chunks, map_threads(score, chunks)):
        for plane, values in zip(result.reshape(len(result), -1), probabilities.T):
            plane[chunk] = values


def _steep_cells(coarse: Array) -> Array:
    """For each point of the lattice, whether the cell to its lower right has unlike corners."""
    high = low = np.pad(np.sqrt(coarse), [(0, 0), (0, 1), (0, 1)], "edge")
    for first, second in ((np.s_[:, 1:], np.s_[:, :-1]), (np.s_[:, :, 1:], np.s_[:, :, :-1])):
        high, low = np.maximum(high[first], high[second]), np.minimum(low[first], low[second])
    return (high - low).max(0) > _STEEP
