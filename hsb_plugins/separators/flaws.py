"""Specks and holes: which are flaws of a mask, as the true objects show."""

from collections.abc import Sequence

import numpy as np

from hsb_core.toolkit import Array, Foreground, connected_areas, runs_of, speck_area, typical_area

Examples = Sequence[tuple[Foreground, Array]]


def with_whole_objects(examples: Examples) -> Examples:
    """Those that are mostly labelled. A stroke does not show an object's size or shape."""
    return [pair for pair in examples if np.count_nonzero(pair[1] < 0) < pair[1].size / 2]


def areas_in(maps: Sequence[Array]) -> Array:
    """The area of every object in some maps."""
    areas = np.concatenate([[], *(np.bincount(each[each > 0]) for each in maps)])
    return areas[areas > 0]


def least_area(examples: Examples) -> float:
    """An object is a speck if it is much smaller than nearly all true ones."""
    # A few marked objects among many unmarked ones do not show how small an object can be.
    truths = [
        truth
        for found, truth in with_whole_objects(examples)
        if np.count_nonzero(truth[found.mask] < 0) <= np.count_nonzero(truth > 0) / 4
    ]
    if len(areas := areas_in(truths)):
        return 0.3 * float(np.quantile(areas, 0.03))
    return speck_area(areas_in([connected_areas(each.mask) for each, _ in examples]))


def without_specks(objects: Array, least: float) -> Array:
    areas = np.bincount(objects.ravel())
    return (np.arange(len(areas)) * (areas >= least))[objects]


def _holes(objects: Array) -> tuple[Array, Array, Array]:
    """The areas outside the objects; each one's size; and the object that alone encloses it."""
    numbers = connected_areas(objects == 0, corners=False)
    starts, held = runs_of(objects)
    runs = np.flatnonzero(held == 0)
    own = numbers.ravel()[starts[runs]]
    areas = np.bincount(own, starts[runs + 1] - starts[runs], 1)
    owners = np.zeros(len(areas), objects.dtype)
    left, right = held[runs - 1], held[(runs + 1) % len(held)]
    owners[own] = left
    owners[own[(left != owners[own]) | (right != left)]] = 0
    owners[np.concatenate([numbers[0], numbers[-1], numbers[:, 0], numbers[:, -1]])] = 0
    return numbers, areas, owners


def filled(objects: Array, largest: float) -> Array:
    if largest < 1:
        return objects
    numbers, areas, owners = _holes(objects)
    owners[areas > largest] = 0
    return objects + owners[numbers] if owners.any() else objects


def largest_false_hole(found: Sequence[Array], truths: Sequence[Array]) -> float:
    """The area up to which filling the holes of found objects makes them most like the truth."""
    sizes, gains = [np.zeros(1)], [np.zeros(1)]
    for objects, truth in zip(found, truths):
        # The true holes count too, since the masks at hand may happen to have none.
        for each in (objects, truth.clip(0)):
            numbers, areas, owners = _holes(each)
            if len(own := np.flatnonzero(owners)):
                inside, outside = (
                    np.bincount(numbers[p], None, len(areas)) for p in (truth > 0, truth == 0)
                )
                sizes.append(areas[own])
                gains.append((inside - outside)[own] / np.sqrt(areas[own]))
    areas, which = np.unique(np.concatenate(sizes), return_inverse=True)
    totals = np.bincount(which, np.concatenate(gains)).cumsum()
    best, next_areas = totals.argmax(), np.append(areas[1:], np.inf)
    # Half way to the next size that was seen. Beyond that, a large hole may be a ring of objects.
    half_way = np.sqrt(max(areas[best], 0.5) * next_areas[best])
    return float(min(half_way, max(areas[best], typical_area(areas_in(truths)) / 2)))
