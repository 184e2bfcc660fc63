"""Offers a folder or file to every format, and takes the data set of the one that knows it."""

import logging
from dataclasses import replace
from itertools import groupby
from pathlib import Path

from hsb_core.data.dataset import Dataset
from hsb_core.data.layout import aligned
from hsb_core.data.lazy.samples import stacks_among
from hsb_core.data.settings import stated_geometry, stated_groups
from hsb_core.data.source import Source
from hsb_core.errors import DataError, HsbError, PluginError
from hsb_core.plugins import registry
from hsb_core.plugins.parts import Part

_log = logging.getLogger("hsb")


class NotADataset(DataError):
    """No format finds any annotations there."""


def read_dataset(path: Path, boxes: bool, axes: str | None = None) -> Dataset:
    if not path.exists():
        raise DataError(f"{path}: no such folder or file")
    source = Source.at(path, boxes)
    formats, unusable = _formats()
    crashes: list[str] = []
    for _, peers in groupby(formats, priority_of):
        found: list[Dataset] = []
        faults = []
        for part in peers:
            try:
                found += filter(None, [read_as(part, source)])
            except PluginError as problem:  # A bug in one format must not stop the others.
                crashes.append(str(problem))
            except HsbError as problem:
                faults.append(problem)
        if len(found) > 1:
            raise DataError(
                f"{path}: has annotations in several formats "
                f"({', '.join(each.format for each in found)}); name the file or folder of one"
            )
        if found:
            for message in dict.fromkeys([*crashes, *map(str, faults)]):
                _log.warning("%s: read as %s, although %s", path, found[0].format, message)
            _report_left_out(found[0])
            own_axes, pixel_size = stated_geometry(source.folder)
            dataset = found[0].with_samples(stacks_among(found[0].samples, axes or own_axes))
            dataset = dataset.with_samples(aligned(dataset.samples)).with_pixel_size(pixel_size)
            return dataset.with_samples(stated_groups(source.folder, dataset.samples))
        if faults:
            raise faults[0]
    notes = "".join(f"\nNote: {note}" for note in [*crashes, *unusable])
    raise NotADataset(
        f"{path}: not a data set. Expected the folders images/ and masks/, or one of these "
        f"formats: {', '.join(sorted(part.name for part in formats))}. To label a folder of "
        f"images, use `hsb label`.{notes}"
    )


def read_as(part: Part, source: Source) -> Dataset | None:
    """What one format makes of the source."""
    try:
        dataset = part.call("read", replace(source, left_out={}))
    except SystemExit:
        raise part.fault("tried to end the program") from None
    if dataset is not None and not isinstance(dataset, Dataset):
        raise part.fault(f"returned {type(dataset).__name__}; return a Dataset, or None")
    return dataset


def priority_of(part: Part) -> float:
    priority = getattr(part.instance, "priority", 0)
    if not isinstance(priority, int | float):
        raise part.fault(f"has the priority {priority!r}; give a number")
    return priority


def _formats() -> tuple[list[Part], list[str]]:
    """Every format, in the order of asking, and why any other cannot be used."""
    plugins = registry.all_plugins()
    names = dict.fromkeys(name for plugin in plugins for name in plugin.offers("format"))
    problems = [plugin.problems["format"] for plugin in plugins if "format" in plugin.problems]
    priorities = {}
    for name in names:
        try:
            part = Part.parse("format", name)
            priorities[part.name] = part, priority_of(part)
        except Exception as problem:
            problems.append(f"format '{name}' cannot be used: {problem}")
    return [part for part, _ in sorted(priorities.values(), key=lambda pair: -pair[1])], problems


def _report_left_out(dataset: Dataset) -> None:
    for why, items in dataset.left_out.items():
        _log.warning(
            "%s: labelled images used: %d. Left out: %s (%d, such as %s)",
            *(dataset.source, len(dataset.samples), why, len(items), items[0]),
        )
