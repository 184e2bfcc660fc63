"""What differs between the pipelines that a recipe can name. Each part loads when it is used."""

from dataclasses import dataclass
from pathlib import Path
from pkgutil import resolve_name

from hsb_core.data import Dataset
from hsb_core.errors import ModelError
from hsb_core.model import Model
from hsb_core.modelfile.archive import read_model
from hsb_core.recipes.schema import Recipe


@dataclass(frozen=True)
class _Pipeline:
    model: str
    training: str


_PIPELINES = {
    "regions": _Pipeline("hsb_core.regions.model:RegionModel", "hsb_core.regions.training:train"),
    "windows": _Pipeline("hsb_core.windows.model:WindowModel", "hsb_core.windows.training:train"),
}


def train_model(recipe: Recipe, dataset: Dataset) -> Model:
    return resolve_name(_PIPELINES[recipe.pipeline].training)(recipe, dataset)


def load_model(path: Path) -> Model:
    recipe, classes, arrays = read_model(path)
    model_class = resolve_name(_PIPELINES[recipe.pipeline].model)
    try:
        return model_class.restore(recipe, classes, arrays)
    except ValueError as problem:
        raise ModelError(f"{path}: is damaged: {problem}") from None
