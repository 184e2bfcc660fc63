"""One image at working size, segmented and described."""

from collections.abc import Iterable
from dataclasses import dataclass
from functools import cache, cached_property, partial

import numpy as np

from hsb_core.arrays import Array
from hsb_core.execution.kernels import kernel
from hsb_core.execution.workers import together
from hsb_core.features.cache import FeatureCache
from hsb_core.imaging.levels import Levels
from hsb_core.imaging.planes import luminance, to_planes
from hsb_core.plugins.parts import Part
from hsb_core.recipes.regions import RegionRecipe

_COLOUR_STEPS = (12, 7, 7)
COLOUR_BINS = int(np.prod(_COLOUR_STEPS))
Selection = Array | slice
"""Some segments. A whole level is a slice, which needs no copies."""


@dataclass(frozen=True, eq=False)
class Scene:
    image: Array
    levels: Levels
    features: dict[str, Array]
    """By descriptor. Rows start at the finest level that a stage reads it for."""

    def described(self, labels: list[str], rows: Selection) -> list[Array]:
        total = self.levels.total
        if isinstance(rows, slice):
            from_end = slice(rows.start - total, rows.stop - total or None)
            return [self.features[label][from_end] for label in labels]
        places = rows - total
        return [self.features[label].take(places, 0) for label in labels]

    @cached_property
    def colour_codes(self) -> Array:
        """Each pixel's colour bin. Bins follow this image's own range, whatever its lighting."""
        axes, steps = _colour_axes(self.image.shape[2])
        planes = axes @ self.image.reshape(-1, self.image.shape[2]).T
        return _bin_colours(planes, steps).reshape(self.levels.shape)

    @cached_property
    def flows(self) -> tuple[Array, Array, Array]:
        """Touching segments of the finest level, and how freely belief passes between them."""
        count = self.levels.borders[0].searchsorted(self.levels.sizes[0])
        first, second, lengths = (each[:count] for each in self.levels.borders)
        colours = self.levels.moments(to_planes(self.image[::2, ::2]))[0]
        return first, second, _flows(first, second, lengths, colours)


@cache
def _colour_axes(channels: int) -> tuple[Array, Array]:
    """Brightness and up to two differences of channels, and the bins along each."""
    each = np.eye(channels, dtype=np.float32)
    axes = np.vstack([luminance(each[None]), -np.diff(each[:3], axis=0)])
    return axes, np.array(_COLOUR_STEPS[: len(axes)] if len(axes) > 1 else [32])


@kernel
def _flows(first: Array, second: Array, lengths: Array, colours: Array) -> Array:
    """More across a long border, and less across a change of colour that is large for the image."""
    flows, total = np.empty(len(first), np.float32), 1e-6
    for border in range(len(flows)):
        gap = 0.0
        for channel in range(colours.shape[1]):
            gap += (colours[first[border], channel] - colours[second[border], channel]) ** 2
        flows[border] = np.sqrt(gap)
        total += flows[border]
    for border in range(len(flows)):
        flows[border] = np.sqrt(lengths[border]) * np.exp(-2 * flows[border] * len(flows) / total)
    return flows


@kernel
def _bin_colours(planes: Array, steps: Array) -> Array:
    """Each plane's steps span 4.5 deviations about its mean, as some of the pixels give them."""
    codes = np.zeros(planes.shape[1], np.int16)
    for axis in range(len(steps)):
        plane, count = planes[axis], np.int16(steps[axis])
        sample, total, squares = plane[::13], 0.0, 0.0
        for value in sample:
            total, squares = total + value, squares + np.float64(value) * value
        mean = total / len(sample)
        gain = np.float32(count / (4.5 * np.sqrt(max(squares / len(sample) - mean**2, 0)) + 1e-3))
        offset, last = np.float32(count / 2 - gain * mean), np.float32(count - 1)
        for pixel in range(len(codes)):
            step = gain * plane[pixel] + offset
            codes[pixel] = codes[pixel] * count + np.int16(min(step, last) if step > 0 else 0)
    return codes


def finest_levels(recipe: RegionRecipe) -> dict[str, int]:
    """For each descriptor that a stage reads, the finest level at which one does."""
    finest: dict[str, int] = {}
    for stage in recipe.stages.values():
        level = min(recipe.levels_classified(stage) + recipe.ancestor_levels(stage))
        for label in recipe.labels_read(stage):
            finest[label] = min(level, finest.get(label, level))
    return finest


def describe_scene(
    recipe: RegionRecipe, cache: FeatureCache, wanted_later: Iterable[Part] = ()
) -> Scene:
    """While one core segments, others prepare the descriptors and the channels `wanted_later`."""
    finest = finest_levels(recipe)
    every, *_ = together(
        lambda: Levels(cache.segment(recipe.levels), cache.shape),
        *(partial(cache.pyramid, part) for part in wanted_later),
        *(partial(cache.prepared, recipe.descriptors[label]) for label in finest),
    )
    levels = {first: every.coarser(first) for first in set(finest.values())}
    described = [(recipe.descriptors[label], levels[first]) for label, first in finest.items()]
    features = together(*(partial(cache.describe, *each) for each in described))
    return Scene(cache.image, every, dict(zip(finest, features)))
