"""What an image offers to learn from, whatever its labels: it is worked out once."""

from dataclasses import dataclass
from functools import cached_property, partial
from typing import Self

import numpy as np

from hsb_core.arrays import Array
from hsb_core.execution.workers import together
from hsb_core.features import appearance
from hsb_core.features.cache import FeatureCache, States
from hsb_core.features.scene import Scene
from hsb_core.imaging.levels import Levels
from hsb_core.recipes.strokes import Strokes

_GRID = 20
_CANDIDATES = 12_000
_SAMPLED_PIXELS = 800
_BLANK_SIDE = 64


@dataclass(frozen=True, eq=False)
class Summary:
    """The little of an image that must be kept, to learn from all of it or to judge it."""

    places: Array
    """The flat positions of some pixels, in random order. Unusual ones are favoured."""
    pixels: Array
    """Their features: pixels x channels."""
    weights: Array
    """The share of the image that each stands for."""
    grid: Array
    """Rows x columns x channels, at even steps."""
    blank: Array
    """Pixels x channels of an image that has this one's usual colour and noise, and no more."""
    segments: Array
    """The finest segments x features."""
    areas: Array
    widths: tuple[list[int], list[int]]
    """The number of values that each descriptor gives, of a pixel and of a segment."""


@dataclass(frozen=True, eq=False)
class StrokeFeatures:
    channels: Array
    """Channels x flat pixels."""
    scene: Scene
    summary: Summary

    @classmethod
    def of(cls, settings: Strokes, cache: FeatureCache, states: States) -> Self:
        levels, *blocks = together(
            lambda: Levels(cache.segment(settings.levels), cache.shape),
            *(partial(cache.channels, part) for part in settings.pixels.descriptors.values()),
        )
        parts, finest = settings.segments.descriptors.values(), levels.span(0)
        described = together(*(partial(cache.describe, part, levels) for part in parts))
        levels.release()
        planes = np.concatenate(blocks)
        channels = planes.reshape(len(planes), -1)
        places, weights = _sample(channels)
        rows, columns = ((2 * np.arange(_GRID) + 1) * size // (2 * _GRID) for size in cache.shape)
        summary = Summary(
            places,
            channels.T[places],
            weights,
            np.moveaxis(planes, 0, 2)[np.ix_(rows, columns)],
            _blank(settings, cache.image, states),
            np.hstack([block[finest] for block in described]),
            levels.areas[finest],
            ([*map(len, blocks)], [block.shape[1] for block in described]),
        )
        return cls(channels, Scene(cache.image, levels, {}), summary)

    @cached_property
    def segment_of(self) -> Array:
        """Each flat pixel's finest segment."""
        return self.scene.levels[0].reshape(-1)

    @property
    def nbytes(self) -> int:
        return self.channels.nbytes + 3 * self.scene.image.nbytes


def _blank(settings: Strokes, image: Array, states: States) -> Array:
    """Features that are relative to their image's contrast make much of mere noise."""
    noise = np.random.default_rng(0).standard_normal((_BLANK_SIDE, _BLANK_SIDE, 1), np.float32)
    usual = np.median(appearance.sampled(image), (0, 1))
    cache = FeatureCache((usual + appearance.noise(image) * noise).clip(0, 1), states)
    planes = np.concatenate([*map(cache.channels, settings.pixels.descriptors.values())])
    return planes[:, 2::4, 2::4].reshape(len(planes), -1).T


def _sample(channels: Array) -> tuple[Array, Array]:
    """An even sample would hold next to nothing of a rare class, such as a crack."""
    random = np.random.default_rng(0)
    candidates = np.sort(random.integers(channels.shape[1], size=_CANDIDATES))
    values = channels.take(candidates, 1)
    scores = (values - values.mean(1, keepdims=True)) / (values.std(1, keepdims=True) + 1e-3)
    oddness = np.square(scores).mean(0, np.float64) ** 1.5 + 1e-9
    chances = 0.3 + oddness / oddness.mean()
    chosen = random.choice(_CANDIDATES, _SAMPLED_PIXELS, p=chances / chances.sum())
    weights = 1 / chances[chosen]
    return candidates[chosen], weights / weights.sum()
