"""Separable filters and resampling on a plane or a stack of planes, with mirrored borders."""

from functools import lru_cache

import numpy as np

from hsb_core.arrays import Array
from hsb_core.execution.kernels import kernel

_HALVING_TAPS = np.array([1, 3, 3, 1]) / 8
_PYRAMID_SIGMA = 3.0


def _stack(planes: Array) -> Array:
    dtype = np.float64 if planes.dtype == np.float64 else np.float32
    stack = np.ascontiguousarray(planes, dtype).reshape(-1, *planes.shape[-2:])
    stack.flags.writeable = False  # One compiled version serves every caller.
    return stack


def correlate(planes: Array, down: Array, across: Array, step: int = 1) -> Array:
    """Weigh neighbours by the outer product of two rows of taps; keep every `step`-th pixel."""
    stack = _stack(planes)
    height, width = (-(-size // step) for size in stack.shape[1:])
    out = np.empty((len(stack), height, width), stack.dtype)
    _correlate(stack, np.array(down, stack.dtype), np.array(across, stack.dtype), step, out)
    return out.reshape(*planes.shape[:-2], height, width)


@lru_cache(256)
def gaussian_taps(sigma: float, reach: float = 3.0) -> Array:
    radius = int(reach * sigma + 0.5)
    taps = np.exp(-0.5 * (np.arange(-radius, radius + 1) / max(sigma, 1e-9)) ** 2)
    return taps / taps.sum()


def halve(planes: Array) -> Array:
    """Half the height and width, rounded up, smoothed against aliasing."""
    return correlate(planes, _HALVING_TAPS, _HALVING_TAPS, step=2)


def blur(planes: Array, sigma: float) -> Array:
    """Gaussian smoothing. Wide blurs are approximated on a smaller copy, so they cost no more."""
    small = planes
    while sigma >= _PYRAMID_SIGMA:
        small, sigma = halve(small), np.sqrt(sigma**2 - 0.75) / 2
    taps = gaussian_taps(sigma)
    return resize(correlate(small, taps, taps), planes.shape[-2:])


def resize(planes: Array, shape: tuple[int, ...], rows: slice = slice(None)) -> Array:
    """Bilinear resampling to `shape`, or only some `rows` of that. It does not smooth first."""
    if planes.shape[-2:] == tuple(shape):
        return planes[..., rows, :]
    down, across = (_centres(old, new) for old, new in zip(planes.shape[-2:], shape))
    return resample(planes, down[rows], across)


@lru_cache(256)
def _centres(old: int, new: int) -> Array:
    return (np.arange(new) + 0.5) * old / new - 0.5


def resample(planes: Array, rows: Array, columns: Array) -> Array:
    """Bilinear values on a grid of rising positions. Beyond the border, the edge is repeated."""
    stack = _stack(planes)
    out = np.empty((len(stack), len(rows), len(columns)), stack.dtype)
    _interpolate(stack, np.array(rows, np.float64), np.array(columns, np.float64), out)
    return out.reshape(*planes.shape[:-2], *out.shape[1:])


@kernel
def _split(positions: Array, size: int) -> tuple[Array, Array]:
    whole, fraction = np.empty(len(positions), np.uint32), np.empty(len(positions), np.float32)
    for at in range(len(positions)):
        inside = min(positions[at], size - 1) if positions[at] > 0 else 0.0
        whole[at], fraction[at] = int(inside), inside - int(inside)
    return whole, fraction


@kernel
def _mirrored(index: int, size: int) -> int:
    while not 0 <= index < size:
        index = -1 - index if index < 0 else 2 * size - 1 - index
    return index


@kernel
def _correlate(stack: Array, down: Array, across: Array, step: int, out: Array) -> None:
    _, height, width = stack.shape
    top, left = (len(down) - 1) // 2, (len(across) - 1) // 2
    # Four taps a pass: the loops are bound by stores, not by arithmetic. Spare taps are zero.
    taps = np.zeros((2, max(len(down), len(across)) + 3), stack.dtype)
    for tap in range(len(down)):
        taps[0, tap] = down[tap]
    for tap in range(len(across)):
        taps[1, tap] = across[tap]
    padded, zero = np.zeros(width + len(across) + 3, stack.dtype), taps[0, -1]
    middle = padded[left : left + width]
    line = np.empty(width, stack.dtype)
    for index in range(len(stack)):
        plane = stack[index]
        for y in range(out.shape[1]):
            for tap in range(0, len(down), 4):
                at = y * step - top + tap
                a, b = plane[_mirrored(at, height)], plane[_mirrored(at + 1, height)]
                c, d = plane[_mirrored(at + 2, height)], plane[_mirrored(at + 3, height)]
                p, q, r, s = taps[0, tap], taps[0, tap + 1], taps[0, tap + 2], taps[0, tap + 3]
                for x in range(width):
                    total = middle[x] if tap else zero
                    middle[x] = total + p * a[x] + q * b[x] + r * c[x] + s * d[x]
            for x in range(left):
                padded[x] = middle[_mirrored(x - left, width)]
            for x in range(left + width, width + len(across) - 1):
                padded[x] = middle[_mirrored(x - left, width)]
            target = out[index, y] if step == 1 else line
            for tap in range(0, len(across), 4):
                e = padded[tap:]
                p, q, r, s = taps[1, tap], taps[1, tap + 1], taps[1, tap + 2], taps[1, tap + 3]
                for x in range(width):
                    total = target[x] if tap else zero
                    target[x] = total + p * e[x] + q * e[x + 1] + r * e[x + 2] + s * e[x + 3]
            if step > 1:
                for x in range(out.shape[2]):
                    out[index, y, x] = line[np.uint64(x * step)]


@kernel
def _interpolate(stack: Array, rows: Array, columns: Array, out: Array) -> None:
    _, height, width = stack.shape
    above, down = _split(rows, height)
    before, along = _split(columns, width)
    widened = np.empty((2, len(before)), stack.dtype)
    last = np.uint32(width - 1)
    for index in range(len(stack)):
        ready = -1
        for y in range(len(above)):
            upper = int(np.int64(above[y]))
            for source in range(max(upper, ready + 1), upper + 2):
                row, wide = stack[index, min(source, height - 1)], widened[source & 1]
                for x in range(len(before)):
                    start = row[before[x]]
                    wide[x] = start + along[x] * (row[min(before[x] + np.uint32(1), last)] - start)
            ready = upper + 1
            a, b, share, target = widened[upper & 1], widened[ready & 1], down[y], out[index, y]
            for x in range(len(before)):
                target[x] = a[x] + share * (b[x] - a[x])
