"""The size at which a model works: photos are shrunk to it, fixed-scale images cut into tiles."""

import math
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from itertools import pairwise
from pathlib import Path
from typing import Self

import numpy as np

from hsb_core.arrays import Array
from hsb_core.data.pixel_size import PixelSize
from hsb_core.data.survey import Survey
from hsb_core.execution.workers import map_threads
from hsb_core.imaging.shrinking import scaled_shape

Shape = tuple[int, int]
_TOLERANCE = 2.0
"""An image with up to this many times the pixels of a typical one is taken as it is."""
_VERY_LARGE = 16
_SMALLEST = 25  # An image with fewer of the pixels than one in this many is a detail.
_THICK_ENOUGH = 24
_BULKY = 0.06
_LARGEST_ZOOM = 10
_SAME_SIZE = 0.15  # Pixel sizes whose logarithms differ by less need no resampling.
_MIN_TILE = 128
_TILE_OVERLAP = 0.2


@dataclass(frozen=True)
class Scale:
    native: bool
    """A larger image shows more, as an instrument's does, and not the same in finer detail."""
    typical: Shape
    """The size at which the model sees a typical training image, or each of its tiles."""
    reduction: float = 1.0
    """What brings a training image to working size."""
    frame: Shape | None = None
    """A typical training image's own size. Format 1 does not store it."""
    judges: bool = False
    """The recipe left the scale open, so each new image's is judged from how it looks."""
    pixel_metres: float | None = None
    """The side of a training image's pixel, if most files state it and they agree."""

    def __post_init__(self) -> None:
        if min(*self.typical, *(self.frame or [1])) < 1 or not 1e-3 < self.reduction <= 1:
            raise ValueError("its working size is impossible")

    @classmethod
    def fit(cls, found: Survey, max_pixels: int, mode: str) -> Self:
        height, width = np.median(found.shapes[:, :2], axis=0).astype(int).tolist()
        native = not _shows_photos(found) if mode == "auto" else mode == "native"
        reduction = min(1.0, math.sqrt(max_pixels / (height * width)))
        if native:  # Thin things must stay thick enough to outline.
            thickness = _typical(found, found.thickness) if mode == "auto" else None
            reduction = max(reduction, min(1.0, _THICK_ENOUGH / thickness)) if thickness else 1.0
            reduction = 1.0 if reduction > 0.8 else reduction
        working = scaled_shape((height, width), reduction)
        if native:
            rows, columns = training_tiles(working, max_pixels)[0]
            working = len(range(working[0])[rows]), len(range(working[1])[columns])
        return cls(
            native,
            working,
            reduction,
            (height, width),
            mode == "auto",
            _common_size(found.pixel_sizes),
        )

    def stated_zoom(self, pixel_size: PixelSize | None) -> float | None:
        """How large things look, if the pixel sizes tell. A far-fetched one is a file's mistake."""
        if not (self.judges and self.pixel_metres and pixel_size):
            return None
        zoom = self.pixel_metres / pixel_size.metres
        if not 1 / _LARGEST_ZOOM <= zoom <= _LARGEST_ZOOM:
            return None
        return 1.0 if abs(math.log(zoom)) < _SAME_SIZE else zoom

    def frame_zoom(self, shape: tuple[int, ...]) -> float:
        """How large things look if an image shows as much as a training image does."""
        ratio = shape[0] * shape[1] / math.prod(self.frame or self.typical)
        is_small = self.judges and 1 / _SMALLEST < ratio < 1 / (1.5 * _TOLERANCE)
        return math.sqrt(ratio) if ratio > _TOLERANCE or is_small else 1.0

    def is_oversized(self, shape: tuple[int, ...], factor: float) -> bool:
        return math.prod(scaled_shape(shape, factor)) > _TOLERANCE * math.prod(self.typical)

    def tile_shape(self, shape: Shape, factor: float) -> Shape:
        """In the image's own pixels. Tiles may grow a little, so that fewer of them cover it."""
        if not self.frame:
            return scaled_shape(self.typical, 1 / factor)

        def side(length: int, usual: int) -> int:
            count = max(
                math.ceil((length / (1.15 * usual) - _TILE_OVERLAP) / (1 - _TILE_OVERLAP)), 1
            )
            return math.ceil(length / (count - _TILE_OVERLAP * (count - 1))) + 1

        height, width = map(side, shape, scaled_shape(self.typical, 1 / factor), strict=False)
        return height, width

    def shapes_to_average(self, shape: Shape, factor: float) -> list[Shape]:
        """The working size first. Beside reading a huge photo, more sizes are cheap."""
        shares = (1, 0.7, 1.4) if factor**-2 > _VERY_LARGE else (1,)
        return [scaled_shape(shape, factor * math.sqrt(share)) for share in shares]


def _common_size(sizes: Array) -> float | None:
    stated = sizes[np.isfinite(sizes)]
    if 2 * len(stated) <= len(sizes) or np.ptp(np.log(stated)) > 2 * _SAME_SIZE:
        return None
    return float(np.median(stated))


def _typical(found: Survey, values: Array) -> float | None:
    """The median over the fully labelled images. Strokes do not show the objects' shapes."""
    is_whole = found.pixels.sum(1) > 0.5 * found.shapes[:, :2].prod(1)
    known = values[is_whole & np.isfinite(values)]
    return float(np.median(known)) if len(known) else None


def _shows_photos(found: Survey) -> bool:
    """Whether a few large things fill the frame, or else whether these look like snapshots."""
    if any(sample.is_part for sample in found.samples):
        return False
    bulk = _typical(found, found.thickness / np.sqrt(found.shapes[:, :2].prod(1)))
    if bulk is not None:
        return bulk > _BULKY and (_typical(found, found.dominance) or 0) > 0.75
    is_ordinary = set(found.types) == {"uint8"} and set(found.shapes[:, 2]) == {3}
    suffixes = {Path(str(sample)).suffix.lower() for sample in found.samples}
    one_size = len(np.unique(found.shapes[:, :2], axis=0)) == 1
    return (
        is_ordinary
        and not suffixes <= {".tif", ".tiff"}
        and not (one_size and not suffixes & {".jpg", ".jpeg"})
    )


def training_tiles(shape: tuple[int, ...], pixels: int) -> list[tuple[slice, slice]]:
    """Tiles of about equal size that cover the image once."""
    if shape[0] * shape[1] <= pixels:
        return [(slice(None), slice(None))]
    rows, columns = (
        np.linspace(0, n, -(-n // int(pixels**0.5)) + 1).astype(int) for n in shape[:2]
    )
    return [
        (slice(top, bottom), slice(left, right))
        for top, bottom in pairwise(rows)
        for left, right in pairwise(columns)
    ]


def _overlapping(length: int, size: int) -> list[tuple[slice, Array]]:
    """Windows along one axis, with weights that fade across each overlap and sum to one."""
    size = min(max(size, _MIN_TILE), length)
    count = int(np.ceil((length - size) / (size * (1 - _TILE_OVERLAP)))) + 1
    spans = [slice(at, at + size) for at in np.linspace(0, length - size, count).astype(int)]
    fade = np.minimum(np.arange(size) + 1, size - np.arange(size)).astype(np.float32) ** 2
    total = np.zeros(length, np.float32)
    for span in spans:
        total[span] += fade
    return [(span, fade / total[span]) for span in spans]


def blend_tiles(
    shape: Shape, tile: Shape, infer: Callable[[tuple[slice, slice]], Array]
) -> Iterator[Array]:
    """Probabilities (classes x rows x width) from overlapping tiles, band by band, top down."""
    rows, columns = (_overlapping(length, size) for length, size in zip(shape, tile))
    places = [(row, column) for row, _ in rows for column, _ in columns]
    tiles = map_threads(infer, places, "Tiles")
    carried = None
    for (span, row_weights), below in zip(rows, [*(each.start for each, _ in rows[1:]), shape[0]]):
        band = None
        for (column, weights), probabilities in zip(columns, tiles):
            if band is None:
                band = np.zeros((*probabilities.shape[:2], shape[1]), np.float32)
            band[:, :, column] += probabilities * (row_weights[:, None] * weights)
        assert band is not None
        if carried is not None:
            band[:, : carried.shape[1]] += carried
        carried = band[:, below - span.start :]
        yield band[:, : below - span.start]
