"""TIFF as microscopes and maps use it: named axes, display tables, alpha and no-data."""

import math
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from hsb_core.arrays import Array
from hsb_core.data.decoding import (
    MAX_CHANNELS,
    Decoded,
    check_size,
    decoding,
    is_alpha,
    stack_error,
)
from hsb_core.data.pixel_size import PixelSize
from hsb_core.errors import DataError

_PREMULTIPLIED_ALPHA = 1
_SLIDE_EXTRAS = ("Thumbnail", "Label", "Macro", "Overview")
_PLACING = (33922, 34264)  # GeoTIFF's tie points and transformation.
_PRINTING = (1, 2.54, 72, 96, 100, 120, 144, 150, 180, 200, 240, 300, 350, 360, 400, 600, 1200)
"""Dots per inch that programs write by default, or for a printer."""


class TiffMask(NamedTuple):
    pixels: Array
    """Height x width x channels; -1 where the file has no data."""
    orientation: int
    lookup_table: Array | None
    """Values x 3: the colours that a viewer shows the values in."""


def open_tiff(path: Path) -> tuple[Any, Any]:
    """The open file, and its only series apart from thumbnails."""
    import tifffile

    # Pages that were appended one by one each describe themselves as an image of their own.
    for flags in ({}, {"is_shaped": False}):
        tiff = tifffile.TiffFile(path, **flags)
        with ExitStack() as stack:
            stack.enter_context(tiff)
            series, *others = tiff.series
            others = [other for other in others if not _is_extra(other, series)]
            if not others:
                stack.pop_all()
                return tiff, series
            if series.ndim > series.keyframe.ndim:
                break
    raise DataError(
        f"{path}: holds {len(others) + 1} separate images, which do not form one stack; save each "
        "as its own file"
    )


def _is_extra(other: Any, series: Any) -> bool:
    page = other.keyframe
    is_small = 16 * page.size <= series.keyframe.size
    return bool(page.is_reduced or page.is_mask or is_small or other.name in _SLIDE_EXTRAS)


@contextmanager
def _one_image(path: Path) -> Iterator[Any]:
    """The series of a file that holds one plane."""
    with decoding(path):
        tiff, series = open_tiff(path)
        with tiff:
            extra = [axis for axis, size in zip(series.axes, series.shape) if size > 1]
            extra = [axis for axis in extra if axis not in "YX"]
            if len(extra) > 1 or not {*extra} <= {*"CSEQ"}:
                raise stack_error(path, f"{series.axes} {series.shape}")
            yield series


def tiff_pixel_size(series: Any) -> PixelSize | None:
    """What a microscope or a map states, and not the resolution for printing a photo."""
    scales, units, page = series.coord_scales, series.coord_units, series.keyframe
    height, width, depth = ((scales.get(axis), units.get(axis)) for axis in "YXZ")
    if page.is_imagej and "Z" in series.axes and not depth[0]:
        depth = 1, width[1]  # ImageJ leaves out a spacing of 1.
    size = PixelSize.stated(height, width, depth)
    if size and width[1] in ("inch", "centimeter"):
        dots_per_inch = 0.0254 / size.metres
        is_printing = any(abs(dots_per_inch / usual - 1) < 0.005 for usual in _PRINTING)
        if is_printing or (dots_per_inch < 1000 and not page.is_imagej):
            return None
        micrometres = width[0] * (25_400 if width[1] == "inch" else 10_000)
        size = PixelSize.stated(height, (micrometres, "um"), depth)
    return size


def _has_unnamed_axis(series: Any) -> bool:
    """As in an array that was saved as it is: its channels may be first or last."""
    return series.axes == "QYX" and series.shape[0] > 1


def _holds_values(series: Any) -> bool:
    """Whether its palette or polarity only says how a viewer shows measured values."""
    page = series.keyframe
    return series.kind in ("imagej", "ome") or page.is_imagej or page.bitspersample > 8


def _colour_model(page: Any) -> str:
    return getattr(page.photometric, "name", "")


def _orientation(page: Any) -> int:
    return int(page.tags.valueof("Orientation", 1))


def no_data_of(page: Any) -> float | None:
    stated = page.tags.valueof("GDAL_NODATA")
    return float(str(stated).replace(",", ".")) if stated else None


def _planes(path: Path, series: Any, axes: str) -> Array:
    height, width = (series.shape[axes.index(axis)] for axis in "YX")
    channels = math.prod(size for axis, size in zip(axes, series.shape) if axis not in "YX")
    check_size(path, height, width, channels, series.dtype.itemsize)
    array = np.moveaxis(series.asarray(), [axes.index("Y"), axes.index("X")], [0, 1])
    return array.reshape(height, width, -1)


def tiff_layout(path: Path) -> tuple[int, bool]:
    """From the header: the orientation, and whether either end axis could hold the channels."""
    with _one_image(path) as series:
        either = _has_unnamed_axis(series) and max(series.shape[::2]) <= MAX_CHANNELS
        return _orientation(series.keyframe), either


def read_tiff(path: Path, channel_axis: int | None, channels: int | None) -> Decoded | None:
    """As stored, height x width x channels. None for colour models that Pillow converts."""
    with _one_image(path) as series:
        page, axes, taken = series.keyframe, series.axes, None
        model = _colour_model(page)
        is_lookup_table = model == "PALETTE" and _holds_values(series)
        if model not in ("MINISBLACK", "MINISWHITE", "RGB") and not is_lookup_table:
            return None
        if _has_unnamed_axis(series):
            taken = _channel_axis(series.shape, channel_axis, channels)
            axes = "YXC" if taken else "CYX"
        array = _planes(path, series, axes)
        missing = blank_no_data(array, no_data_of(page))
        kind = page.extrasamples[-1] if page.extrasamples else 0
        if kind == _PREMULTIPLIED_ALPHA or (
            kind and array.shape[2] != channels and is_alpha(array[..., -1])
        ):
            clear = array[..., -1] == 0
            array, missing = array[..., :-1], clear if missing is None else clear | missing
        # ImageJ marks an inverting lookup table as "white is zero", and keeps the values.
        if model == "MINISWHITE" and not page.is_imagej and array.dtype.kind in "bu":
            array = ~array if array.dtype == bool else (2**page.bitspersample - 1) - array
        size, is_map = tiff_pixel_size(series), any(code in page.tags for code in _PLACING)
        return Decoded(array, _orientation(page), missing, taken, size, is_map)


def _channel_axis(shape: tuple[int, ...], preferred: int | None, channels: int | None) -> int:
    """The end axis of the wanted length; else the preferred one; else the shorter."""
    return min(
        (0, 2),
        key=lambda at: (
            shape[at] != channels,
            shape[at] > MAX_CHANNELS,
            at != preferred,
            shape[at],
        ),
    )


def blank_no_data(array: Array, value: float | None) -> Array | None:
    """Make no-data NaN, or an integer type's lowest value: both are scaled to 0."""
    if value is None or array.dtype == bool:
        return None
    with np.errstate(over="ignore"):
        found = array == value
    if array.dtype == np.uint8:  # One channel of a colour may well be 0 or 255.
        found &= found.all(-1, keepdims=True)
    array[found] = np.nan if array.dtype.kind == "f" else np.iinfo(array.dtype).min
    return found.any(-1)


def read_tiff_mask(path: Path) -> TiffMask | None:
    """What is stored, even where a viewer would invert it. None if Pillow is to read it."""
    with _one_image(path) as series:
        page, model = series.keyframe, _colour_model(series.keyframe)
        is_lookup_table = model == "PALETTE" and _holds_values(series)
        if model not in ("MINISBLACK", "MINISWHITE", "RGB") and not is_lookup_table:
            return None
        if _has_unnamed_axis(series) and series.shape[2] > 4:
            raise stack_error(path, f"{series.shape[0]} planes")
        array = _planes(path, series, "YXC" if _has_unnamed_axis(series) else series.axes)
        # Map tools often call 0 or 255 no-data in masks where they are classes.
        if (value := no_data_of(page)) is not None and not 0 <= value <= 255:
            with np.errstate(over="ignore"):
                array = np.where((array == value) | np.isnan(array), np.int8(-1), array)
        table = (page.colormap.T >> 8).astype(np.uint8) if is_lookup_table else None
        return TiffMask(array, _orientation(page), table)
