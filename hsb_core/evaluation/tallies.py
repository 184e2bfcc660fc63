"""What is counted in one image or stack when a region model is scored."""

from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np

from hsb_core.arrays import Array
from hsb_core.data import IGNORE
from hsb_core.evaluation.curves import STEPS, add_pixels
from hsb_core.evaluation.objects import ObjectScore
from hsb_core.execution.kernels import kernel
from hsb_core.regions.prediction import Prediction

_CALIBRATION_BINS = 15


class PixelTallies(NamedTuple):
    confusion: Array
    """True class x predicted class."""
    ranking: Array
    """Classes x 2 x steps, as `curves` takes them."""
    calibration: Array
    """For bins of the top probability: pixels, their summed probability, those that are right."""

    @classmethod
    def empty(cls, count: int) -> PixelTallies:
        return cls(
            np.zeros((count, count), np.int64),
            np.zeros((count, 2, STEPS), np.int64),
            np.zeros((_CALIBRATION_BINS, 3)),
        )

    def add(self, prediction: Prediction, truth: Array) -> None:
        if prediction.labels.max() == IGNORE:  # The image has no data there.
            truth = np.where(prediction.labels == IGNORE, np.uint8(IGNORE), truth)
        for rows, band in prediction.placed_bands():
            add_pixels(self.ranking, band, truth[rows])
            flat = (np.array(each[rows]).reshape(-1) for each in (truth, prediction.labels))
            band = np.ascontiguousarray(band).reshape(len(band), -1)
            _add_outcomes(band, *flat, self.confusion, self.calibration)


@dataclass
class ImageScore:
    name: str
    pixels: int
    tallies: PixelTallies
    seconds: float
    objects: ObjectScore | None
    levels: list[tuple[Array, Array, Array]] = field(default_factory=list)
    """For each level: probabilities before and after inference, and labelled pixels."""
    measures: dict[str, float | None] = field(default_factory=dict)
    """Of the finest level, if they were asked for."""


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
