"""What masks' values mean where nobody has said: inferred if that is safe, and else refused."""

from collections.abc import Callable, Iterable
from typing import NamedTuple

from hsb_core.data.label_kinds import Example, are_single_objects, background_stroke, kind_of_values
from hsb_core.data.legend import BLACK, WHITE, Legend, UnclearMasks, spelt
from hsb_core.data.mask_files import TRANSPARENT, RawMask, Value, is_near, plateaus
from hsb_core.data.sample import BACKGROUND, FOREGROUND, IGNORE

Examples = Callable[[list[Value]], list[Example]]
"""Gives a few images, each with its mask as positions in a list of values."""

_TWO = [BACKGROUND, FOREGROUND]
_MAX_INFERRED_CLASSES = 32
_MAX_CLASS_ID = 100


class MaskValues(NamedTuple):
    """What one mask holds."""

    readings: dict[str, list[Value]]
    deep: bool
    lossy: bool

    @classmethod
    def of(cls, mask: RawMask) -> MaskValues:
        return cls(
            {"colour": [*plateaus(mask)]} if mask.lossy else mask.readings, mask.deep, mask.lossy
        )


def infer_legend(
    masks: Iterable[MaskValues], where: str, examples: Examples, ignore: Iterable[Value] = ()
) -> Legend:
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
    is_black_and_white = colours <= {BLACK, WHITE} and union("number") is None and not ignored
    if numbers is not None and not (is_black_and_white and numbers - {0, 255}):
        held = [set(mask.readings.get("number", [])) for mask in masks]
        beside = any(255 in each and each - {0, 255} for each in held)
        if {0, 255} in held and numbers - {0, 255} and not beside and 255 not in ignored:
            lines = (
                f"`classes: {{background: 0, object: {sorted(numbers - {0})}}}` if they mean "
                "the same, or `ignore: [255]`"
            )
            raise _ambiguous(where, "mark objects with 255 in some files and not in others", lines)
        deep = any(mask.deep for mask in masks)
        return _from_numbers(sorted(numbers), deep, where, examples, ignored)  # type: ignore[arg-type]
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
    if len(ordered) > 2 and empty is not None and not ignored:
        _refuse_strokes(ordered, examples(ordered), where)
    names = [BACKGROUND if c == empty else "#{:02x}{:02x}{:02x}".format(*c) for c in ordered]  # type: ignore[misc]
    names = _TWO if len(names) == 2 and names[0] == BACKGROUND else names
    return Legend(names, {colour: at for at, colour in enumerate(ordered)} | ignored)


def _palettes_agree(masks: list[MaskValues]) -> bool:
    """Optimisers reorder each file's palette; then only the colours carry meaning."""
    pairs = {
        pair
        for mask in masks
        if "number" not in mask.readings
        for pair in zip(mask.readings.get("index", []), mask.readings["colour"])
    }
    shown = {colour for at, colour in pairs if at != IGNORE}
    empty = BLACK if BLACK in shown else WHITE
    misplaced = (
        colour == empty and at != 0 for at, colour in pairs if (at, colour) != (255, WHITE)
    )
    return len(pairs) == len(dict(pairs)) and not any(misplaced)


def _from_numbers(
    numbers: list[int], deep: bool, where: str, examples: Examples, ignored: dict[Value, int]
) -> Legend:
    objects = [number for number in numbers if number]
    if len(objects) == 1 and 0 in numbers:
        return Legend(_TWO, {0: 0, objects[0]: 1} | ignored)
    ids = [number for number in numbers if number not in (255, 65535, -1)]
    unlabelled: dict[Value, int] = dict.fromkeys(set(numbers) - set(ids), IGNORE)
    many = len(ids) > _MAX_INFERRED_CLASSES
    instances = Legend(_TWO, {0: 0} | ignored, instances=True)
    if deep and (many or max(ids, default=0) > 255):
        return instances
    kind = "classes"
    if len(ids) > 2 and ids[0] == 0:
        some = examples([*ids])
        if many and are_single_objects(some):
            return instances
        if not many and ids == numbers and not ignored:
            _refuse_strokes([*ids], some, where)
        if not many and ids[-1] == len(ids) - 1:
            kind = kind_of_values(some)
    if kind == "instances":
        return Legend(_TWO, {0: 0} | unlabelled | ignored, instances=True)
    if many:
        raise _ambiguous(
            where,
            f"have {len(ids)} values",
            "`instances: true` if each marks one object; `classes: {background: 0, object: "
            "255}` and `soft_edges: true` if their edges are smoothed; or `classes:` with "
            "each class's value",
        )
    out_of_range = min(ids, default=0) < 0 or max(ids, default=0) > _MAX_CLASS_ID
    if out_of_range or kind == "unclear" or (deep and len(ids) > 2):
        advice = (
            f"{_listing([*numbers])}, with any unlabelled value under `ignore:`; or `instances: "
            "true` if each marks one object"
        )
        raise _ambiguous(where, f"have the values {numbers}", advice)
    names = _TWO if ids == [0, 1] else [f"class_{n}" if n else BACKGROUND for n in ids]
    return Legend(names, {number: at for at, number in enumerate(ids)} | unlabelled | ignored)


def _refuse_strokes(values: list[Value], examples: list[Example], where: str) -> None:
    if (at := background_stroke(examples)) is None:
        return
    others = [value for value in values[1:] if value != values[at]]
    objects = ", ".join(f"class_{n}: {spelt(value)}" for n, value in enumerate(others, 1))
    empty = spelt(values[0])
    unpainted = f"{empty}, {TRANSPARENT}" if isinstance(values[0], tuple) else empty
    raise UnclearMasks(
        f"{where}: the masks look like strokes, in which {empty} is unlabelled and "
        f"{spelt(values[at])} is the background",
        f"If so, put in dataset.yaml: `classes: {{background: {spelt(values[at])}, {objects}}}` "
        f"and `ignore: [{unpainted}]`. If {empty} is a class, put: {_listing(values)}",
    )


def _listing(values: list[Value]) -> str:
    entries = (
        f"class_{at}: {spelt(value)}" for at, value in enumerate(values[:_MAX_INFERRED_CLASSES])
    )
    return f"`classes: {{{', '.join(entries)}}}`"


def _ambiguous(where: str, finding: str, lines: str) -> UnclearMasks:
    return UnclearMasks(
        f"{where}: the masks {finding}, which is ambiguous", f"Put in dataset.yaml: {lines}"
    )
