"""Trains the dense stage's passes, each on the held-out probabilities of the one before."""

from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from typing import NamedTuple

import numpy as np

from hsb_core.arrays import Array
from hsb_core.data import IGNORE
from hsb_core.execution.workers import Fetched, map_images
from hsb_core.features.cache import FeatureCache
from hsb_core.imaging.filters import blur
from hsb_core.learning.crossfit import CrossFit
from hsb_core.plugins.protocols import Table
from hsb_core.recipes.regions import Dense
from hsb_core.regions.decision import HeldOut
from hsb_core.regions.dense_stage import DenseStage
from hsb_core.regions.examples import Example
from hsb_core.regions.held_out import Scored
from hsb_core.regions.model import RegionModel, paint_finest

_EVEN_SHARE = 0.3  # Of the rows; the others are drawn where the last probabilities were wrong.
_MOST_GAIN = 0.05  # In IoU, from all the passes after the first.


class _Rows(NamedTuple):
    features: Array
    start: Array
    """Rows x classes of scores to correct, or no rows."""
    labels: Array
    weights: Array
    groups: Array
    is_original: Array
    """Changed copies are learned from, but do not stand for new images."""


def fit_dense(
    model: RegionModel, settings: Dense, examples: Sequence[Scored], to_beat: float
) -> tuple[RegionModel, HeldOut]:
    """The model with its passes, and some pixels' held-out probabilities after them.

    `to_beat` is the IoU of the segments.
    """
    stage, prior, seed = DenseStage(settings, model.states), model.prior, model.recipe.seed
    fits: list[CrossFit] = []
    best, earlier = None, dict[int, Array | None]()
    quota = settings.max_rows / sum(each.example.labels.size for each in examples)

    def task(at: int) -> tuple[int, Example, Array | None]:
        each = examples[at]
        if at in earlier:
            return at, each.example, earlier.pop(at)
        return at, each.example, paint_finest(each.segments(model)) if each.stages else None

    for number in range(settings.passes):
        draw = partial(_sample, stage, fits, prior, quota, [seed, number])
        sampled = []
        tasks = Fetched(task, range(len(examples)))
        for at, (probabilities, own_widths, rows) in enumerate(
            map_images(draw, tasks, "Sampling pixels")
        ):
            earlier[at], widths = probabilities, own_widths
            sampled.append(rows)
        rows = _Rows(*map(np.concatenate, zip(*sampled)))
        del sampled
        fit, held_out = _fit_pass(stage, rows, widths, len(prior), seed, number)
        if best and held_out.iou < best.iou + 0.001:
            break
        fits, best = [*fits, fit], held_out
        if best.iou < to_beat - _MOST_GAIN:
            break
    assert best
    return replace(model, dense=fits), best


def _sample(
    stage: DenseStage,
    fits: list[CrossFit],
    prior: Array,
    quota: float,
    seed: list[int],
    task: tuple[int, Example, Array | None],
) -> tuple[Array | None, dict[str, int], _Rows]:
    """Apply the latest pass to one example, and draw rows for the next."""
    index, example, earlier = task
    cache, labels = FeatureCache(example.image, stage.states), example.labels.reshape(-1)
    groups = example.flat_groups
    if fits:
        earlier = stage.classify(fits[-1], cache, earlier, len(fits) - 1, groups)
    pixels, weights = _draw_pixels(
        example.labels, earlier, prior, quota * labels.size, np.random.default_rng([*seed, index])
    )
    channels = stage.channels(cache, earlier)
    features, start = stage.rows(channels, cache.shape, pixels)
    start = np.zeros((0, len(prior)), np.float32) if start is None else start.copy()
    rows = _Rows(
        np.ascontiguousarray(features),
        start,
        labels[pixels],
        weights,
        groups[pixels],
        np.full(len(pixels), example.origin is not None),
    )
    return earlier, {name: sum(map(len, each)) for name, each in channels.items()}, rows


def _draw_pixels(
    labels: Array, earlier: Array | None, prior: Array, count: float, random: np.random.Generator
) -> tuple[Array, Array]:
    """About `count` labelled pixels as flat positions, and how many pixels each stands for."""
    labelled = np.flatnonzero(labels.reshape(-1) != IGNORE)
    if len(labelled) <= count:
        return labelled, np.ones(len(labelled))
    own = np.where(labels == IGNORE, 0, labels)
    right = prior[own] if earlier is None else np.take_along_axis(earlier, own[None], 0)[0]
    wrong = np.sqrt(blur((1 - right).clip(0) * (labels != IGNORE), 1.5)).reshape(-1)[labelled]
    shares = _EVEN_SHARE + (1 - _EVEN_SHARE) * wrong / max(wrong.mean(), 0.02)
    chances = np.minimum(shares * (count / len(labelled)), 1)
    kept = np.flatnonzero(random.random(len(labelled), np.float32) < chances)
    return labelled[kept], 1 / chances[kept].astype(np.float64)


def _fit_pass(
    stage: DenseStage, rows: _Rows, widths: dict[str, int], classes: int, seed: int, number: int
) -> tuple[CrossFit, HeldOut]:
    settings = stage.settings
    targets = np.eye(classes, dtype=np.float32)[rows.labels]
    rarity = np.maximum(np.bincount(rows.labels, rows.weights, classes), 1) ** -settings.balance
    folds, start = stage.folds(rows.groups, number), rows.start if len(rows.start) else None
    table = Table(
        rows.features,
        targets,
        rows.weights * rarity[rows.labels],
        folds,
        settings.folds,
        seed + number,
        [*widths.values()],
        None if start is None else start + np.log(rarity / rarity.max()),
    )
    fit = CrossFit.fit(settings.classifier, table, [*widths])
    own = np.flatnonzero(rows.is_original)
    scores = fit.held_out_scores(settings.classifier, table, own, start)
    counts = targets[own] * rows.weights[own, None]
    fit = fit.calibrated_on(scores, counts)
    return fit, HeldOut(fit.calibration.apply(scores), counts)
