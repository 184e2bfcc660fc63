"""The pixel stage: the hierarchy's last level. It revisits only the pixels that are in doubt.

Each is a contest between its two likeliest classes, so the cost does not grow with the number of
classes. A pass blends cues linearly and then, if held-out images gain by it, boosts trees on top.
"""

import numpy as np

from hsb_core.arrays import Array, Learned
from hsb_core.boosting.calibration import calibrated
from hsb_core.boosting.folds import fold_scores
from hsb_core.execution.kernels import kernel
from hsb_core.plugins.parts import Part
from hsb_core.recipes.regions import Pixels
from hsb_core.regions.pixel_features import Doubts, find_doubts, pixel_channels, pixel_cues
from hsb_core.regions.scene import Scene
from hsb_core.views import Views

FOLDS = 2


def blended(blend: Array, cues: Array) -> Array:
    """Pixels x 2 scores."""
    scores = np.empty((len(cues), 2), np.float32)
    np.multiply(cues @ blend[:-1] + blend[-1], 0.5, out=scores[:, 1])
    np.negative(scores[:, 1], out=scores[:, 0])
    return scores


def channels_read(settings: Pixels | None, passes: Learned) -> list[Part]:
    """Only trees read channels; a blend needs none."""
    has_trees = any("classifier" in each for each in passes.values())
    return [*settings.descriptors.values()] if settings and has_trees else []


def tree_features(settings: Pixels, views: Views, doubts: Doubts, cues: Array) -> Array:
    return pixel_channels(
        [views.channels(part) for part in settings.descriptors.values()], doubts, cues
    )


def tree_scores(
    settings: Pixels, trees: Learned, features: Array, start: Array, folds: Array | None
) -> Array:
    """Only gradient boosting continues from the blend."""
    scores = fold_scores(settings.boost, trees, features, folds)
    return scores + start if settings.boost.method == "gradient" else scores


def refine_pixels(
    settings: Pixels | None,
    passes: Learned,
    scene: Scene,
    views: Views,
    segment_probabilities: Array,
    groups: Array | None = None,
) -> Array:
    """Classes x height x width probabilities, after each pass that was learned."""
    probabilities = scene.levels.paint(segment_probabilities[scene.levels.span(0)])
    if not settings:
        return probabilities
    flat = probabilities.reshape(len(probabilities), -1)
    for learned in passes.values():
        doubts = find_doubts(probabilities, settings.doubt)
        if not len(doubts.pixels):
            break
        cues = pixel_cues(scene, doubts)
        scores = blended(learned["blend"], cues)
        if "classifier" in learned:
            folds = None if groups is None else groups[doubts.pixels] % FOLDS
            features = tree_features(settings, views, doubts, cues)
            scores = tree_scores(settings, learned["classifier"], features, scores, folds)
        shares = calibrated(learned["calibration"], scores)
        if shares.shape != (len(doubts.pixels), 2):
            raise ValueError("a pixel pass must score two classes")
        _settle(flat, doubts.pixels, doubts.contenders, doubts.pairs, shares)
    return probabilities


@kernel
def _settle(flat: Array, pixels: Array, contenders: Array, pairs: Array, shares: Array) -> None:
    """Divide anew what each pixel's two classes have between them."""
    for at in range(len(pixels)):
        first, second = np.uint64(contenders[pairs[0, at]]), np.uint64(contenders[pairs[1, at]])
        pixel = pixels[at]
        both = flat[first, pixel] + flat[second, pixel]
        flat[first, pixel], flat[second, pixel] = shares[at, 0] * both, shares[at, 1] * both
