"""What one image's strokes teach: their pixels' features, and the segments that they touch."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from hsb_core.arrays import Array, evenly
from hsb_core.data import IGNORE
from hsb_core.features.scene import Scene
from hsb_core.regions.strokes.features import StrokeFeatures, Summary

DAB = 49
"""The pixels that count as one example: neighbours in a stroke say much the same."""
_FULL_WEIGHT = 40 * DAB  # Past this many pixels, an image's weight grows only as their root.
_MAX_ROWS = 600


@dataclass(frozen=True, eq=False)
class Lesson:
    summary: Summary
    scene: Scene
    pixels: Array
    """Some of the labelled pixels x channels, class by class."""
    labels: Array
    weights: Array
    """The examples that each of those stands for."""
    ranks: Array
    """Those pixels x channels: the share of the image that has a lower value."""
    sampled: Array
    """The labels of the summary's pixels."""
    counts: Array
    """The finest segments x classes: labelled pixels."""
    worth: float
    """The examples that one labelled pixel counts as."""

    @classmethod
    def of(cls, features: StrokeFeatures, labels: Array, classes: int) -> Self:
        """`labels` is height x width, with at least one labelled pixel."""
        summary, flat = features.summary, labels.reshape(-1)
        labelled = np.flatnonzero(flat != IGNORE)
        own = flat[labelled]
        totals = np.bincount(own, minlength=classes)
        most = max(_MAX_ROWS // int(np.count_nonzero(totals)), 40)
        by_class = np.split(labelled[np.argsort(own, kind="stable")], totals.cumsum()[:-1])
        places = np.concatenate(
            [each[evenly(len(each), min(-(-len(each) // 3), most))] for each in by_class]
        )
        kept, worth = flat[places], min(1, (_FULL_WEIGHT / len(own)) ** 0.5) / DAB
        pixels = features.channels.T[places]
        cells = features.segment_of[labelled] * classes + own
        counts = np.bincount(cells, minlength=len(summary.areas) * classes).reshape(-1, classes)
        return cls(
            summary,
            features.scene,
            pixels,
            kept,
            worth * totals[kept] / np.bincount(kept)[kept],
            _ranks(summary.grid.reshape(-1, pixels.shape[1]), pixels),
            flat[summary.places],
            counts,
            worth,
        )


def _ranks(usual: Array, pixels: Array) -> Array:
    """Equal values count as half."""
    steps = np.sort(usual, 0)[len(usual) // 32 :: len(usual) // 16]
    return np.sign(pixels - steps[:, None]).mean(0) / 2 + 0.5
