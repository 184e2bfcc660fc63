"""Scores a region model: by pixel, and by segment for each level before and after inference."""

import time
from functools import partial
from typing import Any

import numpy as np

from hsb_core.arrays import Array
from hsb_core.data import Sample
from hsb_core.data.dataset import first_object
from hsb_core.data.decoding import Decoded
from hsb_core.data.lazy.samples import StackSample
from hsb_core.evaluation.curves import STEPS, add_segments, auc, aucs, curve, mean_of
from hsb_core.evaluation.intervals import RESAMPLES, add_weighted, known_mean, ratios
from hsb_core.evaluation.objects import ObjectTotals, score_objects
from hsb_core.evaluation.scoring import Figures, Scorer
from hsb_core.evaluation.stacks import score_stack
from hsb_core.evaluation.tallies import ImageScore, PixelTallies
from hsb_core.evaluation.wording import averaging
from hsb_core.imaging.shrinking import shrink_labels
from hsb_core.regions.model import RegionModel
from hsb_core.regions.segment_training import segment_targets

_THESIS_OVERLAP = 0.75
_WHOLLY_LABELLED = 0.9


def score_image(
    model: RegionModel, sample: Sample, decoded: Decoded | None, match: str, measure: bool
) -> ImageScore:
    if isinstance(sample, StackSample):
        return score_stack(model, sample, match)
    assert decoded
    truth = sample.labels_for(decoded)
    began = time.perf_counter()
    prediction = model.find_in(decoded, str(sample))
    labels, seconds = prediction.labels, time.perf_counter() - began
    count = len(model.classes)
    totals = PixelTallies.empty(count)
    totals.add(prediction, truth)
    objects = score_objects(prediction, sample, decoded, truth, match)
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
    return ImageScore(sample.name, labels.size, totals, seconds, objects, levels, measures)


def class_ious(confusion: Array) -> Array:
    """For one confusion matrix or a stack. NaN for a class that is neither there nor predicted."""
    hits = np.diagonal(confusion, axis1=-2, axis2=-1)
    union = confusion.sum(-1) + confusion.sum(-2) - hits
    return ratios(hits, union)


class MaskTotals:
    headline = "iou"

    def __init__(self, model: RegionModel, match: str, measure: bool) -> None:
        classes, level_count, self.measure = model.classes, len(model.recipe.levels), measure
        count, self.match, self.found = len(classes), match, ObjectTotals()
        self.classes, self.objects = classes, slice(first_object(classes), None)
        self.tallies = PixelTallies.empty(count)
        # Level, before or after, by segment or by pixel.
        self.level_tallies = np.zeros((level_count, 2, 2, count, 2, STEPS))
        self.segments = np.zeros(level_count)
        self.images: list[dict[str, Any]] = []
        self.measures: list[dict[str, float | None]] = []
        self.pixels, self.images_with = 0, np.zeros(count, int)
        # The same under each resample. Coarser tallies are enough to show how an area varies.
        self.drawn_counts = np.zeros((3, count, RESAMPLES + 1))
        self.drawn_tallies = np.zeros(
            (count, 2, 256 if count <= 32 else 64, RESAMPLES + 1), np.float32
        )
        self.drawn_calibration = np.zeros((*self.tallies.calibration.shape, RESAMPLES + 1))

    def scorer(self) -> Scorer:
        return partial(score_image, match=self.match, measure=self.measure)

    def add(self, score: ImageScore, weights: Array) -> None:
        (confusion, ranking, calibration), objects = score.tallies, self.objects
        counts = np.array([confusion.diagonal(), confusion.sum(1), confusion.sum(0)])
        coarse = ranking.reshape(*self.drawn_tallies.shape[:3], -1)[objects].sum(-1)
        add_weighted(self.drawn_counts, counts, weights)
        add_weighted(self.drawn_tallies[objects], coarse, weights)
        add_weighted(self.drawn_calibration, calibration, weights)
        self.pixels += score.pixels
        self.images_with += counts.any(0)
        self.measures.append(score.measures | {"seconds_per_image": score.seconds})
        for total, own in zip(self.tallies, score.tallies):
            total += own
        for level, (*moments, counts) in enumerate(score.levels):
            self.segments[level] += len(counts)
            labels = segment_targets(counts, _THESIS_OVERLAP, self.objects.start == 1)
            for tallies, probabilities in zip(self.level_tallies[level], moments):
                add_segments(tallies[0], probabilities, labels)
                add_segments(tallies[1], probabilities, counts)
        iou = mean_of(class_ious(confusion)[self.objects])
        accuracy = _ratio(confusion.trace(), confusion.sum())
        self.images.append({"name": score.name, "iou": iou, "accuracy": accuracy})
        if score.objects:
            self.found.add(score.objects, weights)
            self.images[-1] |= {
                f"{key}_objects": score.objects.tally[key] for key in ("true", "found")
            }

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
        confusion, ranking, calibration = self.tallies
        hits, true, claimed = confusion.diagonal(), confusion.sum(1), confusion.sum(0)
        ious = class_ious(confusion)
        per_class = {
            name: {
                "iou": mean_of(ious[at : at + 1]),
                "recall": _ratio(hits[at], true[at]),
                "precision": _ratio(hits[at], claimed[at]),
                "pixel_auc": auc(ranking[at]),
                "pixels": int(true[at]),
            }
            for at, name in enumerate(self.classes)
        }
        pixels, confidence, right = calibration[calibration[:, 0] > 0].T
        return {
            "pipeline": "regions",
            "classes": self.classes,
            "images": len(self.images),
            "iou": mean_of(ious[self.objects]),
            "mean_iou": mean_of(ious),
            "accuracy": _ratio(hits.sum(), true.sum()),
            "class_accuracy": mean_of(each["recall"] for each in per_class.values()),
            "pixel_auc": self._auc(ranking),
            "calibration_error": _ratio(np.abs(confidence - right).sum(), pixels.sum()),
            **self.found.figures(),
            "averaged_classes": [
                name for name in self.classes[self.objects] if per_class[name]["iou"] is not None
            ],
            "labelled_share": float(true.sum() / self.pixels),
            "per_class": per_class,
            "confusion": confusion.tolist(),
            "levels": [
                {
                    "segments": segments / len(self.images),
                    "before": self._ranking(before),
                    "after": self._ranking(after),
                }
                for segments, (before, after) in zip(self.segments.tolist(), self.level_tallies)
            ],
            "curve": curve(ranking[self.objects].sum(0)),
            "calibration": {
                "confidence": (confidence / pixels).tolist(),
                "accuracy": (right / pixels).tolist(),
            },
            "per_image": self.images,
        }

    def _drawn_ious(self) -> Array:
        hits, true, claimed = self.drawn_counts
        return ratios(hits, true + claimed - hits)

    def resampled(self) -> dict[str, Array]:
        hits, true, _ = self.drawn_counts
        pixels, confidence, right = self.drawn_calibration.swapaxes(0, 1)
        return {
            "iou": known_mean(self._drawn_ious()[self.objects]),
            "mean_iou": known_mean(self._drawn_ious()),
            "accuracy": ratios(hits.sum(0), true.sum(0)),
            "class_accuracy": known_mean(ratios(hits, true)),
            "pixel_auc": known_mean(map(aucs, self.drawn_tallies[self.objects])),
            "calibration_error": ratios(np.abs(confidence - right).sum(0), pixels.sum(0)),
        } | self.found.resampled

    def resampled_classes(self) -> dict[str, tuple[Array, int]]:
        return dict(zip(self.classes, zip(self._drawn_ious(), self.images_with.tolist())))

    def notes(self, figures: Figures) -> list[str]:
        def having(key: str, names: list[str]) -> list[str]:
            return [name for name in names if figures["per_class"][name][key] is not None]

        averaged = figures["averaged_classes"]
        if (ranked := having("pixel_auc", averaged)) == averaged:
            notes = averaging("IoU, like the pixel AUC,", averaged)
        else:
            notes = averaging("IoU", averaged) + averaging("The pixel AUC", ranked)
        notes += averaging("Mean recall", having("recall", self.classes))
        if self.found.scores:
            notes.append(
                "A found object matches a true one if their IoU is above 0.5. The matched share, "
                "the panoptic quality and the count error are means over the images. "
                "Average precision and AP are for the objects' boxes."
            )
        if (share := figures["labelled_share"]) < _WHOLLY_LABELLED:
            notes.append(
                f"Only {100 * share:.2g}% of the pixels were scored, since the others have no "
                "label or were learned from. If the labels are strokes, which usually avoid edges "
                "and hard places, whole images will probably score lower."
            )
        return notes

    def compared(self, figures: Figures) -> Figures:
        keys = dict.fromkeys(key for each in self.measures for key in each)
        return {key: mean_of(each.get(key) for each in self.measures) for key in keys} | {
            "segments_by_level": [level["segments"] for level in figures["levels"]],
            "curve": figures["curve"],
            "curve_before": next((at["before"]["pixel_curve"] for at in figures["levels"]), None),
        }


def _ratio(part: Any, whole: Any) -> float | None:
    return float(part / whole) if whole else None
