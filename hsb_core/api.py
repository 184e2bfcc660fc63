"""Everything that the command line does, for Python. Heavy modules load when they are needed."""

import json
import logging
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from hsb_core.data import Dataset, DatasetSource, open_dataset
from hsb_core.execution.files import write_text
from hsb_core.execution.workers import workers
from hsb_core.model import Model
from hsb_core.modelfile import read_model
from hsb_core.pipelines import model_class
from hsb_core.recipes.loading import RecipeSource, load_recipe

Overrides = Mapping[str, Any] | None


def train(
    recipe: RecipeSource,
    dataset: DatasetSource,
    *,
    classes: Sequence[str] | None = None,
    overrides: Overrides = None,
    jobs: int | None = None,
    scheduler: str | None = None,
) -> Model:
    """Learn from the train and val lists of a folder, an annotation file or `(images, masks)`."""
    recipe = load_recipe(recipe, overrides)
    with workers(jobs, scheduler):
        return model_class(recipe.pipeline).train(recipe, open_dataset(dataset, classes, recipe.seed))


def load(path: str | Path) -> Model:
    """Open a model file. This never runs code from the file."""
    recipe, classes, learned = read_model(Path(path))
    return model_class(recipe.pipeline)(recipe, classes, learned, Path(path))
