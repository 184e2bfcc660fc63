"""The pixel stage: the hierarchy's last level. It revisits only the pixels that are uncertain.

Each is a choice between its two likeliest classes, so the cost does not grow with the number of
classes. A pass is a logistic regression on the cues and then, if held-out images gain by it, the
recipe's classifier on the cues and the channels.
"""

from dataclasses import dataclass

import numpy as np

from hsb_core.arrays import Array
from hsb_core.execution.kernels import kernel
from hsb_core.features.cache import FeatureCache
from hsb_core.features.cues import CUES, pixel_cues, pixel_features
from hsb_core.features.scene import Scene
from hsb_core.features.uncertain import UncertainPixels, find_uncertain
from hsb_core.learning.calibration import Calibration
from hsb_core.learning.crossfit import CrossFit
from hsb_core.recipes.regions import Pixels

FOLDS = 2


@dataclass(frozen=True, eq=False)
class PixelPass:
    cue_weights: Array
    """The logistic regression: a weight for each of `CUES`, and the intercept."""
    cue_calibration: Calibration | None = None
    """For a pass that is the regression alone."""
    fit: CrossFit | None = None

    def __post_init__(self) -> None:
        calibration = self.fit.calibration if self.fit else self.cue_calibration
        if (
            self.cue_weights.shape != (len(CUES) + 1,)
            or not calibration
            or len(calibration.offsets) != 2
        ):
            raise ValueError("a pixel pass must weigh every cue, and score two classes")


def cue_scores(weights: Array, cues: Array) -> Array:
    """Pixels x 2 scores, for pixels x cues."""
    scores = np.empty((len(cues), 2), np.float32)
    np.multiply(cues @ weights[:-1] + weights[-1], 0.5, out=scores[:, 1])
    np.negative(scores[:, 1], out=scores[:, 0])
    return scores


def classifier_features(
    settings: Pixels, cache: FeatureCache, uncertain: UncertainPixels, cues: Array
) -> Array:
    channels = [block for part in settings.descriptors.values() for block in cache.pyramid(part)]
    return pixel_features(channels, uncertain, cues)


def refine_pixels(
    settings: Pixels,
    passes: list[PixelPass],
    scene: Scene,
    cache: FeatureCache,
    probabilities: Array,
    groups: Array | None = None,
) -> Array:
    """Classes x height x width probabilities after the passes; with flat `groups`, held-out ones.

    The array that is given is reused for the result.
    """
    flat = probabilities.reshape(len(probabilities), -1)
    for each in passes:
        uncertain = find_uncertain(probabilities, settings.doubt)
        if not len(uncertain.pixels):
            break
        cues = pixel_cues(scene, uncertain)
        scores = cue_scores(each.cue_weights, cues)
        if each.fit:
            folds = None if groups is None else groups[uncertain.pixels] % FOLDS
            features = classifier_features(settings, cache, uncertain, cues)
            shares = each.fit.probabilities(settings.classifier, features, scores, folds)
        elif each.cue_calibration:
            shares = each.cue_calibration.apply(scores)
        _redivide(flat, uncertain.pixels, uncertain.classes, uncertain.pairs, shares)
    return probabilities


@kernel
def _redivide(flat: Array, pixels: Array, classes: Array, pairs: Array, shares: Array) -> None:
    """Divide anew what each pixel's two classes have between them."""
    for at in range(len(pixels)):
        first, second = np.uint64(classes[pairs[0, at]]), np.uint64(classes[pairs[1, at]])
        pixel = pixels[at]
        both = flat[first, pixel] + flat[second, pixel]
        flat[first, pixel], flat[second, pixel] = shares[at, 0] * both, shares[at, 1] * both
