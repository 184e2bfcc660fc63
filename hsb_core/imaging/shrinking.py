"""Lanczos shrinking, as Pillow does it to float planes, but of all channels at once."""

from collections.abc import Callable
from functools import lru_cache

import numpy as np
from PIL import Image

from hsb_core.arrays import Array, read_only
from hsb_core.execution.kernels import kernel
from hsb_core.execution.workers import map_threads

_LOBES = 3
_BAND_PIXELS = 2**18

_Taps = tuple[Array, Array]
"""For each new row: the old rows that it mixes, and their weights."""


def scaled_shape(shape: tuple[int, ...], factor: float) -> tuple[int, int]:
    return max(1, round(shape[0] * factor)), max(1, round(shape[1] * factor))


def shrink_image(
    image: Array, shape: tuple[int, int], convert: Callable[[Array], Array] = np.asarray
) -> Array:
    """The image at `shape`, once `convert` has made it float32 from 0 to 1.

    A large one is converted band by band, and first averaged in blocks.
    """
    height, width = image.shape[:2]
    if (height, width) == shape:
        return convert(image)
    block = max(1, min(height // shape[0], width // shape[1]) // 2)
    step = block * max(1, _BAND_PIXELS // (block * width))

    def averaged(top: int) -> Array:
        band = convert(image[top : top + step])
        return _mixed(band, _box(len(band), block), _box(width, block))

    if block == 1:
        large = convert(image)
    else:
        large = np.concatenate([*map_threads(averaged, range(0, height, step))])
    small = _mixed(large, _lanczos(height, block, shape[0]), _lanczos(width, block, shape[1]))
    return small.clip(0, 1, out=small)


def shrink_labels(labels: Array, shape: tuple[int, ...]) -> Array:
    """A map of whole numbers at another size, larger too: each pixel takes the nearest one."""
    if labels.shape == shape:
        return labels
    return np.asarray(
        Image.fromarray(labels).resize((shape[1], shape[0]), Image.Resampling.NEAREST)
    )


@lru_cache(64)
def _box(size: int, block: int) -> _Taps:
    rows = np.arange(0, size, block)[:, None] + np.arange(block)
    return _taps(rows, rows < size)


@lru_cache(256)
def _lanczos(size: int, block: int, new: int) -> _Taps:
    """For `size` rows that have been averaged in blocks."""
    scale = size / block / new
    centres, stretch = (np.arange(new)[:, None] + 0.5) * scale - 0.5, max(scale, 1)
    rows = np.ceil(centres - _LOBES * stretch) + np.arange(int(2 * _LOBES * stretch) + 1)
    gaps = (rows - centres) / stretch
    inside = (np.abs(gaps) < _LOBES) & (rows >= 0) & (rows < size / block)
    return _taps(rows, inside * np.sinc(gaps) * np.sinc(gaps / _LOBES))


def _taps(rows: Array, weights: Array) -> _Taps:
    """Padded to a multiple of four taps. Those without weight read the first row."""
    taps = np.zeros((2, len(rows), -(-rows.shape[1] // 4) * 4))
    taps[:, :, : rows.shape[1]] = rows * (weights != 0), weights / weights.sum(1, keepdims=True)
    return taps[0].astype(np.uint32), taps[1].astype(np.float32)


def _mixed(image: Array, down: _Taps, across: _Taps) -> Array:
    """Mix the rows and turn the image, twice. A pixel is turned as one value, which is quicker."""
    channels = image.shape[2]
    for taps in (down, across):
        rows = read_only(np.ascontiguousarray(image, np.float32).reshape(len(image), -1))
        pixels = _mix_rows(rows, *taps).view(f"V{4 * channels}")
        image = pixels.T.copy().view(np.float32)
    return image.reshape(len(image), -1, channels)


@kernel
def _mix_rows(values: Array, rows: Array, weights: Array) -> Array:
    out = np.zeros((len(rows), values.shape[1]), np.float32)
    for y in range(len(rows)):
        total = out[y]
        for tap in range(0, rows.shape[1], 4):
            at, by = rows[y, tap:], weights[y, tap:]
            a, b, c, d = values[at[0]], values[at[1]], values[at[2]], values[at[3]]
            p, q, r, s = by[0], by[1], by[2], by[3]
            for x in range(len(total)):
                total[x] += p * a[x] + q * b[x] + r * c[x] + s * d[x]
    return out
