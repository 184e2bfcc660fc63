from collections.abc import Sequence
from dataclasses import dataclass
from typing import Annotated, Literal

import numpy as np
from pydantic import Field

from hsb_core.toolkit import Array, Levels, State, blur, halve, principal_axes, to_planes
from hsb_plugins.descriptors.gradients import oriented_gradients

_TRAINING_POINTS = 30_000
_COMPONENTS = 24
_BLOCK_VALUES = 2**19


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
        cells = blur(halve(halve(oriented_gradients(planes[0], 8, signed=True)[:-1])), 0.4)
        padded = np.pad(np.sqrt(cells), ((0, 0), (1, 1), (1, 1)), mode="edge")
        patches = np.lib.stride_tricks.sliding_window_view(padded, cells.shape[1:], (1, 2))
        return patches.reshape(-1, *cells.shape[1:])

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
        points = self._points(image)
        words = _nearest(state["axes"] @ _flat(points), state["centres"])
        return np.sqrt(levels.histograms(words.reshape(points.shape[1:]), self.words))


def _flat(points: Array) -> Array:
    return points.reshape(len(points), -1)


def _nearest(points: Array, centres: Array) -> Array:
    """For values x points, the nearest of centres x values."""
    # A last value of one lets the product subtract each centre's length too.
    directions = np.vstack([centres.T, -0.5 * np.square(centres).sum(1)])
    padded = np.vstack([points, np.ones_like(points[0])]).T
    step = _BLOCK_VALUES // len(centres)
    blocks = (padded[at : at + step] for at in range(0, len(padded), step))
    return np.concatenate([(block @ directions).argmax(1) for block in blocks])
