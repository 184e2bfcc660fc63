"""A few numbers that say what an image looks like: its levels, noise, colours and texture."""

import math

import numpy as np

from hsb_core.arrays import Array
from hsb_core.data.intensities import full_scale
from hsb_core.imaging.filters import blur, halve
from hsb_core.imaging.planes import luminance

_SAMPLED_PIXELS = 10_000
_QUANTILES = np.array([0.1, 0.5, 0.9, 0.995])
TEXTURE_SIDE = 768
COLOURS, GRAIN, TEXTURES = 7, 16, 19
"""How many values describe each."""


def sampled(image: Array) -> Array:
    """An even grid of the image's pixels, however large it is."""
    step = max(1, math.isqrt(image.shape[0] * image.shape[1] // _SAMPLED_PIXELS))
    return image[::step, ::step]


def levels(image: Array) -> Array:
    """Four quantiles of a stored image's brightness, with an integer type's full range as 1."""
    values = luminance(sampled(image).astype(np.float32)).ravel()
    values = np.sort(values[np.isfinite(values)])
    if not len(values):
        return np.zeros(len(_QUANTILES))
    return values[(_QUANTILES * len(values)).astype(int)] / full_scale(image.dtype)


def noise(image: Array) -> float:
    """The deviation of a normalised image's pixel noise, from the median of its finest detail."""
    step = max(1, math.isqrt(image.shape[0] * image.shape[1] // _SAMPLED_PIXELS))
    plane = image[..., image.shape[2] // 2]
    corners = [
        plane[y : y - 1 or None : step, x : x - 1 or None : step] for y in (0, 1) for x in (0, 1)
    ]
    detail = np.abs(corners[0] - corners[1] - corners[2] + corners[3]).ravel()
    # The mean of the lower three quarters, which rounding to 8 bits does not spoil as a median.
    kept = 3 * len(detail) // 4
    return float(np.partition(detail, kept)[:kept].mean() / 1.03) if kept else 0.0


def colours(image: Array) -> Array:
    """Of a normalised image: how brightness is spread, and the mean and spread of two hues."""
    pixels = sampled(image).reshape(-1, image.shape[2])
    brightness = np.sort(pixels.mean(1))
    *lower, top = brightness[(_QUANTILES * len(brightness)).astype(int)] + 0.01
    chosen = pixels[:, [0, image.shape[2] // 2, -1]]
    hues = np.diff(chosen) / (chosen.mean(1, keepdims=True) + 0.1)
    spreads = np.log(hues.std(0) + 0.02) / 4
    return np.array([*np.divide(lower, top), *hues.mean(0), *spreads])


def texture(plane: Array) -> Array:
    """`GRAIN` values that tell the size of things whatever their contrast, and then three more.

    The grain is the log of the mean and of the root mean square of detail, in eight bands of size.
    The finest band, which noise and compression rule, is one of the three; the others are the
    contrast, and how much edges favour one direction.
    """
    bands, smooth = [], blur(plane, 0.5, halvings=1)
    slopes = smooth[1:] - smooth[:-1], smooth[:, 1:] - smooth[:, :-1]
    rows = plane[::4]
    finest = rows[:, 2:] + rows[:, :-2] - 2 * rows[:, 1:-1]
    for _ in range(4):
        middle = blur(smooth, 0.9)
        bands += [smooth - middle, middle - blur(middle, 1.25)]
        smooth = halve(middle)
    logs = np.log(np.array([*map(_strengths, [*bands, *slopes, finest])]) + 1e-5)
    grain, (down, across, fine) = logs[:8].ravel(), logs[8:, 0]
    level = grain.mean()
    contrast = level - math.log(smooth.mean() + 0.01)
    return np.array([*(grain - level), fine - grain[:4].mean(), contrast, 2 * (down - across)])


def _strengths(detail: Array) -> tuple[float, float]:
    flat = detail.ravel()
    return np.abs(flat).sum() / max(len(flat), 1), math.sqrt(flat @ flat / max(len(flat), 1))
