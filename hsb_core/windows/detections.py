"""Boxes with scores, and their geometry. A box is x, y, width, height."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple, Self

import numpy as np
from PIL import Image

from hsb_core.arrays import Array
from hsb_core.execution.kernels import kernel
from hsb_core.outputs.findings import Display, Findings, Found, Row
from hsb_core.outputs.pictures import draw_boxes, overlay

MOST = 100
"""Detections of one class in one image."""
CONFIDENT = 0.5


class Detections(NamedTuple):
    boxes: Array
    scores: Array
    """The probability that each box is a hit."""
    labels: Array
    """Positions in the model's classes."""

    @classmethod
    def joined(cls, parts: Sequence[Detections]) -> Detections:
        return cls(*map(np.concatenate, zip(NOTHING, *parts)))

    def take(self, chosen: Array) -> Detections:
        return Detections(*(column[chosen] for column in self))

    def confident(self) -> Detections:
        return self.take(self.scores >= CONFIDENT)

    def rows(self) -> Iterator[tuple[list[float], int, float]]:
        return zip(self.boxes.round(2).tolist(), self.labels.tolist(), self.scores.tolist())


NOTHING = Detections(np.zeros((0, 4)), np.zeros(0), np.zeros(0, np.intp))


class BoxPrediction(Detections, Findings):
    """What a window model found in one image, best first."""

    @classmethod
    def of(
        cls, found: Detections, classes: list[str], shape: tuple[int, int], display: Display
    ) -> Self:
        prediction = cls(*found)
        prediction.classes, prediction.shape, prediction.display = classes, shape, display
        return prediction

    def take(self, chosen: Array) -> Self:
        return self.of(super().take(chosen), self.classes, self.shape, self.display)

    @property
    def objects(self) -> list[Found]:
        return _as_found(self.confident())

    @property
    def candidates(self) -> list[Found]:
        return _as_found(self)

    def class_measures(self) -> list[Row]:
        peaks = (self.scores[self.labels == n].max(initial=0) for n in range(1, len(self.classes)))
        counts = np.bincount(self.confident().labels, minlength=len(self.classes)).tolist()
        return [
            {"class": name, "share": None, "presence": round(float(peak), 4), "count": count}
            for name, peak, count in zip(self.classes[1:], peaks, counts[1:])
        ]

    def drawn_on(self, image: Array) -> Image.Image:
        picture, sure = (
            overlay(self.display.normalisation, image, None, self.classes),
            self.confident(),
        )
        captions = [f"{self.classes[n]} {score:.2f}" for n, score in zip(sure.labels, sure.scores)]
        boxes = sure.boxes * (picture.width / self.shape[1])
        draw_boxes(picture, zip(boxes, sure.labels, captions), self.palette)
        return picture


def _as_found(found: Detections) -> list[Found]:
    return [
        Found(number, label, (x, y, w, h), w * h, (x + w / 2, y + h / 2), score)
        for number, ((x, y, w, h), label, score) in enumerate(found.rows(), 1)
    ]


def intersections(first: Array, second: Array) -> Array:
    """Shared areas: first x second."""
    a, b = first[:, None], second[None]
    sides = np.minimum(a[..., :2] + a[..., 2:], b[..., :2] + b[..., 2:]) - np.maximum(
        a[..., :2], b[..., :2]
    )
    return np.maximum(sides[..., 0], 0) * np.maximum(sides[..., 1], 0)


def areas(boxes: Array) -> Array:
    return boxes[:, 2] * boxes[:, 3]


def ious(first: Array, second: Array) -> Array:
    shared = intersections(first, second)
    return shared / (areas(first)[:, None] + areas(second) - shared)


def suppress(found: Detections, overlap: float) -> Detections:
    """The best of each cluster of boxes of one class, moved to the mean of its close rivals."""
    found = found.take(np.lexsort((-found.scores, found.labels)))
    kept, boxes = _greedy(np.ascontiguousarray(found.boxes), found.scores, found.labels, overlap)
    found = found.take(kept)._replace(boxes=boxes[kept])
    return found.take(np.argsort(-found.scores, kind="stable"))


@kernel
def _greedy(boxes: Array, scores: Array, labels: Array, overlap: float) -> tuple[Array, Array]:
    kept, moved = np.ones(len(boxes), np.bool_), np.zeros(boxes.shape)
    counts = np.zeros(256, np.int64)
    for best in range(len(boxes)):
        counts[labels[best] & 255] += kept[best]
        kept[best] &= counts[labels[best] & 255] <= MOST
        if not kept[best]:
            continue
        x, y, width, height = boxes[best, 0], boxes[best, 1], boxes[best, 2], boxes[best, 3]
        total = 0.0
        for other in range(best, len(boxes)):
            if labels[other] != labels[best]:
                break
            if not kept[other]:
                continue
            across = min(x + width, boxes[other, 0] + boxes[other, 2]) - max(x, boxes[other, 0])
            down = min(y + height, boxes[other, 1] + boxes[other, 3]) - max(y, boxes[other, 1])
            shared, area = max(across, 0) * max(down, 0), boxes[other, 2] * boxes[other, 3]
            kept[other] = other == best or shared < overlap * min(area, width * height)
            if shared > 0.55 * (area + width * height - shared):
                total += scores[other] + 1e-300
                for side in range(4):
                    moved[best, side] += (scores[other] + 1e-300) * boxes[other, side]
        for side in range(4):
            moved[best, side] /= total
    return kept, moved
