"""YAML read as text, lists and mappings, with the line of every key.

Scalars stay strings, so that the field that receives one decides what it means: `no` may be a
class name and `2007_000032` a file name.
"""

from pathlib import Path
from typing import Any

import yaml

from hsb_core.errors import HsbError

MAX_BYTES = 256 * 1024
MAX_VALUES = 20_000
MAX_DEPTH = 16

KeyPath = tuple[str, ...]


def read_yaml(path: Path, error: type[HsbError]) -> tuple[Any, dict[KeyPath, int]]:
    try:
        with path.open("rb") as file:
            return parse_yaml(file.read(MAX_BYTES + 1), str(path), error)
    except OSError as problem:
        raise error(f"{path}: {problem.strerror}") from None


def parse_yaml(
    text: str | bytes, source: str, error: type[HsbError]
) -> tuple[Any, dict[KeyPath, int]]:
    """The document's value, and the line of each key path in it."""
    if len(text) > MAX_BYTES:
        raise error(f"{source}: larger than the limit of {MAX_BYTES // 1024} KB")
    lines: dict[KeyPath, int] = {}
    too_deep = error(f"{source}: nested deeper than the limit of {MAX_DEPTH} levels")
    budget = iter(range(MAX_VALUES))

    def convert(node: yaml.Node, path: KeyPath) -> Any:
        if len(path) > MAX_DEPTH:
            raise too_deep
        if next(budget, None) is None:
            raise error(f"{source}: more than the limit of {MAX_VALUES} values, aliases included")
        lines.setdefault(path, node.start_mark.line + 1)
        if isinstance(node, yaml.ScalarNode):
            return node.value
        if isinstance(node, yaml.SequenceNode):
            return [convert(item, (*path, str(at))) for at, item in enumerate(node.value)]
        mapping: dict[str, Any] = {}
        for key, value in node.value:
            line = key.start_mark.line + 1
            if not isinstance(key, yaml.ScalarNode):
                raise error(f"{source}, line {line}: a key must be plain text")
            if key.value in mapping:
                raise error(f"{source}, line {line}: the key '{key.value}' appears twice")
            lines[(*path, key.value)] = line
            mapping[key.value] = convert(value, (*path, key.value))
        if isinstance(mapping.get("<<"), dict):
            return mapping.pop("<<") | mapping
        return mapping

    try:
        root = yaml.compose(text, yaml.BaseLoader)
    except RecursionError:
        raise too_deep from None
    except yaml.MarkedYAMLError as problem:
        line = problem.problem_mark.line + 1 if problem.problem_mark else 1
        raise error(f"{source}, line {line}: not valid YAML: {problem.problem}") from None
    except yaml.YAMLError:
        raise error(f"{source}: not UTF-8 text; save it as UTF-8") from None
    return (None if root is None else convert(root, ())), lines
