"""Scores the objects of a region model: by matching, by their count, and as COCO does."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from hsb_core.arrays import Array
from hsb_core.data import IGNORE, Sample
from hsb_core.data.dataset import first_object
from hsb_core.data.decoding import Decoded
from hsb_core.data.identities import true_objects
from hsb_core.data.sample import Boxes
from hsb_core.data.shapes import Drawing
from hsb_core.evaluation.curves import mean_of
from hsb_core.evaluation.intervals import RESAMPLES, known_mean, ratios
from hsb_core.evaluation.precision import COCO_THRESHOLDS, average_precisions, precision_and_recall
from hsb_core.evaluation.scoring import Figures
from hsb_core.objects.instances import Instances
from hsb_core.objects.overlaps import MERGED, SPLIT, UNMATCHED, Overlaps
from hsb_core.regions.prediction import Prediction
from hsb_core.windows.detections import Detections
from hsb_core.windows.matching import NEITHER, match_boxes, match_pairs

_MEANS = ("matched", "panoptic_quality", "count_error")
_PRECISIONS = {
    "average_precision": slice(0, 1),
    "coco_average_precision": slice(1, 11),
    "mask_average_precision": slice(11, 21),
}
"""Each one's rows of `ObjectScore.outcomes`."""
_RANKED_DRAWS = 100  # Each ranks every object again, so there are fewer than for other figures.


@dataclass(frozen=True)
class ObjectScore:
    tally: dict[str, int]
    matched_iou: float
    """The sum over the matches."""
    found: Detections
    """Best first."""
    outcomes: Array
    """Rules x found objects: of boxes by the chosen rule, then COCO's for boxes and for masks."""
    true_counts: Array
    """2 x classes: of boxes, and of masks."""

    @property
    def means(self) -> list[float]:
        """NaN for an image in which nothing is there or found."""
        found, true, matches = (self.tally[key] for key in ("found", "true", "matches"))
        if not found + true:
            return [np.nan] * len(_MEANS)
        quality = 2 * self.matched_iou / (found + true)
        return [matches / (found + true - matches), quality, abs(found - true) / max(true, 1)]


def true_instances(classes: list[str], truth: Array, identities: Array | None) -> Instances:
    is_object = (truth >= first_object(classes)) & (truth != IGNORE)
    return Instances.classed(true_objects((truth + 1) * is_object, identities), truth)


def score_objects(
    prediction: Prediction, sample: Sample, decoded: Decoded, truth: Array, rule: str
) -> ObjectScore | None:
    """None for an image that is mostly unlabelled, whose strokes are not objects."""
    if 2 * np.count_nonzero(is_labelled := truth != IGNORE) < truth.size:
        return None
    found, count = prediction.separated, len(prediction.classes)
    true = true_instances(prediction.classes, truth, sample.identities_for(decoded))
    boxes = Boxes(true.boxes.astype(float), true.labels, np.zeros(len(true), bool))
    if isinstance(sample.annotation, Drawing):  # Its own boxes may overlap, or mark crowds.
        boxes = sample.boxes_for(decoded)
    corners, sureness = found.boxes.astype(float), prediction.sureness
    return score_instances(found, corners, sureness, true, boxes, is_labelled, count, rule)


def score_instances(
    found: Instances,
    corners: Array,
    sureness: Array,
    true: Instances,
    boxes: Boxes,
    is_labelled: Array,
    count: int,
    rule: str,
) -> ObjectScore:
    """`corners` and `sureness` are of the found objects, and there are `count` classes."""
    overlaps = Overlaps.of(found, true, is_labelled)
    is_judged, is_match = 2 * overlaps.found_areas > found.areas, overlaps.ious > 0.5
    is_judged[overlaps.found[is_match]] = True
    own, theirs = overlaps.verdicts()
    tally = {
        "true": len(true),
        "found": is_judged.sum(),
        "matches": is_match.sum(),
        "merged": (theirs == MERGED).sum(),
        "split": (theirs == SPLIT).sum(),
        "missed": (theirs == UNMATCHED).sum(),
        "false": (own[is_judged] == UNMATCHED).sum(),
    }

    order = np.argsort(-sureness, kind="stable")
    ranked = Detections(corners, sureness, found.labels).take(order)
    pairs = np.argsort(order)[overlaps.found], overlaps.true, overlaps.ious
    outcomes = np.vstack(
        [
            match_boxes(ranked, boxes, rule),
            match_boxes(ranked, boxes, "iou", COCO_THRESHOLDS),
            match_pairs(len(found), *pairs, np.zeros(len(true), bool), COCO_THRESHOLDS),
        ]
    )
    outcomes[:, ~is_judged[order]] = NEITHER
    counts = [np.bincount(each, None, count) for each in (boxes.labels[~boxes.crowds], true.labels)]
    return ObjectScore(
        {key: int(value) for key, value in tally.items()},
        overlaps.ious[is_match].sum(),
        ranked,
        outcomes,
        np.array(counts),
    )


class ObjectTotals:
    def __init__(self) -> None:
        self.scores: list[ObjectScore] = []
        self.weights: list[Array] = []

    def add(self, score: ObjectScore, weights: Array) -> None:
        self.scores.append(score)
        self.weights.append(weights)

    @cached_property
    def resampled(self) -> dict[str, Array]:
        if not self.scores:
            return {}
        weights, means = np.array(self.weights, float), np.array([s.means for s in self.scores]).T
        drawn = ratios(np.nan_to_num(means) @ weights, np.isfinite(means) @ weights)
        return dict(zip(_MEANS, drawn)) | self._precisions(weights[:, :_RANKED_DRAWS].T)

    def _precisions(self, weights: Array) -> dict[str, Array]:
        """`weights` is draws x images."""
        found = Detections.joined([score.found for score in self.scores])
        images = np.repeat(range(len(self.scores)), [len(s.found.labels) for s in self.scores])
        outcomes = np.hstack([score.outcomes for score in self.scores])
        true_counts = np.array([score.true_counts for score in self.scores])
        order, by_class = np.argsort(-found.scores, kind="stable"), []
        for label in np.flatnonzero(true_counts.any((0, 1))):
            own = order[found.labels[order] == label]
            drawn = np.full((len(outcomes), RESAMPLES + 1), np.nan)
            for rule, row in enumerate(outcomes[:, own]):
                is_of_masks = rule >= _PRECISIONS["mask_average_precision"].start
                objects = weights @ true_counts[:, int(is_of_masks), label]
                kept = np.flatnonzero(objects)
                curves = precision_and_recall(
                    row, weights[kept][:, images[own]], objects[kept, None]
                )
                drawn[rule, kept] = average_precisions(*curves)
            by_class.append(drawn)
        return {
            key: known_mean(drawn[rules].mean(0) for drawn in by_class)
            for key, rules in _PRECISIONS.items()
        }

    def figures(self) -> Figures:
        if not self.scores:
            return {}
        tallies = [score.tally for score in self.scores]
        return {key: mean_of(draws[:1]) for key, draws in self.resampled.items()} | {
            "object_counts": {key: sum(each[key] for each in tallies) for key in tallies[0]}
        }
