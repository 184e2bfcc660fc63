"""The JSON Schema and the reference pages, from the code. `make docs` writes them."""

import json
import sys
from pathlib import Path
from typing import Any

from pydantic.json_schema import models_json_schema

from hsb_core.execution.files import write_text
from hsb_core.plugins.documentation import documented_schema, page, parameter_table
from hsb_core.plugins.hooks import HOOKS
from hsb_core.plugins.parts import PREPROCESSED_KINDS
from hsb_core.plugins.registry import OWN_PACKAGE, Offer, catalogue, shape_fault
from hsb_core.recipes.loading import SCHEMAS

_NONE = {"enum": [None, "none"]}
_NOTICE = "`make docs` writes this page from the code."


def _sections() -> dict[str, Any]:
    models = [(schema, "validation") for schema in SCHEMAS.values()]
    return models_json_schema(models)[1]["$defs"]  # type: ignore[arg-type]


def _component_schema(kind: str, offers: list[Offer]) -> dict[str, Any]:
    own = [offer for offer in offers if offer.kind == kind and not shape_fault(offer)]
    choices: list[Any] = [{"enum": [offer.name for offer in own]}]
    for offer in own:
        prose, schema = documented_schema(offer.component)
        schema["properties"]["name"] = {"const": offer.name}
        if kind in PREPROCESSED_KINDS:
            step = {"$ref": "#/$defs/preprocessor"}
            schema["properties"]["preprocess"] = {"anyOf": [step, {"type": "array", "items": step}]}
        choices.append(schema | {"description": prose})
    return {"anyOf": choices}


def _as_written(node: Any) -> Any:
    """In a file, `none` is null or removes an entry, and any key may come from `extends`."""
    if isinstance(node, list):
        return [_as_written(item) for item in node]
    if not isinstance(node, dict):
        return node
    if node == {"type": "null"}:
        return _NONE
    if "component" in node:
        node = {"$ref": f"#/$defs/{node['component']}"} | {
            k: v for k, v in node.items() if k != "component"
        }
    node = {key: _as_written(value) for key, value in node.items() if key != "required"}
    for pattern, entry in node.get("patternProperties", {}).items():
        node["patternProperties"][pattern] = {"anyOf": [entry, _NONE]}
    return node


def json_schema(offers: list[Offer] | None = None) -> dict[str, Any]:
    offers = offers or catalogue()[0]
    definitions = _as_written(
        _sections() | {kind: _component_schema(kind, offers) for kind in HOOKS}
    )
    classifiers = definitions["classifier"]["anyOf"][1:]
    by_name = {
        each["properties"]["name"]["const"]: {"anyOf": [each, _NONE]} for each in classifiers
    }
    for section in definitions.values():
        if section.get("properties", {}).get("classifier", {}).get("$ref") == "#/$defs/classifier":
            section["properties"] = by_name | section["properties"]
    names = [schema.__name__ for schema in SCHEMAS.values()]
    for name in names:
        definitions[name]["properties"]["extends"] = {"type": "string"}
    return {
        "$schema": "https://json-schema.org/draft/2020-12/schema",
        "title": "An hsb recipe",
        "anyOf": [{"$ref": f"#/$defs/{name}"} for name in names],
        "$defs": definitions,
    }


def generated_docs() -> dict[str, str]:
    offers = [offer for offer in catalogue()[0] if offer.plugin.package == OWN_PACKAGE]
    sections = sorted(_sections().items(), key=lambda item: "Recipe" not in item[0])
    keys = [f"## {name}\n\n{parameter_table(schema)}" for name, schema in sections]
    return {
        "components.md": "\n\n".join(["# Components", _NOTICE, *map(page, offers)]) + "\n",
        "recipe-keys.md": "\n\n".join(["# Recipe keys", _NOTICE, *keys]) + "\n",
        "recipe.schema.json": json.dumps(json_schema(offers), separators=(",", ":")) + "\n",
    }


if __name__ == "__main__":
    for file, text in generated_docs().items():
        write_text(Path(sys.argv[1], file), text)
