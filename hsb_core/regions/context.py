"""Auto-context: what the previous stage believes around each segment, as features."""

import numpy as np

from hsb_core.arrays import Array, normalised
from hsb_core.execution.kernels import kernel
from hsb_core.imaging.filters import blur
from hsb_core.regions.scene import COLOUR_BINS, Scene

_GRID_CELLS = 40 * 40
_CROSS = np.array([(0, 0), (0, 1), (1, 0), (0, -1), (-1, 0)], float)
_STAR = np.vstack([_CROSS, [(0.7, 0.7), (0.7, -0.7), (-0.7, 0.7), (-0.7, -0.7)]])
# In grid cells: how much to smooth, and where to look.
_PROBES = {0.7: 2 * _CROSS, 1.5: 5 * _STAR, 2.9: 10 * _STAR}


def context_features(scene: Scene, probabilities: Array, rows: Array) -> Array:
    """For the given segments, each class's probability nearby, afar, and in similar colours."""
    levels = scene.levels
    finest = probabilities[levels.span(0)]
    blocks = [
        levels.around(probabilities)[rows],
        *(probabilities[levels.enclosing(level)[rows]] for level in range(1, len(levels))),
        _colour_vote(scene, finest, rows),
        *_diffused(scene, finest, rows),
        *_probes(scene, finest, rows),
        *_place_in_object(scene, finest, rows),
    ]
    return np.hstack(blocks, dtype=np.float32)


def _colour_vote(scene: Scene, finest: Array, rows: Array) -> Array:
    """What the rest of this image believes of the segment's colours."""
    levels, codes = scene.levels, scene.colour_codes[::2, ::2]
    cells, segments, counts = levels.overlaps(codes.shape, 0)
    votes = _vote(codes.ravel()[cells], segments, counts, np.ascontiguousarray(finest), COLOUR_BINS)
    return _at_rows(scene, normalised(votes), rows)


@kernel
def _vote(codes: Array, segments: Array, counts: Array, beliefs: Array, bins: int) -> Array:
    classes = beliefs.shape[1]
    by_colour, totals = np.zeros((bins, classes), np.float32), np.zeros(bins, np.float32)
    for at in range(len(codes)):
        code, segment = np.uint16(codes[at]), np.uint32(segments[at])
        totals[code] += counts[at]
        for label in range(classes):
            by_colour[code, label] += counts[at] * beliefs[segment, label]
    votes = np.zeros(beliefs.shape, np.float32)
    for at in range(len(codes)):
        code, segment = np.uint16(codes[at]), np.uint32(segments[at])
        share = counts[at] / totals[code]
        for label in range(classes):
            votes[segment, label] += share * by_colour[code, label]
    return votes


def _at_rows(scene: Scene, finest: Array, rows: Array) -> Array:
    return (finest if rows.max(initial=0) < len(finest) else scene.levels.spread(finest, 0))[rows]


def _diffused(scene: Scene, finest: Array, rows: Array) -> list[Array]:
    """Beliefs after flowing between neighbours, but hardly across a change of colour."""
    found, current = [], finest
    for rounds in (2, 6, 12):
        current = _diffuse(*scene.flows, current, rounds)
        found.append(_at_rows(scene, current, rows))
    return found


@kernel
def _diffuse(first: Array, second: Array, flow: Array, start: Array, rounds: int) -> Array:
    totals = np.full(len(start), 0.3, np.float32)
    for border in range(len(flow)):
        totals[first[border]] += flow[border]
        totals[second[border]] += flow[border]
    current, change = start.copy(), np.zeros(start.shape, np.float32)
    for _ in range(rounds):
        for border in range(len(flow)):
            a, b = np.uint32(first[border]), np.uint32(second[border])
            for label in range(start.shape[1]):
                moved = flow[border] * (current[b, label] - current[a, label])
                change[a, label] += moved
                change[b, label] -= moved
        for segment in range(len(start)):
            for label in range(start.shape[1]):
                current[segment, label] += change[segment, label] / totals[segment]
                change[segment, label] = 0
    return current


def _probes(scene: Scene, finest: Array, rows: Array) -> list[Array]:
    height, width = scene.levels.shape
    shrink = min(1, np.sqrt(_GRID_CELLS / (height * width)))
    grid = (max(1, round(height * shrink)), max(1, round(width * shrink)))
    maps = scene.levels.rasterise(finest, 0, grid)
    centres = (scene.levels.geometry[rows, :2] + 0.5) * np.divide(grid, (height, width))
    found = []
    for sigma, offsets in _PROBES.items():
        smoothed = np.ascontiguousarray(blur(maps, sigma).transpose(1, 2, 0))
        found.append(_look_up(smoothed, centres, offsets))
    return found


@kernel
def _look_up(maps: Array, centres: Array, offsets: Array) -> Array:
    height, width, classes = maps.shape
    out = np.empty((len(centres), len(offsets) * classes), np.float32)
    for row in range(len(centres)):
        for probe in range(len(offsets)):
            y = min(max(int(centres[row, 0] + offsets[probe, 0]), 0), height - 1)
            x = min(max(int(centres[row, 1] + offsets[probe, 1]), 0), width - 1)
            for label in range(classes):
                out[row, probe * classes + label] = maps[y, x, label]
    return out


def _place_in_object(scene: Scene, finest: Array, rows: Array) -> list[Array]:
    """Offsets from where each class is believed to be, in units of its own extent."""
    geometry = scene.levels.geometry
    mass = normalised((np.square(finest) * scene.levels.areas[: len(finest), None] + 1e-9).T)
    centres = geometry[: len(finest), :2]
    middle = mass @ centres
    spread = mass @ (centres**2 + geometry[: len(finest), 2:4]) - middle**2
    offsets = (geometry[rows, None, :2] - middle) / np.sqrt(spread + 1)
    return [offsets[..., 0], offsets[..., 1], np.hypot(offsets[..., 0], offsets[..., 1])]
