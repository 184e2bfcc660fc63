"""A legend says which mask value is which class. It is stated, or inferred where that is safe."""

from collections.abc import Iterable
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np

from hsb_core.arrays import Array
from hsb_core.data.dataset import BACKGROUND
from hsb_core.data.mask_files import TRANSPARENT, RawMask, Value, is_near, plateaus
from hsb_core.data.sample import IGNORE
from hsb_core.errors import DataError

BLACK, WHITE = (0, 0, 0), (255, 255, 255)
_TWO = [BACKGROUND, "foreground"]
_MAX_INFERRED_CLASSES = 32
_MAX_CLASS_ID = 100


def spelt(value: Value) -> str:
    """As it is written in dataset.yaml."""
    return str(list(value) if isinstance(value, tuple) else value)


@dataclass(frozen=True)
class Legend:
    classes: list[str]
    labels: dict[Value, int] = field(default_factory=dict)
    instances: bool = False
    """Every value that is not listed is an object of the last class."""
    soft_edges: bool = False

    def apply(self, mask: RawMask, name: str) -> Array:
        if mask.lossy or self.soft_edges:
            return self._nearest(mask, name)[mask.entries]
        readings = sorted(mask.readings.items(), key=lambda item: item[0] != "colour")
        if "number" in mask.readings:  # A grey may be listed either way.
            both = zip(mask.readings["colour"], mask.readings["number"])
            readings[0] = (
                "grey",
                [colour if colour in self.labels else number for colour, number in both],
            )
        unlisted: list[list[Value]] = []
        for _, values in readings:
            values = self._without_transparency(values, name)
            unlisted.append([value for value in values if value not in self.labels])
            if not unlisted[-1]:
                return np.array([self.labels[value] for value in values], np.uint8)[mask.entries]
        if self.instances:
            values = self._without_transparency(next(iter(mask.readings.values())), name)
            last = len(self.classes) - 1
            return np.array([self.labels.get(v, last) for v in values], np.uint8)[mask.entries]
        listed_colours = any(isinstance(value, tuple) for value in self.labels)
        raise self._unlisted(name, unlisted[0 if listed_colours else -1])

    def _without_transparency(self, values: list[Value], name: str) -> list[Value]:
        """A transparent pixel is empty, as black is, unless the mask also paints in black."""
        if TRANSPARENT not in values or TRANSPARENT in self.labels:
            return values
        empty: Value = BLACK if BLACK in self.labels else 0
        if BLACK in values or 0 in values:
            raise DataError(
                f"{name}: has both black and transparent pixels. If the transparent ones are "
                "unlabelled, add to dataset.yaml: `ignore: [transparent]`; if they are background: "
                "`classes: {background: [0, transparent], ...}`"
            )
        return [
            empty if value == TRANSPARENT and empty in self.labels else value for value in values
        ]

    def _nearest(self, mask: RawMask, name: str) -> Array:
        listed = {
            (value,) * 3 if isinstance(value, int) else value: label
            for value, label in self.labels.items()
            if not isinstance(value, str)
        }
        if any(is_near(a, b) for a in listed for b in listed if listed[a] != listed[b]):
            raise DataError(
                f"{name}: is lossy, and the classes' values are too close to tell apart; "
                "save the masks as PNG"
            )
        if strange := [c for c in plateaus(mask) if not any(is_near(c, known) for known in listed)]:
            raise self._unlisted(name, [*strange])
        colours = np.array([BLACK if c == TRANSPARENT else c for c in mask.readings["colour"]])
        distances = [np.square(colours - np.array(known)).sum(1) for known in listed]
        return np.array([*listed.values()], np.uint8)[np.argmin(distances, axis=0)]

    def _unlisted(self, name: str, values: list[Value]) -> DataError:
        shown = ", ".join(map(spelt, values[:5]))
        soft = " If they come from smoothed edges, add `soft_edges: true`." * (len(values) > 5)
        return DataError(
            f"{name}: has values that belong to no class: {shown}{', ...' * (len(values) > 5)}. In "
            f"dataset.yaml, list each under `classes:` (as `NAME: {spelt(values[0])}`), or add "
            f"`ignore: [{shown}]`.{soft}"
        )


class Seen(NamedTuple):
    """What one mask holds."""

    readings: dict[str, list[Value]]
    deep: bool
    lossy: bool

    @classmethod
    def of(cls, mask: RawMask) -> Seen:
        return cls(
            {"colour": [*plateaus(mask)]} if mask.lossy else mask.readings, mask.deep, mask.lossy
        )


def infer_legend(masks: Iterable[Seen], where: str, ignore: Iterable[Value] = ()) -> Legend:
    """The only sensible legend for these masks, or an error with the lines that would settle it."""
    masks = list(masks)
    ignored = dict.fromkeys(ignore, IGNORE)

    def union(*kinds: str) -> set[Value] | None:
        chosen = [next((m.readings[k] for k in kinds if k in m.readings), None) for m in masks]
        if None in chosen:
            return None
        found = {value for values in chosen for value in values or []} - ignored.keys()
        empty: Value = BLACK if kinds == ("colour",) else 0
        return {empty if value == TRANSPARENT else value for value in found}

    colours = union("colour") or set()
    if any(mask.lossy for mask in masks):
        if all(is_near(c, BLACK) or is_near(c, WHITE) for c in colours):  # type: ignore[arg-type]
            return Legend(_TWO, {0: 0, 255: 1} | ignored)
        raise _ambiguous(where, "are JPEGs, whose colours are not exact", _listing(sorted(colours)))
    numbers = union("number", "index") if _palettes_agree(masks) else union("number")
    if numbers is not None and not (
        colours <= {BLACK, WHITE} and numbers - {0, 255} and not ignored
    ):
        held = [set(mask.readings.get("number", [])) for mask in masks]
        beside = any(255 in each and each - {0, 255} for each in held)
        if {0, 255} in held and numbers - {0, 255} and not beside and 255 not in ignored:
            lines = (
                f"`classes: {{background: 0, object: {sorted(numbers - {0})}}}` if they mean "
                "the same, or `ignore: [255]`"
            )
            raise _ambiguous(where, "mark objects with 255 in some files and not in others", lines)
        return _from_numbers(sorted(numbers), any(mask.deep for mask in masks), where, ignored)  # type: ignore[arg-type]
    if len(colours) > _MAX_INFERRED_CLASSES:
        raise _ambiguous(
            where,
            f"have {len(colours)} colours",
            "`instances: true` if each marks one object, or `classes:` with each class's "
            "colour and `soft_edges: true`",
        )
    empty = next((colour for colour in (BLACK, WHITE) if colour in colours), None)
    ordered = sorted(colours, key=lambda colour: (colour != empty, colour))
    if len(ordered) == 2 and empty is None:
        raise _ambiguous(
            where,
            "have two colours, and either may be the background",
            f"{_listing(ordered)}, with the background first",
        )
    names = [BACKGROUND if c == empty else "#{:02x}{:02x}{:02x}".format(*c) for c in ordered]  # type: ignore[misc]
    names = _TWO if len(names) == 2 and names[0] == BACKGROUND else names
    return Legend(names, {colour: at for at, colour in enumerate(ordered)} | ignored)


def _palettes_agree(masks: list[Seen]) -> bool:
    """Optimisers reorder each file's palette; then only the colours carry meaning."""
    pairs = {
        pair
        for mask in masks
        if "number" not in mask.readings
        for pair in zip(mask.readings.get("index", []), mask.readings["colour"])
    }
    in_use = dict(pairs)
    return len(pairs) == len(in_use) and all(at == 0 for at, colour in pairs if colour == BLACK)


def _from_numbers(numbers: list[int], deep: bool, where: str, ignored: dict[Value, int]) -> Legend:
    objects = [number for number in numbers if number]
    if len(objects) == 1 and 0 in numbers:
        return Legend(_TWO, {0: 0, objects[0]: 1} | ignored)
    ids = [number for number in numbers if number not in (255, 65535, -1)]
    many = len(ids) > _MAX_INFERRED_CLASSES
    if deep and (many or max(ids, default=0) > 255):
        return Legend(_TWO, {0: 0} | ignored, instances=True)
    if many:
        raise _ambiguous(
            where,
            f"have {len(ids)} values",
            "`instances: true` if each marks one object; `classes: {background: 0, object: "
            "255}` and `soft_edges: true` if their edges are smoothed; or `classes:` with "
            "each class's value",
        )
    if min(ids, default=0) < 0 or max(ids, default=0) > _MAX_CLASS_ID or (deep and len(ids) > 2):
        advice = (
            f"{_listing([*numbers])}, with any unlabelled value under `ignore:`; or `instances: "
            "true` if each marks one object"
        )
        raise _ambiguous(where, f"have the values {numbers}", advice)
    unlabelled: dict[Value, int] = dict.fromkeys(set(numbers) - set(ids), IGNORE)
    names = _TWO if ids == [0, 1] else [f"class_{n}" if n else BACKGROUND for n in ids]
    return Legend(names, {number: at for at, number in enumerate(ids)} | unlabelled | ignored)


def _listing(values: list[Value]) -> str:
    entries = (
        f"class_{at}: {spelt(value)}" for at, value in enumerate(values[:_MAX_INFERRED_CLASSES])
    )
    return f"`classes: {{{', '.join(entries)}}}`"


def _ambiguous(where: str, finding: str, lines: str) -> DataError:
    return DataError(
        f"{where}: the masks {finding}, which is ambiguous. Put in dataset.yaml: {lines}"
    )
