"""From a name, file or mapping, plus overrides, to a validated recipe."""

import copy
import logging
from collections.abc import Mapping
from difflib import get_close_matches
from pathlib import Path
from typing import Any

from hsb_core.errors import RecipeError, suggest
from hsb_core.plugins.parts import explain_invalid
from hsb_core.recipes.regions import Dense, Pixels, RegionRecipe, Stage
from hsb_core.recipes.schema import Classifying, Recipe
from hsb_core.recipes.strokes import StrokeStage
from hsb_core.recipes.windows import WindowRecipe
from hsb_core.yamltext import KeyPath, parse_yaml, read_yaml

RecipeSource = str | Path | Mapping[str, Any] | Recipe
SCHEMAS: dict[str, type[Recipe]] = {"regions": RegionRecipe, "windows": WindowRecipe}
"""By the value of the key `pipeline`."""
MAX_EXTENDS = 8
_BY_LABEL = (["descriptors"], ["stages"])
Origins = dict[KeyPath, str]


def builtin_recipes() -> dict[str, Path]:
    in_wheel = Path(__file__).with_name("builtin")
    folder = in_wheel if in_wheel.is_dir() else Path(__file__).parents[2] / "recipes"
    return dict(sorted((path.stem, path) for path in folder.glob("*.yaml")))


def load_recipe(source: RecipeSource, overrides: Mapping[str, Any] | None = None) -> Recipe:
    """Read a built-in name, a YAML file or a mapping. `overrides` maps `a.b` to a new value."""
    data, origins = _read(source, Path(), 0)
    for key, value in (overrides or {}).items():
        path = tuple(key.split("."))
        if isinstance(value, str):
            value = parse_yaml(value, f"--set {key}", RecipeError)[0]
        data = _with_one_classifier(data, _overridden(data, path, _with_nones(value), key))
        origins = {known: at for known, at in origins.items() if known[: len(path)] != path}
        origins |= dict.fromkeys([path, path[:-1] or path], f"--set {key}")
    pipeline = str(data.get("pipeline", "regions"))
    try:
        if pipeline not in SCHEMAS:
            raise ValueError(f"there is no pipeline '{pipeline}'. {suggest(pipeline, SCHEMAS)}")
        return SCHEMAS[pipeline].model_validate(data)
    except ValueError as problem:
        path, message = explain_invalid(problem)
        nearest = next(path[:n] for n in range(len(path), -1, -1) if path[:n] in origins)
        raise RecipeError(
            ": ".join(filter(None, [origins[nearest], ".".join(path), message]))
        ) from None


def _read(source: RecipeSource, folder: Path, depth: int) -> tuple[dict[str, Any], Origins]:
    if isinstance(source, Recipe):
        return source.resolved(), {(): "recipe"}
    origins: Origins
    if isinstance(source, Mapping):
        data, origins = _with_nones(dict(source)), {(): "recipe"}
    else:
        file = _locate(source, folder)
        text, lines = read_yaml(file, RecipeError)
        if not isinstance(text, dict):
            raise RecipeError(
                f"{file}: a recipe is a mapping of keys; see `hsb recipes show thesis`"
            )
        data, folder = _with_nones(text), file.parent
        origins = {path: f"{file}, line {line}" for path, line in lines.items()} | {(): str(file)}
    if (parent := data.pop("extends", None)) is None:
        return data, origins
    where = origins.get(("extends",), origins[()])
    if depth == MAX_EXTENDS:
        raise RecipeError(f"extends: loops, or goes past the limit of {MAX_EXTENDS} recipes")
    try:
        base, base_origins = _read(str(parent), folder, depth + 1)
    except RecipeError as problem:
        raise RecipeError(f"{where}: {problem}" if depth == 0 else str(problem)) from None
    return _with_one_classifier(base, _merged(base, data)), base_origins | origins


def _locate(source: str | Path, folder: Path) -> Path:
    builtin = builtin_recipes()
    if source in builtin:
        return builtin[str(source)]
    if (folder / source).is_file():
        return folder / source
    raise RecipeError(
        f"'{source}' is no file and no built-in recipe. {suggest(str(source), builtin)}"
    )


def _with_nones(value: Any) -> Any:
    if isinstance(value, dict):
        return {key: _with_nones(item) for key, item in value.items()}
    if isinstance(value, list):
        return [_with_nones(item) for item in value]
    return None if is_none(value) else value


def is_none(value: Any) -> bool:
    return value is None or (isinstance(value, str) and value.lower() in ("none", "null", "~"))


def _merged(base: Any, change: Any) -> Any:
    """Mappings merge key by key, unless they name another component; all else is replaced."""
    if isinstance(base, str) and base and isinstance(change, dict):
        base = {"name": base}
    if not (isinstance(base, dict) and isinstance(change, dict)):
        return change
    if change.get("name", base.get("name")) != base.get("name"):
        return change
    return base | {key: _merged(base.get(key), value) for key, value in change.items()}


def _with_one_classifier(before: dict[str, Any], after: dict[str, Any]) -> dict[str, Any]:
    """A stage that has been given another classifier loses the one that it had."""

    def replaced(old: Any, new: Any, section: type[Classifying]) -> Any:
        if not (isinstance(old, dict) and isinstance(new, dict)):
            return new
        named = [key for key in section.classifier_keys(new) if new[key] is not None]
        earlier = [key for key in named if old.get(key) is not None]
        return new if named == earlier else {key: new[key] for key in new if key not in earlier}

    changes = {
        key: replaced(before.get(key), after[key], section)
        for key, section in (("pixels", Pixels), ("dense", Dense))
        if key in after
    }
    if isinstance(old := before.get("stages"), dict) and isinstance(
        new := after.get("stages"), dict
    ):
        changes["stages"] = {name: replaced(old.get(name), new[name], Stage) for name in new}
    if isinstance(old := before.get("strokes"), dict) and isinstance(
        new := after.get("strokes"), dict
    ):
        stages = new.keys() & {"pixels", "segments"}
        changes["strokes"] = new | {
            key: replaced(old.get(key), new[key], StrokeStage) for key in stages
        }
    return after | changes


def _overridden(node: Any, path: KeyPath, value: Any, key: str) -> Any:
    if not path:
        return _merged(node, value)
    step, rest = path[0], path[1:]
    if isinstance(node, list):
        positions = [str(position) for position in range(len(node))]
        if step not in (*positions, "*"):
            raise RecipeError(
                f"--set {key}: '{step}' is no position in that list; use 0 to {len(node) - 1}, or *"
            )
        return [
            _overridden(item, rest, value, key) if step in (position, "*") else item
            for position, item in zip(positions, node)
        ]
    if path == ("name",):
        return _merged(node, {"name": value})
    node = copy.copy(node) if isinstance(node, dict) else {"name": node} if node else {}
    if value is None and not rest and step not in node and key.split(".")[-2:-1] in _BY_LABEL:
        raise RecipeError(f"--set {key}: there is no such entry. {suggest(step, node)}")
    if not rest and step not in node and key.split(".")[-2:-1] in _BY_LABEL:
        for near in get_close_matches(step, node, n=1, cutoff=0.85):
            logging.getLogger("hsb").warning("%s adds an entry, and keeps '%s'", key, near)
    node[step] = _overridden(node.get(step), rest, value, key)
    return node
