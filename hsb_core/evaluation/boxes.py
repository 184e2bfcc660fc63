"""Scores a window detector: by scene, and by patch as the survey does."""

import time
import zlib
from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial
from typing import TYPE_CHECKING, Any

import numpy as np

from hsb_core.arrays import Array, evenly
from hsb_core.data import Sample
from hsb_core.data.sample import Boxes
from hsb_core.evaluation.curves import STEPS, add_segments, auc, curve, mean_of
from hsb_core.execution.workers import map_images
from hsb_core.windows import gathering
from hsb_core.windows.detections import CONFIDENT, Detections
from hsb_core.windows.matching import HIT, MISS, NEITHER, match_boxes
from hsb_core.windows.scanning import score_windows

if TYPE_CHECKING:
    from hsb_core.windows.model import WindowModel

_COCO_THRESHOLDS = np.linspace(0.5, 0.95, 10).tolist()
_NEGATIVE_PATCHES = 50
_FALSE_PATCH_RATE = 0.005


@dataclass
class _SceneScore:
    found: Detections
    outcomes: Array
    """By the chosen rule, and then at each of COCO's thresholds."""
    objects: Array
    patches: Array
    """Rows of class, probability, and whether it is an object."""
    seconds: float


def _score_scene(model: WindowModel, rule: str, sample: Sample) -> _SceneScore:
    image, truth = sample.read_boxes()
    began = time.perf_counter()
    found = model.find(image, str(sample))
    seconds = time.perf_counter() - began
    outcomes = np.vstack(
        [match_boxes(found, truth, rule), match_boxes(found, truth, "iou", _COCO_THRESHOLDS)]
    )
    objects = np.bincount(truth.labels[~truth.crowds], minlength=len(model.classes))
    with model.working_on(image, str(sample)):
        patches = _score_patches(model, image, truth, zlib.crc32(ascii(sample.name).encode()))
    return _SceneScore(found, outcomes, objects, patches, seconds)


def _score_patches(model: WindowModel, image: Array, truth: Boxes, seed: int) -> Array:
    """Each object's own window, and random windows that avoid the objects."""
    pyramid, detectors, rows = model.pyramid(image), model.detectors, [np.zeros((0, 3))]
    counts = [_NEGATIVE_PATCHES] * len(detectors)
    backgrounds = gathering.negatives(pyramid, truth, detectors, counts, [seed], mine=False)
    for at, detector in enumerate(detectors):
        own = gathering.boxes_for(detectors, at, truth)
        objects = pyramid.windows(detector.window, own, np.zeros(len(own))) if len(own) else own
        for is_object, windows in enumerate((backgrounds[at][0], objects)):
            if len(windows):
                odds = detector.log_odds(score_windows(model.recipe.classifier, detector, windows))
                # Any rising map into 0 to 1 gives the same curve; this one never saturates.
                ranks = 0.5 + np.arctan(odds / 8) / np.pi
                rows.append(np.column_stack(np.broadcast_arrays(detector.label, ranks, is_object)))
    return np.vstack(rows).astype(np.float32)


def _precision_and_recall(outcomes: Array, objects: int) -> tuple[Array, Array]:
    hits = (outcomes[outcomes != NEITHER] == HIT).cumsum()
    return hits / np.arange(1, len(hits) + 1), hits / objects


def average_precision(outcomes: Array, objects: int) -> float:
    """COCO's: the best precision at or beyond each of 101 recalls, for outcomes best first."""
    precision, recall = _precision_and_recall(outcomes, objects)
    envelope = np.append(np.maximum.accumulate(precision[::-1])[::-1], 0)
    return float(envelope[np.searchsorted(recall, np.linspace(0, 1, 101))].mean())


def _class_figures(
    outcomes: Array, scores: Array, objects: int, images: int, tally: Array
) -> dict[str, Any]:
    figures: dict[str, Any] = {"objects": objects, "patch_auc": auc(tally), "patch_recall": None}
    figures["false_positives_per_image"] = float(
        (outcomes[0, scores >= CONFIDENT] == MISS).sum() / images
    )
    if figures["patch_auc"] is not None:
        false, true = tally[:, ::-1].cumsum(1) / tally.sum(1, keepdims=True)
        figures["patch_recall"] = float(true[false <= _FALSE_PATCH_RATE].max(initial=0))
    if not objects:
        return figures
    precision, recall = _precision_and_recall(outcomes[0], objects)
    last_of_tie = np.diff(scores[outcomes[0] != NEITHER], append=-1) != 0
    return figures | {
        "average_precision": average_precision(outcomes[0], objects),
        "coco_average_precision": mean_of(
            average_precision(each, objects) for each in outcomes[1:]
        ),
        "recall_at_equal_error": float(np.minimum(precision, recall)[last_of_tie].max(initial=0)),
    }


def evaluate_boxes(runs: Sequence[tuple[WindowModel, list[Sample]]], rule: str) -> dict[str, Any]:
    """Figures for the samples of one model, or of each fold's model together."""
    classes = runs[0][0].classes
    tallies = np.zeros((len(classes), 2, 2, STEPS))
    scenes, per_image = [], []
    for model, samples in runs:
        for sample, scene in zip(
            samples, map_images(partial(_score_scene, model, rule), samples, "Evaluating")
        ):
            for label in np.unique(scene.patches[:, 0]).astype(int):
                _, rank, is_object = scene.patches[scene.patches[:, 0] == label].T
                add_segments(
                    tallies[label],
                    np.column_stack([1 - rank, rank]),
                    np.column_stack([1 - is_object, is_object]),
                )
            sure = scene.outcomes[0, scene.found.scores >= CONFIDENT]
            total = (sure != NEITHER).sum() + scene.objects.sum()
            per_image.append(
                {
                    "name": sample.name,
                    "f1": float(2 * (sure == HIT).sum() / total) if total else None,
                }
            )
            scenes.append(
                (
                    scene.found.scores,
                    scene.found.labels,
                    scene.outcomes.T,
                    scene.objects[None],
                    [scene.seconds],
                )
            )
    scores, labels, outcomes, objects, seconds = map(np.concatenate, zip(*scenes))
    order = np.argsort(-scores, kind="stable")
    scores, labels, outcomes, objects = (
        scores[order],
        labels[order],
        outcomes[order].T,
        objects.sum(0),
    )
    per_class = {
        name: _class_figures(
            outcomes[:, labels == n],
            scores[labels == n],
            int(objects[n]),
            len(scenes),
            tallies[n, 1],
        )
        for n, name in enumerate(classes)
        if n
    }
    averaged = (
        "average_precision",
        "coco_average_precision",
        "recall_at_equal_error",
        "patch_auc",
        "patch_recall",
    )
    precision, recall = _precision_and_recall(outcomes[0], max(objects.sum(), 1))
    shown = np.union1d(
        evenly(len(recall), 40),
        np.flatnonzero(np.diff(recall, append=2))[:: len(recall) // 2000 + 1],
    )
    judged = outcomes[0] != NEITHER
    bins = np.minimum(scores[judged] * 10, 9).astype(int)
    sizes, stated, right = (
        np.bincount(bins, w, 10) for w in (None, scores[judged], outcomes[0, judged])
    )
    return {
        "pipeline": "windows",
        "classes": classes,
        "images": len(scenes),
        "match": rule,
        **{key: mean_of(each.get(key) for each in per_class.values()) for key in averaged},
        "false_positives_per_image": sum(
            each["false_positives_per_image"] for each in per_class.values()
        ),
        "seconds_per_image": float(seconds.mean()),
        "per_class": per_class,
        "curve": {
            "recall": recall[shown].round(5).tolist(),
            "precision": precision[shown].round(5).tolist(),
        },
        "patch_curve": curve(tallies[1:, 1].sum(0)),
        "calibration": {
            "confidence": (stated[sizes > 0] / sizes[sizes > 0]).tolist(),
            "accuracy": (right[sizes > 0] / sizes[sizes > 0]).tolist(),
        },
        "per_image": per_image,
    }
