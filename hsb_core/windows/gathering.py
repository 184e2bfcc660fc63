"""Cuts training windows from one source: objects, random negatives, and false alarms."""

from collections.abc import Sequence

import numpy as np

from hsb_core.arrays import Array
from hsb_core.data.sample import Boxes
from hsb_core.windows.detections import areas, intersections, ious
from hsb_core.windows.pyramid import Pyramid, Window
from hsb_core.windows.scanning import Detector, Level, best_places, over_levels

_NEAR_MISS = 0.5  # IoU up to which a window on an object teaches that its place is wrong.


def boxes_for(detectors: Sequence[Detector], at: int, boxes: Boxes) -> Array:
    """The objects of a detector's class whose shape it fits better than the class's others do."""
    label = detectors[at].label
    own = boxes.corners[(boxes.labels == label) & ~boxes.crowds]
    shapes = [
        np.log(d.window.width / d.window.height) if d.label == label else np.inf for d in detectors
    ]
    return own[np.abs(np.log(own[:, 2:3] / own[:, 3:]) - shapes).argmin(1) == at]


def positives(
    pyramid: Pyramid, window: Window, boxes: Array, copies: int, random: np.random.Generator
) -> Array:
    """Copies are off by as much as a scan may be: half a cell, and half a step of scale."""
    recipe = pyramid.recipe
    boxes = boxes.repeat(copies, axis=0)
    turn = np.arange(len(boxes)) % copies
    moved = (turn > recipe.flip)[:, None]
    sizes = boxes[:, 2:] * recipe.step ** (random.uniform(-0.5, 0.5, (len(boxes), 1)) * moved)
    shifts = (
        random.uniform(-0.5, 0.5, (len(boxes), 2))
        * moved
        * recipe.cell
        / window.scale_for(boxes)[:, None]
    )
    corners = boxes[:, :2] + (boxes[:, 2:] - sizes) / 2 + shifts
    flips = (turn % 2 == 1) & recipe.flip
    ratios = (recipe.channel_step or 1) ** random.uniform(-0.5, 0.5, len(boxes))
    copied = zip(np.hstack([corners, sizes]), flips, ratios)
    return np.array([pyramid.window(window, *each) for each in copied])


def clear_of_objects(candidates: Array, boxes: Boxes, label: int, near_misses: bool) -> Array:
    own = boxes.labels == label
    objects, crowds = boxes.corners[own], boxes.crowds[own]
    touching = intersections(candidates, objects) > 0.1 * np.minimum(
        areas(candidates)[:, None], areas(objects)
    )
    if near_misses:
        touching &= crowds | (ious(candidates, objects) > _NEAR_MISS)
    return touching.sum(1) == 0


def negatives(
    pyramid: Pyramid,
    boxes: Boxes,
    detectors: Sequence[Detector],
    counts: Sequence[int],
    seed: Sequence[int],
    mine: bool,
) -> list[tuple[Array, Array]]:
    """For each detector, up to its count of windows without its object, and a rank for each.

    They are its highest-scoring windows if `mine`, and otherwise random ones that avoid objects.
    """

    def visit(level: Level, at: int) -> tuple[Array, Array]:
        detector, count = detectors[at], counts[at]
        seeds = [*seed, at, level.cells.size, *level.tile.position]
        if mine:
            ranks = level.scores(detector)
        else:
            ranks = np.random.default_rng(seeds).random(level.places(detector.window))
        # Windows that other levels have already beaten are not worth testing or cutting out.
        least = floors[at]
        if ranks.max() < least:
            return keep_best([], 0)
        rows, columns = best_places(_peaks(ranks) if mine else ranks, -np.inf, 4 * count + 50)
        own = ranks[rows, columns]
        chosen = np.argsort(-own, kind="stable")[: np.count_nonzero(own >= least)]
        places = level.boxes(detector.window, rows[chosen], columns[chosen])
        chosen = chosen[clear_of_objects(places, boxes, detector.label, mine)][:count]
        raise_floor(at, own[chosen])
        return level.windows(detector.window, rows[chosen], columns[chosen]), own[chosen]

    def raise_floor(at: int, ranks: Array) -> None:
        if len(ranks) == counts[at]:
            floors[at] = max(floors[at], ranks.min())

    floors = [-np.inf] * len(detectors)
    best = [keep_best([], 0)] * len(detectors)
    for at, found in over_levels(pyramid, detectors, visit):
        if len(found[1]):
            best[at] = keep_best([best[at], found], counts[at])
            raise_floor(at, best[at][1])
    return best


def _peaks(scores: Array) -> Array:
    """Neighbouring windows are nearly the same, so only local maxima are worth learning from."""
    padded = np.pad(scores, 1, mode="edge")
    rivals = np.maximum.reduce(
        [padded[:-2, 1:-1], padded[2:, 1:-1], padded[1:-1, :-2], padded[1:-1, 2:]]
    )
    return np.where(scores >= rivals, scores, -np.inf)


def keep_best(found: Sequence[tuple[Array, Array]], count: int) -> tuple[Array, Array]:
    """The windows of highest rank, in their order."""
    found = [each for each in found if len(each[1])]
    if not found:
        return np.zeros(0, np.float32), np.zeros(0)
    ranks = np.concatenate([each[1] for each in found])
    kept = np.zeros(len(ranks), bool)
    kept[np.argsort(-ranks, kind="stable")[:count]] = True
    masks = np.split(kept, np.cumsum([len(each[1]) for each in found[:-1]], dtype=int))
    windows = [each[0] if mask.all() else each[0][mask] for each, mask in zip(found, masks)]
    return np.concatenate(windows), ranks[kept]
