"""A mask file as its distinct values, and the ways in which those values might be meant."""

from dataclasses import dataclass
from pathlib import Path

import numpy as np

from hsb_core.arrays import Array
from hsb_core.data.images import opened, orientation_of, read_scientific_tiff, upright
from hsb_core.errors import DataError

Colour = tuple[int, int, int]
Value = int | Colour | str
TRANSPARENT = "transparent"


@dataclass(frozen=True)
class RawMask:
    entries: Array
    """For each pixel, its position in the lists of `readings`."""
    readings: dict[str, list[Value]]
    """The distinct values as `number`s, `colour`s or palette `index`es, likeliest reading first."""
    deep: bool = False
    """It has more than 8 bits."""
    lossy: bool = False


def read_mask(path: Path) -> RawMask:
    palette, lossy = None, False
    if scientific := read_scientific_tiff(path, as_mask=True):
        array, orientation = scientific
    else:
        with opened(path) as picture:
            lossy = picture.format in ("JPEG", "MPO")
            if picture.mode == "P":
                palette = np.zeros((256, 3), np.uint8)
                given = np.reshape(picture.getpalette() or [], (-1, 3))
                palette[: len(given)] = given
            known = picture.mode in ("P", "1", "L", "LA", "RGB", "RGBA") or picture.mode[0] in "IF"
            array = np.asarray(picture if known else picture.convert("RGB"))
            orientation = orientation_of(picture)
    return split_values(upright(array, orientation), str(path), palette, lossy)


def split_values(
    array: Array, name: str, palette: Array | None = None, lossy: bool = False
) -> RawMask:
    if array.ndim not in (2, 3) or array.dtype.kind not in "biuf" or not array.size:
        raise DataError(f"{name}: a mask is height x width, not {array.dtype} {array.shape}")
    array = np.atleast_3d(array)
    if array.shape[2] > 1:
        return _colours(array, name, lossy)
    if array.dtype.kind == "b":
        return RawMask(array[..., 0].astype(np.uint8), _as_grey([0, 255]) | {"index": [0, 1]})
    values, entries = _distinct(array[..., 0])
    if array.dtype.kind == "f" and not np.array_equal(values, np.round(values)):
        raise DataError(f"{name}: has fractions; a mask holds a whole number for each class")
    numbers: list[Value] = [int(value) for value in values]
    if palette is None:
        return RawMask(entries, _as_grey(numbers), array.itemsize > 1, lossy)
    if (palette == palette[:, :1]).all():  # A grey picture, stored compactly.
        return RawMask(entries, _as_grey(palette[values, 0].tolist()) | {"index": numbers})
    return RawMask(entries, {"index": numbers, "colour": [*map(tuple, palette[values].tolist())]})


def _as_grey(numbers: list[Value]) -> dict[str, list[Value]]:
    return {"number": numbers, "colour": [(n, n, n) if isinstance(n, int) else n for n in numbers]}


def _distinct(plane: Array) -> tuple[Array, Array]:
    """As numpy.unique with its inverse, but sorting only the first pixel of each run."""
    flat = plane.ravel()
    starts = np.flatnonzero(np.append(True, flat[1:] != flat[:-1]))
    values, runs = np.unique(flat[starts], return_inverse=True)
    entries = runs.astype(np.min_scalar_type(len(values))).repeat(np.diff(starts, append=len(flat)))
    return values, entries.reshape(plane.shape)


def _colours(array: Array, name: str, lossy: bool) -> RawMask:
    if array.shape[2] > 4 or array.dtype != np.uint8:
        raise DataError(
            f"{name}: a mask has one channel, or 8-bit colours; this is {array.dtype} {array.shape}"
        )
    packed = np.zeros(array.shape[:2], np.int32)
    for channel in (0, 1, 2) if array.shape[2] > 2 else (0, 0, 0):
        packed <<= 8
        packed |= array[..., channel]
    if array.shape[2] in (2, 4) and (clear := array[..., -1] < 128).any():
        if clear.all() or not packed[~clear].any():
            packed[:] = 0xFFFFFF  # The shape is in the alpha channel alone.
        packed[clear] = -1
    values, entries = _distinct(packed)
    colours: list[Value] = [
        TRANSPARENT if each < 0 else (each >> 16, each >> 8 & 255, each & 255)
        for each in values.tolist()
    ]
    if all(each == TRANSPARENT or len(set(each)) == 1 for each in colours):  # type: ignore[arg-type]
        greys: list[Value] = [each[0] if isinstance(each, tuple) else each for each in colours]
        return RawMask(entries, _as_grey(greys), lossy=lossy)
    return RawMask(entries, {"colour": colours}, lossy=lossy)


def plateaus(mask: RawMask) -> list[Colour]:
    """The colours of a lossy or soft-edged mask's flat areas, commonest first."""
    from scipy import ndimage

    colours = np.array([(0, 0, 0) if c == TRANSPARENT else c for c in mask.readings["colour"]])
    flat = np.ones(mask.entries.shape, bool)
    for plane in colours.T.astype(np.int16)[:, mask.entries]:
        flat &= ndimage.morphological_gradient(plane, 5) <= 20
    counts = np.bincount(mask.entries[flat], minlength=len(colours))
    found: list[Colour] = []
    for at in np.argsort(-counts)[: np.count_nonzero(counts)]:
        if not any(is_near(colours[at], other) for other in found):
            found.append(tuple(colours[at].tolist()))
    return found


def is_near(first: Array | Colour, second: Colour) -> bool:
    return bool(np.abs(np.subtract(first, second)).max() <= 24)
