"""Objects that were found in overlapping tiles, made whole across the seams."""

from collections.abc import Callable

import numpy as np

from hsb_core.arrays import Array
from hsb_core.execution.workers import map_threads
from hsb_core.imaging.components import connected_areas
from hsb_core.imaging.places import Place, grown, within
from hsb_core.objects.instances import Instances

Numbered = tuple[Array, Array]
"""A map of objects, with 0 for none; and the class for each of its numbers."""


def separate_in_tiles(
    shape: tuple[int, int], side: int, margin: int, separate: Callable[[Place], Numbered]
) -> Instances:
    """Each tile gives the objects of its own core, but sees `margin` pixels further."""
    cores = [
        (rows, columns) for rows in _spans(shape[0], side) for columns in _spans(shape[1], side)
    ]
    if len(cores) == 1:
        return Instances.of(*separate(cores[0]))
    tiles = [grown(core, (margin,) * 2, shape) for core in cores]
    pixels, labels, links = np.zeros(shape, np.int32), [np.zeros(1, np.uint8)], []
    total = 0
    for core, tile, (found, own_labels) in zip(cores, tiles, map_threads(separate, tiles)):
        ours = np.where(found > 0, found + total, 0)
        near, inner = grown(core, (margin // 2,) * 2, shape), ours[within(core, tile)]
        pairs = agreeing(pixels[near], ours[within(near, tile)])
        links.append(pairs[np.isin(pairs[:, 1], inner)])
        pixels[core] = inner
        labels.append(own_labels[1:])
        total += len(own_labels) - 1
    classes = np.concatenate(labels)
    return Instances.of(pixels, classes, joined(classes, np.vstack(links)))


def agreeing(first: Array, second: Array) -> Array:
    """Pairs x 2: the numbers, in two maps of one place, of pieces that are mostly each other."""
    is_shared = (first > 0) & (second > 0)
    pieces = [connected_areas(each * is_shared)[is_shared] for each in (first, second)]
    keys = pieces[0].astype(np.int64) << 32 | pieces[1]
    _, at, shared = np.unique(keys, return_index=True, return_counts=True)
    smaller = np.minimum(*(np.bincount(each)[each[at]] for each in pieces))
    at = at[2 * shared > smaller]
    return np.column_stack([first[is_shared][at], second[is_shared][at]])


def joined(labels: Array, links: Array) -> Array:
    """For each number, the lowest that a chain of links within its class leads to."""
    from scipy.sparse import coo_array
    from scipy.sparse.csgraph import connected_components

    links = links[labels[links[:, 0]] == labels[links[:, 1]]]
    graph = coo_array((np.ones(len(links), bool), tuple(links.T)), shape=(len(labels),) * 2)
    groups = connected_components(graph, directed=False)[1]
    return np.unique(groups, return_index=True)[1][groups]


def _spans(length: int, side: int) -> list[slice]:
    count = -(-length // side)
    return [slice(at * length // count, (at + 1) * length // count) for at in range(count)]
