"""95% intervals from resampling the images. Variants get the same resamples, which pairs them."""

from collections.abc import Iterable
from typing import Any

import numpy as np

from hsb_core.arrays import Array

RESAMPLES = 500
FEWEST_IMAGES = 3
"""Fewer give no interval."""
_RANGES = {"pixel_auc": (0.5, 1.0), "patch_auc": (0.5, 1.0)}
"""What a useless and a perfect model score, where that is not 0 and 1."""
_UNBOUNDED = ("false_positives_per_image", "count_error")


def image_weights(index: int) -> Array:
    """How often an image counts: once in the figure itself, and then in each resample.

    Poisson's draws need no total, so each image can be added as it arrives.
    """
    return np.append(1, np.random.default_rng(index).poisson(1, RESAMPLES)).astype(np.float32)


def add_weighted(sums: Array, values: Array, weights: Array) -> None:
    """`sums` has the shape of `values`, and a last axis for the `weights`."""
    sums[values > 0] += np.outer(values[values > 0], weights)


def ratios(parts: Array, wholes: Array) -> Array:
    """NaN where the whole is nothing."""
    return parts / np.where(wholes, wholes, np.nan)


def known_mean(rows: Iterable[Array]) -> Array:
    """The mean of each column's values that are not NaN."""
    table = np.array([*rows], float).reshape(-1, RESAMPLES + 1)
    return ratios(np.nansum(table, 0), np.isfinite(table).sum(0))


def _spread(draws: Array, images: int) -> tuple[float, float] | None:
    """How far the resamples fall below and above the first draw.

    A bootstrap of few images is too narrow, so it is widened as Student's t is beside the normal.
    """
    from scipy.special import stdtrit

    deviations = draws[1:] - draws[0]
    deviations = deviations[np.isfinite(deviations)]
    if images < FEWEST_IMAGES or not len(deviations):
        return None
    widening = stdtrit(images - 1, 0.975) / 1.96 * np.sqrt(images / (images - 1))
    below, above = (np.percentile(deviations, [2.5, 97.5]) * widening).tolist()
    return min(below, 0), max(above, 0)


def interval(key: str, value: float | None, draws: Array, images: int) -> dict[str, Any]:
    """The figure's bounds, as KEY_low and KEY_high.

    Images that happen to agree prove little, so the bounds also allow for one more image on which
    the model is useless, or perfect.
    """
    if value is None or not (spread := _spread(draws, images)):
        return {f"{key}_low": None, f"{key}_high": None}
    least, most = (0, value + 1) if key in _UNBOUNDED else _RANGES.get(key, (0, 1))
    low = value + min(spread[0], (least - value) / (images + 1))
    high = value + max(spread[1], (most - value) / (images + 1))
    return {
        f"{key}_low": max(low, 0.0),
        f"{key}_high": high if key in _UNBOUNDED else min(high, 1.0),
    }


def add_differences(rows: list[dict[str, Any]], draws: list[dict[str, Array]], key: str) -> None:
    """Give each row that has this figure its paired difference from the best row."""
    known = [(row, own[key]) for row, own in zip(rows, draws) if row.get(key) is not None]
    if not known:
        return
    best, best_draws = max(known, key=lambda pair: pair[0][key])
    for row, own in known:
        difference = row[f"{key}_difference"] = row[key] - best[key]
        spread = _spread(own - best_draws, row["images"])
        bounds = np.clip(np.add(spread, difference), -1, 1).tolist() if spread else (None, None)
        row[f"{key}_difference_low"], row[f"{key}_difference_high"] = bounds
