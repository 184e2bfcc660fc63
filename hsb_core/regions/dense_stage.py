"""The dense stage: every pixel, among all classes, so it can recover what the segments missed.

Each pass reads the image's channels, and the same kind of filters of the probabilities before it.
"""

from dataclasses import dataclass
from functools import partial
from itertools import chain

import numpy as np

from hsb_core.arrays import Array
from hsb_core.execution.workers import together
from hsb_core.features.cache import FeatureCache, States
from hsb_core.imaging.filters import blur
from hsb_core.imaging.pyramids import sample_pyramid
from hsb_core.learning.crossfit import CrossFit, continues
from hsb_core.recipes.regions import Dense
from hsb_core.regions.lattice import score_adaptively

_BEFORE = "scores before"
_MAX_FILTERED_CLASSES = 4
_SETTLED = 0.995


@dataclass(frozen=True)
class DenseStage:
    settings: Dense
    states: States

    def channels(self, cache: FeatureCache, earlier: Array | None) -> dict[str, list[Array]]:
        """A pass's channels by where they come from, each a pyramid.

        `earlier` is classes x height x width probabilities, if any stage or pass came before.
        """
        parts = {label: (cache, part) for label, part in self.settings.descriptors.items()}
        if earlier is not None and len(earlier) <= _MAX_FILTERED_CLASSES:
            # The first class's probability is what the others leave.
            for number, plane in enumerate(earlier[1:], 1):
                own = FeatureCache(plane[..., None], self.states)
                parts |= {
                    f"{label} of class {number}": (own, part)
                    for label, part in self.settings.context.items()
                }
        pyramids = together(*(partial(of.pyramid, part) for of, part in parts.values()))
        channels = dict(zip(parts, pyramids))
        if earlier is not None:
            channels[_BEFORE] = [np.log(earlier + np.float32(1e-3))]
        return channels

    def rows(
        self, channels: dict[str, list[Array]], shape: tuple[int, ...], pixels: Array
    ) -> tuple[Array, Array | None]:
        """Some pixels' features, pixels x features; and the scores to correct, if any."""
        features = sample_pyramid([*chain(*channels.values())], shape, pixels).T
        if _BEFORE in channels and continues(self.settings.classifier):
            return features, features[:, -len(channels[_BEFORE][0]) :]
        return features, None

    def folds(self, groups: Array, number: int) -> Array:
        """Each pass deals the groups anew. With the same folds, one would learn to undo the quirks
        of the fit that scored its images, and so double those of the fit that scored the others.
        """
        count = self.settings.folds
        return (groups + number * (groups // count)) % count

    def classify(
        self,
        fit: CrossFit,
        cache: FeatureCache,
        earlier: Array | None,
        number: int,
        groups: Array | None = None,
    ) -> Array:
        """Classes x height x width probabilities after one pass; with `groups`, held-out ones.

        The first pass covers the whole image, and later ones all but the pixels that are settled.
        """
        channels, shape = self.channels(cache, earlier), cache.shape

        def score(pixels: Array) -> Array:
            folds = None if groups is None else self.folds(groups[pixels], number)
            features, start = self.rows(channels, shape, pixels)
            return fit.probabilities(self.settings.classifier, features, start, folds)

        if number == 0 or earlier is None:
            unknown = np.zeros((len(fit.calibration.offsets), *shape), np.float32)
            return score_adaptively(score, unknown, np.ones(shape, bool))
        return score_adaptively(score, earlier, blur(earlier, 2.0).max(0) < _SETTLED)
