"""Bootstrap intervals over images. Variants get the same resamples, which pairs them."""

import warnings
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from hsb_core.arrays import Array
from hsb_core.evaluation.curves import auc, mean_of
from hsb_core.evaluation.masks import ImageScore, class_ious

_RESAMPLES = 500
_STEPS = 512


@dataclass
class Resampler:
    """Adds each image into every resample as it arrives, so that memory does not grow."""

    image_count: int
    objects: slice
    _added: int = 0
    _sums: dict[str, Array] = field(default_factory=dict)

    def __post_init__(self) -> None:
        evenly = np.full(self.image_count, 1 / self.image_count)
        draws = np.random.default_rng(0).multinomial(self.image_count, evenly, _RESAMPLES)
        self._draws = draws.T.astype(np.float32)

    def add(self, score: ImageScore) -> None:
        tallies = score.tallies[self.objects]
        coarse = tallies.reshape(*tallies.shape[:2], _STEPS, -1).sum(-1)
        for name, values in (("confusion", score.confusion), ("tallies", coarse)):
            sums = self._sums.setdefault(name, np.zeros((*values.shape, _RESAMPLES)))
            sums[values > 0] += np.outer(values[values > 0], self._draws[self._added])
        self._added += 1

    def resampled(self) -> dict[str, Array]:
        confusions, tallies = (
            np.moveaxis(self._sums[name], -1, 0) for name in ("confusion", "tallies")
        )
        return {
            "iou": np.array(
                [mean_of(each[self.objects]) for each in class_ious(confusions)], float
            ),
            "pixel_auc": np.array([mean_of(map(auc, each)) for each in tallies], float),
        }


def add_intervals(rows: list[dict[str, Any]], resampled: list[dict[str, Array]]) -> None:
    """Give each row 95% intervals, and its paired difference from the best row."""
    for key in ("iou", "pixel_auc"):
        known = [(row, draws[key]) for row, draws in zip(rows, resampled) if row[key] is not None]
        if not known:
            continue
        best, best_draws = max(known, key=lambda pair: pair[0][key])
        for row, draws in known:
            row[f"{key}_difference"] = row[key] - best[key]
            for name, values in ((key, draws), (f"{key}_difference", draws - best_draws)):
                with warnings.catch_warnings(action="ignore", category=RuntimeWarning):
                    bounds = np.nanpercentile(values, [2.5, 97.5])
                row[f"{name}_low"], row[f"{name}_high"] = (mean_of([bound]) for bound in bounds)
