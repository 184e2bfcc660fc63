"""Masks that are stacks, or too large to read at once."""

import logging
import math
from dataclasses import dataclass, replace
from itertools import groupby
from pathlib import Path

import numpy as np

from hsb_core.arrays import Array, evenly
from hsb_core.data.decoding import MAX_PIXELS
from hsb_core.data.lazy.axes import UNNAMED
from hsb_core.data.lazy.image import LazyImage, Region
from hsb_core.data.lazy.labels import Labelled, LazyLabels, tile_side
from hsb_core.data.lazy.opening import open_image, stored_layout
from hsb_core.data.lazy.sources import PICTURE, TIFF, source_of
from hsb_core.data.legend import Legend
from hsb_core.data.mask_files import RawMask, split_values
from hsb_core.data.sample import IGNORE
from hsb_core.errors import DataError
from hsb_core.execution.workers import map_threads

_SCANNED_SIDE = 4096
_ABRUPT = 0.5  # The share of their largest area that objects still have where the painting ends.
_STILL_THERE = 0.25  # The share of their contrast that they still have in the next plane.


def open_mask(mask: Path | Array, like: LazyImage | None = None) -> LazyImage | None:
    """None for a mask of one ordinary plane. Axes that it does not name are those of `like`."""
    source = source_of(mask).name if isinstance(mask, Path) else None
    if source == PICTURE:
        return None
    own, shape = stored_layout(mask)
    sizes = [size for size in shape if size > 1]
    wanted = {a: n for a, n in zip(like.axes, _mask_shape(like)) if n > 1} if like else {}
    is_sideways = own.startswith("X")  # As NIfTI is, which always names its axes.
    is_coloured = 1 < shape[-1] <= 4 and not is_sideways and sizes != [*wanted.values()]
    colours, count = "C" * is_coloured, len(sizes) - is_coloured
    is_planar_colour = own.startswith("C") and count == 3 and sizes[0] <= 4 and not like
    area = math.prod(size for axis, size in zip(own, shape) if axis in "YX")
    if (count < 3 or is_planar_colour) and source in (None, TIFF) and area <= MAX_PIXELS:
        return None
    if is_sideways or count < 3:
        return open_image(mask, "YX" + colours if is_coloured and UNNAMED in own else None)
    if [*wanted.values()] == sizes[:count] and (not source or [*wanted][-1] == "X"):
        # Editors save any stack as slices or as channels, so its sizes say more than its names.
        return open_image(mask, "".join(wanted) + colours)
    is_misnamed = UNNAMED in own or "C" in own[:-1]
    return open_image(mask, "TZYX"[-count:] + colours if is_misnamed else None)


def _mask_shape(image: LazyImage) -> tuple[int, ...]:
    return tuple(n for a, n in zip(image.stored_axes, image.stored_shape) if a in image.axes)


def raw_mask(mask: LazyImage, region: Region) -> RawMask:
    return split_values(_values(mask, region), mask.name)


def _values(mask: LazyImage, region: Region) -> Array:
    values, no_data = mask.values(region), mask.stored().no_data
    # Map tools often call 0 or 255 no-data in masks where they are classes.
    if no_data is not None and not 0 <= no_data <= 255:
        with np.errstate(over="ignore"):
            return np.where((values == no_data) | np.isnan(values), np.int8(-1), values)
    return values


def summary(mask: LazyImage) -> RawMask:
    """A mask of one column, which has each of this one's values."""

    def distinct(region: Region) -> Array:
        values = _values(mask, region).reshape(-1, mask.channels + mask.has_alpha)
        return np.unique(values[np.append(True, (values[1:] != values[:-1]).any(1))], axis=0)

    values = np.vstack([*map_threads(distinct, [*mask.regions(_SCANNED_SIDE)])])
    # Volumes' labels are kept in wide types whatever they mean.
    return replace(split_values(values[:, None], mask.name), deep=bool(values.max() > 255))


def varied_regions(mask: LazyImage, count: int) -> list[Region]:
    """A few planes or tiles that hold more than one value."""
    regions = [*mask.regions(tile_side(mask))]
    varied = map_threads(lambda region: np.ptp(mask.values(region).astype(np.float32)) > 0, regions)
    regions = [region for region, is_varied in zip(regions, varied) if is_varied]
    return [regions[at] for at in evenly(len(regions), count)]


@dataclass(frozen=True, eq=False)
class PaintedLabels(LazyLabels):
    image: LazyImage
    mask: LazyImage
    legend: Legend
    objects: LazyImage | None = None
    """A mask in which each object has its own value."""

    def __post_init__(self) -> None:
        for mask in filter(None, (self.mask, self.objects)):
            if mask.shape != self.image.shape:
                raise DataError(
                    f"{mask}: is {mask.extent}, but its image {self.image} is {self.image.extent}"
                )

    def labels(self, region: Region) -> Array:
        return self.legend.apply(raw_mask(self.mask, region), self.mask.name)

    def identities(self, region: Region) -> Array | None:
        if not (self.objects or self.legend.instances):
            return None
        values = (self.objects or self.mask).values(region)[..., :3].astype(np.int64)
        return values @ 256 ** np.arange(values.shape[-1]) % (2**31 - 2) + 1

    def candidates(self) -> list[Region]:
        return [*self.image.regions(tile_side(self.image))]

    def find_labelled(self) -> list[Labelled]:
        """Without the planes that are all background only because nobody painted them."""
        found = super().find_labelled()
        areas = np.zeros(self.image.shape[:2])
        for each in found:
            areas[each.region[:2]] += each.counts[1:].sum()
        has_gaps = len({each.region[:2] for each in found}) < areas.size
        kept = [each for each in found if areas[each.region[:2]]]
        if has_gaps or len(kept) in (0, len(found)) or not self._is_unfinished(areas, kept):
            return found
        logging.getLogger("hsb").info(
            "%s: only %d of its %d planes are painted, so the others count as unlabelled.",
            *(self.mask, np.count_nonzero(areas), areas.size),
        )
        return kept

    def _is_unfinished(self, areas: Array, painted: list[Labelled]) -> bool:
        """Whether its objects are painted in lone planes, or end where the image's do not."""
        in_order, length = areas.ravel(), areas.shape[1] if areas.shape[1] > 1 else areas.size
        places = groupby(range(areas.size), lambda at: (at // length, in_order[at] > 0))
        runs = [[*run] for (_, is_painted), run in places if is_painted]
        has_empty_frames = areas.shape[1] > 1 and not areas.any(1).all()
        if has_empty_frames or all(len(run) == 1 for run in runs):
            return True
        ends = [
            (end, end + step, in_order[end] / in_order[run].max())
            for run in runs
            for end, step in ((run[0], -1), (run[-1], 1))
            if 0 <= end % length + step < length
        ]
        fullest = {
            each.region.frame * areas.shape[1] + each.region[1]: each.region
            for each in sorted(painted, key=lambda each: each.counts[1:].sum())
        }
        is_cut = [
            share > _ABRUPT and self._contrast_left(fullest[end], beyond) > _STILL_THERE
            for end, beyond, share in (ends[at] for at in evenly(len(ends), 8))
        ]
        return 2 * sum(is_cut) > len(is_cut)

    def _contrast_left(self, region: Region, beyond: int) -> float:
        """How much of what sets a plane's objects apart the same pixels show in another plane."""
        labels = self.labels(region)
        inside, outside = (labels != 0) & (labels != IGNORE), labels == 0
        if not outside.any():
            return 0
        other = Region(*divmod(beyond, self.image.planes), region.rows, region.columns)
        own, left = (
            pixels[inside].mean(0, np.float64) - pixels[outside].mean(0, np.float64)
            for pixels in (np.nan_to_num(self.image.read(each)) for each in (region, other))
        )
        return float(left @ own / max(own @ own, 1e-30))
