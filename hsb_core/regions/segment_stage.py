"""A stage classifies the segments of some levels, from descriptors and from earlier stages."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from hsb_core.arrays import Array, safe_log
from hsb_core.features.context import context_features
from hsb_core.features.scene import Scene, Selection
from hsb_core.imaging.levels import Levels
from hsb_core.learning.crossfit import CrossFit, continues, folds_of
from hsb_core.recipes.regions import RegionRecipe, Stage

ByStage = dict[str, Array]
"""Each stage's probabilities for one image, in order: segments x classes."""


@dataclass(frozen=True)
class SegmentStage:
    recipe: RegionRecipe
    name: str

    @cached_property
    def settings(self) -> Stage:
        return self.recipe.stages[self.name]

    @cached_property
    def _levels(self) -> list[int]:
        return self.recipe.levels_classified(self.settings)

    @cached_property
    def _labels(self) -> list[str]:
        return self.recipe.labels_read(self.settings)

    @cached_property
    def _ancestors(self) -> dict[int, list[str]]:
        """For each level of ancestors, the names of its blocks."""
        names = {}
        for level in self.recipe.ancestor_levels(self.settings):
            place = "image" if level == len(self.recipe.levels) else f"level {level}"
            names[level] = [f"{label} ({place})" for label in self._labels]
        return names

    def rows(self, scene: Scene) -> Array:
        spans = map(scene.levels.span, self._levels)
        return np.concatenate([np.arange(span.start, span.stop) for span in spans])

    def blocks(self, scene: Scene, earlier: ByStage, rows: Selection) -> dict[str, Array]:
        """The stage's features for some segments, by where they come from: segments x values."""
        blocks = dict(zip(self._labels, scene.described(self._labels, rows)))
        for level, names in self._ancestors.items():
            blocks |= zip(names, scene.described(self._labels, scene.levels.enclosing(level)[rows]))
        blocks |= {f"stage {name}": each[rows] for name, each in earlier.items()}
        if self.settings.context and earlier:
            blocks["beliefs around"] = context_features(scene, [*earlier.values()][-1], rows)
        return blocks

    def start(self, earlier: ByStage, rows: Selection) -> Array | None:
        """The previous stage's scores. A classifier that corrects them has far less to learn."""
        if not (earlier and continues(self.settings.classifier)):
            return None
        return safe_log([*earlier.values()][-1][rows] + np.float32(1e-3))

    def classify(
        self, fit: CrossFit, scene: Scene, earlier: ByStage, groups: Array | None = None
    ) -> Array:
        """Segments x classes of probabilities; with each segment's group, the held-out ones."""
        finest, settings = self._levels[0], self.settings
        rows = scene.levels.span(finest) if len(self._levels) == 1 else self.rows(scene)
        blocks = self.blocks(scene, earlier, rows)
        self.check_widths(blocks, fit.widths)
        features = np.concatenate([*blocks.values()], 1)
        folds = None if groups is None else folds_of(groups[rows], settings.folds)
        own = fit.probabilities(settings.classifier, features, self.start(earlier, rows), folds)
        everywhere = scene.levels.spread(own[: scene.levels.sizes[finest]], finest)
        everywhere[rows] = own
        return everywhere

    def check_widths(self, blocks: dict[str, Array], widths: list[int]) -> None:
        for (label, block), width in zip(blocks.items(), widths):
            if block.shape[1] != width and label in self.recipe.descriptors:
                raise self.recipe.descriptors[label].fault(
                    f"returned {block.shape[1]} values a segment, and {width} for an earlier "
                    "image; the number must be fixed"
                )


def by_level(
    recipe: RegionRecipe,
    levels: Levels,
    stages: ByStage,
    elsewhere: Array | None = None,
    first: bool = False,
) -> Array:
    """Each level's probabilities, from the last stage that classified it, or the `first`.

    Other levels get `elsewhere`, or else the last stage's, averaged over their segments.
    """
    merged = next(reversed(stages.values())).copy()
    if elsewhere is not None:
        merged[:] = elsewhere
    for name in reversed(stages) if first else stages:
        for span in map(levels.span, recipe.levels_classified(recipe.stages[name])):
            merged[span] = stages[name][span]
    return merged
