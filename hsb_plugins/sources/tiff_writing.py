"""Writes results as the kind of TIFF that the input's own programs open in place."""

import math
from collections.abc import Iterator
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from hsb_core.toolkit import Array
from hsb_core.toolkit.sources import LazyImage, Region, spans

_TILE = 512
_PYRAMID_FROM = 100_000_000
_SHRINKING = 4
_CLASSIC_BYTES = 2**31
_COMPRESSION = {"compression": "zlib", "compressionargs": {"level": 1}, "maxworkers": 1}


class TiffHeader(NamedTuple):
    is_ome: bool = False
    georeference: list[Any] = []  # noqa: RUF012  (it is never changed)
    """GeoTIFF's tags, as tifffile writes them."""


def write_tiff(path: Path, result: LazyImage) -> None:
    """GeoTIFF for a map, an ImageJ stack where that will do, and otherwise OME-TIFF."""
    import tifffile

    header = result.stored().header
    header = header if isinstance(header, TiffHeader) else TiffHeader()
    leading = [axis for axis in result.axes if axis in "TZ"] + ["C"] * (result.channels > 1)
    lengths = {"T": result.frames, "Z": result.planes, "C": result.channels}
    axes, shape = "".join(leading) + "YX", [lengths[axis] for axis in leading]
    is_big = math.prod(result.shape) * result.channels * result.dtype.itemsize > _CLASSIC_BYTES
    steps = _pyramid_steps(result)
    is_tiled = len(steps) > 1 or bool(header.georeference)
    is_imagej = not (header.is_ome or is_tiled or is_big or axes.startswith("ZT"))
    is_imagej &= result.dtype.name in ("uint8", "uint16", "float32")
    is_ome = not (is_imagej or header.georeference)
    every: dict[str, Any] = {"photometric": "minisblack", "dtype": result.dtype, **_COMPRESSION}
    if result.palette is not None and not is_ome:
        every |= {"colormap": result.palette.T.astype(np.uint16) * 257, "photometric": "palette"}
    if is_imagej:
        first = _imagej_scale(result, axes)
    elif is_ome:
        first = {"metadata": _ome_scale(result) | {"axes": axes}, "subifds": len(steps) - 1 or None}
    else:  # A map's channels are the bands of one page.
        first = {"metadata": {"axes": axes.replace("C", "S")}, "extratags": header.georeference}
        every |= {"planarconfig": "separate"} if result.channels > 1 else {}
    with tifffile.TiffWriter(path, bigtiff=is_big, imagej=is_imagej, ome=is_ome) as file:
        for step in steps:
            file.write(
                _pieces(result, leading, shape, step, is_tiled),
                shape=(*shape, -(-result.height // step), -(-result.width // step)),
                tile=(_TILE, _TILE) if is_tiled else None,
                **every,
                **(first if step == 1 else {"subfiletype": 1, "metadata": None}),
            )


def _pyramid_steps(result: LazyImage) -> list[int]:
    """How much each level is thinned out. Viewers need the smaller ones to open a slide."""
    steps = [1]
    if result.height * result.width > _PYRAMID_FROM:
        while max(result.height, result.width) > 4 * _TILE * steps[-1]:
            steps.append(steps[-1] * _SHRINKING)
    return steps


def _pieces(
    result: LazyImage, leading: list[str], shape: list[int], step: int, is_tiled: bool
) -> Iterator[Array]:
    """Whole pages or their tiles, in the order of the file."""
    for place in np.ndindex(*shape):
        at = dict(zip(leading, place))
        for rows in spans(result.height, _TILE * step if is_tiled else result.height):
            thinned = slice(rows.start, rows.stop, step), slice(None, None, step)
            band = result.values(Region(at.get("T", 0), at.get("Z", 0), *thinned))
            for columns in spans(band.shape[1], _TILE if is_tiled else band.shape[1]):
                yield np.ascontiguousarray(band[:, columns, at.get("C", 0)])


def _imagej_scale(result: LazyImage, axes: str) -> dict[str, Any]:
    metadata: dict[str, Any] = {"axes": axes}
    if result.frame_seconds:
        metadata["finterval"] = result.frame_seconds
    if not (size := result.pixel_size):
        return {"metadata": metadata}
    metadata["unit"] = size.unit.replace("µ", "u")
    if size.depth:
        metadata["spacing"] = size.depth
    return {"metadata": metadata, "resolution": (1 / size.width, 1 / size.height)}


def _ome_scale(result: LazyImage) -> dict[str, Any]:
    metadata: dict[str, Any] = {}
    if result.frame_seconds:
        metadata["TimeIncrement"] = result.frame_seconds
    if size := result.pixel_size:
        for axis, side in zip("XYZ", (size.width, size.height, size.depth)):
            if side:
                metadata |= {f"PhysicalSize{axis}": side, f"PhysicalSize{axis}Unit": size.unit}
    return metadata
