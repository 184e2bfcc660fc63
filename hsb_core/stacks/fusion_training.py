"""Fits the fusion on planes as the 2-D models see them when they have not learned from them.

A model is nearly always right about its own training planes. From those, the fusion would learn
that neighbours are never needed.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from hsb_core.arrays import Array
from hsb_core.data import IGNORE
from hsb_core.data.lazy.image import Region
from hsb_core.execution.progress import track
from hsb_core.learning.crossfit import NEVER_HELD_OUT, CrossFit
from hsb_core.plugins.protocols import Table
from hsb_core.recipes.regions import Dense
from hsb_core.regions.decision import HeldOut
from hsb_core.stacks.lessons import Lesson
from hsb_core.stacks.parts import Stack
from hsb_core.stacks.views import View, neighbourhood

_SETTLED_SHARE = 0.05  # How much less often pixels without doubt are drawn.
_FEW_STACKS = 4
# Held-out planes come from single folds, whose quirks hide some of what neighbours are worth on new
# stacks. So the fusion is kept unless it makes this many times the errors.
_TOLERATED = 1.05


class _Rows(NamedTuple):
    features: Array
    averaged: Array
    is_open: Array
    labels: Array
    weights: Array


def fit_fusion(
    settings: Dense | None,
    stacks: Sequence[Stack],
    lessons: Sequence[Lesson],
    views: dict[str, View],
    seed: int,
) -> tuple[CrossFit | None, Array]:
    """The fusion, unless it does worse than the views' mean; and the classes' weights after it."""
    quota = (settings.max_rows if settings else 100_000) / len(lessons)
    drawn = [
        _draw(stacks[lesson.stack], lesson, views, quota, np.random.default_rng([seed, at]))
        for at, lesson in enumerate(
            track(lessons, "Learning from neighbouring planes", len(lessons))
        )
    ]
    rows = _Rows(*map(np.concatenate, zip(*drawn)))
    targets = np.eye(rows.averaged.shape[1], dtype=np.float32)[rows.labels]
    counts = targets * rows.weights[:, None]
    plain = HeldOut(rows.averaged, counts)
    if settings is None or np.count_nonzero(rows.is_open) < 1000:
        return None, plain.decision
    owners = np.unique([lesson.stack for lesson in lessons], return_inverse=True)[1]
    # Within one stack, any held-out part would only reward a classifier for learning those quirks.
    count = settings.folds if owners.max() + 1 >= _FEW_STACKS else 1
    folds = np.repeat(owners % count, [len(each.labels) for each in drawn]) if count > 1 else None
    classifier = settings.classifier
    rarity = np.maximum(counts.sum(0), 1) ** -settings.balance
    weights, width = rows.weights * rarity[rows.labels], rows.features.shape[1]
    never = np.full(len(weights), NEVER_HELD_OUT)
    table = Table(
        rows.features, targets, weights, never if folds is None else folds, count, seed, [width]
    )
    fit = CrossFit.fit(classifier, table, ["neighbouring planes"])
    scores = fit.scores(classifier, rows.features, targets.shape[1], None, folds)
    fit = fit.calibrated_on(scores, counts)
    fused = HeldOut(
        np.where(rows.is_open[:, None], fit.calibration.apply(scores), rows.averaged), counts
    )
    is_kept = 1 - fused.iou < _TOLERATED * (1 - plain.iou)
    return (fit, fused.decision) if is_kept else (None, plain.decision)


def _draw(
    stack: Stack,
    lesson: Lesson,
    views: dict[str, View],
    quota: float,
    random: np.random.Generator,
) -> _Rows:
    around, block, first = neighbourhood(views, stack, lesson), lesson.block, lesson.planes[0]
    labels = np.array(
        [stack.sample.labels_in(Region(block.frame, z, *block[2:])).ravel() for z in lesson.planes]
    )
    is_open = np.array([around.is_open(plane - first) for plane in lesson.planes])
    shares = np.where(is_open | (labels > 0), np.float32(1), np.float32(_SETTLED_SHARE)) * (
        labels != IGNORE
    )
    chances = np.minimum(shares * (quota / max(shares.sum(), 1)), 1)

    def of_plane(at: int) -> _Rows:
        plane = lesson.planes[at] - first
        pixels = np.flatnonzero(random.random(labels.shape[1], np.float32) < chances[at])
        return _Rows(
            around.features(plane, pixels),
            around.averaged(plane)[:, pixels].T,
            is_open[at, pixels],
            labels[at, pixels],
            1 / chances[at, pixels].astype(np.float64),
        )

    return _Rows(*map(np.concatenate, zip(*map(of_plane, range(len(labels))))))
