"""A trained region model: the path from an image to its mask."""

from dataclasses import dataclass, field
from functools import cached_property, partial
from pkgutil import resolve_name
from typing import Any

import numpy as np

from hsb_core.arrays import Array
from hsb_core.data.dataset import first_object
from hsb_core.data.decoding import Decoded
from hsb_core.data.lazy.image import LazyImage
from hsb_core.data.pixel_size import PixelSize
from hsb_core.execution.workers import map_threads, workers
from hsb_core.features.cache import FeatureCache
from hsb_core.features.scene import Scene, describe_scene
from hsb_core.imaging.filters import resize
from hsb_core.imaging.shrinking import scaled_shape, shrink_image, shrink_labels
from hsb_core.learning.crossfit import CrossFit
from hsb_core.model import Model
from hsb_core.objects.instances import Instances
from hsb_core.objects.separation import FittedSeparator, Separation
from hsb_core.recipes.regions import RegionRecipe
from hsb_core.regions.adaptation import Adapted, Adjustments, adapt, judge
from hsb_core.regions.dense_stage import DenseStage
from hsb_core.regions.familiarity import Familiarity
from hsb_core.regions.hierarchy import HierarchyFit, beliefs_of
from hsb_core.regions.label_images import Given, given_segments
from hsb_core.regions.pixel_stage import PixelPass, refine_pixels
from hsb_core.regions.prediction import Bands, Prediction, Segments, enlarged, spooled
from hsb_core.regions.scale import Scale, blend_tiles
from hsb_core.regions.segment_stage import ByStage, SegmentStage, by_level
from hsb_core.regions.strokes.features import StrokeFeatures
from hsb_core.regions.strokes.model import StrokeModel


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class RegionModel(Model[Prediction]):
    """Training fills its fields in their order, and scores held-out images with those so far."""

    recipe: RegionRecipe
    scale: Scale
    familiarity: Familiarity | None = None
    prior: Array
    """Each class's share of the labelled training pixels."""
    stages: dict[str, CrossFit] = field(default_factory=dict)
    hierarchy: HierarchyFit | None = None
    pixels: list[PixelPass] = field(default_factory=list)
    dense: list[CrossFit] = field(default_factory=list)
    """If it has passes, they take the place of `pixels`."""
    decision: Array
    """Each class's weight: a pixel's label is its largest weighted probability."""
    separators: list[FittedSeparator] = field(default_factory=list)
    strokes: StrokeModel | None = None
    """What a model that learned from strokes has in place of the stages."""

    def check(self) -> None:
        recipe = self.recipe
        fits: list[CrossFit | HierarchyFit] = [
            *self.stages.values(),
            *self.dense,
            *filter(None, [self.hierarchy]),
        ]
        by_class = [self.prior, self.decision, *(fit.calibration.offsets for fit in fits)]
        by_class += [self.strokes.shares] if self.strokes else []
        if {each.shape for each in by_class} != {(len(self.classes),)} or self.decision.min() <= 0:
            raise ValueError("its classes do not match its classifiers")
        if (
            not (self.stages or self.dense or self.strokes)
            or not self.stages.keys() <= recipe.stages.keys()
            or (self.strokes and not recipe.strokes)
            or (self.dense and not recipe.dense_stage)
            or bool(self.hierarchy) != bool(recipe.hierarchy)
            or (self.pixels and not recipe.pixels)
            or (self.separators and not recipe.objects.has("fit"))
        ):
            raise ValueError("its stages do not match its recipe")

    def find(
        self,
        image: Array,
        name: str,
        scale: str | None = None,
        zoom: float | None = None,
        pixel_size: PixelSize | None = None,
    ) -> Prediction:
        """`zoom` says how many times as large things look as in training. Or `scale` says that
        the image shows as much as a training image (`photo`), or at the same pixel size (`native`).
        """
        with self.working_on(image, name):
            if scale is None and zoom is None:
                zoom = self.scale.stated_zoom(pixel_size)
            adapted = self.adapted(image, name, self.judged(image, scale, zoom))
            decoded = Decoded(image, pixel_size=pixel_size)
            return self.prediction(decoded, name, adapted, *self.classify(adapted, name))

    def find_in(self, decoded: Decoded, name: str, **options: Any) -> Prediction:
        return self.find(decoded.pixels, name, pixel_size=decoded.pixel_size, **options)

    def find_in_stack(self, image: LazyImage, **options: Any) -> Any:
        # By name, since that package is built on this one.
        return resolve_name("hsb_core.stacks.prediction:predict_stack")(self, image, **options)

    def judged(
        self,
        image: Array,
        scale: str | None = None,
        zoom: float | None = None,
        exposure: float | None = None,
    ) -> Adjustments:
        return judge(image, self.normalisation, self.scale, self.familiarity, scale, zoom, exposure)

    def adapted(self, image: Array, name: str, how: Adjustments) -> Adapted:
        return adapt(image, name, self.normalisation, self.scale, how)

    def classify(self, adapted: Adapted, name: str) -> tuple[Bands, Segments | None]:
        """The probabilities at the image's own size; and its segments, unless it took tiles."""
        shape = adapted.raw.shape[:2]
        given = given_segments(self.recipe, name, shape)
        if self.scale.is_oversized(shape, adapted.factor):
            tile = self.scale.tile_shape(shape, adapted.factor)
            infer = partial(self._infer_tile, adapted, given)
            return spooled(blend_tiles(shape, tile, infer)), None
        segments, pixels = self._infer_whole(adapted, given)
        return enlarged(pixels, shape), segments

    def prediction(
        self,
        image: Decoded,
        name: str,
        adapted: Adapted,
        bands: Bands,
        segments: Segments | None = None,
    ) -> Prediction:
        return Prediction(
            self.classes,
            image.pixels.shape[:2],
            bands,
            self.decision,
            segments,
            self.display(name),
            adapted.adjustments,
            image.pixel_size,
            image.pixels,
            partial(self.separate, adapted),
        )

    def separate(self, adapted: Adapted, labels: Array, confidence: Array) -> Instances:
        seen = partial(self.at_working_size, adapted)
        with workers():  # It runs later than `find`, when the objects are first asked for.
            return self._separation.instances(seen, adapted.factor, labels, confidence)

    @cached_property
    def _separation(self) -> Separation:
        classes = range(first_object(self.classes), len(self.classes))
        return Separation(self.recipe.objects, classes, self.separators)

    def at_working_size(
        self, adapted: Adapted, place: tuple[slice, slice], shape: tuple[int, int]
    ) -> Array:
        """A part of an image as the model sees it."""
        return self._denoised(shrink_image(adapted.raw[place], shape, adapted.convert))

    def _denoised(self, image: Array) -> Array:
        return self.familiarity.denoised(image) if self.familiarity else image

    def _infer_tile(self, adapted: Adapted, given: Given, place: tuple[slice, slice]) -> Array:
        size = adapted.raw[place].shape[:2]
        shape = scaled_shape(size, adapted.factor)
        own = {part: shrink_labels(segments[place], shape) for part, segments in given.items()}
        return resize(self._infer(self.at_working_size(adapted, place, shape), own)[1], size)

    def _infer_whole(self, adapted: Adapted, given: Given) -> tuple[Segments | None, Array]:
        shapes = self.scale.shapes_to_average(adapted.raw.shape[:2], adapted.factor)
        largest = shrink_image(adapted.raw, max(shapes), adapted.convert)

        def infer_at(shape: tuple[int, int]) -> tuple[Segments | None, Array]:
            own = {part: shrink_labels(segments, shape) for part, segments in given.items()}
            return self._infer(self._denoised(shrink_image(largest, shape)), own)

        (segments, pixels), *others = map_threads(infer_at, shapes)
        if others:
            each = [pixels, *(other[1] for other in others)]
            pixels = np.mean([resize(planes, max(shapes)) for planes in each], axis=0)
        return segments, pixels

    def _infer(self, image: Array, given: Given) -> tuple[Segments | None, Array]:
        """An image at working size: its segments, and classes x height x width probabilities."""
        cache, pixels = FeatureCache(image, self.states, given), self.recipe.pixels
        if self.strokes and (settings := self.recipe.strokes):
            features = StrokeFeatures.of(settings, cache, self.states)
            return None, self.strokes.probabilities(settings, features)
        if not self.stages:
            return None, self.classify_pixels(None, cache)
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
        self, segments: Segments | None, cache: FeatureCache, groups: Array | None = None
    ) -> Array:
        """Classes x height x width probabilities; with each pixel's group, the held-out ones."""
        painted, settings = paint_finest(segments) if segments else None, self.recipe.pixels
        for number, fit in enumerate(self.dense):
            assert self.recipe.dense_stage
            stage = DenseStage(self.recipe.dense_stage, self.states)
            painted = stage.classify(fit, cache, painted, number, groups)
        assert painted is not None
        if self.dense or not (settings and segments):
            return painted
        return refine_pixels(settings, self.pixels, segments.scene, cache, painted, groups)

    def descriptor_use(self) -> dict[str, dict[str, float]]:
        use = {
            f"stage {name}": fit.feature_use(self.recipe.stages[name].classifier)
            for name, fit in self.stages.items()
        }
        for number, each in enumerate(self.pixels):
            if each.fit and self.recipe.pixels:
                use[f"pixel pass {number}"] = each.fit.feature_use(self.recipe.pixels.classifier)
        return {name: shares for name, shares in use.items() if shares}


def paint_finest(segments: Segments) -> Array:
    """Classes x height x width: each pixel has the probabilities of its finest segment."""
    levels = segments.scene.levels
    return levels.paint(segments.probabilities[levels.span(0)])
