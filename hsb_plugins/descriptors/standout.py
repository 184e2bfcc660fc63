from dataclasses import dataclass

import numpy as np

from hsb_core.toolkit import Array, blur, halve, resize, to_planes
from hsb_plugins.descriptors.lines import Lines, line_extremes

_SPOT_REACHES = (4, 8, 16, 64)
_SPOT_PAIRS = ((16, 8), (64, 4), (64, 8), (64, 16))
"""How far to look for the ground that an object lies on, and for its own peak."""
_OUTLINE = 0.28  # People draw an outline at about this share of an object's rise.
_LINE_REACHES = (6, 14)


@dataclass(frozen=True)
class Standout:
    """Channels: how far a pixel stands out from its own image, as a spot or as part of a line.

    Each is measured against that image's contrast and noise, so that what a few strokes teach
    about one image holds for a dimmer, noisier or more crowded one.
    """

    def channels(self, image: Array) -> Array:
        plane = blur(to_planes(image[..., :1])[0], 1.0)
        lines = Lines().channels(image)[-4:]
        blocks = _as_spots(plane), _on_lines(-lines[0::2]), _on_lines(lines[1::2])
        return np.array([channel for block in blocks for channel in block], np.float32)


def _spread(values: Array) -> float:
    """The deviation of most of the values, whatever the few that stand out."""
    some = values[::3, ::3]
    return 1.5 * float(np.median(np.abs(some - np.median(some))))


def _as_spots(plane: Array) -> list[Array]:
    """Where each value lies between the darkest and the brightest ones around it."""
    from scipy.ndimage import maximum_filter, minimum_filter

    small = halve(plane)
    lows, highs = (
        {r: resize(blur(extreme(small, r | 1), r / 4), plane.shape) for r in _SPOT_REACHES}
        for extreme in (minimum_filter, maximum_filter)
    )
    # An image that holds nothing must not have its noise stretched into objects.
    noise = 0.001 + 6 * _spread(plane - blur(plane, 2.0))
    span = max(float(np.ptp(np.quantile(plane[::2, ::2], [0.01, 0.999]))), 5 * noise)
    channels = [
        ((plane - (lows[r] + highs[r]) / 2) / (highs[r] - lows[r] + 0.1 * span)).clip(-1, 1)
        for r in _SPOT_REACHES[:-1]
    ]
    for sign, grounds, peaks in ((1, lows, highs), (-1, highs, lows)):
        rises = {reach: (sign * (plane - ground)).clip(0) for reach, ground in grounds.items()}
        channels += [np.sqrt(np.minimum(rises[reach] / span, 1)) for reach in (4, 16, 64)]
        for far, near in _SPOT_PAIRS:
            height = np.abs(peaks[near] - grounds[far]) + 0.15 * span
            channels.append(np.tanh(4 * ((rises[far] - noise) / height - _OUTLINE)))
    return channels


def _on_lines(strengths: Array) -> list[Array]:
    """Strength beyond this image's usual grain, and how far that goes on along some direction."""
    scores = [(each - np.median(each[::3, ::3])) / (_spread(each) + 0.05) for each in strengths]
    excess = (np.mean(scores, 0) - 1.5).clip(0, 6)
    close = blur(excess, 1.0)
    along = line_extremes(blur(excess, 0.7, halvings=1), _LINE_REACHES)[1::2]
    short, long = resize(along, excess.shape).clip(0)
    parts = close, blur(excess, 2.0), np.sqrt(close * short), close * long, blur(excess, 8.0)
    return [np.sqrt(part) for part in parts]
