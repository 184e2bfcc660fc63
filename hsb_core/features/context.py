"""Auto-context: what the previous stage believes around each segment, as features."""

import math

import numpy as np

from hsb_core.arrays import Array, read_only
from hsb_core.execution.kernels import kernel
from hsb_core.features.scene import COLOUR_BINS, Scene, Selection
from hsb_core.imaging.filters import blur

_ROUNDS = np.array([2, 8, 20])
_GRID_CELLS = 40 * 40
_CROSS = np.array([(0, 0), (0, 1), (1, 0), (0, -1), (-1, 0)], float)
_STAR = np.vstack([_CROSS, [(0.7, 0.7), (0.7, -0.7), (-0.7, 0.7), (-0.7, -0.7)]])
# In grid cells: how much to smooth, and where to look.
_PROBES = {0.7: 2 * _CROSS, 1.5: 5 * _STAR, 2.9: 10 * _STAR}


def context_features(scene: Scene, probabilities: Array, rows: Selection) -> Array:
    """For the given segments, each class's probability nearby, afar, and in similar colours."""
    levels = scene.levels
    finest = np.ascontiguousarray(probabilities[levels.span(0)])
    local = [colour_vote(scene, finest), diffuse(*scene.flows, finest, _ROUNDS)]
    if (rows.stop if isinstance(rows, slice) else rows.max(initial=0) + 1) > len(finest):
        local = [levels.spread(each, 0) for each in local]
    geometry = read_only(levels.geometry[rows])
    blocks = [
        levels.around(probabilities)[rows],
        *(probabilities.take(levels.enclosing(n)[rows], 0) for n in range(1, len(levels))),
        *(each[rows] for each in local),
        *_probes(scene, finest, geometry),
        _place_in_object(finest, levels.areas, levels.geometry, geometry),
    ]
    return np.concatenate(blocks, 1, dtype=np.float32)


def colour_vote(scene: Scene, finest: Array) -> Array:
    """What the rest of this image believes of each segment's colours."""
    codes = scene.colour_codes[::2, ::2].flatten()
    grid = tuple(-(-size // 2) for size in scene.levels.shape)
    return _vote(codes, *scene.levels.overlaps(grid, 0), finest, COLOUR_BINS)


@kernel
def _vote(
    codes: Array, cells: Array, segments: Array, counts: Array, beliefs: Array, bins: int
) -> Array:
    classes = beliefs.shape[1]
    by_colour, totals = np.zeros((bins, classes), np.float32), np.zeros(bins, np.float32)
    for at in range(len(cells)):
        code, segment = np.uint16(codes[np.uint32(cells[at])]), np.uint32(segments[at])
        totals[code] += counts[at]
        for label in range(classes):
            by_colour[code, label] += counts[at] * beliefs[segment, label]
    votes, areas = np.zeros(beliefs.shape, np.float32), np.zeros(len(beliefs), np.float32)
    for at in range(len(cells)):
        code, segment = np.uint16(codes[np.uint32(cells[at])]), np.uint32(segments[at])
        share = counts[at] / totals[code]
        areas[segment] += counts[at]
        for label in range(classes):
            votes[segment, label] += share * by_colour[code, label]
    for row in range(len(votes)):
        for label in range(classes):
            votes[row, label] /= areas[row]
    return votes


@kernel
def diffuse(first: Array, second: Array, flow: Array, start: Array, rounds: Array) -> Array:
    """Beliefs after each number of rounds of flowing between neighbours, side by side."""
    totals = np.full(len(start), 0.3, np.float32)
    for border in range(len(flow)):
        totals[first[border]] += flow[border]
        totals[second[border]] += flow[border]
    current, change = start.copy(), np.zeros(start.shape, np.float32)
    classes = start.shape[1]
    out, done = np.empty((len(start), len(rounds) * classes), np.float32), 0
    for stop in range(len(rounds)):
        for _ in range(done, rounds[stop]):
            for border in range(len(flow)):
                a, b = np.uint32(first[border]), np.uint32(second[border])
                for label in range(classes):
                    moved = flow[border] * (current[b, label] - current[a, label])
                    change[a, label] += moved
                    change[b, label] -= moved
            for segment in range(len(start)):
                for label in range(classes):
                    current[segment, label] += change[segment, label] / totals[segment]
                    change[segment, label] = 0
                    out[segment, stop * classes + label] = current[segment, label]
        done = rounds[stop]
    return out


def _probes(scene: Scene, finest: Array, geometry: Array) -> list[Array]:
    height, width = scene.levels.shape
    shrink = min(1, math.sqrt(_GRID_CELLS / (height * width)))
    grid = (max(1, round(height * shrink)), max(1, round(width * shrink)))
    maps = scene.levels.rasterise(finest, 0, grid).copy()
    centres = (geometry[:, :2] + 0.5) * (grid[0] / height, grid[1] / width)
    return [_look_up(blur(maps, sigma), centres, offsets) for sigma, offsets in _PROBES.items()]


@kernel
def _look_up(maps: Array, centres: Array, offsets: Array) -> Array:
    classes, height, width = maps.shape
    out = np.empty((len(centres), len(offsets) * classes), np.float32)
    for row in range(len(centres)):
        for probe in range(len(offsets)):
            y = min(max(int(centres[row, 0] + offsets[probe, 0]), 0), height - 1)
            x = min(max(int(centres[row, 1] + offsets[probe, 1]), 0), width - 1)
            for label in range(classes):
                out[row, probe * classes + label] = maps[label, y, x]
    return out


@kernel
def _place_in_object(finest: Array, areas: Array, geometry: Array, places: Array) -> Array:
    """Offsets from where each class is believed to be, in units of its own extent; their length."""
    classes = finest.shape[1]
    out = np.empty((len(places), 3, classes), np.float32)
    for label in range(classes):
        for axis in range(2):
            mass = first = second = 0.0
            for segment in range(len(finest)):
                weight = finest[segment, label] ** 2 * areas[segment] + 1e-9
                centre = geometry[segment, axis]
                mass, first = mass + weight, first + weight * centre
                second += weight * (centre * centre + geometry[segment, 2 + axis])
            middle = first / mass
            extent = np.sqrt(second / mass - middle * middle + 1)
            for row in range(len(places)):
                out[row, axis, label] = (places[row, axis] - middle) / extent
        for row in range(len(places)):
            out[row, 2, label] = np.sqrt(out[row, 0, label] ** 2 + out[row, 1, label] ** 2)
    return out.reshape(len(places), 3 * classes)
