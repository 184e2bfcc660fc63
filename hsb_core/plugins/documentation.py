"""A component's page, from its docstring and its typed fields."""

import inspect
import json
from typing import Any

from hsb_core.errors import PluginError, suggest
from hsb_core.plugins.parts import parameter_schema
from hsb_core.plugins.registry import Offer, catalogue, shape_fault

_BOUNDS = {"minimum": "≥", "exclusiveMinimum": ">", "maximum": "≤", "exclusiveMaximum": "<"}


def summary(component: type) -> str:
    return " ".join((inspect.getdoc(component) or "").partition("\n\n")[0].split())


def documented_schema(component: type) -> tuple[str, dict[str, Any]]:
    """The docstring's prose, and a JSON Schema described by its lines of `parameter: meaning`."""
    schema = parameter_schema(component).model_json_schema()
    prose = []
    for line in (inspect.getdoc(component) or "").splitlines():
        name, colon, meaning = line.strip().partition(": ")
        if colon and name in schema["properties"]:
            schema["properties"][name]["description"] = meaning
        else:
            prose.append(line)
    return "\n".join(prose).strip(), schema


def _values(schema: dict[str, Any]) -> str:
    if "anyOf" in schema:
        return " or ".join(map(_values, schema["anyOf"]))
    if "enum" in schema or "const" in schema:
        return ", ".join(f"`{each}`" for each in schema.get("enum", [schema.get("const")]))
    if "$ref" in schema:
        return f"see {schema['$ref'].rpartition('/')[2]}"
    words = {"null": "`none`", "array": "list", "object": "mapping", "string": "text"}
    kind = str(schema.get("type", "component"))
    bounds = [f"{sign} {schema[key]:,}" for key, sign in _BOUNDS.items() if key in schema]
    return " ".join([words.get(kind, kind), *bounds])


def parameter_table(schema: dict[str, Any]) -> str:
    rows = [
        f"| `{name}` | {_values(each)} | {_default(each)} | {each.get('description', '')} |"
        for name, each in schema["properties"].items()
    ]
    return (
        "\n".join(["| Key | Values | Default | Meaning |", "|---|---|---|---|", *rows])
        if rows
        else ""
    )


def _default(schema: dict[str, Any]) -> str:
    text = json.dumps(schema.get("default")).replace('"', "").replace("null", "none")
    return f"`{text}`" if "default" in schema and text else ""


def page(offer: Offer) -> str:
    if fault := shape_fault(offer):
        raise PluginError(fault)
    prose, schema = documented_schema(offer.component)
    return f"### {offer.kind} `{offer.name}`\n\n{prose}\n\n{parameter_table(schema)}".strip()


def pages_for(name: str) -> str:
    """The pages of the components with this name, or else of those that this package offers."""
    offers, problems = catalogue()
    chosen = [it for it in offers if it.name == name] or [
        it for it in offers if it.plugin.package == name
    ]
    if not chosen:
        notes = "".join(f"\nNote: {problem}" for problem in problems)
        raise PluginError(
            f"there is no component '{name}'. {suggest(name, (it.name for it in offers))}{notes}"
        )
    return "\n\n".join(map(page, chosen))
