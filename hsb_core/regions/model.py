"""A trained region model: the path from an image to its mask."""

from functools import cached_property, partial
from typing import Self

import numpy as np

from hsb_core.arrays import Array
from hsb_core.boosting.trees import feature_use
from hsb_core.data import Dataset
from hsb_core.errors import HsbError
from hsb_core.execution.workers import map_threads
from hsb_core.imaging.filters import resize
from hsb_core.imaging.shrinking import shrink_image
from hsb_core.model import Model
from hsb_core.recipes.regions import RegionRecipe
from hsb_core.regions.inference import inferred
from hsb_core.regions.label_images import Given, given_segments
from hsb_core.regions.pixels import channels_read, refine_pixels
from hsb_core.regions.prediction import Prediction, enlarged, spooled
from hsb_core.regions.scale import (
    blend_tiles,
    is_oversized,
    photo_shapes,
    shrink_labels,
)
from hsb_core.regions.scene import Scene, describe_scene
from hsb_core.regions.stages import SegmentStage
from hsb_core.regions.training import train_regions
from hsb_core.views import Views


class RegionModel(Model[Prediction]):
    recipe: RegionRecipe

    @classmethod
    def train(cls, recipe: RegionRecipe, dataset: Dataset) -> Self:
        return cls(recipe, dataset.classes, train_regions(recipe, dataset))

    @cached_property
    def _stages(self) -> dict[str, SegmentStage]:
        return {name: SegmentStage(self.recipe, name) for name in self.recipe.stages}

    def find(self, image: Array, name: str, scale: str | None = None) -> Prediction:
        """`scale`, `photo` or `native`, overrides the model's."""
        if scale not in (None, "photo", "native"):
            raise HsbError(f"the scale is 'photo' or 'native', not '{scale}'")
        with self.working_on(image, name):
            shape, sizes = image.shape[:2], self.learned["scale"]
            given = given_segments(self.recipe, name, shape)
            result = partial(Prediction, self.classes, shape, decision=self.learned["decision"])
            is_native = sizes["native"] if scale is None else scale == "native"
            if is_native and is_oversized(shape, sizes["typical"]):
                infer_tile = partial(self._infer_tile, image, given)
                return result(spooled(blend_tiles(shape, sizes["typical"], infer_tile)))
            scene, segments, pixels = self._infer_photo(image, given)
            return result(enlarged(pixels, shape), scene=scene, segment_probabilities=segments)

    def _convert(self, image: Array) -> Array:
        return self.normalisation.apply(image)

    def _infer_tile(self, image: Array, given: Given, place: tuple[slice, slice]) -> Array:
        own = {part: segments[place] for part, segments in given.items()}
        return self._infer(self._convert(image[place]), own)[2]

    def _infer_photo(self, image: Array, given: Given) -> tuple[Scene, Array, Array]:
        shapes = photo_shapes(image.shape[:2], self.learned["scale"]["typical"])
        largest = shrink_image(image, max(shapes), self._convert)

        def infer_at(shape: tuple[int, int]) -> tuple[Scene, Array, Array]:
            own = {part: shrink_labels(segments, shape) for part, segments in given.items()}
            return self._infer(shrink_image(largest, shape), own)

        (scene, segments, pixels), *others = map_threads(infer_at, shapes)
        if others:
            each = [pixels, *(other[2] for other in others)]
            pixels = np.mean([resize(planes, max(shapes)) for planes in each], axis=0)
        return scene, segments, pixels

    def _infer(self, image: Array, given: Given) -> tuple[Scene, Array, Array]:
        """The scene, its segments' probabilities, and its pixels'."""
        recipe, learned = self.recipe, self.learned
        views = Views(image, self.states, given)
        passes = learned.get("pixels", {})
        scene = describe_scene(recipe, views, channels_read(recipe.pixels, passes))
        for name, stage in learned["stages"].items():
            self._stages[name].apply(stage, scene)
        segments = inferred(recipe, learned, scene)
        if not segments.shape[1:] == learned["decision"].shape == (len(self.classes),):
            raise ValueError("its classes do not match its classifiers")
        return scene, segments, refine_pixels(recipe.pixels, passes, scene, views, segments)

    def descriptor_use(self) -> dict[str, dict[str, float]]:
        learners = {f"stage {name}": each for name, each in self.learned["stages"].items()}
        learners |= {f"pixel pass {n}": each for n, each in self.learned.get("pixels", {}).items()}
        use = {
            name: feature_use(
                each.get("classifier", {}).get("folds", {}).values(), each["names"], each["widths"]
            )
            for name, each in learners.items()
        }
        return {name: shares for name, shares in use.items() if shares}
