"""What a trained model of either pipeline holds, and can do."""

import hashlib
import json
from abc import ABC, abstractmethod
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field, fields
from functools import cached_property
from pathlib import Path
from typing import Any, Self

from hsb_core.arrays import Array, State
from hsb_core.data.images import ImageSource, name_of, read_image
from hsb_core.data.normalisation import Normalisation
from hsb_core.execution.workers import workers
from hsb_core.features.cache import States
from hsb_core.features.components import component_states
from hsb_core.modelfile.archive import write_model
from hsb_core.modelfile.records import from_arrays, to_arrays
from hsb_core.recipes.schema import Recipe


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class Model[Result](ABC):
    """Its fields after `classes` are what it learned; `modelfile.records` stores them."""

    recipe: Recipe
    classes: list[str]
    normalisation: Normalisation
    components: dict[str, State] = field(default_factory=dict)
    """What preprocessors, segmenters and descriptors learned, by their key paths in the recipe."""

    def __repr__(self) -> str:
        return f"<hsb {self.recipe.pipeline} model of {self.classes!r:.70}>"

    @classmethod
    def restore(cls, recipe: Recipe, classes: list[str], arrays: State) -> Self:
        """From a file's contents. Raises ValueError if they do not fit together."""
        model = from_arrays(cls, arrays, recipe=recipe, classes=classes)
        model.check()
        return model

    @abstractmethod
    def check(self) -> None:
        """Raise ValueError unless what it learned suits its recipe and its classes."""

    def predict(self, image: ImageSource, *, name: str | None = None, **options: Any) -> Result:
        """Find the classes in one image: a path, or an array, which may be given a `name`."""
        return self.find(read_image(image), name or name_of(image), **options)

    @abstractmethod
    def find(self, image: Array, name: str) -> Result:
        """`predict`, for an image (height x width x channels) that has been read."""

    @abstractmethod
    def descriptor_use(self) -> dict[str, dict[str, float]]:
        """For each classifier that can tell, the share of its tests that read each descriptor."""

    def arrays(self) -> State:
        learned = (each.name for each in fields(self) if each.name not in ("recipe", "classes"))
        return dict(to_arrays({name: getattr(self, name) for name in learned}))

    def save(self, path: str | Path) -> None:
        write_model(Path(path), self.recipe, self.classes, self.arrays())

    @cached_property
    def states(self) -> States:
        return component_states(self.recipe, self.components)

    def digest(self) -> str:
        """Equal for models that give equal results."""
        digest = hashlib.sha256(json.dumps([self.recipe.resolved(), self.classes]).encode())
        for name, array in self.arrays().items():
            digest.update(name.encode() + array.tobytes())
        return digest.hexdigest()

    @contextmanager
    def working_on(self, image: Array, name: str) -> Iterator[None]:
        self.normalisation.check(image, name)
        with workers():
            yield
