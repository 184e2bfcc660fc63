from collections.abc import Sequence
from dataclasses import dataclass
from itertools import groupby
from typing import Annotated, ClassVar

import numpy as np
from pydantic import Field

from hsb_core.toolkit import Array, correlate, gaussian_taps, kernel, map_threads, to_planes


@dataclass(frozen=True)
class Felzenszwalb:
    """Graph-based merging (Felzenszwalb and Huttenlocher 2004); scikit-image's partition.

    sigma: smoothing before edges are weighed, in pixels.
    k: larger values merge more; colours count from 0 to 255.
    min_size: smaller segments join a neighbour.
    diagonals: link each pixel to 8 neighbours; without them, to 4, in half the time.
    """

    sigma: Annotated[float, Field(ge=0, le=50)] = 0.5
    k: Annotated[float, Field(ge=0)] = 500
    min_size: Annotated[int, Field(ge=0, le=2**30)] = 50
    diagonals: bool = True
    granularity: ClassVar[tuple[str, ...]] = ("k", "min_size")

    def segment(self, image: Array) -> Array:
        return self.segment_levels([self], image)[0]

    @staticmethod
    def segment_levels(segmenters: Sequence["Felzenszwalb"], image: Array) -> list[Array]:
        """Edges are sorted once for each sigma, and merged once for each sigma and k."""
        # Scaling in single precision gives back exactly the bytes of an 8-bit image.
        planes = (to_planes(image) * np.float32(255)).astype(np.float64)
        height, width = planes.shape[1:]
        index_bits = (4 * height * width).bit_length()
        steps = np.array([1, width, width + 1, width - 1], np.uint32)
        ordered = sorted(set(segmenters), key=lambda each: (each.sigma, each.diagonals, each.k))

        def segment(family: list[Felzenszwalb]) -> dict[Felzenszwalb, Array]:
            taps = gaussian_taps(family[0].sigma, reach=4)
            edges = _weigh_edges(correlate(planes, taps, taps), family[0].diagonals, index_bits)
            edges.sort()
            maps = {}
            for k, same_k in groupby(family, lambda each: each.k):
                forest = _merge(edges, index_bits, steps, height * width, float(k))
                for each in same_k:
                    maps[each] = _absorb_small(*forest, each.min_size).reshape(height, width)
            return maps

        families = [[*same] for _, same in groupby(ordered, lambda each: (each.sigma, each.diagonals))]
        maps = {key: value for some in map_threads(segment, families) for key, value in some.items()}
        return [maps[each] for each in segmenters]


@kernel
def _weigh_edges(planes: Array, diagonals: bool, index_bits: int) -> Array:
    """One integer an edge: its weight's leading bits, then its pixel and direction, for ties."""
    _, height, width = planes.shape
    directions = 4 if diagonals else 2
    edges = np.empty(directions * height * width, np.uint64)
    weights = np.empty(width)
    bits = weights.view(np.uint64)
    leading = ~np.uint64((1 << index_bits) - 1)
    used = 0
    for y in range(height):
        for direction in range(directions if y + 1 < height else 1):
            count = width if direction == 1 else width - 1
            start = 1 if direction == 3 else 0
            other_start = 1 if direction in (0, 2) else 0
            for x in range(count):
                weights[x] = 0
            for plane in planes:
                own, other = plane[y, start:], plane[y + min(direction, 1), other_start:]
                for x in range(count):
                    weights[x] += (own[x] - other[x]) * (own[x] - other[x])
            for x in range(count):
                weights[x] = np.sqrt(weights[x])
            out, first = edges[used:], 4 * (y * width + start) + direction
            for x in range(count):
                out[x] = bits[x] & leading | np.uint64(first + 4 * x)
            used += count
    return edges[:used]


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
    edges: Array, index_bits: int, steps: Array, pixels: int, k: float
) -> tuple[Array, Array, Array]:
    """The forest after one pass, its trees' sizes, and the ends of the edges that were refused."""
    parents, sizes = np.empty(pixels, np.uint32), np.empty(pixels, np.uint32)
    limits = np.empty(pixels)
    for pixel in range(pixels):
        parents[pixel], sizes[pixel], limits[pixel] = pixel, 1, k
    refused = np.empty((len(edges), 2), np.uint32)
    trailing = np.uint64((1 << index_bits) - 1)
    count = 0
    for at in range(len(edges)):
        index = edges[at] & trailing
        pixel = np.uint32(index >> np.uint64(2))
        a = _root(parents, pixel)
        b = _root(parents, np.uint32(pixel + steps[index & np.uint64(3)]))
        if a == b:
            continue
        weight = np.uint64(edges[at] - index).view(np.float64)
        if weight < min(limits[a], limits[b]):
            large, small = (a, b) if sizes[a] >= sizes[b] else (b, a)
            parents[small] = large
            sizes[large] += sizes[small]
            limits[large] = weight + k / sizes[large]
        else:
            refused[count, 0], refused[count, 1] = a, b
            count += 1
    return parents, sizes, refused[:count]


@kernel
def _absorb_small(merged: Array, merged_sizes: Array, refused: Array, min_size: int) -> Array:
    parents, sizes = merged.copy(), merged_sizes.copy()
    for at in range(len(refused)):
        a, b = _root(parents, refused[at, 0]), _root(parents, refused[at, 1])
        if (a != b) & (min(sizes[a], sizes[b]) < min_size):
            large, small = (a, b) if sizes[a] >= sizes[b] else (b, a)
            parents[small] = large
            sizes[large] += sizes[small]
    labels = np.full(len(parents), -1, np.int32)
    count = 0
    for pixel in range(len(parents)):
        root = _root(parents, np.uint32(pixel))
        if labels[root] < 0:
            labels[root] = count
            count += 1
        labels[pixel] = labels[root]
    return labels
