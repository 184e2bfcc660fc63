"""The recipes that a comparison's options stand for."""

import json
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from itertools import product
from typing import Any

from hsb_core.errors import HsbError, RecipeError
from hsb_core.plugins.parts import Part
from hsb_core.recipes.loading import RecipeSource, is_none, load_recipe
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
    classifier: Any = None

    def build(self, match: Matcher | None) -> Recipe:
        """Raises if it is not valid: that fails this variant alone."""
        recipe = load_recipe(self.base, self._changes())
        if self.segmenter is None and self.classifier is None:
            return recipe
        if not isinstance(recipe, RegionRecipe):
            raise RecipeError("a window detector has no segmenter, and no stages to classify")
        swaps: dict[str, Any] = {}
        if self.classifier is not None:
            owned = recipe.classifier_paths()
            for stage, own in owned.items():
                swaps[f"{stage}.classifier"] = _chosen(self.classifier, [own, *owned.values()])
        if self.segmenter is not None:
            swaps["levels"] = [_chosen(self.segmenter, [own]) for own in recipe.levels]
        swapped = load_recipe(recipe, swaps)
        assert isinstance(swapped, RegionRecipe)
        return match(swapped, recipe) if match and self.segmenter is not None else swapped

    def _changes(self) -> dict[str, Any]:
        """`none`, for an entry that the recipe lacks and another variant adds, is the baseline."""
        return {
            key: value
            for key, value in self.settings.items()
            if not (is_none(value) and _lacks_entry(self.base, key))
        }


def _lacks_entry(recipe: Recipe, key: str) -> bool:
    *path, label = key.split(".")
    section: Any = recipe
    for step in path:
        section = getattr(section, step, None)
    return isinstance(section, dict) and label not in section


def _chosen(choice: Any, known: list[Part]) -> dict[str, Any]:
    """With the parameters of the first `known` component of its name, which have been tuned."""
    spec = choice if isinstance(choice, dict) else {"name": choice}
    return next((part.spec() | spec for part in known if part.name == spec.get("name")), spec)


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
    classifiers: Choices | None,
    vary: Mapping[str, Choices],
    overrides: Mapping[str, Any] | None,
) -> Iterator[Variant]:
    swaps = [None] if segmenters is None else _choices(segmenters, "--segmenters")
    learners = [None] if classifiers is None else _choices(classifiers, "--classifiers")
    values = [_choices(choices, f"--vary {key}") for key, choices in vary.items()]
    names: set[str] = set()
    for number, source in enumerate(recipes, 1):
        base = load_recipe(source, overrides)
        title = f"recipe {number}" if isinstance(source, Mapping | Recipe) else str(source)
        for segmenter, classifier, chosen in product(swaps, learners, product(*values)):
            settings = dict(zip(vary, chosen))
            words = [title] * (len(recipes) > 1) + [
                _title(each) for each in (segmenter, classifier) if each is not None
            ]
            name = (
                " ".join(words + [f"{key}={_title(value)}" for key, value in settings.items()])
                or title
            )
            if name not in names:
                names.add(name)
                yield Variant(name, base, settings, segmenter, classifier)
