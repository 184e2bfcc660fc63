"""What a trained model of either pipeline can do."""

import hashlib
import json
from abc import ABC, abstractmethod
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any, Self

from hsb_core.arrays import Learned
from hsb_core.errors import ModelError
from hsb_core.modelfile import flatten, write_model
from hsb_core.plugins.views import States, component_states
from hsb_core.recipes.schema import Recipe

if TYPE_CHECKING:
    from hsb_core.data import Dataset, Sample
    from hsb_core.data.images import ImageSource


@dataclass(frozen=True, eq=False)
class Model(ABC):
    recipe: Recipe
    classes: list[str]
    learned: Learned = field(repr=False)
    path: Path | None = None
    """The file that it was loaded from."""

    @classmethod
    @abstractmethod
    def train(cls, recipe: Any, dataset: "Dataset") -> Self:
        """Learn from the data set's training samples."""

    @abstractmethod
    def predict(self, image: "ImageSource", *, name: str | None = None) -> Any:
        """Find the classes in one image: a path, or an array, which may be given a `name`."""

    @abstractmethod
    def evaluate(self, samples: "list[Sample]", *, match: str = "iou") -> dict[str, Any]:
        """Figures, as plain data, for samples that are labelled with this model's classes."""

    @abstractmethod
    def descriptor_use(self) -> dict[str, dict[str, float]]:
        """For each booster, the share of its tests that read each descriptor."""

    def save(self, path: str | Path) -> None:
        write_model(Path(path), self.recipe, self.classes, self.learned)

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
    def guarded(self) -> Iterator[None]:
        """Arrays from a file may be missing or misshapen; the checks that notice name the file."""
        try:
            yield
        except (LookupError, ValueError, TypeError, AttributeError, ArithmeticError) as problem:
            if self.path is None:
                raise
            cause = f"{type(problem).__name__}: {problem}"
            raise ModelError(f"{self.path}: its arrays do not fit together ({cause})") from problem
