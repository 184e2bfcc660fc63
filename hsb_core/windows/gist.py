"""A prior on each class from the look of the whole image (survey §6)."""

from dataclasses import dataclass
from functools import cache, partial
from typing import Self

import numpy as np

from hsb_core.arrays import Array
from hsb_core.data import Sample
from hsb_core.errors import DataError
from hsb_core.execution.workers import map_images
from hsb_core.learning.calibration import fit_log_odds
from hsb_core.learning.crossfit import CrossFit
from hsb_core.plugins.parts import Part
from hsb_core.plugins.protocols import Table
from hsb_core.recipes.windows import Gist
from hsb_core.windows.pyramid import Pyramid
from hsb_core.windows.sources import Loader, Source

_FOLDS = 5
_MIN_SCENES = 5


@cache
def _ridge() -> Part:
    """Several classes may be present at once, so this needs a regression."""
    return Part.parse("classifier", "kernel")


@dataclass(frozen=True, eq=False)
class GistFit:
    fit: CrossFit
    lines: Array
    """Classes x 3: the slope and offset from a score to log odds, and the usual log odds."""

    @classmethod
    def train(cls, loader: Loader, scenes: list[Sample], classes: int) -> Self:
        if len(scenes) < 2 * _MIN_SCENES:
            raise DataError(
                f"`gist` needs at least {2 * _MIN_SCENES} training scenes that are not cut-out "
                "patches"
            )
        described = map_images(partial(_describe, loader, classes), scenes, "Learning the gist")
        gists, present = map(np.array, zip(*described))
        folds, seed = np.arange(len(scenes)) % _FOLDS, loader.recipe.seed
        table = Table(gists, present, np.ones(len(scenes)), folds, _FOLDS, seed, [gists.shape[1]])
        fit = CrossFit.fit(_ridge(), table, ["gist"])
        held_out = fit.scores(_ridge(), gists, classes, folds=folds)
        return cls(fit, np.array([*map(_line, held_out.T, present.T, strict=False)]))

    def shifts(self, settings: Gist, pyramid: Pyramid) -> Array:
        """What to add to each class's log odds. A class without scenes of both kinds gets 0."""
        slopes, offsets, usual = self.lines.T
        odds = slopes * self.fit.scores(_ridge(), pyramid.gist()[None], len(slopes))[0] + offsets
        unlikely = (slopes > 0) & (1 / (1 + np.exp(-odds)) < settings.skip)
        return np.where(unlikely, -np.inf, settings.weight * (odds - usual))


def _describe(loader: Loader, classes: int, sample: Sample) -> tuple[Array, Array]:
    pyramid, boxes = loader.load(Source([sample]))
    return pyramid.gist(), np.isin(np.arange(classes), boxes.labels)


def _line(scores: Array, there: Array) -> tuple[float, float, float]:
    if min(there.sum(), (~there).sum()) < _MIN_SCENES:
        return 0.0, 0.0, 0.0
    slope, offset = fit_log_odds(scores, (there * len(there) + there.mean()) / (len(there) + 1))
    return slope, offset, np.log(there.sum() / (~there).sum())
