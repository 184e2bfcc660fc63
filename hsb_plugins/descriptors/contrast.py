from dataclasses import dataclass

import numpy as np

from hsb_core.toolkit import Array, Levels, halve, kernel, to_planes


@dataclass(frozen=True)
class Contrast:
    """How a segment's colour differs from its neighbours', the image's and the image border's."""

    def describe(self, image: Array, levels: Levels) -> Array:
        planes = halve(to_planes(image))
        means, deviations = levels.moments(planes)
        rims = [planes[:, 0], planes[:, -1], planes[:, :, 0], planes[:, :, -1]]
        others = [*rims, planes[:, ::4, ::4].reshape(len(planes), -1)]
        colours = np.ascontiguousarray(means.T)
        likeness = [
            _likeness(colours, each[:, :: each.shape[1] // most + 1].copy())
            for each, most in zip(others, (32, 32, 32, 32, 96))
        ]
        first, second, _ = levels.borders
        steps = np.linalg.norm(means[first] - means[second], axis=1).astype(np.float64)
        walled_in = _barrier(np.array(first), np.array(second), steps, _on_rim(levels))
        relative = (means - means[-1]) / (deviations[-1] + np.float32(0.01))
        local = means - levels.around(means)
        lengths = [np.linalg.norm(each, axis=1) for each in (relative, local)]
        return np.column_stack([relative, local, *lengths, *likeness, sum(likeness[:4]), walled_in])


@kernel
def _likeness(colours: Array, pixels: Array) -> Array:
    """How common each colour is among the pixels. Both have a row for each channel."""
    shares, gaps = np.zeros(colours.shape[1], np.float32), np.empty(colours.shape[1], np.float32)
    for pixel in range(pixels.shape[1]):
        for at in range(len(gaps)):
            gaps[at] = 1
        for channel in range(len(colours)):
            own, value = colours[channel], pixels[channel, pixel]
            for at in range(len(gaps)):
                gaps[at] += np.float32(150) * (own[at] - value) * (own[at] - value)
        for at in range(len(gaps)):
            shares[at] += np.float32(1) / (gaps[at] * gaps[at])
    for at in range(len(shares)):
        shares[at] = np.sqrt(shares[at] / pixels.shape[1])
    return shares


def _on_rim(levels: Levels) -> Array:
    labels, touching = levels[0], np.zeros((levels.sizes[0], 1), np.float32)
    touching[np.concatenate([labels[0], labels[-1], labels[:, 0], labels[:, -1]])] = 1
    return levels.spread(touching, 0)[:, 0] > 0


@kernel
def _barrier(first: Array, second: Array, steps: Array, on_rim: Array) -> Array:
    """The least change of colour on a path from each segment to the image's border."""
    costs = np.empty(len(on_rim))
    for segment in range(len(costs)):
        costs[segment] = 0 if on_rim[segment] else 1e3
    for sweep in range(12):
        for at in range(len(steps)):
            edge = len(steps) - 1 - at if sweep % 2 else at
            a, b, step = first[edge], second[edge], max(steps[edge] - 0.02, 0.0)
            costs[a], costs[b] = min(costs[a], costs[b] + step), min(costs[b], costs[a] + step)
    return costs
