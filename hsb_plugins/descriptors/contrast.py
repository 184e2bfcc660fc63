from dataclasses import dataclass
from itertools import accumulate

import numpy as np

from hsb_core.toolkit import Array, Levels, halve, kernel, to_planes

_SAMPLES = (32, 32, 32, 32, 96)
"""Pixels taken from each side, and from the whole image."""


@dataclass(frozen=True)
class Contrast:
    """How a segment's colour differs from its neighbours', the image's and the image border's."""

    def describe(self, image: Array, levels: Levels) -> Array:
        planes = halve(to_planes(image))
        means, deviations = levels.moments(planes)
        rims = [planes[:, 0], planes[:, -1], planes[:, :, 0], planes[:, :, -1]]
        others = [*rims, planes[:, ::4, ::4].reshape(len(planes), -1)]
        samples = [each[:, :: each.shape[1] // most + 1] for each, most in zip(others, _SAMPLES)]
        ends = np.array([0, *accumulate(each.shape[1] for each in samples)])
        likeness = _likeness(means.T.copy(), np.ascontiguousarray(np.concatenate(samples, 1)), ends)
        walled_in = _barrier(*levels.borders[:2], means, _on_rim(levels))
        relative = (means - means[-1]) / (deviations[-1] + np.float32(0.01))
        local = means - levels.around(means)
        lengths = [np.sqrt(np.vecdot(each, each)) for each in (relative, local)]
        columns = [relative, local, *lengths, likeness.T, likeness[:4].sum(0), walled_in]
        return np.column_stack(columns)


@kernel
def _likeness(colours: Array, pixels: Array, ends: Array) -> Array:
    """How common each colour is in each span of the pixels. Both have a row for each channel."""
    out = np.zeros((len(ends) - 1, colours.shape[1]), np.float32)
    gaps = np.empty(colours.shape[1], np.float32)
    for span, shares in enumerate(out):
        for pixel in range(ends[span], ends[span + 1]):
            for at in range(len(gaps)):
                gaps[at] = 1
            for channel in range(len(colours)):
                own, value = colours[channel], pixels[channel, pixel]
                for at in range(len(gaps)):
                    gaps[at] += np.float32(150) * (own[at] - value) * (own[at] - value)
            for at in range(len(gaps)):
                shares[at] += np.float32(1) / (gaps[at] * gaps[at])
        for at in range(len(shares)):
            shares[at] = np.sqrt(shares[at] / (ends[span + 1] - ends[span]))
    return out


def _on_rim(levels: Levels) -> Array:
    labels, touching = levels[0], np.zeros((levels.sizes[0], 1), np.float32)
    touching[np.concatenate([labels[0], labels[-1], labels[:, 0], labels[:, -1]])] = 1
    return levels.spread(touching, 0)[:, 0] > 0


@kernel
def _barrier(first: Array, second: Array, colours: Array, on_rim: Array) -> Array:
    """The least change of colour on a path from each segment to the image's border."""
    costs, steps = np.empty(len(on_rim), np.float32), np.empty(len(first), np.float32)
    for edge in range(len(steps)):
        gap = 0.0
        for channel in range(colours.shape[1]):
            gap += (colours[first[edge], channel] - colours[second[edge], channel]) ** 2
        steps[edge] = max(np.sqrt(gap) - 0.02, 0)
    for segment in range(len(costs)):
        costs[segment] = 0 if on_rim[segment] else 1e3
    for sweep in range(12):
        for at in range(len(steps)):
            edge = len(steps) - 1 - at if sweep % 2 else at
            a, b, step = first[edge], second[edge], steps[edge]
            costs[a], costs[b] = min(costs[a], costs[b] + step), min(costs[b], costs[a] + step)
    return costs
