"""What every reader of image files shares: the limits, and decoders' errors and warnings."""

import logging
import re
import warnings
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import IO, NamedTuple

import numpy as np
from PIL import ExifTags, Image

from hsb_core.arrays import Array
from hsb_core.data.lazy.axes import HOW_TO_STATE
from hsb_core.data.pixel_size import PixelSize
from hsb_core.errors import DataError, HsbError

MAX_PIXELS = 160_000_000
MAX_CHANNELS = 64
MAX_BYTES = 2 * 2**30
_LARGER = ". Models of masks take larger images as TIFF or OME-Zarr"
_FORMATS = ["PNG", "JPEG", "BMP", "GIF", "PPM", "TIFF", "WEBP", "AVIF", "JPEG2000"]
_IGNORE_WARNINGS = ("ignore", None, Warning, re.compile(r"PIL\.|tifffile|pycocotools"), 0)


class Decoded(NamedTuple):
    pixels: Array
    orientation: int = 1
    """The EXIF orientation that the image was stored in."""
    missing: Array | None = None
    """Height x width: true where the file says that it has no data."""
    channel_axis: int | None = None
    """0 or 2: the axis that was taken for the channels, in a TIFF that does not name its axes."""
    pixel_size: PixelSize | None = None
    is_map: bool = False
    """It is a GeoTIFF, which says where on earth it lies."""


def check_size(source: object, height: int, width: int, channels: int = 1, depth: int = 1) -> None:
    """Refuse a size past the limits, before any memory is set aside for it."""
    size = f"{source}: {width} x {height}"
    if min(height, width, channels) < 1:
        raise DataError(f"{size} is empty")
    if height * width > MAX_PIXELS:
        raise DataError(
            f"{size} is more than the limit of {MAX_PIXELS // 10**6} megapixels{_LARGER}"
        )
    if channels > MAX_CHANNELS:
        raise DataError(
            f"{size} has {channels} channels, more than the limit of {MAX_CHANNELS}. If it is a "
            f"stack, name its axes, such as ZYX, {HOW_TO_STATE}"
        )
    if height * width * channels * depth > MAX_BYTES:
        raise DataError(f"{size} with {channels} channels is more than the limit of 2 GB")


def stack_error(path: object, extent: str) -> DataError:
    return DataError(
        f"{path}: is a stack ({extent}), but one plane was expected. If its pages are channels, "
        f"give the axes CYX; if they are planes, ZYX or TYX. Do so {HOW_TO_STATE}"
    )


def _frames_error(path: object, extent: str) -> DataError:
    return DataError(f"{path}: is a stack ({extent}); save it as TIFF, OME-Zarr or NIfTI")


@contextmanager
def quiet_decoders() -> Iterator[None]:
    """Hide the decoders' own warnings: whatever matters comes back as an error.

    Each call adds and removes its own filters. `warnings.catch_warnings` restores a copy of the
    whole list, and so leaves filters behind when threads overlap.
    """

    def drop(record: logging.LogRecord) -> bool:
        return False

    filters: list[object] = warnings.filters  # type: ignore[assignment]
    logs = [logging.getLogger(name) for name in ("tifffile", "imagecodecs", "PIL.TiffImagePlugin")]
    filters.insert(0, _IGNORE_WARNINGS)
    for log in logs:
        log.addFilter(drop)
    try:
        yield
    finally:
        for log in logs:
            log.removeFilter(drop)
        with suppress(ValueError):  # The host may have reset its filters meanwhile.
            filters.remove(_IGNORE_WARNINGS)


@contextmanager
def decoding(name: object) -> Iterator[None]:
    """Decoders raise errors of every type on damaged files."""
    try:
        with quiet_decoders():
            yield
    except HsbError, MemoryError:
        raise
    except Image.DecompressionBombError:
        limit = min(MAX_PIXELS, 2 * (Image.MAX_IMAGE_PIXELS or MAX_PIXELS))
        raise DataError(
            f"{name}: more than the limit of {limit / 10**6:g} megapixels{_LARGER}"
        ) from None
    except Image.UnidentifiedImageError:
        raise DataError(f"{name}: not an image, or of a kind that hsb does not read") from None
    except Exception as problem:
        cause = getattr(problem, "strerror", None) or problem
        raise DataError(f"{name}: cannot be read as an image: {cause}") from None


def container_of(path: Path) -> str | None:
    """TIFF or HEIF, which have decoders of their own; None for what is left to Pillow."""
    with decoding(path), path.open("rb") as file:
        start = file.read(64)
    if start[:2] in (b"II", b"MM"):
        return "TIFF"
    return "HEIF" if start[4:8] == b"ftyp" and not re.search(b"avi[fs]", start) else None


@contextmanager
def opened(path: Path, content: IO[bytes] | None = None) -> Iterator[Image.Image]:
    """One picture within the limits, from a file or from `content` that the file embeds."""
    with decoding(path), Image.open(content or path, formats=_FORMATS) as picture:
        check_size(path, picture.height, picture.width)
        # A camera's JPEG holds previews as further frames. A TIFF's pages have been checked.
        if picture.format not in ("MPO", "TIFF") and getattr(picture, "is_animated", False):
            raise _frames_error(path, "it has several frames")
        yield picture


def read_heif(path: Path) -> Array:
    """Height x width x channels, upright, without alpha."""
    with decoding(path):
        import pillow_heif

        file = pillow_heif.open_heif(path, convert_hdr_to_8bit=False)
        if len(file) > 1:
            raise _frames_error(path, f"{len(file)} images")
        check_size(path, *file.size[::-1])
        array = np.atleast_3d(np.array(file))
        return array[..., :-1] if file.has_alpha else array


def orientation_of(picture: Image.Image) -> int:
    if picture.format == "TIFF":
        picture.load()  # Pillow turns a TIFF upright itself.
        return 1
    return picture.getexif().get(ExifTags.Base.Orientation, 1)


def upright(array: Array, orientation: int) -> Array:
    """Undo an EXIF orientation."""
    if orientation in (5, 6, 7, 8):
        array = array.swapaxes(0, 1)
    return array[
        :: -1 if orientation in (3, 4, 7, 8) else 1, :: -1 if orientation in (2, 3, 6, 7) else 1
    ]


def is_alpha(plane: Array) -> bool:
    """Writers tag any fourth channel as alpha, a stain too; real alpha is opaque or clear."""
    rows = plane[:: len(plane) // 256 + 1]
    shown, top = rows[rows != 0], rows.max()
    if not shown.size or (plane.dtype != np.uint8 and top not in (1, 255, 65535, 2**32 - 1)):
        return False
    partial = np.count_nonzero(shown != top)
    return bool(partial < 0.2 * rows.size and partial < 0.5 * shown.size)
