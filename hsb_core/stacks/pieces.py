"""The 2-D objects of each tile of each plane. Linking makes whole objects of these pieces."""

from dataclasses import dataclass
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from hsb_core.arrays import Array, State
from hsb_core.data import IGNORE
from hsb_core.data.dataset import first_object
from hsb_core.imaging.components import runs_of
from hsb_core.objects.areas import shared_areas
from hsb_core.objects.instances import Instances
from hsb_core.objects.measuring import second_moments
from hsb_core.objects.seams import agreeing
from hsb_core.objects.separation import CERTAIN, confidence_in_class
from hsb_core.stacks.blocks import Block, blocks, put
from hsb_core.stacks.streaming import Maps, Streamer
from hsb_core.stacks.workspace import Workspace


@dataclass(frozen=True, eq=False)
class Pieces:
    """Each array has a row for each piece, after one for the 0 that marks none."""

    numbers: Any
    """A workspace's array: each pixel's piece."""
    table: State
    """`label`, `frame`, `area`, `confidence`; `low`, `high` and `centre` as plane, row and column;
    `moments` within the plane; and each channel's `total`, `least` and `most`."""
    seams: Array
    """Pairs x 2: pieces of one plane that are parts of the same thing."""
    overlaps: Array
    """Pairs x 3: a piece, one in the next plane, and the number of places that they share."""
    touching: int
    """How many lie against another of their class, which shows that the model tells those apart."""


class _Found(NamedTuple):
    numbers: Array
    """Around the block too, where it is the pieces' own opinion of their neighbours' pixels."""
    table: State


def find_pieces(streamer: Streamer, maps: Maps, workspace: Workspace) -> Pieces:
    image, reach = streamer.image, streamer.finder.margin // 2
    numbers = workspace.array("pieces", (*image.shape, 1), np.uint32)
    table = _measured(  # The row for "no piece", which also gives an empty table its columns.
        np.ones((1, 1), np.int32),
        np.zeros(2, np.uint8),
        np.zeros((1, 1, image.channels), image.dtype),
        np.zeros((1, 1), np.uint16),
        Block(0, *[slice(0, 1)] * 3),
    )
    nothing = {"seams": np.zeros((0, 2), np.int64), "overlaps": np.zeros((0, 3), np.int64)}

    def store(block: Block, found: _Found | None, earlier: list[State]) -> State:
        before = earlier[-1]["count"] if earlier else np.array(0)
        if found is None:
            return {"count": before}
        near = block.grown(image, reach)
        core, ours = block.within(near)[1:], np.where(found.numbers, found.numbers + before, 0)
        links = dict(nothing)
        if near != block:
            others = np.array(numbers[tuple(near)][0, ..., 0], np.int64)
            others[core] = 0
            links["seams"] = agreeing(others, ours)
        if plane := block.planes.start:
            above = numbers[tuple(block._replace(planes=slice(plane - 1, plane)))][0, ..., 0]
            links["overlaps"] = _overlaps(above, ours[core])
        put(numbers, block, ours[core].astype(np.uint32))
        return found.table | links | {"count": before + len(found.table["label"])}

    compute = partial(_find, streamer, maps.labels, maps.confidence)
    done = workspace.run("pieces", "Finding objects", blocks(image, 1), compute, store)
    rows = [table | nothing, *(each for each in done if "label" in each)]
    whole = {key: np.concatenate([each[key] for each in rows]) for key in rows[0]}
    seams, overlaps = whole.pop("seams"), whole.pop("overlaps")
    return Pieces(numbers, whole, seams, overlaps, int(whole.pop("touching").sum()))


def _find(streamer: Streamer, labels: Any, confidence: Any, block: Block) -> _Found | None:
    image, finder = streamer.image, streamer.finder
    outer, near = block.grown(image, finder.margin), block.grown(image, finder.margin // 2)
    own = labels[tuple(outer)][0, ..., 0]
    if own.max() < first_object(finder.model.classes) or own.min() == IGNORE:
        return None
    pixels, sureness = image.read(outer.region)[0], confidence[tuple(outer)][0, ..., 0]
    found, core = finder.separate(pixels, own, sureness), block.within(outer)[1:]
    inside = np.flatnonzero(np.bincount(found.pixels[core].ravel())[1:]) + 1
    if not len(inside):
        return None
    renumber = np.zeros(len(found) + 1, np.int32)
    renumber[inside] = np.arange(1, len(inside) + 1)
    classes = np.append(0, found.labels[inside - 1]).astype(np.uint8)
    numbers = renumber[found.pixels[core]]
    sureness = confidence_in_class(classes[numbers] == own[core], sureness[core])
    table = _measured(numbers, classes, pixels[core], sureness, block)
    return _Found(renumber[found.pixels[near.within(outer)[1:]]], table)


def _measured(
    numbers: Array, classes: Array, pixels: Array, sureness: Array, block: Block
) -> State:
    found = Instances(numbers.shape, *runs_of(numbers), classes[1:])
    plane, origin = block.planes.start, [block.rows.start, block.columns.start]
    corners, sizes = found.boxes[:, 1::-1] + origin, found.boxes[:, :1:-1]

    def placed(values: Array, depth: int) -> Array:
        return np.column_stack([np.full(len(values), plane + depth), values])

    touching = np.zeros(len(classes), bool)
    for first, second in ((numbers[1:], numbers[:-1]), (numbers[:, 1:], numbers[:, :-1])):
        meet = first != second
        first, second = first[meet], second[meet]
        touching[first[(second > 0) & (classes[first] == classes[second])]] = True
    return {
        "label": found.labels,
        "frame": np.full(len(found), block.frame),
        "area": found.areas,
        "confidence": found.reduced(np.add, sureness[..., None])[:, 0] / CERTAIN,
        "low": placed(corners, 0),
        "high": placed(corners + sizes, 1),
        "centre": placed(found.centroids[:, ::-1] + origin, 0),
        "moments": second_moments(found).T,
        "total": found.reduced(np.add, pixels),
        "least": found.reduced(np.minimum, pixels),
        "most": found.reduced(np.maximum, pixels),
        "touching": touching[1:],
    }


def _overlaps(above: Array, below: Array) -> Array:
    """Pieces that meet only at an edge or a corner are listed too, and share nothing."""
    is_shared = (above > 0) & (below > 0)
    shared = shared_areas(above[is_shared], below[is_shared])
    (y, x), padded = np.nonzero((below > 0) & ~is_shared), np.pad(above, 1)
    beside = np.array([padded[y + row, x + column] for row, column in np.ndindex(3, 3)])
    upper, lower, _ = shared_areas(beside[beside > 0], below[y, x][np.nonzero(beside)[1]])
    return np.vstack([np.column_stack(shared), np.column_stack([upper, lower, 0 * upper])])
