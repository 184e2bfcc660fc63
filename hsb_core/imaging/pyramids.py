"""Channels that are kept at their own sizes, and enlarged only at the pixels that are asked for."""

from collections.abc import Sequence

import numpy as np

from hsb_core.arrays import Array, read_only
from hsb_core.execution.kernels import kernel

_BATCH = 512


def sample_pyramid(
    blocks: Sequence[Array], shape: tuple[int, ...], pixels: Array, spare: int = 0
) -> Array:
    """Planes x pixels: all blocks' planes at some flat positions, as if resized to `shape`.

    Each block is planes x height x width, with a height and width of its own. The result ends
    with `spare` more rows, for the caller to fill.
    """
    if len(pixels) and not 0 <= pixels.min() <= pixels.max() < shape[0] * shape[1]:
        raise ValueError("a pixel lies outside the image")
    if any(block.ndim != 3 or not block.size for block in blocks):
        raise ValueError("each block of a pyramid is planes x height x width, and is not empty")
    out, used = np.empty((sum(map(len, blocks)) + spare, len(pixels)), np.float32), 0
    pixels = pixels.astype(np.uint32)
    rows = pixels // np.uint32(shape[1])
    columns = pixels - rows * np.uint32(shape[1])
    for block in blocks:
        planes = read_only(np.ascontiguousarray(block, np.float32).reshape(len(block), -1))
        if block.shape[1:] == shape:
            _gather(planes, pixels, out[used:])
        else:
            _interpolate(planes, block.shape[1:], shape, rows, columns, out[used:])
        used += len(block)
    return out


@kernel
def _gather(planes: Array, pixels: Array, out: Array) -> None:
    for plane in range(len(planes)):
        source, target = planes[plane], out[plane]
        for at in range(len(pixels)):
            target[at] = source[pixels[at]]


@kernel
def _locate(places: Array, size: int, full: int, before: Array, shares: Array) -> None:
    """Along one axis: the small pixel before each place, and the share of the next one."""
    step, last = np.float32(size / full), np.float32(size - 1)
    for at in range(len(places)):
        centre = (np.float32(np.int32(places[at])) + np.float32(0.5)) * step - np.float32(0.5)
        centre = min(max(centre, np.float32(0)), last)
        before[at] = max(min(np.int32(centre), np.int32(size - 2)), np.int32(0))
        shares[at] = centre - np.float32(before[at])


@kernel
def _interpolate(
    planes: Array,
    size: tuple[int, int],
    full: tuple[int, int],
    rows: Array,
    columns: Array,
    out: Array,
) -> None:
    above, left = np.empty(_BATCH, np.int32), np.empty(_BATCH, np.int32)
    down, along = np.empty(_BATCH, np.float32), np.empty(_BATCH, np.float32)
    corners = np.empty(_BATCH, np.uint32)
    right, below = np.uint64(size[1] > 1), np.uint64(size[1] * (size[0] > 1))
    for start in range(0, len(rows), _BATCH):
        count = min(_BATCH, len(rows) - start)
        _locate(rows[start : start + count], size[0], full[0], above, down)
        _locate(columns[start : start + count], size[1], full[1], left, along)
        for at in range(count):
            corners[at] = above[at] * size[1] + left[at]
        for plane in range(len(planes)):
            source, target = planes[plane], out[plane, start:]
            for at in range(count):
                first = np.uint64(corners[at])
                a, c = source[first], source[first + below]
                top = a + along[at] * (source[first + right] - a)
                bottom = c + along[at] * (source[first + below + right] - c)
                target[at] = top + down[at] * (bottom - top)
