"""A trained region model: the path from an image to its mask."""

from functools import partial
from typing import Any, Self

from hsb_core.arrays import Array
from hsb_core.data import Dataset, Sample
from hsb_core.data.images import ImageSource
from hsb_core.data.intake import convert_image, open_image
from hsb_core.execution.workers import workers
from hsb_core.model import Model
from hsb_core.plugins.views import Views, component_states
from hsb_core.recipes.regions import RegionRecipe
from hsb_core.regions.inference import inferred
from hsb_core.regions.pixels import refine_pixels
from hsb_core.regions.prediction import Prediction, enlarged, spooled
from hsb_core.regions.scale import TOLERANCE, blend_tiles, shrink_image, shrunk_shape
from hsb_core.regions.scene import Scene, describe_scene
from hsb_core.regions.stages import SegmentStage
from hsb_core.regions.training import train_regions


class RegionModel(Model):
    recipe: RegionRecipe

    @classmethod
    def train(cls, recipe: RegionRecipe, dataset: Dataset) -> Self:
        return cls(recipe, dataset.classes, train_regions(recipe, dataset))

    def predict(self, image: ImageSource, scale: str | None = None) -> Prediction:
        """Find the classes in an image. `scale`, `photo` or `native`, overrides the model's."""
        with workers(), self.guarded():
            raw = open_image(self.learned["intake"], image)
            shape, sizes = raw.shape[:2], self.learned["scale"]
            convert = partial(convert_image, self.learned["intake"])
            result = partial(Prediction, self.classes, shape, decision=self.learned["decision"])
            working = shape
            if shape[0] * shape[1] > TOLERANCE * sizes["largest"]:
                if sizes["native"] if scale is None else scale == "native":
                    tiles = blend_tiles(raw, sizes["typical"], lambda t: self._infer(convert(t))[2])
                    return result(spooled(tiles))
                working = shrunk_shape(shape, sizes["typical"].prod())
            scene, segments, pixels = self._infer(shrink_image(raw, working, convert))
            return result(enlarged(pixels, shape), scene=scene, segment_probabilities=segments)

    def _infer(self, image: Array) -> tuple[Scene, Array, Array]:
        """The scene, its segments' probabilities, and its pixels'."""
        recipe, learned = self.recipe, self.learned
        views = Views(image, component_states(recipe, learned))
        scene = describe_scene(recipe, views)
        for name, stage in learned["stages"].items():
            SegmentStage(recipe, name).apply(stage, scene)
        segments = inferred(recipe, learned, scene)
        if segments.shape[1] != len(self.classes):
            raise ValueError("its classes do not match its classifiers")
        return scene, segments, refine_pixels(recipe.pixels, learned.get("pixels", {}), scene, views, segments)

    def evaluate(self, samples: list[Sample]) -> dict[str, Any]:
        from hsb_core.evaluation.masks import evaluate_masks

        return evaluate_masks(self, samples)
