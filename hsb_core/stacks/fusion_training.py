"""Fits the fusion on planes as the 2-D models see them when they have not learned from them.

A model is nearly always right about its own training planes. From those, the fusion would learn
that neighbours are never needed.
"""

from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np

from hsb_core.arrays import Array
from hsb_core.data import IGNORE
from hsb_core.data.lazy.image import Region
from hsb_core.execution.progress import track
from hsb_core.learning.crossfit import CrossFit
from hsb_core.plugins.protocols import Table
from hsb_core.recipes.regions import Dense
from hsb_core.regions.decision import HeldOut
from hsb_core.stacks.blocks import Block, mirrored
from hsb_core.stacks.fusion import REACH, Neighbourhood
from hsb_core.stacks.parts import Stack

_SETTLED_SHARE = 0.05  # How much less often pixels without doubt are drawn.
_WORTHWHILE = 0.002


class Lesson(NamedTuple):
    """A block of a training stack, with the planes whose labels are to be learned from."""

    stack: int
    block: Block
    planes: list[int]


class _Rows(NamedTuple):
    features: Array
    averaged: Array
    is_open: Array
    labels: Array
    weights: Array
    places: Array


def fit_fusion(
    settings: Dense | None,
    stacks: Sequence[Stack],
    lessons: Sequence[Lesson],
    seen: Callable[[Lesson], tuple[Array, Array, float]],
    seed: int,
) -> tuple[CrossFit | None, Array]:
    """The fusion, if it does better than the views' mean; and each class's weight after either.

    `seen` gives a lesson's views, brightness and spread, as a `Neighbourhood` has them.
    """
    quota = (settings.max_rows if settings else 100_000) / len(lessons)
    drawn = [
        _draw(stacks[lesson.stack], lesson, seen(lesson), quota, np.random.default_rng([seed, at]))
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
    groups = (
        np.repeat(owners, [len(each.labels) for each in drawn]) if owners.max() > 2 else rows.places
    )
    folds, classifier = groups % settings.folds, settings.classifier
    rarity = np.maximum(counts.sum(0), 1) ** -settings.balance
    weights, width = rows.weights * rarity[rows.labels], rows.features.shape[1]
    table = Table(rows.features, targets, weights, folds, settings.folds, seed, [width])
    fit = CrossFit.fit(classifier, table, ["neighbouring planes"])
    scores = fit.scores(classifier, rows.features, targets.shape[1], None, folds)
    fit = fit.calibrated_on(scores, counts)
    fused = HeldOut(
        np.where(rows.is_open[:, None], fit.calibration.apply(scores), rows.averaged), counts
    )
    return (fit, fused.decision) if fused.iou > plain.iou + _WORTHWHILE else (None, plain.decision)


def _draw(
    stack: Stack,
    lesson: Lesson,
    seen: tuple[Array, Array, float],
    quota: float,
    random: np.random.Generator,
) -> _Rows:
    (views, brightness, spread), block = seen, lesson.block
    first, last = lesson.planes[0], lesson.planes[-1]
    places = mirrored(np.arange(first - REACH, last + REACH + 1), stack.sample.stack.planes)
    places -= block.planes.start
    around = Neighbourhood(views[:, places], brightness[places], spread)
    labels = np.array(
        [stack.sample.labels_in(Region(block.frame, z, *block[2:])).ravel() for z in lesson.planes]
    )
    is_open = np.array([around.is_open(plane - first) for plane in lesson.planes])
    shares = np.where(is_open | (labels > 0), np.float32(1), np.float32(_SETTLED_SHARE)) * (
        labels != IGNORE
    )
    chances = np.minimum(shares * (quota / max(shares.sum(), 1)), 1)
    # Nine blocks by place, so that nothing is held out whose neighbour in depth is learned from.
    rows, columns = (np.arange(size) * 3 // size for size in block.shape[1:])
    groups = (rows[:, None] * 3 + columns).ravel()

    def of_plane(at: int) -> _Rows:
        plane = lesson.planes[at] - first
        pixels = np.flatnonzero(random.random(labels.shape[1], np.float32) < chances[at])
        return _Rows(
            around.features(plane, pixels),
            around.averaged(plane)[:, pixels].T,
            is_open[at, pixels],
            labels[at, pixels],
            1 / chances[at, pixels].astype(np.float64),
            groups[pixels],
        )

    return _Rows(*map(np.concatenate, zip(*map(of_plane, range(len(labels))))))
