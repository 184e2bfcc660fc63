"""The pipelines that a recipe can name. Each is imported only when it is used."""

from pkgutil import resolve_name
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from hsb_core.model import Model
    from hsb_core.recipes.schema import Recipe

PIPELINES = {
    "regions": ("hsb_core.recipes.regions:RegionRecipe", "hsb_core.regions.model:RegionModel"),
    "windows": ("hsb_core.recipes.windows:WindowRecipe", "hsb_core.windows.model:WindowModel"),
}


def recipe_class(pipeline: str) -> type[Recipe]:
    return resolve_name(PIPELINES[pipeline][0])


def model_class(pipeline: str) -> type[Model]:
    return resolve_name(PIPELINES[pipeline][1])
