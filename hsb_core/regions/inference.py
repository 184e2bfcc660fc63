"""Hierarchy inference: runs the plugin, and calibrates what it returns."""

import numpy as np

from hsb_core.arrays import Array, Learned, read_only, safe_log
from hsb_core.boosting.calibration import calibrated, fit_calibration
from hsb_core.execution.workers import map_threads
from hsb_core.plugins.parts import Part
from hsb_core.plugins.protocols import Beliefs
from hsb_core.recipes.regions import RegionRecipe
from hsb_core.regions.scene import Scene
from hsb_core.regions.shelf import Shelf

_MAX_SEGMENTS = 150_000


def _infer(part: Part, learned: Learned, beliefs: Beliefs) -> Array:
    state = learned.get("state", {}) if part.has("fit") else None
    result = part.checked(
        part.call("infer", beliefs, state=state), beliefs.probabilities.shape, np.float64
    )
    if result.min() < 0:
        raise part.fault("returned negative probabilities")
    return safe_log(result)


def fit_hierarchy(recipe: RegionRecipe, part: Part, examples: Shelf, prior: Array) -> Learned:
    most = max(1, _MAX_SEGMENTS // examples[0].scene.levels.total)
    chosen = (examples[index] for index in examples.some_originals(most))
    pairs = [(each.scene.beliefs(recipe, prior), read_only(each.counts)) for each in chosen]
    learned: Learned = {"state": part.fit(pairs)} if part.has("fit") else {}

    def finest(pair: tuple[Beliefs, Array]) -> tuple[Array, Array]:
        span = pair[0].levels.span(0)
        return _infer(part, learned, pair[0])[span], pair[1][span]

    scores, counts = map(np.vstack, zip(*map_threads(finest, pairs)))
    return learned | {"calibration": fit_calibration(scores, counts)}


def inferred(recipe: RegionRecipe, learned: Learned, scene: Scene) -> Array:
    """Every segment's final probabilities."""
    if not recipe.hierarchy:
        return scene.classified(recipe)
    scores = _infer(recipe.hierarchy, learned["hierarchy"], scene.beliefs(recipe, learned["prior"]))
    return calibrated(learned["hierarchy"]["calibration"], scores).astype(np.float32)
