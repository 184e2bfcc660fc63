"""dataset.yaml: what the masks' values mean."""

import re
from collections.abc import Callable
from dataclasses import dataclass, field, replace
from fnmatch import fnmatchcase
from pathlib import Path
from typing import Any

from pydantic import TypeAdapter

from hsb_core.data.lazy.axes import checked_axes
from hsb_core.data.legend import Legend
from hsb_core.data.mask_files import TRANSPARENT, Value
from hsb_core.data.masks import MaskPairs, guess_legend, listed_legend
from hsb_core.data.pixel_size import PixelSize
from hsb_core.data.sample import BACKGROUND, FOREGROUND, IGNORE, MAX_CLASSES, Sample
from hsb_core.errors import DataError, suggest
from hsb_core.yamltext import KeyPath, read_yaml

KEYS = ("classes", "ignore", "instances", "soft_edges", "groups", "axes", "pixel_size")


@dataclass
class _Settings:
    path: Path
    lines: dict[KeyPath, int] = field(default_factory=dict)

    def error(self, key: KeyPath, message: str) -> DataError:
        return DataError(f"{self.path}, line {self.lines.get(key, 1)}: {'.'.join(key)}: {message}")

    def values(self, given: Any, key: KeyPath, triple_is_colour: bool = True) -> list[Value]:
        """A number, `[r, g, b]`, `"#rrggbb"`, `transparent`, or a list of those."""
        if isinstance(given, list):
            found = [value for item in given for value in self.values(item, key)]
            is_triple = len(given) == 3 and all(isinstance(n, int) and 0 <= n < 256 for n in found)
            if not (is_triple and len(found) == 3):
                return found
            colour: Value = tuple(found)  # type: ignore[assignment]
            return [colour] if triple_is_colour else [colour, *found]
        if given == TRANSPARENT:
            return [given]
        if isinstance(given, str) and re.fullmatch("#[0-9a-fA-F]{6}", given):
            return [tuple(bytes.fromhex(given[1:]))]  # type: ignore[list-item]
        if isinstance(given, str) and re.fullmatch("-?[0-9]{1,10}", given):
            return [int(given)]
        raise self.error(
            key, f'expected a whole number, [r, g, b] or a quoted "#rrggbb", not {given!r:.40}'
        )

    def switch(self, document: dict[str, Any], key: str) -> bool:
        try:
            return TypeAdapter(bool).validate_python(document.get(key, False))
        except ValueError:
            raise self.error((key,), f"expected true or false, not {document[key]!r:.40}") from None

    def classes(self, given: Any, masks: MaskPairs) -> Legend:
        if not isinstance(given, list | dict) or not 0 < len(given) <= MAX_CLASSES:
            raise self.error(("classes",), f"expected 1 to {MAX_CLASSES} lines of `name: value`")
        if isinstance(given, list):
            if not all(isinstance(name, str) for name in given) or len(set(given)) < len(given):
                raise self.error(
                    ("classes",),
                    "expected different names, or lines of `name: value` without dashes",
                )
            return listed_legend(given, masks)
        if all(
            key.isdecimal() and isinstance(name, str) and not name.isdecimal()
            for key, name in given.items()
        ):
            given = {name: [n for n in given if given[n] == name] for name in given.values()}
        # Class 0 is what `--classes` and the overlays take for the background.
        names = sorted(given, key=lambda name: name != BACKGROUND)
        labels: dict[Value, int] = {}
        for label, name in enumerate(names):
            for value in self.values(given[name], ("classes", name)):
                if labels.setdefault(value, label) != label:
                    raise self.error(
                        ("classes", name), f"has the same value as '{names[labels[value]]}'"
                    )
        return Legend(names, {IGNORE: IGNORE} | labels)


def _settings_file(root: Path) -> Path | None:
    return next((p for p in (root / "dataset.yaml", root / "dataset.yml") if p.is_file()), None)


def stated_geometry(root: Path) -> tuple[str | None, PixelSize | None]:
    """The `axes` and the `pixel_size` that dataset.yaml gives its images, whatever their format."""
    if (path := _settings_file(root)) is None:
        return None, None
    document, lines = read_yaml(path, DataError)

    def value(key: str, parse: Callable[[Any], Any]) -> Any:
        try:
            return parse(document[key]) if isinstance(document, dict) and key in document else None
        except DataError as problem:
            raise _Settings(path, lines).error((key,), str(problem)) from None

    return value("axes", checked_axes), value("pixel_size", PixelSize.parse)


def stated_groups(root: Path, samples: list[Sample]) -> dict[Sample, Sample]:
    """Replacements for the samples that dataset.yaml puts in `groups`, whatever their format."""
    if (path := _settings_file(root)) is None:
        return {}
    document, lines = read_yaml(path, DataError)
    groups = document.get("groups") or {} if isinstance(document, dict) else {}
    settings, found = _Settings(path, lines), dict[Sample, Sample]()
    if not isinstance(groups, dict):
        raise settings.error(("groups",), "expected lines such as `mouse1: [a, b, day2/*]`")
    for group, patterns in groups.items():
        for pattern in patterns if isinstance(patterns, list) else [patterns]:
            members = [each for each in samples if _is_named(each, str(pattern))]
            if not members:
                raise settings.error(("groups", group), f"no image is named {pattern!r:.60}")
            if twice := [
                each for each in members if found.get(each, each).group not in (None, group)
            ]:
                raise settings.error(("groups", group), f"{twice[0]} is in another group too")
            found |= {each: replace(each, group=group) for each in members}
    return found


def _is_named(sample: Sample, pattern: str) -> bool:
    names = sample.name, sample.name.rpartition("/")[2], Path(str(sample)).name
    return any(name == pattern or fnmatchcase(name, pattern) for name in names)


def legend_for(root: Path, masks: MaskPairs, default: Legend | None = None) -> tuple[Legend, bool]:
    """The legend for a folder's masks, and whether the user named its classes."""
    if (path := _settings_file(root)) is None:
        return default or guess_legend(masks, str(root)), False
    document, lines = read_yaml(path, DataError)
    settings, document = _Settings(path, lines), document or {}
    if default and isinstance(document, dict) and {"names", "nc"} & document.keys():
        return default, False  # The file is Ultralytics', and the default came from it.
    if not isinstance(document, dict):
        raise DataError(f"{path}: expected the keys {', '.join(KEYS)}")
    for key in document:
        if key not in KEYS:
            raise settings.error((key,), f"unknown key. {suggest(key, KEYS)}")
    ignore = settings.values(document.get("ignore") or [], ("ignore",), triple_is_colour=False)
    instances = settings.switch(document, "instances")
    if "classes" in document:
        legend = settings.classes(document["classes"], masks)
    elif instances:
        legend = Legend.numbered([BACKGROUND, FOREGROUND])
    else:
        legend = default or guess_legend(masks, str(root), ignore)
    labels = dict(legend.labels)
    if instances:
        labels = {(0, 0, 0): 0} | {
            value: label for value, label in labels.items() if label != IGNORE
        }
    for value in ignore:
        if labels.get(value, IGNORE) != IGNORE and isinstance(document.get("classes"), dict):
            raise settings.error(
                ("ignore",), f"{value} is also the class '{legend.classes[labels[value]]}'"
            )
        labels[value] = IGNORE
    soft_edges = settings.switch(document, "soft_edges")
    legend = replace(
        legend, labels=labels, instances=instances or legend.instances, soft_edges=soft_edges
    )
    return legend, "classes" in document
