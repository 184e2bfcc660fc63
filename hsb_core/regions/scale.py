"""The size at which a model works: photos are shrunk to it, fixed-scale images cut into tiles."""

import math
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from itertools import pairwise
from pathlib import Path
from typing import Self

import numpy as np
from PIL import Image

from hsb_core.arrays import Array
from hsb_core.data.survey import Survey
from hsb_core.execution.workers import map_threads

Shape = tuple[int, int]
_TOLERANCE = 2.0
"""An image with up to this many times the pixels of a typical one is taken as it is."""
_VERY_LARGE = 16
_MIN_TILE = 128
_TILE_OVERLAP = 0.2


def is_fixed_scale(found: Survey) -> bool:
    """Whether the images look like an instrument's, whose pixels always cover the same distance."""
    suffixes = {s.image.suffix.lower() if isinstance(s.image, Path) else "" for s in found.samples}
    if set(found.types) != {"uint8"} or not set(found.shapes[:, 2]) <= {1, 3}:
        return True
    one_size = len(np.unique(found.shapes[:, :2], axis=0)) == 1
    return suffixes <= {".tif", ".tiff"} or (one_size and not suffixes & {".jpg", ".jpeg"})


def shrunk_shape(shape: tuple[int, ...], pixels: float) -> Shape:
    factor = min(1.0, math.sqrt(pixels / (shape[0] * shape[1])))
    return max(1, round(shape[0] * factor)), max(1, round(shape[1] * factor))


@dataclass(frozen=True)
class Scale:
    native: bool
    """Large images are cut into tiles, and not shrunk."""
    typical: Shape
    """The size at which the model sees a typical training image, or each of its tiles."""

    def __post_init__(self) -> None:
        if min(self.typical) < 1:
            raise ValueError("its working size is empty")

    @classmethod
    def fit(cls, shapes: Array, max_pixels: int, native: bool) -> Self:
        median = tuple(np.median(shapes, axis=0).astype(int).tolist())
        if not native:
            return cls(native, shrunk_shape(median, max_pixels))
        rows, columns = training_tiles(median, max_pixels)[0]
        return cls(native, (len(range(median[0])[rows]), len(range(median[1])[columns])))

    def is_oversized(self, shape: Shape) -> bool:
        return math.prod(shape) > _TOLERANCE * math.prod(self.typical)

    def photo_shape(self, shape: Shape) -> Shape:
        return shrunk_shape(shape, math.prod(self.typical)) if self.is_oversized(shape) else shape

    def photo_shapes(self, shape: Shape) -> list[Shape]:
        """Sizes to average over, the typical first. Beside reading a huge photo, more are cheap."""
        pixels = math.prod(self.typical)
        if math.prod(shape) <= _VERY_LARGE * pixels:
            return [self.photo_shape(shape)]
        return [shrunk_shape(shape, share * pixels) for share in (1, 0.7, 1.4)]


def shrink_labels(labels: Array, shape: tuple[int, ...]) -> Array:
    if labels.shape == shape:
        return labels
    return np.asarray(
        Image.fromarray(labels).resize((shape[1], shape[0]), Image.Resampling.NEAREST)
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
