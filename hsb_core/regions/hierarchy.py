"""Hierarchy inference: runs the plugin, and calibrates what it returns."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Self

import numpy as np

from hsb_core.arrays import Array, State, read_only, safe_log
from hsb_core.execution.workers import map_threads
from hsb_core.features.scene import Scene
from hsb_core.learning.calibration import Calibration
from hsb_core.plugins.parts import Part
from hsb_core.plugins.protocols import Beliefs
from hsb_core.recipes.regions import RegionRecipe
from hsb_core.regions.segment_stage import ByStage, by_level


@dataclass(frozen=True, eq=False)
class HierarchyFit:
    state: State
    calibration: Calibration

    @classmethod
    def fit(cls, part: Part, pairs: Sequence[tuple[Beliefs, Array]]) -> Self:
        """From held-out beliefs, each with its labelled pixels (segments x classes)."""
        state = part.fit(pairs) if part.has("fit") else {}

        def finest(pair: tuple[Beliefs, Array]) -> tuple[Array, Array]:
            span = pair[0].levels.span(0)
            return _scores(part, state, pair[0])[span], pair[1][span]

        return cls(state, Calibration.fit(*map(np.vstack, zip(*map_threads(finest, pairs)))))

    def infer(self, part: Part, beliefs: Beliefs) -> Array:
        """Segments x classes of probabilities."""
        return self.calibration.apply(_scores(part, self.state, beliefs))


def beliefs_of(recipe: RegionRecipe, scene: Scene, stages: ByStage, prior: Array) -> Beliefs:
    total = scene.levels.total
    whole = [each for each in scene.features.values() if len(each) == total]
    features = np.hstack([np.zeros((total, 0), np.float32), *whole])
    probabilities = by_level(recipe, scene.levels, stages, prior)
    return Beliefs(scene.levels, *map(read_only, (features, probabilities, prior)))


def _scores(part: Part, state: State, beliefs: Beliefs) -> Array:
    result = part.call("infer", beliefs, state=state if part.has("fit") else None)
    result = part.checked(result, beliefs.probabilities.shape, np.float64)
    if result.min() < 0:
        raise part.fault("returned negative probabilities")
    return safe_log(result)
