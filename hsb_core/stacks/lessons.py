"""Chooses the blocks of the training stacks that the fusion learns from."""

import math
from collections.abc import Sequence
from itertools import groupby
from typing import NamedTuple

import numpy as np

from hsb_core.data.lazy.image import Region
from hsb_core.stacks import fusion
from hsb_core.stacks.blocks import Block
from hsb_core.stacks.parts import Stack, centred

_FUSED_VOXELS, _FUSED_CUBIC_VOXELS, _SMALL_VOLUME = 12_000_000, 1_500_000, 2_200_000
_LESSON_VOXELS = 8_000_000


class Lesson(NamedTuple):
    """A block of a training stack, with the planes whose labels are to be learned from."""

    stack: int
    block: Block
    planes: list[int]


def whole_volumes(
    stacks: Sequence[Stack], deep: list[int], random: np.random.Generator
) -> list[Lesson]:
    """A voxel's three views need three whole planes, so large volumes would take too long."""
    lessons = []
    for at in deep:
        image = stacks[at].sample.stack
        places = sorted({each.region[:2] for each in stacks[at].sample.labelled})
        for frame, own in groupby(places, lambda place: place[0]):
            block = Block(frame, *(slice(0, length) for length in image.shape[1:]))
            if math.prod(block.shape) <= _SMALL_VOLUME:
                lessons.append(Lesson(at, block, [plane for _, plane in own]))
    return _within(lessons, _FUSED_CUBIC_VOXELS, random)


def slabs_around(
    stacks: Sequence[Stack], regions: list[tuple[int, Region]], random: np.random.Generator
) -> list[Lesson]:
    """The planes that are learned from, with their neighbours."""
    slabs: dict[tuple[int, int, int, slice, slice], list[int]] = {}
    for at, (frame, plane, *spans) in regions:
        if stacks[at].sample.stack.planes > 1:
            rows, columns = (_middle_of(span) for span in spans)
            area = (rows.stop - rows.start) * (columns.stop - columns.start)
            slab = plane // min(_LESSON_VOXELS // area - 2 * fusion.REACH, 32)
            slabs.setdefault((at, frame, slab, rows, columns), []).append(plane)
    lessons = []
    for (at, frame, _, rows, columns), planes in slabs.items():
        block = Block(frame, slice(planes[0], planes[-1] + 1), rows, columns)
        lessons.append(Lesson(at, block.grown(stacks[at].sample.stack, 0, fusion.REACH), planes))
    return _within(lessons, _FUSED_VOXELS, random)


def _middle_of(span: slice) -> slice:
    own = centred((span.stop - span.start) // 2, span.stop - span.start)
    return slice(span.start + own.start, span.start + own.stop)


def _within(lessons: list[Lesson], voxels: int, random: np.random.Generator) -> list[Lesson]:
    """At least one, in a shuffled order."""
    shuffled = [lessons[at] for at in random.permutation(len(lessons))]
    totals = np.cumsum([math.prod(lesson.block.shape) for lesson in shuffled])
    return shuffled[: max(1, int(totals.searchsorted(voxels, "right")))]
