"""How much a label on each image would help."""

from collections.abc import Sequence

import numpy as np

from hsb_core.arrays import Array
from hsb_core.recipes.strokes import Strokes
from hsb_core.regions.strokes.features import Summary
from hsb_core.regions.strokes.model import StrokeModel


def usefulness(
    settings: Strokes, fit: StrokeModel, known: Sequence[Summary], candidates: Sequence[Summary]
) -> Array:
    """A score for each candidate: the model is unsure of it, and it stands for many others.

    Doubt alone would pick the oddest images, which teach little about the rest.
    """
    if not candidates:
        return np.zeros(0)
    doubts = np.array([_doubt(settings, fit, each) for each in candidates])
    looks = np.array([_look(each) for each in [*candidates, *known]])
    looks = (looks - looks.mean(0)) / (looks.std(0) + 1e-3)
    lengths = np.vecdot(looks, looks)
    gaps = (lengths[:, None] + lengths - 2 * looks @ looks.T).clip(0)[: len(candidates)]
    likeness = np.exp(-gaps / (lengths.mean() + 1e-9))
    covered = likeness[:, len(candidates) :].max(1, initial=0)
    return doubts @ (likeness[:, : len(candidates)] - covered[:, None]).clip(0)


def _doubt(settings: Strokes, fit: StrokeModel, summary: Summary) -> float:
    """The share of the image that the model itself expects to get wrong, and a little more."""
    probabilities, weights = fit.sampled(settings, summary)
    return float(weights @ (1 - probabilities.max(1))) + 1e-4


def _look(summary: Summary) -> Array:
    mean = summary.weights @ summary.pixels
    return np.concatenate([mean, np.sqrt(summary.weights @ np.square(summary.pixels - mean))])
