"""What a trained model of either pipeline can do."""

import hashlib
import json
from abc import ABC, abstractmethod
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from typing import Any, Self, TypeVar

from hsb_core.arrays import Array, Learned
from hsb_core.data import Dataset
from hsb_core.data.images import ImageSource, name_of, read_image
from hsb_core.data.normalisation import Normalisation
from hsb_core.errors import ModelError
from hsb_core.execution.workers import workers
from hsb_core.modelfile import flatten, write_model
from hsb_core.recipes.schema import Recipe
from hsb_core.views import States, component_states

Result = TypeVar("Result")


@dataclass(frozen=True, eq=False)
class Model[Result](ABC):
    recipe: Recipe
    classes: list[str]
    learned: Learned = field(repr=False)
    path: Path | None = None
    """The file that it was loaded from."""

    @classmethod
    @abstractmethod
    def train(cls, recipe: Any, dataset: Dataset) -> Self:
        """Learn from the data set's training samples."""

    def predict(self, image: ImageSource, *, name: str | None = None, **options: Any) -> Result:
        """Find the classes in one image: a path, or an array, which may be given a `name`."""
        return self.find(read_image(image), name or name_of(image), **options)

    @abstractmethod
    def find(self, image: Array, name: str) -> Result:
        """`predict`, for an image that has been read."""

    @abstractmethod
    def descriptor_use(self) -> dict[str, dict[str, float]]:
        """For each booster, the share of its tests that read each descriptor."""

    def save(self, path: str | Path) -> None:
        write_model(Path(path), self.recipe, self.classes, self.learned)

    @property
    def normalisation(self) -> Normalisation:
        return self.learned["intake"]

    @cached_property
    def states(self) -> States:
        return component_states(self.recipe, self.learned)

    def digest(self) -> str:
        """Equal for models that give equal results."""
        digest = hashlib.sha256(json.dumps([self.recipe.resolved(), self.classes]).encode())
        for name, array in flatten(self.learned):
            digest.update(name.encode() + array.tobytes())
        return digest.hexdigest()

    @contextmanager
    def working_on(self, image: Array, name: str) -> Iterator[None]:
        """Check the image. Errors that follow name the model's file, which may be misshapen."""
        try:
            self.normalisation.check(image, name)
            with workers():
                yield
        except (LookupError, ValueError, TypeError, AttributeError, ArithmeticError) as problem:
            if self.path is None:
                raise
            cause = f"{type(problem).__name__}: {problem}"
            raise ModelError(f"{self.path}: its arrays do not fit together ({cause})") from problem
