"""The recipes that a comparison's options stand for."""

import json
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from itertools import product
from typing import Any

from hsb_core.errors import HsbError, RecipeError
from hsb_core.recipes.loading import RecipeSource, load_recipe
from hsb_core.recipes.regions import RegionRecipe
from hsb_core.recipes.schema import Recipe
from hsb_core.yamltext import parse_yaml

Choices = str | Sequence[Any]
Matcher = Callable[[RegionRecipe, RegionRecipe], RegionRecipe]


@dataclass(frozen=True)
class Variant:
    name: str
    base: Recipe
    settings: dict[str, Any]
    segmenter: Any = None

    def build(self, match: Matcher | None) -> Recipe:
        """Raises if it is not valid: that fails this variant alone."""
        recipe = load_recipe(self.base, self.settings)
        if self.segmenter is None:
            return recipe
        if not isinstance(recipe, RegionRecipe):
            raise RecipeError("a window detector has no segmenter")
        spec = self.segmenter if isinstance(self.segmenter, dict) else {"name": self.segmenter}
        levels = [
            own.spec() | spec if own.name == spec.get("name") else spec for own in recipe.levels
        ]
        swapped = load_recipe(recipe.resolved() | {"levels": levels})
        assert isinstance(swapped, RegionRecipe)
        return match(swapped, recipe) if match else swapped


def _choices(given: Choices, option: str) -> list[Any]:
    """From a list, or from `a,b,{name: c, size: 3}`."""
    choices = (
        parse_yaml(f"[{given}]", option, HsbError)[0] if isinstance(given, str) else list(given)
    )
    if not choices:
        raise HsbError(f"{option}: give at least one choice")
    return choices


def _title(value: Any) -> str:
    if isinstance(value, type):
        return value.__name__
    return (
        json.dumps(value, default=str).replace('"', "")
        if isinstance(value, dict | list)
        else str(value)
    )


def list_variants(
    recipes: Sequence[RecipeSource],
    segmenters: Choices | None,
    vary: Mapping[str, Choices],
    overrides: Mapping[str, Any] | None,
) -> Iterator[Variant]:
    swaps = [None] if segmenters is None else _choices(segmenters, "--segmenters")
    values = [_choices(choices, f"--vary {key}") for key, choices in vary.items()]
    names: set[str] = set()
    for number, source in enumerate(recipes, 1):
        base = load_recipe(source, overrides)
        title = f"recipe {number}" if isinstance(source, Mapping | Recipe) else str(source)
        for segmenter, chosen in product(swaps, product(*values)):
            settings = dict(zip(vary, chosen))
            words = [title] * (len(recipes) > 1) + [_title(segmenter)] * (segmenter is not None)
            name = (
                " ".join(words + [f"{key}={_title(value)}" for key, value in settings.items()])
                or title
            )
            if name not in names:
                names.add(name)
                yield Variant(name, base, settings, segmenter)
