"""Scores a region model: by pixel, and by segment for each level before and after inference."""

import time
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np

from hsb_core.arrays import Array
from hsb_core.data import Sample
from hsb_core.data.dataset import first_object
from hsb_core.evaluation.curves import STEPS, add_pixels, add_segments, auc, curve, mean_of
from hsb_core.execution.kernels import kernel
from hsb_core.execution.workers import map_images
from hsb_core.regions.model import RegionModel
from hsb_core.regions.scale import shrink_labels
from hsb_core.regions.segment_training import segment_targets

_CALIBRATION_BINS = 15
_THESIS_OVERLAP = 0.75


@dataclass
class ImageScore:
    name: str
    confusion: Array
    """True class x predicted class."""
    tallies: Array
    """Classes x 2 x steps, of pixels."""
    calibration: Array
    """For bins of the top probability: pixels, their summed probability, those that are right."""
    levels: list[tuple[Array, Array, Array]]
    """For each level: probabilities before and after inference, and labelled pixels."""
    seconds: float
    measures: dict[str, float | None]
    """Of the finest level, if they were asked for."""


def score_image(model: RegionModel, sample: Sample, measure: bool = False) -> ImageScore:
    image, truth = sample.read()
    began = time.perf_counter()
    prediction = model.find(image, str(sample))
    labels, seconds = prediction.labels, time.perf_counter() - began
    count = len(model.classes)
    confusion = np.zeros((count, count), np.int64)
    tallies, calibration = np.zeros((count, 2, STEPS), np.int32), np.zeros((_CALIBRATION_BINS, 3))
    for rows, band in prediction.placed_bands():
        add_pixels(tallies, band, truth[rows])
        flat = (np.array(each[rows]).reshape(-1) for each in (truth, labels))
        _add_outcomes(np.ascontiguousarray(band).reshape(count, -1), *flat, confusion, calibration)
    levels, measures = [], {}
    if segments := prediction.segments:
        scene, after = segments.scene, segments.probabilities
        truth = shrink_labels(truth, scene.levels.shape)
        counts = scene.levels.counts(truth, count)
        before = segments.before_inference(model.recipe)
        spans = map(scene.levels.span, range(len(model.recipe.levels)))
        levels = [(before[span], after[span], counts[span]) for span in spans]
        if measure:
            from hsb_core.evaluation.superpixels import superpixel_measures

            measures = superpixel_measures(scene.image, scene.levels[0], truth)
    return ImageScore(sample.name, confusion, tallies, calibration, levels, seconds, measures)


def class_ious(confusion: Array) -> Array:
    """For one confusion matrix or a stack. NaN for a class that is neither there nor predicted."""
    hits = np.diagonal(confusion, axis1=-2, axis2=-1)
    union = confusion.sum(-1) + confusion.sum(-2) - hits
    return hits / np.where(union, union, np.nan)


class MaskTotals:
    def __init__(self, classes: list[str], level_count: int) -> None:
        count = len(classes)
        self.classes, self.objects = classes, slice(first_object(classes), None)
        self.confusion = np.zeros((count, count), np.int64)
        self.tallies = np.zeros((count, 2, STEPS))
        self.calibration = np.zeros((_CALIBRATION_BINS, 3))
        # Level, before or after, by segment or by pixel.
        self.level_tallies = np.zeros((level_count, 2, 2, count, 2, STEPS))
        self.segments = np.zeros(level_count)
        self.images: list[dict[str, Any]] = []

    def add(self, score: ImageScore) -> None:
        self.confusion += score.confusion
        self.tallies += score.tallies
        self.calibration += score.calibration
        for level, (*moments, counts) in enumerate(score.levels):
            self.segments[level] += len(counts)
            labels = segment_targets(counts, _THESIS_OVERLAP, self.objects.start == 1)
            for tallies, probabilities in zip(self.level_tallies[level], moments):
                add_segments(tallies[0], probabilities, labels)
                add_segments(tallies[1], probabilities, counts)
        iou = mean_of(class_ious(score.confusion)[self.objects])
        accuracy = _ratio(score.confusion.trace(), score.confusion.sum())
        self.images.append({"name": score.name, "iou": iou, "accuracy": accuracy})

    def _auc(self, tallies: Array) -> float | None:
        return mean_of(map(auc, tallies[self.objects]))

    def _ranking(self, tallies: Array) -> dict[str, Any]:
        """Curves pool the object classes; areas are averaged over them."""
        figures: dict[str, Any] = {}
        for unit, own in zip(("segment", "pixel"), tallies):
            figures[f"{unit}_auc"] = self._auc(own)
            figures[f"{unit}_curve"] = curve(own[self.objects].sum(0))
        return figures

    def figures(self) -> dict[str, Any]:
        hits, true, claimed = (
            self.confusion.diagonal(),
            self.confusion.sum(1),
            self.confusion.sum(0),
        )
        ious = class_ious(self.confusion)
        per_class = {
            name: {
                "iou": mean_of(ious[at : at + 1]),
                "recall": _ratio(hits[at], true[at]),
                "precision": _ratio(hits[at], claimed[at]),
                "pixel_auc": auc(self.tallies[at]),
                "pixels": int(true[at]),
            }
            for at, name in enumerate(self.classes)
        }
        pixels, confidence, right = self.calibration[self.calibration[:, 0] > 0].T
        return {
            "pipeline": "regions",
            "classes": self.classes,
            "images": len(self.images),
            "iou": mean_of(ious[self.objects]),
            "mean_iou": mean_of(ious),
            "accuracy": _ratio(hits.sum(), true.sum()),
            "class_accuracy": mean_of(each["recall"] for each in per_class.values()),
            "pixel_auc": self._auc(self.tallies),
            "calibration_error": _ratio(np.abs(confidence - right).sum(), pixels.sum()),
            "per_class": per_class,
            "confusion": self.confusion.tolist(),
            "levels": [
                {
                    "segments": segments / len(self.images),
                    "before": self._ranking(before),
                    "after": self._ranking(after),
                }
                for segments, (before, after) in zip(self.segments.tolist(), self.level_tallies)
            ],
            "curve": curve(self.tallies[self.objects].sum(0)),
            "calibration": {
                "confidence": (confidence / pixels).tolist(),
                "accuracy": (right / pixels).tolist(),
            },
            "per_image": self.images,
        }


def _ratio(part: Any, whole: Any) -> float | None:
    return float(part / whole) if whole else None


def evaluate_masks(model: RegionModel, samples: list[Sample]) -> dict[str, Any]:
    totals = MaskTotals(model.classes, len(model.recipe.levels))
    for score in map_images(partial(score_image, model), samples, "Evaluating"):
        totals.add(score)
    return totals.figures()


@kernel
def _add_outcomes(
    probabilities: Array, truth: Array, labels: Array, confusion: Array, calibration: Array
) -> None:
    for pixel in range(len(truth)):
        if truth[pixel] >= len(confusion):
            continue
        confusion[truth[pixel], labels[pixel]] += 1
        top, likeliest = np.float32(0), 0
        for label in range(len(confusion)):
            if probabilities[label, pixel] > top:
                top, likeliest = probabilities[label, pixel], label
        own = min(int(top * len(calibration)), len(calibration) - 1)
        calibration[own, 0] += 1
        calibration[own, 1] += top
        calibration[own, 2] += likeliest == truth[pixel]
