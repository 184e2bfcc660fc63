"""Training examples beside their segment stages' held-out probabilities."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

from hsb_core.arrays import Array
from hsb_core.execution.workers import Fetched
from hsb_core.features.cache import FeatureCache
from hsb_core.regions.examples import Example
from hsb_core.regions.model import RegionModel
from hsb_core.regions.prediction import Segments
from hsb_core.regions.segment_stage import ByStage
from hsb_core.regions.store import ExampleStore


class Scored(NamedTuple):
    position: int
    example: Example
    stages: ByStage
    """Empty if the recipe has none."""

    def segments(self, model: RegionModel) -> Segments:
        return model.reconcile(self.example.scene, self.stages)

    def probabilities(self, model: RegionModel, cache: FeatureCache | None = None) -> Array:
        """Classes x height x width, from the folds that did not learn from each pixel."""
        cache = cache or FeatureCache(self.example.image, model.states)
        segments = self.segments(model) if self.stages else None
        return model.classify_pixels(segments, cache, self.example.flat_groups)


@dataclass(frozen=True)
class ScoredExamples:
    store: ExampleStore
    by_stage: Sequence[ByStage]
    """One for each example."""

    def at(self, positions: Sequence[int]) -> Sequence[Scored]:
        return Fetched(lambda at: Scored(at, self.store[at], self.by_stage[at]), positions)
