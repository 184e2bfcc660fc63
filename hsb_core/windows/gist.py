"""A prior on each class from the look of the whole image (survey §6)."""

from functools import partial

import numpy as np

from hsb_core.arrays import Array, Learned
from hsb_core.boosting.calibration import fit_calibration
from hsb_core.boosting.kernel_ridge import fit_kernel, kernel_scores
from hsb_core.data import Sample
from hsb_core.errors import DataError
from hsb_core.execution.workers import map_images
from hsb_core.recipes.schema import Kernel
from hsb_core.recipes.windows import Gist, WindowRecipe
from hsb_core.windows.pyramid import Pyramid
from hsb_core.windows.sources import Source

_FOLDS = 5
_MIN_SCENES = 5


def _describe(
    recipe: WindowRecipe, learned: Learned, classes: int, sample: Sample
) -> tuple[Array, Array]:
    pyramid, boxes = Source([sample]).load(recipe, learned)
    return pyramid.gist(), np.isin(np.arange(classes), boxes.labels)


def fit_gist(recipe: WindowRecipe, learned: Learned, scenes: list[Sample], classes: int) -> Learned:
    if len(scenes) < 2 * _MIN_SCENES:
        raise DataError(
            f"`gist` needs at least {2 * _MIN_SCENES} training scenes that are not cut-out patches"
        )
    described = map_images(
        partial(_describe, recipe, learned, classes), scenes, "Learning the gist"
    )
    gists, present = map(np.array, zip(*described))
    folds = np.arange(len(scenes)) % _FOLDS
    job = (present.astype(np.float32), np.ones(len(scenes)), folds, _FOLDS, recipe.seed)
    kernel = fit_kernel(Kernel.model_validate({}), gists, [gists.shape[1]], *job)
    lines = np.zeros((classes, 3))
    for label, (scores, there) in enumerate(zip(kernel_scores(kernel, gists, folds).T, present.T)):
        if min(there.sum(), (~there).sum()) >= _MIN_SCENES:
            targets = (there * len(there) + there.mean()) / (len(there) + 1)
            fit = fit_calibration(
                np.column_stack([0 * scores, scores]), np.column_stack([1 - targets, targets])
            )
            lines[label] = (
                fit["slope"],
                np.diff(fit["offsets"])[0],
                np.log(there.sum() / (~there).sum()),
            )
    return {"kernel": kernel, "lines": lines}


def gist_shifts(settings: Gist, learned: Learned, pyramid: Pyramid) -> Array:
    """What to add to each class's log odds. A class without scenes of both kinds gets 0."""
    slopes, offsets, usual = learned["lines"].T
    odds = slopes * kernel_scores(learned["kernel"], pyramid.gist()[None], None)[0] + offsets
    unlikely = (slopes > 0) & (1 / (1 + np.exp(-odds)) < settings.skip)
    return np.where(unlikely, -np.inf, settings.weight * (odds - usual))
