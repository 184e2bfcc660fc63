"""Cuts stacks and large images into the 2-D samples that the engine learns from."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import ClassVar, NamedTuple

import numpy as np

from hsb_core.arrays import Array
from hsb_core.data import IGNORE, Sample
from hsb_core.data.decoding import Decoded
from hsb_core.data.intensities import full_scale
from hsb_core.data.lazy.image import Region
from hsb_core.data.lazy.samples import StackSample
from hsb_core.data.pixel_size import PixelSize
from hsb_core.regions.examples import varied_choice
from hsb_core.stacks.blocks import Block

_MAX_PARTS, _MAX_PIXELS = 1000, 24_000_000
_MAX_SIDE = 1024
_MOST_EMPTY = 0.5  # The share of the parts that may show only the background.

PlaneIndex = tuple[int, int, int]
"""The positions of a stack, of a frame in it, and of a plane in that."""


@dataclass(frozen=True, eq=False)
class _Labels:
    name: str
    values: Array
    identities: Array | None

    def __str__(self) -> str:
        return self.name

    def labels(self, shape: tuple[int, int]) -> Array:
        return self.values

    def objects(self, shape: tuple[int, int]) -> Array | None:
        return self.identities

    def boxes(self, shape: tuple[int, int]) -> None:
        return None


@dataclass(frozen=True, eq=False, kw_only=True)
class PartSample(Sample):
    """A plane, a tile or a side view, held in memory."""

    decoded: Decoded
    across: str
    """The axis that it is a plane across."""
    place: PlaneIndex
    corner: tuple[int, int]
    """Its first row and column in that plane."""
    is_part: ClassVar[bool] = True

    def decode(self) -> Decoded:
        return self.decoded


class Stack(NamedTuple):
    """A training stack."""

    position: int
    sample: StackSample
    exposure: float | None
    """What its values are divided by, where the stacks differ in scale."""

    def part(
        self,
        across: str,
        region: Region,
        decoded: Decoded,
        labels: Array,
        identities: Array | None = None,
    ) -> PartSample:
        if self.exposure:
            values = decoded.pixels / np.float32(self.exposure * full_scale(decoded.pixels.dtype))
            decoded = decoded._replace(pixels=values.astype(np.float32).clip(-1, 1))
        sample, (frame, plane, rows, columns) = self.sample, region
        return PartSample(
            f"{sample} (frame {frame}, {across} {plane}, from {rows.start}, {columns.start})",
            decoded.pixels,
            _Labels(str(sample.annotation), labels, identities),
            group=sample.group or str(sample),
            decoded=decoded,
            across=across,
            place=(self.position, frame, plane),
            corner=(rows.start, columns.start),
        )

    def cut(self, region: Region) -> PartSample:
        sample = self.sample
        labels, identities = sample.labels_in(region), sample.lazy.identities(region)
        return self.part("Z", region, sample.stack.decoded(region), labels, identities)


def chosen_regions(
    stacks: Sequence[Stack], random: np.random.Generator
) -> list[tuple[int, Region]]:
    """Labelled planes and tiles, each with its stack's position: as many as are worth learning."""
    found = [(at, each) for at, stack in enumerate(stacks) for each in stack.sample.labelled]
    if not found:
        return []
    counts = np.array([each.counts for _, each in found])
    areas = [
        (r.rows.stop - r.rows.start) * (r.columns.stop - r.columns.start) for _, (r, _) in found
    ]
    return [
        (found[at][0], found[at][1].region)
        for at in _within_budget(counts > 0, np.mean(areas), random)
    ]


def _within_budget(present: Array, area: float, random: np.random.Generator) -> Array:
    """Some of the parts, given parts x classes and their mean area."""
    most = int(min(_MAX_PARTS, _MAX_PIXELS // area + 1))
    if len(present) <= most:
        return np.arange(len(present))
    is_empty = ~present[:, 1:].any(1)
    full, empty = np.flatnonzero(~is_empty), np.flatnonzero(is_empty)
    share = min(is_empty.mean(), _MOST_EMPTY)
    full = (
        full[varied_choice(present[full], round(most * (1 - share)), random)] if len(full) else full
    )
    count = min(most - len(full), max(len(full), 4))
    return np.sort([*full, *random.permutation(empty)[:count]])


def side_views(stacks: Sequence[Stack], axis: str, random: np.random.Generator) -> list[PartSample]:
    """Planes across Y or X. Each stack is read once, where it has labels."""
    volumes = [(stack, box) for stack in stacks for box in _labelled_boxes(stack.sample)]
    across = "ZYX".index(axis)
    lengths = np.array([box.shape for _, box in volumes])
    owners = np.repeat(np.arange(len(volumes)), lengths[:, across])
    area = float(np.mean(lengths.prod(1) / lengths[:, across]))
    # Which of them hold objects is known only once they are read, so spare ones are read too.
    spare = int(min(1.3 * _MAX_PARTS, 3 * _MAX_PIXELS // area + 1))
    tried = np.sort(random.permutation(len(owners))[:spare])
    parts = []
    for at in np.unique(owners[tried]):
        places = tried[owners[tried] == at] - owners.searchsorted(at)
        stack, box = volumes[at]
        parts += _across(stack, box, axis, places)
    counts = np.array([np.bincount(part.read()[1].ravel(), minlength=256) for part in parts])
    labelled = np.flatnonzero(counts[:, :IGNORE].any(1))
    return [
        parts[at] for at in labelled[_within_budget(counts[labelled, :IGNORE] > 0, area, random)]
    ]


def _labelled_boxes(sample: StackSample) -> list[Block]:
    """Each labelled frame; or of a very large one, the part around its most varied labels."""
    boxes = []
    for frame in sorted({each.region.frame for each in sample.labelled}):
        own = [each for each in sample.labelled if each.region.frame == frame]
        _, plane, rows, columns = max(own, key=lambda each: each.counts[1:].sum()).region
        middles = (plane, (rows.start + rows.stop) // 2, (columns.start + columns.stop) // 2)
        boxes.append(Block(frame, *map(centred, middles, sample.stack.shape[1:], strict=True)))
    return boxes


def centred(middle: int, length: int, side: int = _MAX_SIDE) -> slice:
    start = max(min(middle - side // 2, length - side), 0)
    return slice(start, min(start + side, length))


def _across(stack: Stack, box: Block, axis: str, places: Array) -> list[PartSample]:
    sample, along = stack.sample, "YX".index(axis)
    labelled = {each.region[:2] for each in sample.labelled}
    images, labels = [], []
    for plane in range(sample.stack.planes)[box.planes]:
        region = Region(box.frame, plane, box.rows, box.columns)
        images.append(sample.stack.read(region).take(places, along))
        if region[:2] in labelled:
            labels.append(sample.labels_in(region).take(places, along))
        else:
            labels.append(np.full(images[-1].shape[:2], IGNORE, np.uint8))
    size, first = sample.stack.pixel_size, (box.rows, box.columns)[along].start
    size = size and PixelSize(size.height, size.width, size.unit)
    turned = (np.moveaxis(np.array(each), along + 1, 0).copy() for each in (images, labels))
    return [
        stack.part(
            axis,
            Region(box.frame, first + place, box.planes, (box.columns, box.rows)[along]),
            Decoded(image, pixel_size=size),
            own,
        )
        for place, image, own in zip(places.tolist(), *turned)
    ]
