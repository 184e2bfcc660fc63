"""What strokes have taught, and the path from an image's features to its probabilities."""

from dataclasses import dataclass

import numpy as np

from hsb_core.arrays import Array, softmax
from hsb_core.execution.workers import map_threads
from hsb_core.features.context import colour_vote, diffuse
from hsb_core.features.scene import Scene
from hsb_core.imaging.filters import blur
from hsb_core.learning.crossfit import CrossFit
from hsb_core.recipes.strokes import Strokes, StrokeStage
from hsb_core.regions.strokes.features import StrokeFeatures, Summary
from hsb_core.regions.strokes.lessons import DAB

_CHUNK = 2**17
_PIXEL_BLUR, _SEGMENT_BLUR = 0.6, 1.5
_FLOW_ROUNDS = np.array([3])
_FIRM_AREA = 150  # A segment this large has as much say in its own class as its neighbours.
_VOTES = 2
_VOTE_WEIGHT = 2.5
_OWN_SHARE = 1.4  # A colour votes by how it differs from its own image, and not from all images.
_STROKE_ODDS = 4.0


@dataclass(frozen=True, eq=False)
class StrokeModel:
    shares: Array
    """Each class's share of the images that it learned from. It never finds a class with none."""
    coarseness: float
    """The say of `segments`, from 0 to 1. `pixels` has the rest."""
    pixels: CrossFit | None = None
    segments: CrossFit | None = None

    def __post_init__(self) -> None:
        fits = [fit for fit in (self.pixels, self.segments) if fit]
        if any(fit.calibration.offsets.shape != self.shares.shape for fit in fits) or not (
            0 <= self.coarseness <= 1 and self.shares.min() >= 0 and self.shares.any()
        ):
            raise ValueError("what it learned from strokes does not match its classes")

    def probabilities(
        self, settings: Strokes, features: StrokeFeatures, counts: Array | None = None
    ) -> Array:
        """Classes x height x width. `counts` are the image's own strokes, as in a `Lesson`."""
        scene, channels = features.scene, features.channels
        shape = (len(self.shares), *scene.levels.shape)
        scores = np.zeros(shape, np.float32)
        if fit := self.pixels:
            flat = scores.reshape(len(scores), -1)

            def fill(start: int) -> None:
                some = slice(start, start + _CHUNK)
                flat[:, some] = log_odds(settings.pixels, fit, channels[:, some].T).T

            list(map_threads(fill, range(0, flat.shape[1], _CHUNK)))
            scores = blur(scores, _PIXEL_BLUR)
        if self.segments:
            own = log_odds(settings.segments, self.segments, features.summary.segments)
            painted = blur(
                scene.levels.paint(reconciled(own, scene, self.shares, counts)), _SEGMENT_BLUR
            )
            scores += np.float32(self.coarseness) * (np.log(painted + np.float32(1e-3)) - scores)
        scores[self.shares == 0] = -np.inf
        return softmax(scores, axis=0)

    def sampled(self, settings: Strokes, summary: Summary) -> tuple[Array, Array]:
        """Some rows x classes of probabilities, and the share of the image that each stands for."""
        if self.segments and (self.coarseness > 0.5 or not self.pixels):
            scores = log_odds(settings.segments, self.segments, summary.segments)
            return softmax(scores), summary.areas / summary.areas.sum()
        if self.pixels:
            return softmax(log_odds(settings.pixels, self.pixels, summary.pixels)), summary.weights
        return self.shares[None], np.ones(1)


def log_odds(stage: StrokeStage, fit: CrossFit, features: Array) -> Array:
    """Rows x classes, for rows x features."""
    slope, offsets = np.float32(fit.calibration.slope), fit.calibration.offsets
    scores = fit.scores(stage.classifier, features, len(offsets)).T
    return (slope * scores + offsets[:, None]).T


def reconciled(scores: Array, scene: Scene, shares: Array, counts: Array | None) -> Array:
    """The finest segments' probabilities, once neighbours and like colours have had their say.

    Colour differs too much between photos to be learned from a few, but within one it tells.
    """
    if counts is not None:
        scores = scores + _STROKE_ODDS * np.minimum(counts / (DAB / 4), 1)
    areas = scene.levels.areas[: len(scores)]
    firmness = (areas / (areas + _FIRM_AREA)).astype(np.float32)[:, None]

    def smoothed(scores: Array) -> Array:
        own = softmax(scores.astype(np.float32))
        return firmness * own + (1 - firmness) * diffuse(*scene.flows, own, _FLOW_ROUNDS)

    beliefs = smoothed(scores)
    for _ in range(_VOTES):
        excess = np.log((areas @ beliefs / areas.sum() + 0.02) / (shares + 0.02))
        votes = np.log(colour_vote(scene, beliefs) + 0.02) - _OWN_SHARE * excess
        beliefs = smoothed(scores + _VOTE_WEIGHT * votes)
    return beliefs
