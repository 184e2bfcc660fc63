from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial
from typing import Annotated, ClassVar

import numpy as np
from pydantic import Field

from hsb_core.toolkit import Array, as_image, correlate, gaussian_taps, halve, kernel, map_threads
from hsb_plugins.segmenters.grid import Grid

_BANDS = 48
_BATCH = 512
_CROWDED = 16


@dataclass(frozen=True)
class Felzenszwalb:
    """Graph-based merging (Felzenszwalb and Huttenlocher 2004); scikit-image's partition.

    sigma: smoothing before edges are weighed, in pixels.
    k: larger values merge more; colours count from 0 to 255.
    min_size: smaller segments join a neighbour.
    diagonals: link each pixel to 8 neighbours; without them, to 4, in half the time.
    halved: segment at half size, in a quarter of the time; the other values are for that size.
    max_side: cut a segment that is larger than a square of this side into such squares.
    """

    sigma: Annotated[float, Field(ge=0, le=50)] = 0.5
    k: Annotated[float, Field(ge=0)] = 500
    min_size: Annotated[int, Field(ge=0, le=2**30)] = 50
    diagonals: bool = True
    halved: bool = False
    max_side: Annotated[int, Field(ge=4)] | None = None
    granularity: ClassVar[tuple[str, ...]] = ("k", "min_size")

    def segment(self, image: Array) -> Array:
        return self.segment_levels([self], image)[0]

    @staticmethod
    def segment_levels(segmenters: Sequence[Felzenszwalb], image: Array) -> list[Array]:
        """Edges are weighed once for each sigma, and merged once for each sigma and k."""
        planes = _byte_planes(np.ascontiguousarray(as_image(image)))
        families: dict[tuple[float, bool, bool], list[Felzenszwalb]] = {}
        for each in segmenters:
            families.setdefault((each.sigma, each.diagonals, each.halved), []).append(each)
        found = map_threads(partial(_segment_family, planes), [*families.values()])
        maps = {each: labels for some in found for each, labels in some.items()}
        return [maps[each] for each in segmenters]


def _segment_family(planes: Array, family: list[Felzenszwalb]) -> dict[Felzenszwalb, Array]:
    full_height, full_width = planes.shape[1:]
    planes = halve(planes) if family[0].halved else planes
    _, height, width = planes.shape
    taps = gaussian_taps(family[0].sigma, reach=4)
    index_mask = np.uint64(2 ** (4 * height * width).bit_length() - 1)
    edges, ends = _into_bands(
        _weigh_edges(correlate(planes, taps, taps), family[0].diagonals, index_mask)
    )
    steps = np.array([1, width, width + 1, width - 1], np.uint32)
    maps = {}
    for k in {each.k for each in family}:
        parents = np.arange(height * width, dtype=np.uint32)
        sizes = np.ones_like(parents)
        refused = _merge(edges, ends, index_mask, steps, float(k), parents, sizes)
        for each in (each for each in family if each.k == k):
            labels = _absorb_small(parents, sizes, refused, each.min_size).reshape(height, width)
            if each.halved:
                labels = labels.take(np.arange(full_width) // 2, 1).take(
                    np.arange(full_height) // 2, 0
                )
            maps[each] = _cut(labels, each.max_side) if each.max_side else labels
    return maps


def _cut(labels: Array, side: int) -> Array:
    """A plain background is one segment, and a whole image would hang on that one guess."""
    is_large = np.bincount(labels[::4, ::4].ravel(), minlength=labels.max() + 1) > (side / 4) ** 2
    if not is_large.any():
        return labels
    cells = Grid(side).segment(labels)
    firsts = len(is_large) + (is_large.cumsum() - 1) * (cells[-1, -1] + 1)
    return np.where(is_large[labels], firsts.astype(np.int32)[labels] + cells, labels)


@kernel
def _byte_planes(image: Array) -> Array:
    height, width, count = image.shape
    planes = np.empty((count, height, width))
    for y in range(height):
        for channel in range(count):
            for x in range(width):
                # In single precision, this gives back exactly the bytes of an 8-bit image.
                planes[channel, y, x] = image[y, x, channel] * np.float32(255)
    return planes


@kernel
def _weigh_edges(planes: Array, diagonals: bool, index_mask: np.uint64) -> Array:
    """One integer an edge: its squared weight's leading bits, then its pixel and direction."""
    _, height, width = planes.shape
    directions = 4 if diagonals else 2
    edges = np.empty(directions * height * width, np.uint64)
    weights = np.empty(width)
    bits = weights.view(np.uint64)
    used = 0
    for y in range(height):
        for direction in range(directions if y + 1 < height else 1):
            count = width if direction == 1 else width - 1
            start = 1 if direction == 3 else 0
            other_start = 1 if direction in (0, 2) else 0
            for x in range(count):
                weights[x] = 0
            for channel in range(len(planes)):
                own = planes[channel, y, start:]
                other = planes[channel, y + min(direction, 1), other_start:]
                for x in range(count):
                    weights[x] += (own[x] - other[x]) * (own[x] - other[x])
            out, first = edges[used:], 4 * (y * width + start) + direction
            for x in range(count):
                out[x] = bits[x] & ~index_mask | np.uint64(first + 4 * x)
            used += count
    return edges[:used]


@kernel
def _into_bands(edges: Array) -> tuple[Array, Array]:
    """The edges in bands of rising weight, unordered within each; and where each band ends."""
    shift = np.uint64(50)
    # Neighbouring edges weigh alike. Taking turns at two counters, they wait less for each other.
    places = np.zeros((1 << 14, 2), np.uint32)
    for at in range(len(edges)):
        places[edges[at] >> shift, at & 1] += 1
    ends = np.empty(_BANDS + 1, np.int64)
    total = bands = last = 0
    for key in range(len(places)):
        for turn in range(2):
            total, places[key, turn] = total + places[key, turn], total
        if total - last > max(len(edges) // _BANDS, 8192):
            ends[bands] = last = total
            bands += 1
    banded = np.empty(len(edges), np.uint64)
    for at in range(len(edges)):
        edge = edges[at]
        place = places[edge >> shift, at & 1]
        places[edge >> shift, at & 1] = place + 1
        banded[place] = edge
    ends[bands] = len(edges)
    return banded, ends[: bands + 1]


@kernel
def _sort(keys: Array, spare: Array) -> None:
    """Deal the keys into buckets, and crowded buckets again; insertion finishes the job.

    A band's keys are spread evenly, so this takes linear time, and beats numpy's sort.
    """
    places = np.empty(2 * len(keys) + 2, np.uint32)
    pending = np.empty((len(keys) // _CROWDED + 1, 2), np.int64)
    pending[0, 0], pending[0, 1], waiting = 0, len(keys), int(len(keys) > _CROWDED)
    while waiting:
        waiting -= 1
        start = pending[waiting, 0]
        part = keys[start : pending[waiting, 1]]
        low = high = part[0]
        for at in range(len(part)):
            spare[at], low, high = part[at], min(low, part[at]), max(high, part[at])
        shift = np.uint64(0)
        while (high - low) >> shift > np.uint64(2 * len(part)):
            shift += np.uint64(1)
        buckets = np.int64((high - low) >> shift) + 1
        for bucket in range(buckets):
            places[bucket] = 0
        for at in range(len(part)):
            places[(part[at] - low) >> shift] += 1
        total = 0
        for bucket in range(buckets):
            count, places[bucket] = places[bucket], total
            if count > _CROWDED and shift:
                pending[waiting, 0], pending[waiting, 1] = start + total, start + total + count
                waiting += 1
            total += count
        for at in range(len(part)):
            key = spare[at]
            place = places[(key - low) >> shift]
            places[(key - low) >> shift], part[place] = place + 1, key
    # The last two keys stay in registers, so that only a longer move costs a branch.
    if len(keys) > 1:
        keys[0], keys[1] = before, last = min(keys[0], keys[1]), max(keys[0], keys[1])
        for at in range(2, len(keys)):
            key, place = keys[np.uint64(at)], at - 1
            least, last = min(key, last), max(key, last)
            keys[np.uint64(at)] = last
            before, earlier = max(least, before), before
            if least < earlier:
                while place and keys[np.uint64(place - 1)] > least:
                    keys[np.uint64(place)] = keys[np.uint64(place - 1)]
                    place -= 1
            keys[np.uint64(place)] = least


@kernel
def _outer_edges(
    edges: Array, index_mask: np.uint64, steps: Array, parents: Array, out: Array
) -> int:
    """Copy out the edges whose ends are not plainly in one tree; count them."""
    kept = np.uint64(0)
    for at in range(len(edges)):
        edge = edges[at]
        index = edge & index_mask
        pixel = index >> np.uint64(2)
        other = pixel + steps[index & np.uint64(3)]
        a, b = parents[parents[pixel]], parents[parents[other]]
        parents[pixel], parents[other] = a, b
        out[kept] = edge
        kept += np.uint64(a != b)
    return int(kept)


@kernel
def _root(parents: Array, node: np.uint32) -> np.uint32:
    # Most paths are this short, and two unconditional steps cost less than a mispredicted branch.
    root = parents[parents[node]]
    while parents[root] != root:
        parents[root] = parents[parents[root]]
        root = parents[root]
    parents[node] = root
    return root


@kernel
def _merge(
    edges: Array,
    ends: Array,
    index_mask: np.uint64,
    steps: Array,
    k: float,
    parents: Array,
    sizes: Array,
) -> Array:
    """Merge along the edges by rising weight, and return the ends of those that were refused."""
    limits, refused = np.full(len(parents), k), np.empty((len(edges), 2), np.uint32)
    kept, spare = np.empty(len(edges), np.uint64), np.empty(len(edges), np.uint64)
    count = 0
    for band in range(len(ends)):
        # Most edges lie inside a segment by the time that their turn comes, and are never sorted.
        some = edges[ends[band - 1] if band else 0 : ends[band]]
        outer = kept[: _outer_edges(some, index_mask, steps, parents, kept)]
        _sort(outer, spare)
        for at in range(len(outer)):
            index = outer[at] & index_mask
            pixel = np.uint32(index >> np.uint64(2))
            a = _root(parents, pixel)
            b = _root(parents, np.uint32(pixel + steps[index & np.uint64(3)]))
            if a == b:
                continue
            weight = np.sqrt(np.uint64(outer[at] - index).view(np.float64))
            if weight < min(limits[a], limits[b]):
                root = _join(parents, sizes, a, b)
                limits[root] = weight + k / sizes[root]
            else:
                refused[count, 0], refused[count, 1] = a, b
                count += 1
    return refused[:count]


@kernel
def _join(parents: Array, sizes: Array, a: np.uint32, b: np.uint32) -> np.uint32:
    # Chosen by arithmetic, since a branch here is a coin toss.
    swap = np.uint32((a ^ b) * (sizes[a] < sizes[b]))
    large, small = np.uint32(a ^ swap), np.uint32(b ^ swap)
    parents[small] = large
    sizes[large] = sizes[a] + sizes[b]
    return large


@kernel
def _absorb_small(merged: Array, merged_sizes: Array, refused: Array, min_size: int) -> Array:
    parents, sizes = merged.copy(), merged_sizes.copy()
    kept = np.empty((_BATCH, 2), np.uint32)
    for start in range(0, len(refused), _BATCH):
        # A pass without branches drops the edges that plainly no longer matter.
        some, left = refused[start : start + _BATCH], np.uint64(0)
        for at in range(len(some)):
            a, b = parents[parents[some[at, 0]]], parents[parents[some[at, 1]]]
            kept[left, 0], kept[left, 1] = a, b
            left += np.uint64((a != b) & (min(sizes[a], sizes[b]) < min_size))
        for at in range(np.int64(left)):
            a, b = _root(parents, kept[at, 0]), _root(parents, kept[at, 1])
            if (a != b) & (min(sizes[a], sizes[b]) < min_size):
                _join(parents, sizes, a, b)
    labels = np.full(len(parents), -1, np.int32)
    count = 0
    for pixel in range(len(parents)):
        root = _root(parents, np.uint32(pixel))
        if labels[root] < 0:
            labels[root] = count
            count += 1
        labels[pixel] = labels[root]
    return labels
