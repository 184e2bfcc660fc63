"""Image files to upright arrays, at their own bit depth."""

import os
import re
from pathlib import Path, PurePath
from typing import Any

import numpy as np
from PIL import Image

from hsb_core.arrays import Array
from hsb_core.data.decoding import (
    Decoded,
    check_size,
    container_of,
    decoding,
    is_alpha,
    opened,
    orientation_of,
    read_heif,
    stack_error,
    upright,
)
from hsb_core.data.lazy.image import LazyImage, Region
from hsb_core.data.lazy.sources import claim_on
from hsb_core.data.tiff import read_tiff
from hsb_core.errors import DataError

ImageSource = str | Path | Array | Image.Image | LazyImage
TIFF_SUFFIXES = {".tif", ".tiff"}
SUFFIXES = TIFF_SUFFIXES | {
    *(".bmp", ".dib", ".gif", ".png", ".webp", ".pbm", ".pgm", ".pnm", ".ppm"),
    *(".jfif", ".jpe", ".jpeg", ".jpg", ".mpo", ".j2c", ".j2k", ".jp2", ".jpf", ".jpx"),
    *(".avif", ".heic", ".heif", ".hif"),
}
UNREAD_SUFFIXES = {
    *(".arw", ".cr2", ".cr3", ".dng", ".nef", ".orf", ".raf", ".rw2", ".exr", ".jxl", ".pfm"),
    *(".psd", ".tga", ".czi", ".dcm", ".lif", ".mrc", ".nd2", ".mrxs", ".vsi"),
}
"""Images of kinds that are not read. They are reported, and not passed over as other files are."""
UNNAMED = "the image"
PAGE_LABELS = "hsb-labels"
"""The folder in which `hsb label` saves. Its masks are never taken for images."""


def image_suffix(path: PurePath) -> str | None:
    """Its suffix as it is spelt, such as .nii.gz, if files of that kind are read as images."""
    if path.suffix.lower() in SUFFIXES:
        return path.suffix
    claim = claim_on(path) if path.suffix else None
    return path.name[-len(claim[0]) :] if claim else None


def stem_of(path: PurePath) -> str:
    return path.name.removesuffix(image_suffix(path) or path.suffix)


def files_in(folder: Path, suffixes: set[str] | None = SUFFIXES) -> list[Path]:
    """Files in a folder and below it, without the hidden ones that operating systems leave.

    They are the images, unless other `suffixes` are given; None takes every file. An image that
    is stored as a folder, as a Zarr is, counts as one file.
    """

    def is_wanted(path: Path) -> bool:
        if suffixes is SUFFIXES:
            return bool(image_suffix(path))
        return suffixes is None or path.suffix.lower() in suffixes

    found, seen = list[Path](), set()
    for root, folders, names in os.walk(folder, followlinks=True):
        seen.add(os.path.realpath(root))
        stores = [name for name in folders if is_image_folder(Path(name))]
        folders[:] = [
            name
            for name in folders
            if not name.startswith((".", "__MACOSX"))
            and name not in (PAGE_LABELS, *stores)
            and os.path.realpath(Path(root, name)) not in seen
        ]
        paths = (Path(root, name) for name in names + stores if not name.startswith("."))
        found += filter(is_wanted, paths)
    return sorted(found)


def is_image_folder(folder: PurePath) -> bool:
    """By its name. A folder that is named after an ordinary image is still only a folder."""
    return bool(folder.suffix and folder.suffix.lower() not in SUFFIXES and claim_on(folder))


def read_image(source: ImageSource) -> Array:
    """Height x width x channels, upright, without alpha, in the file's own numeric type."""
    return decode(source).pixels


def decode(
    source: ImageSource, channel_axis: int | None = None, channels: int | None = None
) -> Decoded:
    """The upright image, and how it was stored.

    `channel_axis` and the expected number of `channels` settle what the image leaves open.
    """
    name = name_of(source)
    if isinstance(source, LazyImage):
        if source.is_stack:
            raise stack_error(source, source.extent)
        check_size(name, source.height, source.width, source.channels, source.dtype.itemsize)
        return source.decoded(Region())
    if isinstance(source, Image.Image):
        with decoding(name):
            found = Decoded(_pixels_of(source), orientation_of(source))
    elif isinstance(source, str | Path):
        found = _read_file(Path(source), channel_axis, channels)
    else:
        found = Decoded(_without_alpha(np.asarray(source), channels))
    array = found.pixels
    if array.ndim not in (2, 3) or array.dtype.kind not in "biuf":
        raise DataError(
            f"{name}: expected numbers, height x width (x channels), not {array.dtype} "
            f"{array.shape}"
        )
    array = np.atleast_3d(array)
    check_size(name, *array.shape)
    if array.dtype.kind == "b":
        array = array.astype(np.uint8) * np.uint8(255)
    array = array.astype(array.dtype.newbyteorder("="), copy=False)
    missing = None if found.missing is None else upright(found.missing, found.orientation)
    return found._replace(pixels=upright(array, found.orientation), missing=missing)


def name_of(source: ImageSource) -> str:
    return str(source) if isinstance(source, str | Path | LazyImage) else UNNAMED


def _without_alpha(array: Array, channels: int | None) -> Array:
    if array.dtype != np.uint8 or array.shape[2:] not in ((2,), (4,)) or not array.size:
        return array
    last = array[..., -1]
    return array[..., :-1] if array.shape[2] != channels and is_alpha(last) else array


def _read_file(path: Path, channel_axis: int | None, channels: int | None) -> Decoded:
    container = container_of(path)
    if container == "HEIF":
        return Decoded(read_heif(path))
    if container == "TIFF" and (found := read_tiff(path, channel_axis, channels)):
        return found
    with opened(path) as picture:
        deep = _at_full_depth(path, picture)
        return Decoded(_pixels_of(picture) if deep is None else deep, orientation_of(picture))


def _pixels_of(picture: Image.Image) -> Array:
    if picture.mode.startswith(("I", "F")) or (picture.mode == "P" and _has_lookup_table(picture)):
        return np.asarray(picture)
    wanted = "L" if picture.mode in ("1", "L", "LA") else "RGB"
    if picture.mode == "P":
        picture = picture.convert("RGBA")
    return np.asarray(picture if picture.mode == wanted else picture.convert(wanted))


def _has_lookup_table(picture: Image.Image) -> bool:
    """A smooth ramp of 256 colours displays measured values; a picture's own palette jumps."""
    palette = np.reshape(picture.getpalette() or [], (-1, 3))
    if len(palette) != 256 or (palette == palette[:, :1]).all():
        return False
    steps, bends = (np.abs(np.diff(palette, order, axis=0)).max(1) for order in (1, 2))
    return bool(steps.max() <= 16 and np.median(bends) <= 1 and np.count_nonzero(steps) > 200)


def _at_full_depth(path: Path, picture: Any) -> Array | None:
    """The stored values of an image of more than 8 bits, which Pillow would cut or rescale."""
    if picture.format == "PPM":
        return _deep_netpbm(path, picture)
    if picture.format == "PNG" and re.match("(RGB|RGBA|LA);16", str(picture.tile[0].args)):
        import imagecodecs

        array = imagecodecs.png_decode(path.read_bytes())
        return array[..., : 3 if array.shape[2] > 2 else 1]
    if picture.format == "JPEG2000" and picture.mode in ("I;16", "LA", "RGB", "RGBA"):
        import imagecodecs

        array = imagecodecs.jpeg2k_decode(path.read_bytes())
        return array[..., :-1] if "A" in picture.mode and is_alpha(array[..., -1]) else array
    return None


def _deep_netpbm(path: Path, picture: Any) -> Array | None:
    decoder, _, offset, settings = picture.tile[0]
    if picture.mode != "I" and (decoder == "raw" or picture.mode != "RGB" or settings[-1] < 256):
        return None
    shape = (picture.height, picture.width, len(picture.getbands()))
    content, count = path.read_bytes()[offset:], int(np.prod(shape))
    if decoder == "ppm_plain":
        return np.array(re.sub(rb"#.*", b"", content).split()[:count], np.uint16).reshape(shape)
    return np.frombuffer(content, ">u2", count).reshape(shape)
