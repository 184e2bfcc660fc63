"""A legend says which mask value is which class."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field

import numpy as np

from hsb_core.arrays import Array
from hsb_core.data.mask_files import TRANSPARENT, Colour, RawMask, Value, is_near, plateaus
from hsb_core.data.sample import BACKGROUND, IGNORE
from hsb_core.errors import DataError

BLACK, WHITE = (0, 0, 0), (255, 255, 255)
_NO_DATA = -1


class UnclearMasks(DataError):
    """Its arguments are what was found, and what to put in dataset.yaml. Arrays have no file."""

    def __str__(self) -> str:
        return ". ".join(self.args)


def spelt(value: Value) -> str:
    """As it is written in dataset.yaml."""
    return str(list(value) if isinstance(value, tuple) else value)


@dataclass(frozen=True)
class Legend:
    """What the values in a data set's masks mean."""

    classes: list[str]
    labels: dict[Value, int] = field(default_factory=dict)
    """For each number or (red, green, blue), a position in `classes`, or 255 for unlabelled."""
    instances: bool = False
    """Every value that is not listed is an object of the last class."""
    soft_edges: bool = False

    @classmethod
    def numbered(cls, classes: Sequence[str]) -> Legend:
        """A class's value is its position, and 255 is unlabelled."""
        return cls(list(classes), {at: at for at in (IGNORE, *range(len(classes)))})

    @classmethod
    def named(cls, names: Mapping[Value, str | None]) -> Legend:
        """From each value's class, or None for unlabelled, as 255 is unless it has a class."""
        classes = [name for name in dict.fromkeys(names.values()) if name is not None]
        classes.sort(key=lambda name: name != BACKGROUND)
        labels = {v: IGNORE if name is None else classes.index(name) for v, name in names.items()}
        return cls(classes, {IGNORE: IGNORE} | labels)

    def colours(self, palette: Sequence[Colour] = ()) -> dict[str, Colour]:
        """Each class's first listed colour, or else the one that `palette` has for its number."""
        listed = [(v, n) for v, n in self.labels.items() if isinstance(v, tuple) and n != IGNORE]
        if all(len(set(colour)) == 1 for colour, _ in listed):  # Mere values, spelt as greys.
            listed = [
                (palette[value], label)
                for value, label in self.labels.items()
                if isinstance(value, int) and 0 <= value < len(palette) and label != IGNORE
            ]
        return {self.classes[label]: colour for colour, label in reversed(listed)}

    def apply(self, mask: RawMask, name: str) -> Array:
        """The mask's labels: uint8, height x width."""
        if mask.lossy or self.soft_edges:
            return self._nearest(mask, name)[mask.entries]
        readings = sorted(mask.readings.items(), key=lambda item: item[0] != "colour")
        if "number" in mask.readings:  # A grey may be listed either way.
            both = zip(mask.readings["colour"], mask.readings["number"])
            readings[0] = (
                "grey",
                [colour if colour in self.labels else number for colour, number in both],
            )
        labels = {_NO_DATA: IGNORE} | self.labels
        unlisted: list[list[Value]] = []
        for _, values in readings:
            values = self._without_transparency(values, name)
            unlisted.append([value for value in values if value not in labels])
            if not unlisted[-1]:
                return np.array([labels[value] for value in values], np.uint8)[mask.entries]
        if self.instances:
            values = self._without_transparency(next(iter(mask.readings.values())), name)
            last = len(self.classes) - 1
            return np.array([labels.get(v, last) for v in values], np.uint8)[mask.entries]
        listed_colours = any(isinstance(value, tuple) for value in self.labels)
        raise self._unlisted(name, unlisted[0 if listed_colours else -1])

    def _without_transparency(self, values: list[Value], name: str) -> list[Value]:
        """A transparent pixel is empty, as black is, unless the mask also paints in black."""
        if TRANSPARENT not in values or TRANSPARENT in self.labels:
            return values
        empty: Value = BLACK if BLACK in self.labels else 0
        if BLACK in values or 0 in values:
            raise UnclearMasks(
                f"{name}: has both black and transparent pixels",
                "If the transparent ones are "
                "unlabelled, add to dataset.yaml: `ignore: [transparent]`; if they are background: "
                "`classes: {background: [0, transparent], ...}`",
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
        remedy = (
            f"In dataset.yaml, list each under `classes:` (as `NAME: {spelt(values[0])}`), or add "
            f"`ignore: [{shown}]`."
        )
        if len(values) > 2 and len(self.classes) == 2:
            remedy = f"If each value is one object, add `instances: true`. {remedy}"
        if len(values) > 5:
            remedy += " If they come from smoothed edges, add `soft_edges: true`."
        if values == [len(self.classes)] and self.labels.get(0) == 0:
            shifted = ", ".join(f"{name}: {at}" for at, name in enumerate(self.classes, 1))
            remedy += (
                f" If these are strokes, with 0 unlabelled: `classes: {{{shifted}}}` and "
                "`ignore: [0]`."
            )
        more = ", ..." * (len(values) > 5)
        return UnclearMasks(f"{name}: has values that belong to no class: {shown}{more}", remedy)
