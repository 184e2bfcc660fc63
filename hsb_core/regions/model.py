"""A trained region model: the path from an image to its mask."""

from dataclasses import dataclass, field
from functools import cached_property, partial

import numpy as np

from hsb_core.arrays import Array
from hsb_core.errors import HsbError
from hsb_core.execution.workers import map_threads
from hsb_core.features.cache import FeatureCache
from hsb_core.features.scene import Scene, describe_scene
from hsb_core.imaging.filters import resize
from hsb_core.imaging.shrinking import shrink_image
from hsb_core.learning.crossfit import CrossFit
from hsb_core.model import Model
from hsb_core.recipes.regions import RegionRecipe
from hsb_core.regions.hierarchy import HierarchyFit, beliefs_of
from hsb_core.regions.label_images import Given, given_segments
from hsb_core.regions.pixel_stage import PixelPass, refine_pixels
from hsb_core.regions.prediction import Prediction, Segments, enlarged, spooled
from hsb_core.regions.scale import Scale, blend_tiles, shrink_labels
from hsb_core.regions.segment_stage import ByStage, SegmentStage, by_level


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class RegionModel(Model[Prediction]):
    """Training fills its fields in their order, and scores held-out images with those so far."""

    recipe: RegionRecipe
    scale: Scale
    prior: Array
    """Each class's share of the labelled training pixels."""
    stages: dict[str, CrossFit] = field(default_factory=dict)
    hierarchy: HierarchyFit | None = None
    pixels: list[PixelPass] = field(default_factory=list)
    decision: Array
    """Each class's weight: a pixel's label is its largest weighted probability."""

    def check(self) -> None:
        recipe = self.recipe
        fits: list[CrossFit | HierarchyFit] = [
            *self.stages.values(),
            *filter(None, [self.hierarchy]),
        ]
        by_class = [self.prior, self.decision, *(fit.calibration.offsets for fit in fits)]
        if {each.shape for each in by_class} != {(len(self.classes),)} or self.decision.min() <= 0:
            raise ValueError("its classes do not match its classifiers")
        if (
            not (self.stages and self.stages.keys() <= recipe.stages.keys())
            or bool(self.hierarchy) != bool(recipe.hierarchy)
            or (self.pixels and not recipe.pixels)
        ):
            raise ValueError("its stages do not match its recipe")

    def find(self, image: Array, name: str, scale: str | None = None) -> Prediction:
        """`scale`, `photo` or `native`, overrides the model's."""
        if scale not in (None, "photo", "native"):
            raise HsbError(f"the scale is 'photo' or 'native', not '{scale}'")
        with self.working_on(image, name):
            shape = image.shape[:2]
            given = given_segments(self.recipe, name, shape)
            result = partial(
                Prediction, self.classes, shape, decision=self.decision, display=self.display(name)
            )
            is_native = self.scale.native if scale is None else scale == "native"
            if is_native and self.scale.is_oversized(shape):
                infer_tile = partial(self._infer_tile, image, given)
                return result(spooled(blend_tiles(shape, self.scale.typical, infer_tile)))
            segments, pixels = self._infer_photo(image, given)
            return result(enlarged(pixels, shape), segments=segments)

    def _infer_tile(self, image: Array, given: Given, place: tuple[slice, slice]) -> Array:
        own = {part: segments[place] for part, segments in given.items()}
        return self._infer(self.normalisation.apply(image[place]), own)[1]

    def _infer_photo(self, image: Array, given: Given) -> tuple[Segments, Array]:
        shapes = self.scale.photo_shapes(image.shape[:2])
        largest = shrink_image(image, max(shapes), self.normalisation.apply)

        def infer_at(shape: tuple[int, int]) -> tuple[Segments, Array]:
            own = {part: shrink_labels(segments, shape) for part, segments in given.items()}
            return self._infer(shrink_image(largest, shape), own)

        (segments, pixels), *others = map_threads(infer_at, shapes)
        if others:
            each = [pixels, *(other[1] for other in others)]
            pixels = np.mean([resize(planes, max(shapes)) for planes in each], axis=0)
        return segments, pixels

    def _infer(self, image: Array, given: Given) -> tuple[Segments, Array]:
        """An image at working size: its segments, and classes x height x width probabilities."""
        cache, pixels = FeatureCache(image, self.states, given), self.recipe.pixels
        reads_channels = any(each.fit for each in self.pixels)
        channels = pixels.descriptors.values() if pixels and reads_channels else ()
        scene = describe_scene(self.recipe, cache, channels)
        stages: ByStage = {}
        for name, fit in self.stages.items():
            stages[name] = self._segment_stages[name].classify(fit, scene, stages)
        segments = self.reconcile(scene, stages)
        return segments, self.classify_pixels(segments, cache)

    @cached_property
    def _segment_stages(self) -> dict[str, SegmentStage]:
        return {name: SegmentStage(self.recipe, name) for name in self.stages}

    def reconcile(self, scene: Scene, stages: ByStage) -> Segments:
        """The stages' probabilities, merged across the levels."""
        if not (self.hierarchy and self.recipe.hierarchy):
            return Segments(scene, stages, by_level(self.recipe, scene.levels, stages))
        beliefs = beliefs_of(self.recipe, scene, stages, self.prior)
        return Segments(scene, stages, self.hierarchy.infer(self.recipe.hierarchy, beliefs))

    def classify_pixels(
        self, segments: Segments, cache: FeatureCache, groups: Array | None = None
    ) -> Array:
        """Classes x height x width probabilities; with each pixel's group, the held-out ones."""
        scene, settings = segments.scene, self.recipe.pixels
        painted = scene.levels.paint(segments.probabilities[scene.levels.span(0)])
        if not settings:
            return painted
        return refine_pixels(settings, self.pixels, scene, cache, painted, groups)

    def descriptor_use(self) -> dict[str, dict[str, float]]:
        use = {
            f"stage {name}": fit.feature_use(self.recipe.stages[name].classifier)
            for name, fit in self.stages.items()
        }
        for number, each in enumerate(self.pixels):
            if each.fit and self.recipe.pixels:
                use[f"pixel pass {number}"] = each.fit.feature_use(self.recipe.pixels.classifier)
        return {name: shares for name, shares in use.items() if shares}
