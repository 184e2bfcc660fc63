"""Separable filters and resampling on a plane or a stack of planes, with mirrored borders."""

import math
from functools import lru_cache

import numpy as np

from hsb_core.arrays import Array
from hsb_core.execution.kernels import kernel

_HALVING_TAPS = np.array([1, 3, 3, 1]) / 8
_PYRAMID_SIGMA = 3.0
_ALL = slice(None)


def _stack(planes: Array) -> Array:
    dtype = np.float64 if planes.dtype.char == "d" else np.float32
    stack = np.ascontiguousarray(planes, dtype).reshape((-1, *planes.shape[-2:]))
    stack.setflags(write=False)  # One compiled version serves every caller.
    return stack


def correlate(planes: Array, down: Array, across: Array, step: int = 1) -> Array:
    """Weigh neighbours by the outer product of two rows of taps; keep every `step`-th pixel."""
    return _filtered(planes, 0, np.array(down, np.float64), np.array(across, np.float64), step)


def _filtered(planes: Array, halvings: int, down: Array, across: Array, step: int) -> Array:
    stack = _stack(planes)
    out = np.empty(planes.shape[:-2] + _shrunk(stack, step << halvings), stack.dtype)
    _halve_and_correlate(stack, halvings, down, across, step, out.reshape((-1, *out.shape[-2:])))
    return out


def _shrunk(planes: Array, factor: int) -> tuple[int, int]:
    return -(-planes.shape[-2] // factor), -(-planes.shape[-1] // factor)


@lru_cache(256)
def gaussian_taps(sigma: float, reach: float = 3.0) -> Array:
    radius = int(reach * sigma + 0.5)
    taps = np.exp(-0.5 * (np.arange(-radius, radius + 1) / max(sigma, 1e-9)) ** 2)
    return taps / taps.sum()


def halve(planes: Array, times: int = 1) -> Array:
    """Half the height and width, rounded up, smoothed against aliasing."""
    return _filtered(planes, times - 1, _HALVING_TAPS, _HALVING_TAPS, 2) if times else planes


def blur(planes: Array, sigma: float, halvings: int = 0) -> Array:
    """Gaussian smoothing, of planes that are first halved `halvings` times.

    Wide blurs are approximated on a smaller copy, so they cost no more.
    """
    further = 0
    while sigma >= _PYRAMID_SIGMA:
        further, sigma = further + 1, math.sqrt(sigma**2 - 0.75) / 2
    taps = gaussian_taps(sigma)
    small = _filtered(planes, halvings + further, taps, taps, 1)
    return resize(small, _shrunk(planes, 1 << halvings)) if further else small


def local_maximum(plane: Array, reach: int) -> Array:
    """The highest value in the square that extends `reach` pixels to each side of a pixel."""
    return _local_maximum(_stack(plane)[0], max(int(reach), 0))


def resize(
    planes: Array, shape: tuple[int, ...], rows: slice = _ALL, columns: slice = _ALL
) -> Array:
    """Bilinear resampling to `shape`, or to some `rows` and `columns` of it, without smoothing."""
    old = planes.shape[-2:]
    if old == tuple(shape):
        return planes[..., rows, columns]
    return resample(planes, _centres(old[0], shape[0])[rows], _centres(old[1], shape[1])[columns])


@lru_cache(1024)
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
def _halve_and_correlate(
    stack: Array, halvings: int, down: Array, across: Array, step: int, out: Array
) -> None:
    """One call, since on small planes calls from Python cost more than the work."""
    taps = _HALVING_TAPS.copy()
    for _ in range(halvings):
        count, height, width = stack.shape
        half = np.empty((count, (height + 1) // 2, (width + 1) // 2), out.dtype)
        _correlate(stack, taps, taps, np.int64(2), half)  # A plain 2 would compile it again.
        stack = half
    _correlate(stack, down, across, step, out)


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
def _local_maximum(plane: Array, reach: int) -> Array:
    """Four rows or columns a pass. Where they do not come out even, the last is taken again."""
    height, width = plane.shape
    out, padded = np.empty(plane.shape, plane.dtype), np.empty(width + 2 * reach, plane.dtype)
    middle = padded[reach : reach + width]
    for y in range(height):
        first, last, target = max(y - reach, 0), min(y + reach, height - 1), out[y]
        for x in range(len(padded)):
            padded[x] = -np.inf
        for at in range(first, last + 1, 4):
            a, b = plane[at], plane[min(at + 1, last)]
            _raise_to(middle, a, b, plane[min(at + 2, last)], plane[min(at + 3, last)])
        for x in range(width):
            target[x] = middle[x]
        end = 2 * reach
        for at in range(0, end + 1, 4):
            c, d = padded[min(at + 2, end) :], padded[min(at + 3, end) :]
            _raise_to(target, padded[at:], padded[min(at + 1, end) :], c, d)
    return out


@kernel
def _raise_to(values: Array, a: Array, b: Array, c: Array, d: Array) -> None:
    for x in range(len(values)):
        values[x] = max(values[x], max(a[x], b[x]), max(c[x], d[x]))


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
