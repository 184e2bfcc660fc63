from collections.abc import Sequence
from dataclasses import dataclass
from typing import Annotated, Literal

import numpy as np
from pydantic import Field

from hsb_core.toolkit import Array, Levels, State, blur, kernel, principal_axes, to_planes
from hsb_plugins.descriptors.gradients import oriented_gradients

_TRAINING_POINTS = 30_000
_COMPONENTS = 24
_BLOCK = 256


@dataclass(frozen=True)
class Words:
    """The square roots of a histogram of visual words, which k-means learns.

    of: `colour`; or `gradients`, SIFT-like patches.
    words: the size of the vocabulary.
    """

    of: Literal["colour", "gradients"] = "gradients"
    words: Annotated[int, Field(ge=2, le=4096)] = 128

    def _points(self, image: Array) -> Array:
        """Values x rows x columns, on a coarse grid."""
        planes = to_planes(image)
        if self.of == "colour":
            return planes[:, 1::4, 1::4] if min(planes.shape[1:]) > 1 else planes
        cells = blur(oriented_gradients(planes[0], 8, signed=True)[:-1], 0.4, halvings=2)
        return _patches(np.sqrt(cells))

    def fit(self, images: Sequence[Array]) -> State:
        random = np.random.default_rng(0)
        each = _TRAINING_POINTS // len(images) + 1
        flat = (_flat(self._points(image)) for image in images)
        points = np.hstack([random.choice(some, each, axis=1) for some in flat])
        if self.of == "gradients":
            axes = principal_axes(points.T, _COMPONENTS).T
        else:
            axes = np.diag(1 / np.sqrt(points.std(1) + np.float32(1e-4)))
        points = axes @ points
        centres = random.choice(points.T, self.words, replace=False)
        for _ in range(8):
            nearest = _nearest(points, centres)
            sizes = np.bincount(nearest, minlength=self.words)[:, None]
            sums = np.transpose([np.bincount(nearest, values, self.words) for values in points])
            centres = np.where(sizes, sums / np.maximum(sizes, 1), centres).astype(np.float32)
        return {"axes": axes, "centres": centres}

    def describe(self, image: Array, levels: Levels, state: State) -> Array:
        return self.pool(self.prepare(image, state), levels, state)

    def prepare(self, image: Array, state: State) -> Array:
        points = self._points(image)
        return _nearest(state["axes"] @ _flat(points), state["centres"]).reshape(points.shape[1:])

    def pool(self, words: Array, levels: Levels, state: State) -> Array:
        return np.sqrt(levels.histograms(words, self.words))


def _flat(points: Array) -> Array:
    return points.reshape(len(points), -1)


@kernel
def _patches(cells: Array) -> Array:
    """The 3 x 3 cells about each one, plane by plane. Beyond the border, the edge is repeated."""
    count, rows, columns = cells.shape
    out = np.empty((9 * count, rows, columns), np.float32)
    for value in range(len(out)):
        plane, down, across = value // 9, value // 3 % 3 - 1, value % 3 - 1
        for y in range(rows):
            source, target = cells[plane, min(max(y + down, 0), rows - 1)], out[value, y]
            target[0], target[-1] = source[0], source[-1]
            source, target = source[max(across, 0) :], target[max(-across, 0) :]
            for x in range(columns - abs(across)):
                target[x] = source[x]
    return out


def _nearest(points: Array, centres: Array) -> Array:
    """For values x points, the nearest of centres x values."""
    if centres.shape[1:] != points.shape[:1]:
        raise ValueError("the words do not suit the points")
    return _closest(
        np.ascontiguousarray(points, np.float32), np.array(centres, np.float32, order="C")
    )


@kernel
def _closest(points: Array, centres: Array) -> Array:
    """Eight values a pass, on a block of points that stays in the cache. Spare values are zero."""
    values, count = points.shape
    weights = np.zeros((len(centres), (values + 7) // 8 * 8), np.float32)
    starts = np.zeros(len(centres), np.float32)
    for word in range(len(centres)):
        for value in range(values):
            weights[word, value] = centres[word, value]
            starts[word] -= np.float32(0.5) * centres[word, value] ** 2
    block = np.zeros((weights.shape[1], _BLOCK), np.float32)
    totals, best = np.empty(_BLOCK, np.float32), np.empty(_BLOCK, np.float32)
    nearest = np.zeros(count + _BLOCK, np.int32)
    for first in range(0, count, _BLOCK):
        for value in range(values):
            for at in range(min(_BLOCK, count - first)):
                block[value, at] = points[value, np.uint64(first + at)]
        for at in range(_BLOCK):
            best[at] = -np.inf
        found = nearest[first:]
        for word in range(len(centres)):
            start = starts[word]
            for value in range(0, len(block), 8):
                w, p = weights[word, value:], block[value:]
                a, b, c, d, e, f, g, h = w[0], w[1], w[2], w[3], w[4], w[5], w[6], w[7]
                for at in range(_BLOCK):
                    total = totals[at] if value else start
                    total += a * p[0, at] + b * p[1, at] + c * p[2, at] + d * p[3, at]
                    totals[at] = total + e * p[4, at] + f * p[5, at] + g * p[6, at] + h * p[7, at]
            for at in range(_BLOCK):
                found[at] = word if totals[at] > best[at] else found[at]
                best[at] = max(totals[at], best[at])
    return nearest[:count]
