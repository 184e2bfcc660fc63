"""A trained window detector: the path from an image to its boxes."""

from dataclasses import dataclass

import numpy as np

from hsb_core.arrays import Array
from hsb_core.features.cache import FeatureCache
from hsb_core.model import Model
from hsb_core.recipes.windows import WindowRecipe
from hsb_core.windows.detections import BoxPrediction, Detections
from hsb_core.windows.finding import detect
from hsb_core.windows.gist import GistFit
from hsb_core.windows.pyramid import Pyramid
from hsb_core.windows.scanning import Detector


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class WindowModel(Model[BoxPrediction]):
    recipe: WindowRecipe
    detectors: list[Detector]
    gist: GistFit | None = None

    def check(self) -> None:
        count = len(self.classes)
        if not all(0 < detector.label < count for detector in self.detectors) or (
            self.gist and self.gist.lines.shape != (count, 3)
        ):
            raise ValueError("its classes do not match its detectors")
        if not self.detectors or bool(self.gist) != bool(self.recipe.gist):
            raise ValueError("its detectors do not match its recipe")

    def pyramid(self, image: Array) -> Pyramid:
        return Pyramid(self.recipe, self.states, self.normalisation.apply(image))

    def shifts(self, pyramid: Pyramid) -> Array:
        if self.gist and self.recipe.gist:
            return self.gist.shifts(self.recipe.gist, pyramid)
        return np.zeros(len(self.classes))

    def find(self, image: Array, name: str) -> BoxPrediction:
        """Every box down to the recipe's `floor`, best first; see also `.confident()`."""
        with self.working_on(image, name):
            pyramid = self.pyramid(image)
            found = detect(pyramid, self.detectors, self.shifts(pyramid))
        return self.prediction(found, image, name)

    def prediction(self, found: Detections, image: Array, name: str) -> BoxPrediction:
        return BoxPrediction.of(found, self.classes, image.shape[:2], self.display(name))

    def descriptor_use(self) -> dict[str, dict[str, float]]:
        blank = np.zeros((16, 16, self.normalisation.channels), np.float32)
        cache = FeatureCache(blank, self.states)
        widths = [len(cache.channels(part)) for part in self.recipe.descriptors.values()]
        owners = np.repeat([*self.recipe.descriptors], widths)
        use = {}
        for at, detector in enumerate(self.detectors, 1):
            if (channels := detector.state.get("channel")) is not None:
                names, tests = np.unique(owners[channels], return_counts=True)
                use[f"{at}: {self.classes[detector.label]}"] = dict(
                    zip(names.tolist(), tests / tests.sum())
                )
        return use
