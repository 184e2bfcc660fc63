"""The range of an image's intensities, without the values that are not measurements."""

from typing import Any

import numpy as np

from hsb_core.arrays import Array
from hsb_core.data.sample import IGNORE

_SAMPLED_PIXELS = 20_000
_FAR = 10
"""A value is wild if it lies this many times the other values' range away from them."""


def full_scale(dtype: np.dtype[Any]) -> float:
    return float(np.iinfo(dtype).max) if dtype in (np.uint8, np.uint16) else 1.0


def value_range(
    image: Array, labels: Array | None = None, missing: Array | None = None
) -> tuple[float, float]:
    """The darkest and brightest values, outliers aside, with an integer type's full range as 1.

    `labels` and `missing` are height x width. Labels tell wild values from small bright objects.
    """
    step = max(1, int(np.sqrt(image.shape[0] * image.shape[1] / _SAMPLED_PIXELS)))
    with np.errstate(over="ignore"):
        pixels = image[::step, ::step].astype(np.float32)
    usable = np.isfinite(pixels)
    if missing is not None:
        usable &= ~missing[::step, ::step, None]
    values = pixels[usable]
    if not len(values):
        return np.nan, np.nan
    if labels is not None and image.dtype != np.uint8:  # No 8-bit value is that far from the rest.
        own = np.broadcast_to(labels[::step, ::step, None], pixels.shape)[usable]
        values = _without_wild(values.astype(np.float64), own)
    values = np.sort(values)
    outliers, scale = len(values) // 2000, full_scale(image.dtype)
    return float(values[outliers]) / scale, float(values[-1 - outliers]) / scale


def _without_wild(values: Array, labels: Array) -> Array:
    is_object = (labels != 0) & (labels != IGNORE)
    # An untagged no-data value, such as -9999, may fill any share of the image.
    kept = np.ones(len(values), bool)
    for extreme in (values.min(), values.max()):
        same = values == extreme
        rest = values[kept & ~same]
        if same.mean() > 0.005 and len(rest) and is_object[same].mean() < 0.9:
            kept &= ~same | _is_near(extreme, *np.quantile(rest, [0.01, 0.99]))
    cores = [
        np.quantile(values[chosen], [0.01, 0.99])
        for chosen in (kept & (labels != IGNORE), kept & is_object)
        if chosen.any()
    ]
    if cores:
        kept &= _is_near(values, np.min(cores), np.max(cores))
    return values[kept]


def _is_near(values: Array, low: float, high: float) -> Array:
    reach = _FAR * (high - low) or np.inf
    return (values >= low - reach) & (values <= high + reach)
