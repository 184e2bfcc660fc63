"""Fits a `StrokeModel`, so that corrections help.

Strokes on mistakes are the least typical pixels of their classes. A classifier that saw only those
would learn, say, that cracks are faint and that dark lines are road. So each is fitted twice:

1. The strokes are set against their whole images, which for now count as the first class.
2. The strokes are joined by those images as the first fit labels them (self-training).

After each, the thresholds are set again, mostly by the strokes: that is what they are evidence of.
"""

from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from hsb_core.arrays import Array, evenly, normalised, softmax
from hsb_core.data import IGNORE
from hsb_core.learning.calibration import Calibration
from hsb_core.learning.crossfit import NEVER_HELD_OUT, CrossFit
from hsb_core.plugins.protocols import Table
from hsb_core.recipes.strokes import Strokes, StrokeStage
from hsb_core.regions.strokes.lessons import Lesson
from hsb_core.regions.strokes.model import StrokeModel, log_odds, reconciled

MAX_LESSONS = 64
_MAX_STROKE_ROWS = 3000
_SAMPLED_PIXELS, _SAMPLED_SEGMENTS = 1600, 600  # From all images together.
_FINE, _COARSE = 0.56, 0.63
_ABSENT = -30.0


class _Blend(NamedTuple):
    """How much the whole images count, where the strokes count 1."""

    in_first_fit: float
    in_second_fit: float
    in_thresholds: float
    balance: float
    """0 weighs classes as they occur; 1 weighs them equally."""
    likeness: float
    """The first fit spares rows that are this far from the usual row towards a class's strokes."""
    guess: float
    """The strokes that it takes to outweigh a first guess that `_LARGE_SHARE` is not background."""


_PIXELS = _Blend(5, 15, 3, balance=0.55, likeness=0.3, guess=0)
_SEGMENTS = _Blend(1, 12, 2, balance=0, likeness=0.6, guess=60)
_LARGE_SHARE = 0.35
_BLANK_SHARE = 0.05


class _Rows(NamedTuple):
    features: Array
    targets: Array
    weights: Array


def fit_strokes(
    settings: Strokes, lessons: Sequence[Lesson], classes: int, seed: int
) -> StrokeModel:
    """With strokes of only one class, that class is everywhere; with none, the first is."""
    if not lessons:
        return StrokeModel(np.eye(classes, dtype=np.float32)[0], 0.0)
    is_present = np.any([each.counts.any(0) for each in lessons], 0)
    if is_present.sum() < 2:
        return StrokeModel(is_present.astype(np.float32), 0.0)
    lessons = [lessons[at] for at in _chosen(lessons)]
    widths = lessons[0].summary.widths
    pixels = _Learner(settings.pixels, _PIXELS, widths[0], seed, *_pixel_rows(lessons))
    first = pixels.first_fit()
    # Pixels that get every stroke right keep a say, since they draw finer outlines.
    coarseness = min(_coarseness(settings.pixels, first, lessons), 0.5 + 10 * pixels.error(first))
    by_pixels = by_segments = None
    if coarseness < 1:
        by_pixels, shares = _refit_pixels(pixels, first, lessons)
    if coarseness > 0:
        by_segments, shares = _fit_segments(settings.segments, lessons, seed)
    shares = np.maximum(shares, 1e-4) * is_present
    return StrokeModel(shares.astype(np.float32), coarseness, by_pixels, by_segments)


def _chosen(lessons: Sequence[Lesson]) -> list[int]:
    """Some spread evenly, and the fullest of each class."""
    totals = np.array([each.counts.sum(0) for each in lessons])
    return sorted({*evenly(len(lessons), MAX_LESSONS).tolist(), *totals.argmax(0).tolist()})


class _Learner(NamedTuple):
    stage: StrokeStage
    blend: _Blend
    widths: list[int]
    seed: int
    strokes: _Rows
    images: _Rows
    """A sample of the whole images. Its targets are zero where there is no stroke."""

    def first_fit(self) -> CrossFit:
        is_present, blend = self.strokes.targets.any(0), self.blend
        first = np.eye(len(is_present), dtype=np.float32)[is_present.argmax()]
        others, weights = is_present - first, self.images.weights
        guess = (1 - _LARGE_SHARE) * first + _LARGE_SHARE * others / others.sum()
        # Set against the rest of its own object, a dab would teach only what its middle is like.
        is_spared = (self._likeness(others > 0) > blend.likeness) & ~self.images.targets.any(1)
        spared = blend.in_first_fit * weights * np.where(is_spared, 1e-3, 1)
        return self._fit(self._completed(first), spared, blend.guess * weights[:, None] * guess)

    def second_fit(self, scores: Array) -> tuple[CrossFit, Array]:
        """From the first fit's scores for `images`. Also gives each class's share of those."""
        targets = self._completed(np.eye(scores.shape[1], dtype=np.float32)[scores.argmax(1)])
        counts, blend = self.images.weights[:, None] * targets, self.blend
        weights = normalised(counts @ np.maximum(counts.sum(0), 0.005) ** -blend.balance)
        anchors = blend.in_thresholds * self.strokes.weights.sum() * counts
        return self._fit(targets, blend.in_second_fit * weights, anchors), counts.sum(0)

    def error(self, fit: CrossFit) -> float:
        """The share of a class's strokes that it gets wrong, on average."""
        strokes = self.strokes
        counts = normalised(strokes.targets.T * strokes.weights)
        found = log_odds(self.stage, fit, strokes.features).argmax(1)
        return max(1 - float(counts[found, np.arange(len(found))].sum() / counts.sum()), 0)

    def _likeness(self, classes: Array) -> Array:
        """Each image row's place between their mean (0) and that of a class's strokes (1)."""
        strokes, weights = self.strokes, self.images.weights.astype(np.float32)
        mean = weights @ self.images.features
        centred = self.images.features - mean
        variances = np.square(np.sqrt(weights @ np.square(centred)) + 1e-3)
        shares = normalised(strokes.targets.T[classes] * strokes.weights).astype(np.float32)
        ways = shares @ strokes.features - mean
        lengths = np.vecdot(ways, ways / variances) + 1e-9
        return (centred @ (ways / variances).T / lengths).max(1)

    def _completed(self, guesses: Array) -> Array:
        return np.where(self.images.targets.any(1, keepdims=True), self.images.targets, guesses)

    def _fit(self, targets: Array, weights: Array, anchors: Array) -> CrossFit:
        """`anchors` are the image rows x classes: what each counts as, for the thresholds."""
        strokes = self.strokes
        totals = np.maximum(strokes.weights @ strokes.targets, 1e-3)
        own = strokes.weights * (strokes.targets @ totals**-self.blend.balance)
        own *= totals.sum() / own.sum()
        # The images come first, so that a classifier which draws rows draws the same ones again.
        weights = np.concatenate([own.sum() * weights, own])
        table = Table(
            np.concatenate([self.images.features, strokes.features]),
            np.concatenate([targets, strokes.targets]),
            weights,
            np.full(len(weights), NEVER_HELD_OUT),
            1,
            self.seed,
            self.widths,
        )
        fit = CrossFit.fit(self.stage.classifier, table, [*self.stage.descriptors])
        scores = fit.scores(self.stage.classifier, table.features, targets.shape[1])
        offsets = _offsets(
            self.stage.gain * scores, np.vstack([anchors, strokes.targets * own[:, None]])
        )
        return replace(fit, calibration=Calibration(self.stage.gain, offsets))


def _offsets(scores: Array, counts: Array) -> Array:
    """What to add to each class's score, so that the classes are predicted in their proportions."""
    scores, totals, weights = np.ascontiguousarray(scores.T), counts.sum(0), counts.sum(1)
    offsets = np.where(totals > 0, 0, _ABSENT)
    for _ in range(8):
        likely = softmax(scores + offsets[:, None], axis=0)
        curvature = (likely * (1 - likely)) @ weights
        offsets += ((totals - likely @ weights) / (2 * curvature + 1)).clip(-1, 1)
    return offsets.astype(np.float32)


def _pixel_rows(lessons: Sequence[Lesson]) -> tuple[_Rows, _Rows]:
    # Unlabelled pixels get the last row, which is zero.
    targets = np.eye(IGNORE + 1, lessons[0].counts.shape[1], dtype=np.float32)
    step = -(-sum(len(each.labels) for each in lessons) // _MAX_STROKE_ROWS)
    count = max(_SAMPLED_PIXELS // len(lessons), 100)

    def strokes(each: Lesson) -> _Rows:
        is_first = np.diff(each.labels, prepend=IGNORE) != 0  # No class may be passed over.
        kept = is_first | (np.arange(len(is_first)) % step == 0)
        return _Rows(each.pixels[kept], targets[each.labels[kept]], step * each.weights[kept])

    def image(each: Lesson) -> _Rows:
        weights = normalised(each.summary.weights[:count]) / len(lessons)
        return _Rows(each.summary.pixels[:count], targets[each.sampled[:count]], weights)

    return _joined(strokes, lessons), _joined(image, lessons)


def _refit_pixels(
    learner: _Learner, first: CrossFit, lessons: Sequence[Lesson]
) -> tuple[CrossFit, Array]:
    """Blank images join in, as the commonest class, so that an empty one stays empty."""
    images = learner.images
    scores = log_odds(learner.stage, first, images.features)
    commonest = np.bincount(scores.argmax(1), images.weights).argmax()
    features = np.concatenate([each.summary.blank for each in lessons])[:: len(lessons)]
    targets = np.eye(scores.shape[1], dtype=np.float32)[[commonest] * len(features)]
    blank = _Rows(features, targets, np.full(len(features), _BLANK_SHARE / len(features)))
    joined = learner._replace(images=_Rows(*map(np.concatenate, zip(images, blank))))
    return joined.second_fit(np.concatenate([scores, targets]))


def _fit_segments(
    stage: StrokeStage, lessons: Sequence[Lesson], seed: int
) -> tuple[CrossFit, Array]:
    count = max(_SAMPLED_SEGMENTS // len(lessons), 60)

    def sampled(each: Lesson) -> Array:
        """Large segments are likelier, and may come twice."""
        ends = np.cumsum(each.summary.areas**0.7)
        return ends.searchsorted((np.arange(count) + 0.5) / count * ends[-1])

    def strokes(each: Lesson) -> _Rows:
        touched = np.flatnonzero(each.counts.any(1))
        rows = np.union1d(touched[evenly(len(touched), 2 * count)], each.counts.argmax(0))
        rows = rows[each.counts[rows].any(1)]
        weights = each.counts[rows].sum(1) * each.worth * len(touched) / len(rows)
        return _Rows(each.summary.segments[rows], normalised(each.counts[rows]), weights)

    def image(each: Lesson) -> _Rows:
        rows, weights = sampled(each), np.full(count, 1 / count / len(lessons))
        return _Rows(each.summary.segments[rows], normalised(each.counts[rows]), weights)

    rows = _joined(strokes, lessons), _joined(image, lessons)
    learner = _Learner(stage, _SEGMENTS, lessons[0].summary.widths[1], seed, *rows)
    first = learner.first_fit()
    scores = [log_odds(stage, first, each.summary.segments) for each in lessons]
    shares = np.mean([softmax(own[sampled(each)]).mean(0) for own, each in zip(scores, lessons)], 0)
    beliefs = [
        reconciled(own, each.scene, shares, each.counts)[sampled(each)]
        for own, each in zip(scores, lessons)
    ]
    return learner.second_fit(np.concatenate(beliefs))


def _joined(rows_of: Callable[[Lesson], _Rows], lessons: Sequence[Lesson]) -> _Rows:
    return _Rows(*map(np.concatenate, zip(*map(rows_of, lessons))))


def _coarseness(stage: StrokeStage, fit: CrossFit, lessons: Sequence[Lesson]) -> float:
    """How much the task is one for segments, from 0 to 1.

    It is if the pixels' scores stay alike across a tenth of the image, and no single channel picks
    out the strokes. Errors on held-out strokes could not decide this, since the strokes are put
    wherever the classifier that is shown has gone wrong.
    """
    labels = np.concatenate([each.labels for each in lessons])
    ranks = np.concatenate([each.ranks for each in lessons])
    present = np.unique(labels)
    plainness = np.mean([np.abs(ranks[labels == n].mean(0) - 0.5).max() for n in present[1:]])

    grids = np.array([each.summary.grid for each in lessons])
    scores = log_odds(stage, fit, grids.reshape(-1, grids.shape[-1]))[:, present]
    scores = scores.reshape(*grids.shape[:-1], -1)
    scores = scores - scores.mean((1, 2), keepdims=True)
    products = [
        (each[:, lag:] * each[:, :-lag]).mean((1, 2, 3))
        for lag in (1, 2)
        for each in (scores, scores.swapaxes(1, 2))
    ]
    # The median, since uneven lighting makes the odd image's scores alike too.
    alikeness = np.median(np.mean(products, 0) / (np.square(scores).mean((1, 2, 3)) + 1e-9))
    evidence = alikeness + 0.5 - plainness
    return float(np.clip((evidence - _FINE) / (_COARSE - _FINE), 0, 1))
