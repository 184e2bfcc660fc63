"""One reading of every sample: it finds bad files early, and measures what is there."""

import logging
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np

from hsb_core.arrays import Array
from hsb_core.data.dataset import Dataset
from hsb_core.data.intensities import value_range
from hsb_core.data.sample import BACKGROUND, Boxes, Sample
from hsb_core.errors import DataError
from hsb_core.execution.workers import map_images


@dataclass(frozen=True)
class Survey:
    """Each array has a row for each sample."""

    samples: list[Sample]
    shapes: Array
    types: Array
    ranges: Array
    """The darkest and brightest values, outliers aside, with an integer type's full range as 1."""
    pixels: Array
    """Labelled pixels of each class; for a survey of boxes, their number."""
    sides: Array
    """Each class's share of each left cell of a 4 x 4 grid, less the mirror cell's."""
    boxes: list[Boxes]
    channel_axes: frozenset[int] = frozenset()
    """The axes that held the channels of those TIFFs that do not name their axes."""

    def is_one_sided(self) -> bool:
        """Whether some class favours one side, as a left lung does, so that mirroring misleads."""
        for sides, pixels in zip(self.sides.swapaxes(0, 1), self.pixels.T):
            seen = sides[pixels > 0]
            if len(seen) > 1:
                chance = seen.std(0, ddof=1) / np.sqrt(len(seen))
                if (np.abs(seen.mean(0)) > np.maximum(0.03, 3.5 * chance)).any():
                    return True
        return False


def _measure(class_count: int, boxes: bool, sample: Sample) -> tuple[Any, ...]:
    sides, found = np.zeros((class_count, 8)), None
    decoded = sample.decode()
    image = decoded.pixels
    if boxes:
        found = sample.boxes_for(decoded)
        counts = np.bincount(found.labels[~found.crowds], minlength=class_count)
        labels = np.zeros(image.shape[:2], np.uint8)
        for x, y, width, height in found.corners.clip(0).astype(int):
            labels[y : y + height, x : x + width] = 1
    else:
        labels = sample.labels_for(decoded)
        rows = (np.array_split(band, 4, axis=1) for band in np.array_split(labels, 4))
        cells = np.array(
            [[np.bincount(cell.ravel(), minlength=256) for cell in row] for row in rows]
        )
        counts = cells.sum((0, 1))[:class_count]
        sides = (
            ((cells - cells[:, ::-1])[:, :2, :class_count] / np.maximum(counts, 1)).reshape(8, -1).T
        )
    span = value_range(image, labels, decoded.missing)
    return image.shape, image.dtype.name, span, counts, sides, found, decoded.channel_axis


def survey(samples: list[Sample], class_count: int, boxes: bool = False) -> Survey:
    measured = map_images(partial(_measure, class_count, boxes), samples, "Reading images")
    *columns, found, axes = zip(*measured)
    shapes, types, ranges, pixels, sides = map(np.array, columns)
    return Survey(
        samples, shapes, types, ranges, pixels, sides, list(found), frozenset(axes) - {None}
    )


def survey_training(dataset: Dataset, boxes: bool = False) -> Survey:
    """Survey the training images, and make sure that there is something to learn."""
    found = survey(dataset.training(), len(dataset.classes), boxes)
    counts = found.pixels.sum(0)
    counts[0] += boxes
    missing = [name for name, count in zip(dataset.classes, counts) if not count]
    if missing and (dataset.insists or len(dataset.classes) - len(missing) < 2):
        advice = "label some, or choose other classes with --classes"
        if missing[0] == BACKGROUND:
            advice = "label some of what is not an object too"
        raise DataError(
            f"{dataset.source}: no training image has the class '{missing[0]}'; {advice}"
        )
    if len(dataset.classes) < 2:
        raise DataError(
            f"{dataset.source}: has only the class '{dataset.classes[0]}'; two are needed"
        )
    if missing:
        # They keep their places, so that a class's number does not depend on the split.
        logging.getLogger("hsb").warning(
            "No training image has these classes, so they will not be found: %s", ", ".join(missing)
        )
    return found
