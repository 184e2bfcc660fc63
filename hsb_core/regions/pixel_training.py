"""Trains the pixel stage's passes on samples of the pixels that held-out stages left in doubt."""

from collections.abc import Sequence
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from hsb_core.arrays import Array, Learned, evenly, normalised
from hsb_core.boosting.calibration import calibrated, fit_calibration
from hsb_core.boosting.folds import fit_folds
from hsb_core.data import IGNORE
from hsb_core.execution.workers import map_images
from hsb_core.recipes.regions import Pixels, RegionRecipe
from hsb_core.regions.examples import Example
from hsb_core.regions.inference import inferred
from hsb_core.regions.pixel_features import CUES, SMOOTHED_ODDS, find_doubts, pixel_cues
from hsb_core.regions.pixels import FOLDS, blended, refine_pixels, tree_features, tree_scores
from hsb_core.regions.shelf import Shelf
from hsb_core.views import Views, component_states

_MIN_ROWS = 200
_MAX_IMAGES = 400
_PULL = 20.0
_WORTHWHILE = 0.995  # Trees, and whole passes, are kept if held-out loss falls to this share.


class _Pixels(NamedTuple):
    """Labelled pixels. The last three fields have rows only for the contested ones."""

    probabilities: Array
    labels: Array
    weights: Array
    contested: Array
    features: Array
    classes: Array
    folds: Array


class _Tasks(Sequence[tuple[int, Example]]):
    """Fetches each example from the shelf only as it is handed to a worker."""

    def __init__(self, examples: Shelf) -> None:
        self._indices = examples.some_originals(_MAX_IMAGES)
        self._examples = examples

    def __len__(self) -> int:
        return len(self._indices)

    def __getitem__(self, at: Any) -> Any:
        return self._indices[at], self._examples[self._indices[at]]


def _sample(
    recipe: RegionRecipe, settings: Pixels, learned: Learned, quota: int, task: tuple[int, Example]
) -> _Pixels:
    index, example = task
    scene, labels = example.scene, example.labels.reshape(-1)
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
    return _Pixels(
        probabilities.reshape(len(probabilities), -1)[:, pixels].T,
        labels[pixels],
        np.concatenate([weights, other_weights]),
        np.arange(len(pixels)) < len(chosen),
        tree_features(settings, views, doubts, pixel_cues(scene, doubts)),
        doubts.contenders[doubts.pairs].T,
        groups[doubts.pixels] % FOLDS,
    )


def _fit_blend(cues: Array, second: Array, weights: Array) -> Array:
    """Logistic regression, drawn towards smoothing alone. Trees would learn it only slowly."""
    cues = np.column_stack([cues, np.ones(len(cues))])
    blend = usual = np.eye(CUES + 1)[SMOOTHED_ODDS]
    weights = weights / weights.mean()
    for _ in range(6):
        likely = 0.5 + 0.5 * np.tanh(cues @ blend / 2)
        curvature = (cues.T * (weights * (likely * (1 - likely) + 0.01))) @ cues + _PULL * np.eye(
            CUES + 1
        )
        slope = cues.T @ (weights * (likely - second)) + _PULL * (blend - usual)
        blend = blend - np.linalg.solve(curvature, slope)
    return blend.astype(np.float32)


def _fit_pass(settings: Pixels, sample: _Pixels, seed: int) -> Learned | None:
    """The pass, if it helps; then the sample's probabilities become those after it."""
    targets = sample.classes == sample.labels[sample.contested, None]
    weights = sample.weights[sample.contested] * targets.any(1)
    if targets.sum(0).min() < _MIN_ROWS / 10 or targets.sum() < _MIN_ROWS:
        return None
    cues, counts = sample.features[:, -CUES:], targets * weights[:, None]
    some = evenly(len(targets), 50_000)
    blend = _fit_blend(cues[some], targets[some, 1], weights[some])
    start = blended(blend, cues)
    job = (
        targets,
        weights,
        sample.folds,
        FOLDS,
        seed,
        start if settings.boost.method == "gradient" else None,
    )
    trees = fit_folds(settings.boost, sample.features, *job)
    choices: list[tuple[Learned, Array]] = [
        ({"blend": blend}, start),
        (
            {"blend": blend, "classifier": trees},
            tree_scores(settings, trees, sample.features, start, sample.folds),
        ),
    ]

    def loss(shares: Array) -> float:
        return -float(np.vdot(counts, np.log(shares + 1e-4)))

    cells = (np.flatnonzero(sample.contested)[:, None], sample.classes)
    before = sample.probabilities[cells]
    best, least = None, loss(normalised(before))
    for learned, scores in choices:
        calibration = fit_calibration(scores, counts)
        after = calibrated(calibration, scores)
        if loss(after) < _WORTHWHILE * least:
            best, least = learned | {"calibration": calibration}, loss(after)
            sample.probabilities[cells] = before.sum(1, keepdims=True) * after
    return best


def fit_pixels(
    recipe: RegionRecipe, learned: Learned, examples: Shelf
) -> tuple[Learned, Array, Array]:
    """The passes; and a sample of pixels' held-out probabilities and class counts after them."""
    assert recipe.pixels
    settings, tasks = recipe.pixels, _Tasks(examples)
    views = Views(examples[0].scene.image, component_states(recipe, learned))
    widths = [len(views.channels(part)) for part in settings.descriptors.values()]
    blocks = {
        "names": np.array([*settings.descriptors, "class", "cues"]),
        "widths": np.array([*widths, 2, CUES]),
    }
    passes: Learned = {}
    for number in range(settings.passes):
        quota = settings.max_rows // len(tasks) + 1
        draw = partial(_sample, recipe, settings, {**learned, "pixels": dict(passes)}, quota)
        sample = _Pixels(*map(np.concatenate, zip(*map_images(draw, tasks, "Sampling pixels"))))
        if fitted := _fit_pass(settings, sample, recipe.seed + number):
            passes[str(number)] = fitted | blocks
        if "classifier" not in (fitted or {}):
            break  # A second blend of the same cues adds next to nothing.
    counts = np.eye(sample.probabilities.shape[1], dtype=np.float32)[sample.labels]
    return passes, sample.probabilities, counts * sample.weights[:, None]
