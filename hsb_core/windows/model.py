"""A trained window detector: the path from an image to its boxes."""

from functools import cached_property
from typing import Self

import numpy as np

from hsb_core.arrays import Array
from hsb_core.data import Dataset
from hsb_core.model import Model
from hsb_core.recipes.windows import WindowRecipe
from hsb_core.views import Views
from hsb_core.windows.detections import Detections
from hsb_core.windows.finding import detect
from hsb_core.windows.gist import gist_shifts
from hsb_core.windows.pyramid import Pyramid
from hsb_core.windows.scanning import Detector
from hsb_core.windows.training import train_windows


class WindowModel(Model[Detections]):
    recipe: WindowRecipe

    @classmethod
    def train(cls, recipe: WindowRecipe, dataset: Dataset) -> Self:
        return cls(recipe, dataset.classes, train_windows(recipe, dataset))

    @cached_property
    def detectors(self) -> list[Detector]:
        return [Detector.of(each) for each in self.learned["detectors"].values()]

    def pyramid(self, image: Array) -> Pyramid:
        return Pyramid(self.recipe, self.states, self.normalisation.apply(image))

    def shifts(self, pyramid: Pyramid) -> Array:
        if self.recipe.gist:
            return gist_shifts(self.recipe.gist, self.learned["gist"], pyramid)
        return np.zeros(len(self.classes))

    def find(self, image: Array, name: str) -> Detections:
        """Every box down to the recipe's `floor`, best first; see also `.confident()`."""
        with self.working_on(image, name):
            pyramid = self.pyramid(image)
            return detect(pyramid, self.detectors, self.shifts(pyramid))

    def descriptor_use(self) -> dict[str, dict[str, float]]:
        blank = np.zeros((16, 16, self.normalisation.channels), np.float32)
        views = Views(blank, self.states)
        widths = [len(views.channels(part)) for part in self.recipe.descriptors.values()]
        owners = np.repeat([*self.recipe.descriptors], widths)
        use = {}
        for at, detector in enumerate(self.detectors, 1):
            if (channels := detector.learned.get("state", {}).get("channel")) is not None:
                names, tests = np.unique(owners[channels], return_counts=True)
                use[f"{at}: {self.classes[detector.label]}"] = dict(
                    zip(names.tolist(), tests / tests.sum())
                )
        return use
