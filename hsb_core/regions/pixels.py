"""The pixel stage: the hierarchy's last level. It revisits only the pixels that are in doubt.

Each such pixel is a contest between its two likeliest classes, so the cost does not grow with the
number of classes.
"""

from dataclasses import dataclass
from functools import partial

import numpy as np

from hsb_core.arrays import Array, Learned, evenly, normalised
from hsb_core.boosting.calibration import calibrated, fit_calibration
from hsb_core.boosting.folds import fit_folds, fold_scores
from hsb_core.data import IGNORE
from hsb_core.execution.shelf import Shelf
from hsb_core.execution.workers import map_images
from hsb_core.plugins.views import Views, component_states
from hsb_core.recipes.regions import Pixels, RegionRecipe
from hsb_core.regions.examples import Example
from hsb_core.regions.inference import inferred
from hsb_core.regions.pixel_features import CUES, Doubts, find_doubts, pixel_features
from hsb_core.regions.scene import Scene

_FOLDS = 2
_MIN_ROWS = 200
_PULL = 20.0
_WORTHWHILE = 0.995  # A pass is kept if the held-out loss falls to this share.
_MAX_IMAGES = 400


def _shares(
    settings: Pixels, learned: Learned, features: Array, lead: Array, folds: Array | None
) -> Array:
    start = _starting_scores(settings, learned["blend"], features, lead)
    scores = fold_scores(settings.boost, learned["classifier"], features, folds) + start
    return calibrated(learned["calibration"], scores)


def _cues(features: Array, lead: Array) -> Array:
    return np.column_stack([features[:, -CUES:], lead, np.ones_like(lead)])


def _starting_scores(settings: Pixels, blend: Array, features: Array, lead: Array) -> Array:
    """Trees would learn a blend of the cues only slowly, and memorise images on the way."""
    odds = features[:, -CUES:] @ blend[:-2] + lead * blend[-2] + blend[-1]
    return odds[:, None] * np.array([-0.5, 0.5], np.float32) * (settings.boost.method == "gradient")


def _fit_blend(cues: Array, second: Array, weights: Array) -> Array:
    """Logistic regression, drawn towards leaving the pixel's odds as they are."""
    blend = unchanged = np.eye(cues.shape[1])[-2]
    weights = weights / weights.mean()
    for _ in range(6):
        likely = 0.5 + 0.5 * np.tanh(cues @ blend / 2)
        curvature = (cues.T * (weights * (likely * (1 - likely) + 0.01))) @ cues + _PULL * np.eye(
            len(blend)
        )
        slope = cues.T @ (weights * (likely - second)) + _PULL * (blend - unchanged)
        blend = blend - np.linalg.solve(curvature, slope)
    return blend.astype(np.float32)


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
        tested = learned["classifier"]["edges"][:, 0] < np.inf
        features = _features(settings, scene, views, doubts, tested)
        folds = None if groups is None else groups[doubts.pixels] % _FOLDS
        shares = _shares(settings, learned, features, doubts.lead(), folds)
        flat[doubts.contenders[doubts.pairs], doubts.pixels] = shares.T * doubts.at_pixels(
            doubts.own
        ).sum(0)
    return probabilities


def _features(settings: Pixels, scene: Scene, views: Views, doubts: Doubts, needed: Array | None = None) -> Array:
    channels = [views.channels(part) for part in settings.descriptors.values()]
    return pixel_features(scene, channels, doubts, needed)


@dataclass
class _Sample:
    """Labelled pixels of one image. The contested ones come first."""

    probabilities: Array
    labels: Array
    weights: Array
    features: Array
    lead: Array
    classes: Array
    folds: Array


def _sample(
    recipe: RegionRecipe, learned: Learned, quota: int, task: tuple[int, Example]
) -> _Sample:
    assert recipe.pixels
    index, example = task
    settings, scene, labels = recipe.pixels, example.scene, example.labels.reshape(-1)
    random = np.random.default_rng([recipe.seed, index, len(learned["pixels"])])
    views = Views(scene.image, component_states(recipe, learned))
    groups = np.broadcast_to(example.pixel_groups, example.labels.shape).reshape(-1)
    segments = inferred(recipe, learned, scene)
    probabilities = refine_pixels(settings, learned["pixels"], scene, views, segments, groups)
    doubts = find_doubts(probabilities, settings.doubt)

    def thinned(candidates: Array, most: int) -> tuple[Array, Array]:
        kept = np.sort(random.choice(candidates, min(most, len(candidates)), replace=False))
        return kept, np.full(len(kept), len(candidates) / max(len(kept), 1))

    settled = labels != IGNORE
    chosen, weights = thinned(np.flatnonzero(settled[doubts.pixels]), quota)
    settled[doubts.pixels] = False
    others, other_weights = thinned(np.flatnonzero(settled), quota // 4 + 1)
    doubts = doubts.take(chosen)
    pixels = np.concatenate([doubts.pixels, others])
    return _Sample(
        probabilities.reshape(len(probabilities), -1)[:, pixels].T,
        labels[pixels],
        np.concatenate([weights, other_weights]),
        _features(settings, scene, views, doubts),
        doubts.lead(),
        doubts.contenders[doubts.pairs].T,
        groups[doubts.pixels] % _FOLDS,
    )


def _loss(shares: Array, targets: Array, weights: Array) -> float:
    return -float(weights @ (targets * np.log(normalised(shares) + 1e-4)).sum(1))


class _Tasks(list[int]):
    """Fetches each example only as it is handed to a worker."""

    def __init__(self, examples: Shelf[Example], indices: list[int]) -> None:
        super().__init__(indices)
        self._examples = examples

    def __iter__(self):  # type: ignore[no-untyped-def]
        return ((index, self._examples[index]) for index in super().__iter__())


def fit_pixels(
    recipe: RegionRecipe, learned: Learned, examples: Shelf[Example]
) -> tuple[Learned, Array, Array]:
    """The passes; and a sample of pixels' held-out probabilities and class counts after them."""
    assert recipe.pixels
    settings = recipe.pixels
    originals = [index for index, example in enumerate(examples) if not example.is_copy]
    tasks = _Tasks(examples, [originals[at] for at in evenly(len(originals), _MAX_IMAGES)])
    views = Views(examples[0].scene.image, component_states(recipe, learned))
    widths = [len(views.channels(part)) for part in settings.descriptors.values()]
    blocks = {
        "names": np.array([*settings.descriptors, "class", "cues"]),
        "widths": np.array([*widths, 2, CUES]),
    }
    passes: Learned = {}
    for number in range(settings.passes):
        sample = partial(
            _sample, recipe, learned | {"pixels": passes}, settings.max_rows // len(tasks) + 1
        )
        samples: list[_Sample] = list(map_images(sample, tasks, "Sampling pixels"))  # type: ignore[arg-type]
        contested = np.concatenate([np.arange(len(s.labels)) < len(s.folds) for s in samples])
        all_of = _Sample(
            *(np.concatenate(each) for each in zip(*(vars(s).values() for s in samples)))
        )
        del samples
        targets = all_of.classes == all_of.labels[contested, None]
        weights = all_of.weights[contested] * targets.any(1)
        if targets.sum(0).min() < _MIN_ROWS / 10 or targets.sum() < _MIN_ROWS:
            break
        job = (targets, weights, all_of.folds, _FOLDS, recipe.seed + number)
        some = evenly(len(targets), 50_000)
        blend = _fit_blend(
            _cues(all_of.features[some], all_of.lead[some]), targets[some, 1], weights[some]
        )
        start = _starting_scores(settings, blend, all_of.features, all_of.lead)
        classifier = fit_folds(settings.boost, all_of.features, *job, start=start)
        scores = fold_scores(settings.boost, classifier, all_of.features, all_of.folds) + start
        calibration = fit_calibration(scores, targets * weights[:, None])
        cells = (np.flatnonzero(contested)[:, None], all_of.classes)
        before = all_of.probabilities[cells]
        after = calibrated(calibration, scores)
        if _loss(after, targets, weights) > _WORTHWHILE * _loss(before, targets, weights):
            break
        passes[str(number)] = {
            "blend": blend,
            "classifier": classifier,
            "calibration": calibration,
        } | blocks
        all_of.probabilities[cells] = before.sum(1, keepdims=True) * after
    counts = np.eye(all_of.probabilities.shape[1], dtype=np.float32)[all_of.labels]
    return passes, all_of.probabilities, counts * all_of.weights[:, None]
