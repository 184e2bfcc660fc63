"""Reads TIFF a region at a time."""

import math
import weakref
from collections.abc import Callable
from dataclasses import dataclass
from functools import cache, partial
from pathlib import Path
from threading import Lock
from typing import Any

import numpy as np

from hsb_core.toolkit import Array
from hsb_core.toolkit.sources import (
    DataError,
    LazyArray,
    LazyImage,
    Stored,
    is_alpha,
    no_data_of,
    open_tiff,
    tiff_pixel_size,
)
from hsb_plugins.sources.tiff_writing import TiffHeader, write_tiff

_AXES = {"T": "T", "Z": "Z", "Y": "Y", "X": "X", "C": "C", "S": "C", "E": "C"}
_GEO_TAGS = (33550, 33922, 34264, 34735, 34736, 34737, 50844)
_SECONDS = {"second": 1, "millisecond": 1e-3, "minute": 60, "hour": 3600}
_READ_WHOLE = 2**25
_MAX_STRIP = 2**30

Fetch = Callable[[tuple[slice, ...]], Array]


@dataclass(frozen=True)
class Tiff:
    """TIFF stacks and large images: plain pages, ImageJ, OME, slides and GeoTIFF."""

    suffixes = (".tif", ".tiff", ".btf", ".tf8", ".svs", ".ndpi", ".qptiff", ".lsm")

    def open(self, path: Path) -> Stored:
        tiff, series = open_tiff(path)
        tiff.filehandle.set_lock(True)
        page = series.keyframe
        array, *levels = _lazy_levels(path, series)
        seconds = _SECONDS.get(series.coord_units.get("T"), 0) * series.coord_scales.get("T", 0)
        geo = [tag for tag in page.tags.values() if tag.code in _GEO_TAGS]
        stored = Stored(
            array,
            "".join(_AXES.get(axis, "Q") for axis in series.axes),
            tiff_pixel_size(series),
            seconds or None,
            no_data_of(page),
            _has_alpha(series, array),
            levels,
            TiffHeader(tiff.is_ome, [(t.code, t.dtype, t.count, t.value, True) for t in geo]),
        )
        weakref.finalize(stored, tiff.close)
        return stored

    def write(self, path: Path, result: LazyImage) -> None:
        write_tiff(path, result)


def _has_alpha(series: Any, array: LazyArray) -> bool:
    kinds = series.keyframe.extrasamples
    if not (kinds and kinds[-1] and "S" in series.axes):
        return False
    middle = (
        slice(-1, None) if axis == "S" else slice(max(size // 2 - reach, 0), size // 2 + reach + 1)
        for axis, size in zip(series.axes, series.shape)
        for reach in [256 * (axis in "YX")]
    )
    # A slide's or a map's alpha may be clear throughout the part that is looked at.
    plane = np.atleast_2d(array[tuple(middle)].squeeze())
    return bool(kinds[-1] == 1 or is_alpha(plane) or (plane.dtype == np.uint8 and not plane.any()))


def _lazy_levels(path: Path, series: Any) -> list[LazyArray]:
    lock, page = Lock(), series.keyframe
    fetchers = cache(lambda: [_fetcher(path, level) for level in series.levels])
    # ImageJ marks an inverting lookup table as "white is zero", and keeps the values.
    is_inverted = page.photometric == 0 and not page.is_imagej and series.dtype.kind in "bu"

    def read(level: int, index: tuple[slice, ...]) -> Array:
        with lock:  # Setting up moves about in the file.
            fetch = fetchers()[level]
        block = fetch(index)
        if is_inverted:
            return ~block if block.dtype == bool else (2**page.bitspersample - 1) - block
        return block

    levels = enumerate(series.levels)
    return [LazyArray(level.shape, level.dtype, partial(read, at)) for at, level in levels]


def _fetcher(path: Path, series: Any) -> Fetch:
    page = series.keyframe
    model = getattr(page.photometric, "name", "")
    is_jpeg = model == "YCBCR" and page.compression in (6, 7, 33003, 33005, 34892)
    if model not in ("MINISBLACK", "MINISWHITE", "RGB", "PALETTE") and not is_jpeg:
        raise DataError(f"{path}: has {model} colours; save it in grey or RGB")
    if series.nbytes <= _READ_WHOLE:
        return series.asarray().__getitem__
    if series.dataoffset is not None:
        kind = series.dtype.newbyteorder(series.parent.byteorder)
        # Mapped anew each time, so that what was read does not stay in memory.
        return lambda at: np.array(np.memmap(path, kind, "r", series.dataoffset, series.shape)[at])
    if math.prod(page.chunks) * series.dtype.itemsize > _MAX_STRIP:
        raise DataError(f"{path}: is compressed in pieces of over 1 GB; save it with tiles")
    import zarr

    return zarr.open(series.aszarr(level=0), mode="r").__getitem__
