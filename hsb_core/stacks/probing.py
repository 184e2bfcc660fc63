"""What a few planes or tiles say of a whole image: its brightness, and how thick its planes are."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from hsb_core.arrays import Array, evenly
from hsb_core.data.intensities import full_scale
from hsb_core.data.lazy.image import LazyImage, Region, spans
from hsb_core.stacks.blocks import is_tiled

_PLANES, _TILES, _KEPT = 9, 64, 3
_SIDE = 768
_LAGS = (1, 2, 4, 8, 16)


@dataclass(frozen=True, eq=False)
class Probe:
    image: LazyImage
    labelled: Sequence[Region] = ()
    """In a large training image, the only tiles that are to be read."""

    @cached_property
    def _tried(self) -> list[tuple[Region, Array]]:
        regions = [self.labelled[at] for at in evenly(len(self.labelled), _PLANES)]
        return [(region, self._values(region)) for region in regions or self._spread()]

    @cached_property
    def _telling(self) -> list[tuple[Region, Array]]:
        """Without the nearly empty ones, and the fullest first."""
        # The tiles of a slide that vary most are those at the edge of the tissue.
        spread = _roughness if is_tiled(self.image) else np.std
        spreads = np.array([spread(values) for _, values in self._tried])
        order = np.argsort(-spreads, kind="stable")
        return [self._tried[at] for at in order if spreads[at] >= 0.4 * spreads.max()]

    @property
    def regions(self) -> list[Region]:
        """The few with most in them, of some that are spread over the image."""
        return [region for region, _ in self._telling[:_KEPT]]

    def _spread(self) -> list[Region]:
        image = self.image
        side = _SIDE if is_tiled(image) else max(image.shape)
        rows, columns = spans(image.height, side), spans(image.width, side)
        counts = (image.frames, image.planes, len(rows), len(columns))
        total = int(np.prod(counts))
        if is_tiled(image):
            chosen = np.sort(np.random.default_rng(0).choice(total, min(total, _TILES), False))
        else:
            chosen = evenly(total, _PLANES) + total // (2 * _PLANES)
        places = np.transpose(np.unravel_index(chosen, counts)).tolist()
        return [Region(t, z, rows[row], columns[column]) for t, z, row, column in places]

    def _values(self, region: Region) -> Array:
        """Pixels x channels: some of those that were measured, with a type's full range as 1."""
        pixels, _, missing, *_ = self.image.decoded(region)
        step = max(pixels.shape[:2]) // 64 + 1
        values = pixels[::step, ::step].astype(np.float64) / full_scale(pixels.dtype)
        is_measured = np.isfinite(values).all(2)
        if missing is not None:
            is_measured &= ~missing[::step, ::step]
        return values[is_measured] if is_measured.any() else np.zeros((1, values.shape[2]))

    @cached_property
    def _sorted(self) -> Array:
        values = np.abs(np.concatenate([values for _, values in self._telling]))
        return np.sort(values[values > 0]) if values.any() else np.ones(1)

    @property
    def level(self) -> float:
        """The mean of its brighter half, which neither empty space nor a few outliers move."""
        count = len(self._sorted)
        return float(self._sorted[count // 2 : count - count // 100].mean())

    @property
    def floor(self) -> float:
        """The mean of its darker half."""
        return float(self._sorted[: len(self._sorted) // 2 + 1].mean())

    @cached_property
    def anisotropy(self) -> float:
        """How many pixels sideways change the image as much as one plane down does; at most 16.

        Squared differences are compared, since noise adds the same to all of them.
        """
        if self.image.planes < 2:
            return _LAGS[-1]
        down, sideways = 0.0, np.zeros(len(_LAGS))
        for frame, plane, rows, columns in self.regions:
            first = min(plane, self.image.planes - 2)
            pair = self.image.read(Region(frame, slice(first, first + 2), rows, columns))
            pair = np.nan_to_num(pair.mean(3, np.float32) / np.float32(self.level))
            down += _mean_square(pair[1] - pair[0])
            for at, lag in enumerate(_LAGS):
                steps = pair[:, lag:] - pair[:, :-lag], pair[:, :, lag:] - pair[:, :, :-lag]
                sideways[at] += sum(map(_mean_square, steps)) / 2
        return float(np.interp(down, np.maximum.accumulate(sideways), _LAGS))


def _roughness(values: Array) -> float:
    return float(np.abs(np.diff(values, axis=0)).sum() / len(values))


def _mean_square(values: Array) -> float:
    return float(np.square(values, dtype=np.float64).mean()) if values.size else 0.0
