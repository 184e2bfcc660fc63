"""Classifies each voxel again, from what was found in its plane, its neighbours and the side views.

Everything here is a 2-D filter of a plane of probabilities.
"""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from hsb_core.arrays import Array
from hsb_core.imaging.filters import blur
from hsb_core.learning.crossfit import CrossFit
from hsb_core.plugins.parts import Part

REACH = 3
"""Planes on each side that a plane reads."""
MAX_CLASSES = 8
_SIGMAS = (1.2, 3.0, 8.0)
_NEIGHBOURS = ((0, 1), (1, 1), (2, 1), (1, 2), (2, REACH))
"""Each is a position in `_SIGMAS`, and a number of planes away."""
_IMAGE_SIGMAS = (1.0, 3.0)
_SETTLED = 0.985
_CHUNK = 8192


def spread_for(factor: float) -> float:
    """How much wider the filters are in an image that `factor` brings to working size."""
    return float(np.clip(1 / factor, 0.5, 4))


def margin_for(factor: float) -> int:
    return round(3 * _SIGMAS[-1] * spread_for(factor))


@dataclass(frozen=True, eq=False)
class Neighbourhood:
    """Some planes, with `REACH` more before and after them. Positions count from the first."""

    views: Array
    """Views x planes x classes x height x width probabilities, without the first class."""
    brightness: Array
    """Planes x height x width."""
    spread: float

    @cached_property
    def _mean(self) -> Array:
        return self.views.mean(0) if len(self.views) > 1 else self.views[0]

    @cached_property
    def _blurred(self) -> list[Array]:
        return [blur(self._mean, self.spread * sigma) for sigma in _SIGMAS]

    @cached_property
    def _images(self) -> list[Array]:
        return [blur(self.brightness, self.spread * sigma)[:, None] for sigma in _IMAGE_SIGMAS]

    def averaged(self, plane: int) -> Array:
        """Classes x pixels: the views' mean."""
        return with_first_class(self._mean[plane + REACH].reshape(self.views.shape[2], -1))

    def is_open(self, plane: int) -> Array:
        """For each pixel, whether it or its neighbours leave any doubt."""
        near = self._blurred[1][plane + REACH - 1 : plane + REACH + 2]
        lowest = self.averaged(plane)
        for each in near.reshape(3, near.shape[1], -1):
            np.minimum(lowest, with_first_class(each), out=lowest)
        return lowest.max(0) < _SETTLED

    def features(self, plane: int, pixels: Array) -> Array:
        """Pixels x features, for flat positions in one plane."""

        def at(planes: Array, away: int = 0) -> Array:
            own = planes[plane + REACH + away]
            return own.reshape(len(own), -1).take(pixels, 1)

        def either_side(planes: Array, away: int) -> list[Array]:
            """Nothing tells above from below, since a stack may be taken either way."""
            pair = at(planes, away), at(planes, -away)
            return [np.maximum(*pair), np.minimum(*pair)]

        height, width = self.brightness.shape[1:]
        rows, columns = np.divmod(pixels, width)

        def beside(planes: Array, reach: int) -> list[Array]:
            """These tell left from right, so labels that lie a little off the image are learned."""
            own, step = (
                planes[plane + REACH].reshape(-1, height * width),
                max(1, round(reach * self.spread)),
            )
            down = [(rows + way).clip(0, height - 1) * width + columns for way in (-step, step)]
            across = [rows * width + (columns + way).clip(0, width - 1) for way in (-step, step)]
            return [own.take(places, 1) for places in down + across]

        shares = [*map(at, self.views), *map(at, self._blurred)]
        shares += [
            s for sigma, away in _NEIGHBOURS for s in either_side(self._blurred[sigma], away)
        ]
        shares += [*beside(self._blurred[0], 1), *beside(self._blurred[0], 3)]
        values = [at(self.brightness[:, None]), *map(at, self._images), *beside(self._images[0], 2)]
        values += [each for image in self._images for each in either_side(image, 1)]
        found = np.concatenate(shares).clip(0, 1)
        odds = np.log((found + np.float32(0.004)) / (np.float32(1.004) - found))
        return np.concatenate([odds, *values]).T

    def classify(self, plane: int, classifier: Part, fit: CrossFit) -> Array:
        """Classes x pixels probabilities."""
        found, pixels = self.averaged(plane), np.flatnonzero(self.is_open(plane))
        for some in (pixels[at : at + _CHUNK] for at in range(0, len(pixels), _CHUNK)):
            found[:, some] = fit.probabilities(classifier, self.features(plane, some)).T
        return found


def with_first_class(others: Array) -> Array:
    """Classes x pixels, from all but the first."""
    total = others.sum(0, keepdims=True)
    return np.concatenate([1 - np.minimum(total, 1), others / np.maximum(total, 1)])
