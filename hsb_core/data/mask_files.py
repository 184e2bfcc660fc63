"""A mask file as its distinct values, and the ways in which those values might be meant."""

from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from PIL import Image

from hsb_core.arrays import Array
from hsb_core.data.decoding import container_of, opened, orientation_of, read_heif, upright
from hsb_core.data.tiff import read_tiff_mask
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
    container, name = container_of(path), str(path)
    if container == "HEIF":
        return split_values(read_heif(path), name)
    if container == "TIFF" and (tiff := read_tiff_mask(path)):
        array = upright(tiff.pixels, tiff.orientation)
        return split_values(array, name, tiff.lookup_table, is_lookup_table=True)
    with opened(path) as picture:
        palette, lossy = _palette(picture), picture.format in ("JPEG", "MPO")
        known = picture.mode in ("P", "1", "L", "LA", "RGB", "RGBA") or picture.mode[0] in "IF"
        array = np.asarray(picture if known else picture.convert("RGB"))
        array = upright(array, orientation_of(picture))
        clear = picture.info.get("transparency")
    if palette is not None:
        palette = np.pad(palette, [(0, 256 - len(palette)), (0, 0)])
    # Where index 0 is transparent, the colours only display the indices over the image.
    is_overlay = clear == 0 or (isinstance(clear, bytes) and clear.startswith(b"\0"))
    return split_values(array, name, palette, lossy, is_overlay and not _is_grey(palette))


def _palette(picture: Image.Image) -> Array | None:
    if picture.mode != "P":
        return None
    return np.array(picture.getpalette() or [], np.uint8).reshape(-1, 3)


def _is_grey(palette: Array | None) -> bool:
    return palette is None or bool((palette == palette[:, :1]).all())


def palette_colours(path: Path) -> list[Colour]:
    """The colour that a mask file shows each value in; none if it has no coloured palette."""
    palette = None
    if path.suffix.lower() in (".png", ".gif", ".bmp", ".tif", ".tiff"):
        with suppress(DataError), opened(path) as picture:  # It is reported when it is read.
            palette = _palette(picture)
    return [] if palette is None or _is_grey(palette) else [*map(tuple, palette.tolist())]


def split_values(
    array: Array,
    name: str,
    palette: Array | None = None,
    lossy: bool = False,
    is_lookup_table: bool = False,
) -> RawMask:
    """`palette` is values x 3. As a lookup table it only shows the values, which are the data."""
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
    colours: list[Value] = [*map(tuple, palette[values].tolist())]
    if is_lookup_table and not _is_grey(palette):
        return RawMask(entries, {"number": numbers, "colour": colours}, array.itemsize > 1)
    if is_lookup_table:
        return RawMask(entries, _as_grey(numbers), array.itemsize > 1)
    if _is_grey(palette):  # A grey picture, stored compactly.
        return RawMask(entries, _as_grey(palette[values, 0].tolist()) | {"index": numbers})
    return RawMask(entries, {"index": numbers, "colour": colours})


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
