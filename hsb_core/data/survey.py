"""One reading of every sample: it finds bad files early, and measures what is there."""

import logging
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np

from hsb_core.arrays import Array
from hsb_core.data.dataset import BACKGROUND, Dataset
from hsb_core.data.sample import Boxes, Sample
from hsb_core.errors import DataError
from hsb_core.execution.workers import map_images

_SAMPLED_PIXELS = 20_000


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

    def is_one_sided(self) -> bool:
        """Whether some class favours one side, as a left lung does, so that mirroring misleads."""
        for sides, pixels in zip(self.sides.swapaxes(0, 1), self.pixels.T):
            seen = sides[pixels > 0]
            if len(seen) > 1:
                chance = seen.std(0, ddof=1) / np.sqrt(len(seen))
                if (np.abs(seen.mean(0)) > np.maximum(0.03, 3.5 * chance)).any():
                    return True
        return False


def full_scale(dtype: np.dtype[Any]) -> float:
    return float(np.iinfo(dtype).max) if dtype in (np.uint8, np.uint16) else 1.0


def value_range(image: Array) -> tuple[float, float]:
    step = max(1, int(np.sqrt(image.shape[0] * image.shape[1] / _SAMPLED_PIXELS)))
    values = image[::step, ::step].astype(np.float32).ravel()
    values = np.sort(values[np.isfinite(values)])
    if not len(values):
        return np.nan, np.nan
    outliers, scale = len(values) // 2000, full_scale(image.dtype)
    return float(values[outliers]) / scale, float(values[-1 - outliers]) / scale


def _measure(class_count: int, boxes: bool, sample: Sample) -> tuple[Any, ...]:
    sides, found = np.zeros((class_count, 8)), None
    if boxes:
        image, found = sample.read_boxes()
        counts = np.bincount(found.labels[~found.crowds], minlength=class_count)
    else:
        image, labels = sample.read()
        rows = (np.array_split(band, 4, axis=1) for band in np.array_split(labels, 4))
        cells = np.array(
            [[np.bincount(cell.ravel(), minlength=256) for cell in row] for row in rows]
        )
        counts = cells.sum((0, 1))[:class_count]
        sides = (
            ((cells - cells[:, ::-1])[:, :2, :class_count] / np.maximum(counts, 1)).reshape(8, -1).T
        )
    return image.shape, image.dtype.name, value_range(image), counts, sides, found


def survey(samples: list[Sample], class_count: int, boxes: bool = False) -> Survey:
    measured = map_images(partial(_measure, class_count, boxes), samples, "Reading images")
    *columns, found = zip(*measured)
    shapes, types, ranges, pixels, sides = map(np.array, columns)
    return Survey(samples, shapes, types, ranges, pixels, sides, list(found))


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
