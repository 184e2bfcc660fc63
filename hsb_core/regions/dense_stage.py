"""The dense stage: every pixel, among all classes, so it can recover what the segments missed.

Each pass reads the image's channels, and the same kind of filters of the probabilities before it.
"""

from dataclasses import dataclass

import numpy as np

from hsb_core.arrays import Array
from hsb_core.execution.workers import map_threads, together
from hsb_core.features.cache import FeatureCache, States
from hsb_core.imaging.filters import blur
from hsb_core.learning.crossfit import CrossFit, continues
from hsb_core.recipes.regions import Dense

_CHUNK = 8192
_MAX_FILTERED_CLASSES = 4
_SETTLED = 0.995


@dataclass(frozen=True)
class DenseStage:
    settings: Dense
    states: States

    def blocks(self, cache: FeatureCache, earlier: Array | None) -> dict[str, Array]:
        """A pass's features by where they come from, each planes x pixels.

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
        channels = together(
            *(lambda of=of, part=part: of.channels(part) for of, part in parts.values())
        )
        blocks = dict(zip(parts, channels))
        if earlier is not None:
            blocks["scores before"] = np.log(earlier + np.float32(1e-3))
        return {name: planes.reshape(len(planes), -1) for name, planes in blocks.items()}

    def rows(self, blocks: dict[str, Array], pixels: Array | slice) -> tuple[Array, Array | None]:
        """Some pixels' features, pixels x features; and the scores to correct, if any."""
        chosen = [
            planes[:, pixels] if isinstance(pixels, slice) else planes.take(pixels, 1)
            for planes in blocks.values()
        ]
        corrects = "scores before" in blocks and continues(self.settings.classifier)
        return np.concatenate(chosen).T, chosen[-1].T if corrects else None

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

        The first pass visits every pixel, and later ones all but those that are settled.
        """
        blocks, count = self.blocks(cache, earlier), cache.shape[0] * cache.shape[1]
        chunks: list[Array | slice]
        if number == 0 or earlier is None:
            result = np.empty((len(fit.calibration.offsets), count), np.float32)
            chunks = [slice(at, at + _CHUNK) for at in range(0, count, _CHUNK)]
        else:
            result = earlier.reshape(len(earlier), -1).copy()
            pixels = np.flatnonzero(blur(earlier, 2.0).max(0) < _SETTLED)
            chunks = [pixels[at : at + _CHUNK] for at in range(0, len(pixels), _CHUNK)]

        def fill(pixels: Array | slice) -> None:
            folds = None if groups is None else self.folds(groups[pixels], number)
            features, start = self.rows(blocks, pixels)
            result[:, pixels] = fit.probabilities(
                self.settings.classifier, features, start, folds
            ).T

        list(map_threads(fill, chunks))
        return result.reshape(-1, *cache.shape)
