"""Fragments merge, the weakest border first, into a tree whose nodes are candidate objects."""

from dataclasses import dataclass
from typing import NamedTuple, Self

import numpy as np

from hsb_core.toolkit import Array, kernel, nearest


class Edges(NamedTuple):
    """Pairs of neighbouring pixels that have different numbers, as flat positions."""

    first: Array
    second: Array

    @classmethod
    def of(cls, numbers: Array, corners: bool = False) -> Self:
        flat, width = numbers.ravel(), numbers.shape[1]
        firsts, seconds = [], []
        for down, across in [(0, 1), (1, 0), (1, 1), (1, -1)][: 4 if corners else 2]:
            if (step := down * width + across) > 0:
                at = np.flatnonzero(flat[step:] != flat[:-step])
                at = at[(at % width + across + 1) % (width + 1) > 0] if across else at
                firsts.append(at)
                seconds.append(at + step)
        return cls(np.concatenate(firsts), np.concatenate(seconds))


@dataclass(frozen=True, eq=False)
class MergeTree:
    """Node 0 is the background, and the fragments follow. A node comes before its parent."""

    fragments: Array
    parents: Array
    """0 for a root."""
    heights: Array
    """Of the border that each node's merge removed. A gap is 1 more than its width."""
    pairs: Array
    """Sorted keys of the fragments that touch; see `meetings`."""
    joins: Array

    @classmethod
    def grow(
        cls, fragments: Array, elevation: Array | None, reach: int, by_pass: bool = False
    ) -> Self:
        """Touching fragments merge by their border's mean elevation, or `by_pass` its lowest, which
        is below 1. Others merge across gaps of up to about twice `reach` pixels.
        """
        keys, heights = [np.zeros(0, np.int64)], [np.zeros(0)]
        if elevation is not None:
            edges, own = _between(fragments, corners=True)
            pairs, which = np.unique(own, return_inverse=True)
            levels = np.maximum(*(elevation.ravel()[side] for side in edges))
            keys.append(pairs)
            heights.append(np.bincount(which, levels) / np.bincount(which))
            if by_pass:
                np.minimum.at(heights[-1], which, levels)
        if reach:
            step = 1 + reach // 4
            distances, owners = nearest(fragments[::step, ::step], reach // step + 1)
            edges, own = _between(owners)
            gaps = step * (distances.flat[edges.first] + distances.flat[edges.second] + 1)
            order = np.lexsort((gaps, own))
            pairs, first = np.unique(own[order], return_index=True)
            is_new = ~np.isin(pairs, keys[-1])
            keys.append(pairs[is_new])
            heights.append(1 + gaps[order[first[is_new]]])
        pairs, levels = np.concatenate(keys), np.concatenate(heights)
        order, count = np.argsort(levels, kind="stable"), int(fragments.max()) + 1
        pairs = pairs[order]
        parents, merges, joins = _merge(pairs >> 32, pairs & 0xFFFFFFFF, count)
        by_key = np.argsort(pairs)
        heights_of = np.append(np.zeros(count), levels[order[merges]])
        return cls(fragments, parents, heights_of, pairs[by_key], joins[by_key])

    def __len__(self) -> int:
        return len(self.parents)

    def meetings(self, first: Array, second: Array) -> Array:
        """The lowest node that holds both of two touching fragments."""
        return self.joins[self.pairs.searchsorted(_keys(first, second))]

    def totals(self, table: Array, most: bool = False) -> Array:
        """For nodes x columns, each node's sum with all below it; or with `most` their maximum."""
        return _gather(self.parents, np.array(table, np.float64, order="C"), most)

    def best_cover(self, values: Array) -> Array:
        """Each node's ancestor, or itself, in the cover with the highest total; 0 above that."""
        return _cover(self.parents, values.astype(np.float64))


def _keys(first: Array, second: Array) -> Array:
    return np.minimum(first, second).astype(np.int64) << 32 | np.maximum(first, second)


def _between(numbers: Array, corners: bool = False) -> tuple[Edges, Array]:
    """The edges between two fragments, and the key of each one's pair."""
    edges = Edges.of(numbers, corners)
    first, second = (numbers.ravel()[side] for side in edges)
    inner = np.flatnonzero((first > 0) & (second > 0))
    return Edges(*(side[inner] for side in edges)), _keys(first[inner], second[inner])


@kernel
def _merge(first: Array, second: Array, count: int) -> tuple[Array, Array, Array]:
    """Kruskal's merges: each node's parent; the pair that made each merge; each pair's node.

    Paths are not compressed, so that a link still says when its two sets were joined.
    """
    parents, merges = np.zeros(2 * count, np.int64), np.empty(count, np.int64)
    links, made = np.arange(count), np.full(count, 2 * count)
    sizes, nodes, joins = np.ones(count, np.int64), np.arange(count), np.empty_like(first)
    total = count
    for pair in range(len(first)):
        one, two = first[pair], second[pair]
        while one != two and (links[one] != one or links[two] != two):
            if made[two] < made[one]:
                one, two = two, one
            joins[pair], one = made[one], links[one]
        if one != two:
            if sizes[one] > sizes[two]:
                one, two = two, one
            parents[nodes[one]] = parents[nodes[two]] = joins[pair] = made[one] = total
            links[one], nodes[two], merges[total - count] = two, total, pair
            sizes[two] += sizes[one]
            total += 1
    return parents[:total], merges[: total - count], joins


@kernel
def _gather(parents: Array, table: Array, most: bool) -> Array:
    for node in range(1, len(parents)):
        if parents[node]:
            own, above = table[node], table[parents[node]]
            for at in range(len(own)):
                above[at] = max(above[at], own[at]) if most else above[at] + own[at]
    return table


@kernel
def _cover(parents: Array, values: Array) -> Array:
    below, chosen = np.full(len(parents), -np.inf), np.zeros(len(parents), np.int32)
    for node in range(1, len(parents)):
        best, parent = max(values[node], below[node]), parents[node]
        below[parent] = best if below[parent] == -np.inf else below[parent] + best
    for node in range(len(parents) - 1, 0, -1):
        chosen[node] = chosen[parents[node]] or (node if values[node] >= below[node] else 0)
    return chosen
