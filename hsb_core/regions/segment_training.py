"""Fits the segment stages in order, each on the held-out probabilities of those before it."""

from collections.abc import Iterable, Sequence
from functools import partial
from itertools import accumulate
from typing import NamedTuple

import numpy as np

from hsb_core.arrays import Array, evenly
from hsb_core.errors import DataError
from hsb_core.execution.workers import map_threads
from hsb_core.learning.crossfit import NEVER_HELD_OUT, CrossFit, folds_of
from hsb_core.plugins.protocols import Table
from hsb_core.recipes.regions import RegionRecipe
from hsb_core.regions.examples import Example
from hsb_core.regions.segment_stage import ByStage, SegmentStage
from hsb_core.regions.store import ExampleStore

_MAX_CALIBRATION_ROWS = 30_000


class _Labels(NamedTuple):
    """What is known of some sampled segments, besides their features."""

    counts: Array
    """Segments x classes: labelled pixels."""
    chances: Array
    """How likely each was to be sampled."""
    groups: Array
    start: Array
    """Segments x classes of scores to correct, or no rows."""


def fit_stages(
    recipe: RegionRecipe, examples: ExampleStore, has_background: bool
) -> tuple[dict[str, CrossFit], list[ByStage]]:
    """Each stage's fit, and each example's held-out probabilities."""
    fits: dict[str, CrossFit] = {}
    held_out: list[ByStage] = [{} for _ in range(len(examples))]

    def classify(stage: SegmentStage, index: int) -> ByStage:
        example, earlier = examples[index], held_out[index]
        own = stage.classify(fits[stage.name], example.scene, earlier, example.groups)
        return earlier | {stage.name: own}

    for stage in (SegmentStage(recipe, name) for name in recipe.stages):
        if _has_enough_rows(stage, examples):
            fits[stage.name] = _fit_stage(stage, examples, held_out, has_background)
            indices = range(len(examples))
            held_out = [*map_threads(partial(classify, stage), indices, "Scoring held-out images")]
    if not fits:
        raise DataError("there are fewer labelled segments than every stage's min_rows")
    return fits, held_out


def _has_enough_rows(stage: SegmentStage, examples: ExampleStore) -> bool:
    """Rows that no fold holds out do not count, since later stages would trust their scores."""
    least = stage.settings.min_rows

    def usable(example: Example) -> int:
        rows = stage.rows(example.scene)
        can_test = (example.groups[rows] != NEVER_HELD_OUT) | (least == 1)
        return int((example.counts[rows].any(1) & can_test).sum())

    counts = (usable(examples[index]) for index in examples.originals)
    return any(total >= least for total in accumulate(counts))


def _fit_stage(
    stage: SegmentStage, examples: ExampleStore, earlier: Sequence[ByStage], has_background: bool
) -> CrossFit:
    recipe, settings = stage.recipe, stage.settings
    seed = recipe.seed * 1000 + list(recipe.stages).index(stage.name)
    widths, features, labels = _sample(stage, examples, earlier, seed)
    start, folds = (
        labels.start if len(labels.start) else None,
        folds_of(labels.groups, settings.folds),
    )

    targets = segment_targets(labels.counts, recipe.overlap, has_background)
    weights = labels.counts.sum(1) ** settings.area_weight / labels.chances * targets.any(1)
    if not weights.any():
        raise DataError(f"stage '{stage.name}': no segment has a label; lower `overlap`")
    class_weights = np.maximum(weights @ targets, weights.mean()) ** -settings.balance
    targets = targets * class_weights.astype(np.float32)
    weights = weights * targets.sum(1)
    table = Table(
        features,
        targets / np.maximum(targets.sum(1, keepdims=True), 1e-30),
        weights + 1e-9 * weights.mean(),
        folds,
        settings.folds,
        seed,
        [*widths.values()],
        None if start is None else start + np.log(class_weights / class_weights.max()),
    )
    fit = CrossFit.fit(settings.classifier, table, [*widths])

    some = evenly(len(features), _MAX_CALIBRATION_ROWS)
    scores = fit.held_out_scores(settings.classifier, table, some, start)
    return fit.calibrated_on(scores, (labels.counts / labels.chances[:, None])[some])


def _sample(
    stage: SegmentStage, examples: ExampleStore, earlier: Sequence[ByStage], seed: int
) -> tuple[dict[str, int], Array, _Labels]:
    """Each block's width, and the features and labels of at most about `max_rows` segments."""
    settings = stage.settings
    quota = -(-settings.max_rows // len(examples))
    rarity = np.maximum(examples.class_pixels.astype(np.float32), 1) ** -settings.balance

    def sample(index: int) -> tuple[dict[str, Array], _Labels]:
        example = examples[index]
        rows = stage.rows(example.scene)
        counts = example.counts[rows]
        weights = counts @ rarity * np.maximum(counts.sum(1), 1) ** (settings.area_weight - 1)
        kept, chances = thin(weights, quota, np.random.default_rng([seed, index]))
        rows = rows[kept]
        start = stage.start(earlier[index], rows)
        start = counts[:0] if start is None else start
        labels = _Labels(counts[kept], chances, example.groups[rows], start)
        return stage.blocks(example.scene, earlier[index], rows), labels

    return _gathered(
        stage, map_threads(sample, range(len(examples)), "Sampling segments"), quota * len(examples)
    )


def _gathered(
    stage: SegmentStage, samples: Iterable[tuple[dict[str, Array], _Labels]], most: int
) -> tuple[dict[str, int], Array, _Labels]:
    """Feature rows are large, so each is written once, into its final place."""
    widths: dict[str, int] = {}
    labelled, used = [], 0
    for blocks, labels in samples:
        if not widths:
            widths = {name: block.shape[1] for name, block in blocks.items()}
            features = np.empty((most, sum(widths.values())), np.float32)
        stage.check_widths(blocks, [*widths.values()])
        np.concatenate([*blocks.values()], 1, out=features[used : used + len(labels.counts)])
        used += len(labels.counts)
        labelled.append(labels)
    return widths, features[:used], _Labels(*map(np.concatenate, zip(*labelled)))


def segment_targets(counts: Array, overlap: float | None, has_background: bool = True) -> Array:
    """Each segment's class shares, or with `overlap` its one label; a mixed one is background."""
    shares = counts / np.maximum(counts.sum(1, keepdims=True), 1)
    if overlap is None:
        return shares
    targets = (shares >= np.float32(overlap)).astype(np.float32)
    if has_background:
        targets[:, 0] = ~targets[:, 1:].any(1) & counts.any(1)
    return targets


def thin(weights: Array, quota: int, random: np.random.Generator) -> tuple[Array, Array]:
    """Priority sampling: at most `quota` rows, favouring heavy ones, and each one's chance."""
    rows = np.flatnonzero(weights)
    if len(rows) <= quota:
        return rows, np.ones(len(rows))
    priority = weights[rows] / (1 - random.random(len(rows)))
    order = np.argsort(-priority)
    kept = rows[np.sort(order[:quota])]
    return kept, np.minimum(weights[kept] / priority[order[quota]], 1)
