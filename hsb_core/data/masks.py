"""Annotations that are pictures."""

from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass
from functools import partial
from itertools import chain
from pathlib import Path

import numpy as np

from hsb_core.arrays import Array, evenly
from hsb_core.data.decoding import upright
from hsb_core.data.images import ImageSource, decode
from hsb_core.data.label_kinds import Example, are_single_objects
from hsb_core.data.layout import label_fit
from hsb_core.data.lazy.image import LazyImage
from hsb_core.data.lazy.opening import open_image
from hsb_core.data.lazy.painted import open_mask, raw_mask, summary, varied_regions
from hsb_core.data.legend import Legend, UnclearMasks
from hsb_core.data.legend_inference import MaskValues, infer_legend
from hsb_core.data.mask_files import RawMask, Value, read_mask, split_values
from hsb_core.errors import DataError
from hsb_core.execution.workers import map_threads

MaskPairs = Sequence[tuple[ImageSource, Path | RawMask | LazyImage]]
"""Each image with its mask."""

_EXAMPLES = 12
_FEW_CLASSES = 5


@dataclass(frozen=True, eq=False)
class Mask:
    name: str
    source: Path | Array
    legend: Legend
    identities: Path | Array | None = None
    """A second mask with a value for each object, such as VOC's SegmentationObject."""

    def __str__(self) -> str:
        return self.name

    def labels(self, shape: tuple[int, int]) -> Array:
        return self.legend.apply(self._read(self.source), self.name)

    def objects(self, shape: tuple[int, int]) -> Array | None:
        if self.identities is None and not self.legend.instances:
            return None
        raw = self._read(self.source if self.identities is None else self.identities)
        return None if raw.lossy else raw.entries.astype(np.int32) + 1

    def _read(self, source: Path | Array) -> RawMask:
        return read_mask(source) if isinstance(source, Path) else split_values(source, self.name)

    def boxes(self, shape: tuple[int, int]) -> None:
        return None


def _raw(mask: Path | RawMask | LazyImage) -> RawMask:
    if isinstance(mask, Path):
        return summary(lazy) if (lazy := open_mask(mask)) else read_mask(mask)
    return summary(mask) if isinstance(mask, LazyImage) else mask


def _planes_of(pairs: MaskPairs) -> Iterator[tuple[ImageSource, Path | RawMask | LazyImage]]:
    """A few pairs, with some planes or tiles in the place of each stack or large image."""
    for image, mask in (pairs[at] for at in evenly(len(pairs), _EXAMPLES)):
        lazy = open_mask(mask) if isinstance(mask, Path) else mask
        if not isinstance(lazy, LazyImage):
            yield image, mask
            continue
        with suppress(DataError):  # Whatever is wrong is reported once the axes are settled.
            opened = open_image(image)
            lazy = (open_mask(mask, opened) if isinstance(mask, Path) else None) or lazy
            for region in varied_regions(lazy, -(-_EXAMPLES // len(pairs))):
                yield opened.read(region), raw_mask(lazy, region)


def _values_in(pairs: MaskPairs) -> Iterator[MaskValues]:
    """Reads them only as far as it is asked."""
    yield from map_threads(lambda pair: MaskValues.of(_raw(pair[1])), pairs, "Reading masks")


def listed_legend(classes: Sequence[str], pairs: MaskPairs) -> Legend:
    """`Legend.numbered`; but where two classes' masks hold only 0 and 255, 255 is the second."""
    values: set[Value] = set()
    for mask in _values_in(pairs) if len(classes) == 2 else []:
        values.update(mask.readings.get("number", []))
        if 1 in values:
            break
    if values == {0, 255}:
        return Legend(list(classes), {0: 0, 255: 1})
    return Legend.numbered(classes)


def are_object_ids(pairs: MaskPairs) -> bool:
    """Whether masks, which are known to have two classes, give each object a number."""
    numbers = {n for mask in _values_in(pairs) for n in mask.readings.get("number", [])}
    many = len(numbers - {0, 1, 2, 255}) > 0
    return many and are_single_objects(_examples(pairs, sorted(numbers | {0})))


def guess_legend(pairs: MaskPairs, where: str, ignore: Iterable[Value] = ()) -> Legend:
    legend = infer_legend(_values_in(pairs), where, partial(_examples, pairs), ignore)
    # A plane shows only some of a stack's objects, so their numbers do not count up from 1 in it.
    first = pairs[0][1]
    is_lazy = open_mask(first) if isinstance(first, Path) else isinstance(first, LazyImage)
    if is_lazy and len(legend.classes) > _FEW_CLASSES and are_object_ids(pairs):
        raise UnclearMasks(
            f"{where}: the masks' {len(legend.classes)} values may be classes or objects",
            "Put in dataset.yaml: `instances: true` if each marks one object, or else `classes:` "
            "with each class's value",
        )
    return legend


def _examples(pairs: MaskPairs, values: list[Value]) -> list[Example]:
    positions = {value: at for at, value in enumerate(values)}

    def read(pair: tuple[ImageSource, Path | RawMask | LazyImage]) -> list[Example]:
        decoded, raw = decode(pair[0]), _raw(pair[1])
        numbers = raw.readings.get("number") or raw.readings.get("index", [])
        held = raw.readings["colour"] if isinstance(values[0], tuple) else numbers
        table = np.array([positions.get(value, 0) for value in held])
        mask = table.astype(np.min_scalar_type(len(values)))[raw.entries]
        image = decoded.pixels
        ways = [mask] if decoded.orientation == 1 else [mask, upright(mask, decoded.orientation)]
        ways = [way for way in ways if way.shape == image.shape[:2]]
        if len(ways) > 1:
            ways = [max(ways, key=partial(label_fit, image))]
        return [(image, way) for way in ways]

    return [*chain.from_iterable(map_threads(read, [*_planes_of(pairs)]))]
