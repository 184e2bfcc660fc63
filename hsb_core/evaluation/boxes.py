"""Scores a window detector: by scene, and by patch as the survey does."""

import time
import zlib
from dataclasses import dataclass
from functools import cached_property, partial
from typing import TYPE_CHECKING, Any

import numpy as np

from hsb_core.arrays import Array, evenly
from hsb_core.data import Sample
from hsb_core.data.decoding import Decoded
from hsb_core.data.sample import Boxes
from hsb_core.evaluation.curves import auc, curve, mean_of
from hsb_core.evaluation.intervals import known_mean
from hsb_core.evaluation.precision import COCO_THRESHOLDS, average_precisions, precision_and_recall
from hsb_core.evaluation.scoring import Figures, Scorer
from hsb_core.evaluation.wording import averaging
from hsb_core.windows import gathering
from hsb_core.windows.detections import CONFIDENT, Detections
from hsb_core.windows.matching import HIT, MISS, NEITHER, match_boxes
from hsb_core.windows.scanning import score_windows

if TYPE_CHECKING:
    from hsb_core.windows.model import WindowModel

_NEGATIVE_PATCHES = 50
_FALSE_PATCH_RATE = 0.005
_AVERAGED = (
    "average_precision",
    "coco_average_precision",
    "recall_at_equal_error",
    "patch_auc",
    "patch_recall",
)
_FALSE = "false_positives_per_image"


@dataclass
class _SceneScore:
    name: str
    found: Detections
    outcomes: Array
    """By the chosen rule, and then at each of COCO's thresholds."""
    objects: Array
    patches: Array
    """Rows of class, probability, and whether it is an object."""
    seconds: float


def _score_scene(rule: str, model: WindowModel, sample: Sample, decoded: Decoded) -> _SceneScore:
    image, truth = decoded.pixels, sample.boxes_for(decoded)
    began = time.perf_counter()
    found = model.find(image, str(sample))
    seconds = time.perf_counter() - began
    outcomes = np.vstack(
        [match_boxes(found, truth, rule), match_boxes(found, truth, "iou", COCO_THRESHOLDS)]
    )
    objects = np.bincount(truth.labels[~truth.crowds], minlength=len(model.classes))
    with model.working_on(image, str(sample)):
        patches = _score_patches(model, image, truth, zlib.crc32(ascii(sample.name).encode()))
    return _SceneScore(sample.name, Detections(*found), outcomes, objects, patches, seconds)


def _score_patches(model: WindowModel, image: Array, truth: Boxes, seed: int) -> Array:
    """Each object's own window, and random windows that avoid the objects."""
    pyramid, detectors, rows = model.pyramid(image), model.detectors, [np.zeros((0, 3))]
    counts = [_NEGATIVE_PATCHES] * len(detectors)
    backgrounds = gathering.negatives(pyramid, truth, detectors, counts, [seed], mine=False)
    for at, detector in enumerate(detectors):
        own = gathering.boxes_for(detectors, at, truth)
        objects = np.array([pyramid.window(detector.window, box) for box in own])
        for is_object, windows in enumerate((backgrounds[at][0], objects)):
            if len(windows):
                odds = detector.log_odds(score_windows(model.recipe.classifier, detector, windows))
                # Any rising map into 0 to 1 gives the same curve; this one never saturates.
                ranks = 0.5 + np.arctan(odds / 8) / np.pi
                rows.append(np.column_stack(np.broadcast_arrays(detector.label, ranks, is_object)))
    return np.vstack(rows).astype(np.float32)


class _Ranking:
    """Some classes' detections, best first, and their patches. Each knows its image."""

    def __init__(self, scenes: list[_SceneScore], labels: list[int]) -> None:
        def gathered(parts: list[Array]) -> tuple[Array, Array]:
            return np.concatenate(parts), np.repeat(range(len(parts)), [*map(len, parts)])

        scores, images = gathered([scene.found.scores for scene in scenes])
        own = np.flatnonzero(np.isin(np.concatenate([s.found.labels for s in scenes]), labels))
        order = own[np.argsort(-scores[own], kind="stable")]
        self.scores, self.images = scores[order], images[order]
        self.outcomes = np.hstack([scene.outcomes for scene in scenes])[:, order]
        self.objects = np.array([scene.objects[labels].sum() for scene in scenes])
        self.false_images = self.images[(self.outcomes[0] == MISS) & (self.scores >= CONFIDENT)]
        self.last_of_tie = np.diff(self.scores, append=-1) != 0
        # Nothing after the last hit changes a figure, and most detections lie there.
        self.telling = self.scores >= self.scores[(self.outcomes == HIT).any(0)].min(initial=np.inf)
        patches, self.patch_images = gathered(
            [s.patches[np.isin(s.patches[:, 0], labels)] for s in scenes]
        )
        ranks, steps = np.unique(patches[:, 1], return_inverse=True)
        self.steps, self.cells = len(ranks), patches[:, 2].astype(int) * len(ranks) + steps

    def patch_tally(self, weights: Array) -> Array:
        tally = np.bincount(self.cells, weights[self.patch_images], 2 * self.steps)
        return tally.reshape(2, self.steps)

    def figures(self, weights: Array) -> dict[str, Any]:
        """With each image counted as often as its weight says."""
        objects, tally = int(self.objects @ weights), self.patch_tally(weights)
        figures: dict[str, Any] = {
            "objects": objects,
            "patch_auc": auc(tally),
            "patch_recall": None,
        }
        figures[_FALSE] = float(weights[self.false_images].sum() / max(weights.sum(), 1))
        if figures["patch_auc"] is not None:
            false, true = tally[:, ::-1].cumsum(1) / tally.sum(1, keepdims=True)
            figures["patch_recall"] = float(true[false <= _FALSE_PATCH_RATE].max(initial=0))
        if not objects:
            return figures
        precision, recall = precision_and_recall(
            self.outcomes[:, self.telling], weights[self.images[self.telling]], objects
        )
        chosen, *coco = average_precisions(precision, recall)
        balance = np.minimum(precision[0], recall[0])[self.last_of_tie[self.telling]]
        return figures | {
            "average_precision": chosen,
            "coco_average_precision": mean_of(coco),
            "recall_at_equal_error": float(balance.max(initial=0)),
        }

    def curves(self, weights: Array) -> Figures:
        judged = self.outcomes[0] != NEITHER
        outcomes, scores = self.outcomes[0, judged], self.scores[judged]
        precision, recall = precision_and_recall(outcomes, np.ones(1), max(self.objects.sum(), 1))
        shown = np.union1d(
            evenly(len(recall), 40),
            np.flatnonzero(np.diff(recall, append=2))[:: len(recall) // 2000 + 1],
        )
        bins = np.minimum(scores * 10, 9).astype(int)
        sizes, stated, right = (np.bincount(bins, w, 10) for w in (None, scores, outcomes))
        return {
            "curve": {
                "recall": recall[shown].round(5).tolist(),
                "precision": precision[shown].round(5).tolist(),
            },
            "patch_curve": curve(self.patch_tally(weights)),
            "calibration": {
                "confidence": (stated[sizes > 0] / sizes[sizes > 0]).tolist(),
                "accuracy": (right[sizes > 0] / sizes[sizes > 0]).tolist(),
            },
        }


def _f1(scene: _SceneScore) -> float | None:
    sure = scene.outcomes[0, scene.found.scores >= CONFIDENT]
    total = (sure != NEITHER).sum() + scene.objects.sum()
    return float(2 * (sure == HIT).sum() / total) if total else None


class BoxTotals:
    headline = "average_precision"

    def __init__(self, model: WindowModel, match: str, measure: bool) -> None:
        self.classes, self.rule = model.classes, match
        self.scenes: list[_SceneScore] = []
        self.weights: list[Array] = []

    def scorer(self) -> Scorer:
        return partial(_score_scene, self.rule)

    def add(self, score: _SceneScore, weights: Array) -> None:
        self.scenes.append(score)
        self.weights.append(weights)

    @cached_property
    def _drawn(self) -> dict[str, list[Figures]]:
        """Each class's figures: the true ones, and then each resample's."""
        weights = np.array(self.weights, float).T
        return {
            name: [*map(_Ranking(self.scenes, [label]).figures, weights)]
            for label, name in enumerate(self.classes)
            if label
        }

    def _draws(self, name: str, key: str) -> Array:
        return np.array([each.get(key) for each in self._drawn[name]], float)

    def figures(self) -> Figures:
        per_class = {name: drawn[0] for name, drawn in self._drawn.items()}
        pooled = _Ranking(self.scenes, [*range(1, len(self.classes))])
        return {
            "pipeline": "windows",
            "classes": self.classes,
            "images": len(self.scenes),
            "match": self.rule,
            **{key: mean_of(each.get(key) for each in per_class.values()) for key in _AVERAGED},
            _FALSE: sum(each[_FALSE] for each in per_class.values()),
            "averaged_classes": [name for name, each in per_class.items() if each["objects"]],
            "per_class": per_class,
            **pooled.curves(np.ones(len(self.scenes))),
            "per_image": [{"name": scene.name, "f1": _f1(scene)} for scene in self.scenes],
        }

    def resampled(self) -> dict[str, Array]:
        means = {key: known_mean(self._draws(n, key) for n in self._drawn) for key in _AVERAGED}
        return means | {_FALSE: np.sum([self._draws(name, _FALSE) for name in self._drawn], 0)}

    def resampled_classes(self) -> dict[str, tuple[Array, int]]:
        images_with = np.count_nonzero([scene.objects for scene in self.scenes], axis=0).tolist()
        return {
            name: (self._draws(name, self.headline), images)
            for name, images in zip(self.classes[1:], images_with[1:])
        }

    def notes(self, figures: Figures) -> list[str]:
        return averaging("Each figure but the false positives", figures["averaged_classes"])

    def compared(self, figures: Figures) -> Figures:
        seconds = mean_of(scene.seconds for scene in self.scenes)
        return {"seconds_per_image": seconds, "box_curve": figures["curve"]}
