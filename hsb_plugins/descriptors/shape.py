from dataclasses import dataclass

import numpy as np

from hsb_core.toolkit import Array, Levels


@dataclass(frozen=True)
class Shape:
    """A segment's size, extent, direction, elongation and raggedness."""

    def describe(self, image: Array, levels: Levels) -> Array:
        areas = levels.areas
        yy, xx, xy = (levels.geometry[:, 2:] + [1 / 12, 1 / 12, 0]).T
        spread = yy + xx
        first, second, lengths = levels.borders
        ends = np.append(first, second)
        perimeters = np.bincount(ends, np.tile(lengths, 2), levels.total)
        return np.column_stack(
            [
                np.log([areas, yy, xx]).T,
                (xx - yy) / spread,
                2 * xy / spread,
                np.hypot(xx - yy, 2 * xy) / spread,
                areas / (12 * np.sqrt(np.maximum(xx * yy - xy * xy, 1e-3))),
                perimeters / np.sqrt(areas),
                np.log1p(np.bincount(ends, minlength=levels.total)),
            ]
        )


@dataclass(frozen=True)
class Position:
    """Where a segment lies in the image, and how near it comes to each side."""

    def describe(self, image: Array, levels: Levels) -> Array:
        centres = (levels.geometry[:, :2] + 0.5) / levels.shape - 0.5
        reach = np.sqrt(3 * np.abs(levels.geometry[:, 2:4])) / levels.shape
        distances = np.hypot(*centres.T), np.abs(centres[:, 1])
        return np.column_stack([centres, centres - reach, centres + reach, *distances])
