from dataclasses import dataclass
from typing import Annotated

import numpy as np
from pydantic import Field

from hsb_core.toolkit import Array, blur, halve, resize, to_planes
from hsb_plugins.descriptors.lines import Lines, line_extremes

_LINE_REACHES = (6, 14)


@dataclass(frozen=True)
class Standout:
    """Channels: how far a pixel stands out from its own image, as a spot or as part of a line.

    Each is measured against that image's contrast and noise, so that what a few strokes teach
    about one image holds for a dimmer, noisier or more crowded one.

    reaches: half the sides of the squares in which a value is placed between the extremes.
    """

    reaches: Annotated[
        tuple[Annotated[int, Field(ge=2, le=256)], ...], Field(min_length=1, max_length=8)
    ] = (4, 8, 16, 32)

    def channels(self, image: Array) -> Array:
        plane = blur(to_planes(image[..., :1])[0], 1.0)
        # An image that holds nothing must not have its noise stretched into objects.
        least = 0.002 + 12 * _spread(plane - blur(plane, 2.0))
        lines = Lines().channels(image)[-4:]
        return np.array(
            [
                *_between_extremes(plane, self.reaches, least),
                *_against_threshold(plane, least),
                *_on_lines(-lines[0::2]),
                *_on_lines(lines[1::2]),
            ],
            np.float32,
        )


def _spread(values: Array) -> float:
    """The deviation of most of the values, whatever the few that stand out."""
    some = values[::3, ::3]
    return 1.5 * float(np.median(np.abs(some - np.median(some))))


def _between_extremes(plane: Array, reaches: tuple[int, ...], least: float) -> list[Array]:
    """An object's outline lies about half way between the values on its two sides."""
    from scipy.ndimage import maximum_filter, minimum_filter

    span = float(np.ptp(np.quantile(plane[::2, ::2], [0.01, 0.999]))) + least
    small, channels = halve(plane), []
    for reach in reaches:
        low, high = (
            resize(blur(extreme(small, reach | 1), reach / 4), plane.shape)
            for extreme in (minimum_filter, maximum_filter)
        )
        channels += [
            ((plane - (low + high) / 2) / (high - low + 0.1 * span)).clip(-1, 1),
            np.sqrt(((plane - low) / span).clip(0, 1)),
            np.sqrt(((high - plane) / span).clip(0, 1)),
        ]
    return channels


def _against_threshold(plane: Array, least: float) -> list[Array]:
    """Soft steps at Otsu's threshold, and a quarter of the two sides' gap below and above it."""
    values = np.sort(plane[::2, ::2], axis=None).astype(np.float64)
    below = np.arange(1, len(values) + 1)
    sums = np.cumsum(values - values.mean())
    sizes = below * np.maximum(len(values) - below, 1)
    best = np.argmax(sums**2 / sizes)
    gap, usual = max(-sums[best] * len(values) / sizes[best], least), values[len(values) // 2]
    threshold = values[best]
    if gap == least:
        threshold = usual + least / 2
    steps = (plane - float(threshold)) * float(3 / gap)
    return [np.tanh(steps + shift) for shift in (0.75, 0, -0.75)]


def _on_lines(strengths: Array) -> list[Array]:
    """Strength beyond this image's usual grain, and how far that goes on along some direction."""
    scores = [(each - np.median(each[::3, ::3])) / (_spread(each) + 0.05) for each in strengths]
    excess = (np.mean(scores, 0) - 1.5).clip(0, 6)
    close = blur(excess, 1.0)
    along = line_extremes(blur(excess, 0.7, halvings=1), _LINE_REACHES)[1::2]
    short, long = resize(along, excess.shape).clip(0)
    parts = close, blur(excess, 2.0), np.sqrt(close * short), close * long, blur(excess, 8.0)
    return [np.sqrt(part) for part in parts]
