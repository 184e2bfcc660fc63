"""Trains the pixel stage's passes on samples of the pixels that held-out stages left uncertain."""

from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from typing import NamedTuple

import numpy as np

from hsb_core.arrays import Array, evenly, normalised
from hsb_core.data import IGNORE
from hsb_core.execution.workers import map_images
from hsb_core.features.cache import FeatureCache
from hsb_core.features.cues import CUES, pixel_cues
from hsb_core.features.uncertain import find_uncertain
from hsb_core.learning.calibration import Calibration
from hsb_core.learning.crossfit import CrossFit
from hsb_core.learning.logistic import fit_logistic
from hsb_core.plugins.protocols import Table
from hsb_core.recipes.regions import Pixels
from hsb_core.regions.decision import HeldOut
from hsb_core.regions.held_out import Scored
from hsb_core.regions.model import RegionModel
from hsb_core.regions.pixel_stage import FOLDS, PixelPass, classifier_features, cue_scores

_MIN_ROWS = 200
_PULL = 20.0
# The share of the held-out loss that may be left after a regression, and then after a classifier,
# which needs channels and so adds a quarter to the time of a prediction.
_WORTH_A_PASS, _WORTH_A_CLASSIFIER = 0.995, 0.99


class _Pixels(NamedTuple):
    """Labelled pixels. The last three fields have rows only for the uncertain ones."""

    probabilities: Array
    labels: Array
    weights: Array
    is_uncertain: Array
    features: Array
    pairs: Array
    folds: Array


def fit_pixels(
    model: RegionModel, settings: Pixels, tasks: Sequence[Scored]
) -> tuple[RegionModel, HeldOut]:
    """The model with its passes, and some pixels' held-out probabilities after them."""
    cache = FeatureCache(tasks[0].example.image, model.states)
    widths = [(label, len(cache.channels(part))) for label, part in settings.descriptors.items()]
    widths += [("class", 2), ("cues", len(CUES))]
    for number in range(settings.passes):
        draw = partial(_sample, model, settings, settings.max_rows // len(tasks) + 1)
        sample = _Pixels(*map(np.concatenate, zip(*map_images(draw, tasks, "Sampling pixels"))))
        fitted, probabilities = _fit_pass(settings, sample, widths, model.recipe.seed + number)
        if fitted:
            model = replace(model, pixels=[*model.pixels, fitted])
        if not (fitted and fitted.fit):
            break  # A second regression on the same cues adds next to nothing.
    counts = np.eye(len(model.classes), dtype=np.float32)[sample.labels]
    return model, HeldOut(probabilities, counts * sample.weights[:, None])


def _sample(model: RegionModel, settings: Pixels, quota: int, task: Scored) -> _Pixels:
    index, example, _ = task
    scene, labels = example.scene, example.labels.reshape(-1)
    random = np.random.default_rng([model.recipe.seed, index, len(model.pixels)])
    cache = FeatureCache(scene.image, model.states)
    groups = example.flat_groups
    probabilities = task.probabilities(model, cache)
    uncertain = find_uncertain(probabilities, settings.doubt)

    def thinned(candidates: Array, most: int) -> tuple[Array, Array]:
        kept = np.sort(random.choice(candidates, min(most, len(candidates)), replace=False))
        return kept, np.full(len(kept), len(candidates) / max(len(kept), 1))

    is_settled = labels != IGNORE
    chosen, weights = thinned(np.flatnonzero(is_settled[uncertain.pixels]), quota)
    is_settled[uncertain.pixels] = False
    others, other_weights = thinned(np.flatnonzero(is_settled), quota // 4 + 1)
    uncertain = uncertain.take(chosen)
    pixels = np.concatenate([uncertain.pixels, others])
    return _Pixels(
        probabilities.reshape(len(probabilities), -1)[:, pixels].T,
        labels[pixels],
        np.concatenate([weights, other_weights]),
        np.arange(len(pixels)) < len(chosen),
        classifier_features(settings, cache, uncertain, pixel_cues(scene, uncertain)).copy("C"),
        uncertain.classes[uncertain.pairs].T,
        groups[uncertain.pixels] % FOLDS,
    )


def _fit_pass(
    settings: Pixels, sample: _Pixels, blocks: list[tuple[str, int]], seed: int
) -> tuple[PixelPass | None, Array]:
    """The pass, if it helps; and the sample's probabilities after it."""
    targets = sample.pairs == sample.labels[sample.is_uncertain, None]
    weights = sample.weights[sample.is_uncertain] * targets.any(1)
    if targets.sum(0).min() < _MIN_ROWS / 10 or targets.sum() < _MIN_ROWS:
        return None, sample.probabilities
    cues, counts = sample.features[:, -len(CUES) :], targets * weights[:, None]

    # Trees would learn a weighted sum only slowly. It is drawn towards smoothing alone.
    some, smoothing = evenly(len(targets), 50_000), np.array([*CUES, ""]) == "smoothed log odds"
    cue_weights = fit_logistic(cues[some], targets[some, 1], weights[some], smoothing, _PULL)
    start = cue_scores(cue_weights, cues)
    regression = Calibration.fit(start, counts)

    names, widths = map(list, zip(*blocks))
    table = Table(sample.features, targets, weights, sample.folds, FOLDS, seed, widths, start)
    fit = CrossFit.fit(settings.classifier, table, names)
    scores = fit.scores(settings.classifier, sample.features, 2, start, sample.folds)
    fit = fit.calibrated_on(scores, counts)

    def loss(shares: Array) -> float:
        return -float(np.vdot(counts, np.log(shares + 1e-4)))

    cells = (np.flatnonzero(sample.is_uncertain)[:, None], sample.pairs)
    before = sample.probabilities[cells]
    best, shares = None, normalised(before)
    for choice, after, share in (
        (PixelPass(cue_weights, regression), regression.apply(start), _WORTH_A_PASS),
        (PixelPass(cue_weights, fit=fit), fit.calibration.apply(scores), _WORTH_A_CLASSIFIER),
    ):
        if loss(after) < share * loss(shares):
            best, shares = choice, after
    probabilities = sample.probabilities.copy()
    probabilities[cells] = before.sum(1, keepdims=True) * shares
    return best, probabilities
