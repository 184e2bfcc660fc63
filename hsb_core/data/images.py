"""Image files to upright arrays, at their own bit depth."""

import math
import os
import re
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import numpy as np
from PIL import ExifTags, Image

from hsb_core.arrays import Array
from hsb_core.errors import DataError, HsbError

ImageSource = str | Path | Array | Image.Image
TIFF_SUFFIXES = {".tif", ".tiff"}
SUFFIXES = {
    ".bmp",
    ".gif",
    ".jfif",
    ".jpeg",
    ".jpg",
    ".pgm",
    ".png",
    ".ppm",
    ".webp",
} | TIFF_SUFFIXES
UNNAMED = "the image"
MAX_PIXELS = 160_000_000
MAX_CHANNELS = 64
MAX_BYTES = 2 * 2**30
_FORMATS = ["PNG", "JPEG", "BMP", "GIF", "PPM", "TIFF", "WEBP"]

# Pillow warns of any image that is as large as a slide scan; check_size refuses those too large.
Image.MAX_IMAGE_PIXELS = max(Image.MAX_IMAGE_PIXELS or 0, MAX_PIXELS)


def files_in(folder: Path, suffixes: set[str] = SUFFIXES) -> list[Path]:
    """Files in a folder and below it, without the hidden ones that operating systems leave."""
    found, seen = [], set()
    for root, folders, names in os.walk(folder, followlinks=True):
        seen.add(os.path.realpath(root))
        folders[:] = [
            name
            for name in folders
            if not name.startswith((".", "__MACOSX"))
            and os.path.realpath(Path(root, name)) not in seen
        ]
        paths = (Path(root, name) for name in names if not name.startswith("."))
        found += [path for path in paths if path.suffix.lower() in suffixes]
    return sorted(found)


def check_size(source: object, height: int, width: int, channels: int = 1, depth: int = 1) -> None:
    size = f"{source}: {width} x {height}"
    if min(height, width, channels) < 1:
        raise DataError(f"{size} is empty")
    if height * width > MAX_PIXELS:
        raise DataError(f"{size} is more than the limit of {MAX_PIXELS // 10**6} megapixels")
    if channels > MAX_CHANNELS:
        raise DataError(f"{size} has {channels} channels, more than the limit of {MAX_CHANNELS}")
    if height * width * channels * depth > MAX_BYTES:
        raise DataError(f"{size} with {channels} channels is more than the limit of 2 GB")


@contextmanager
def decoding(path: Path) -> Iterator[None]:
    """Decoders raise errors of every type on damaged files."""
    try:
        yield
    except HsbError, MemoryError:
        raise
    except Image.DecompressionBombError:
        raise DataError(
            f"{path}: more than the limit of {MAX_PIXELS // 10**6} megapixels"
        ) from None
    except Image.UnidentifiedImageError:
        raise DataError(f"{path}: not an image, or of a kind that hsb does not read") from None
    except Exception as problem:
        cause = getattr(problem, "strerror", None) or problem
        raise DataError(f"{path}: cannot be read as an image: {cause}") from None


@contextmanager
def opened(path: Path) -> Iterator[Image.Image]:
    with decoding(path), Image.open(path, formats=_FORMATS) as picture:
        check_size(path, picture.height, picture.width)
        yield picture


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


def read_image(source: ImageSource) -> Array:
    """Height x width x channels, upright, without alpha."""
    return read_oriented(source)[0]


def read_oriented(source: ImageSource) -> tuple[Array, int]:
    """The upright image, and the EXIF orientation that it was stored in."""
    if isinstance(source, Image.Image):
        array, orientation = _pixels_of(source), orientation_of(source)
    elif not isinstance(source, str | Path):
        array, orientation = np.asarray(source), 1
        if array.dtype == np.uint8 and array.shape[2:] in ((2,), (4,)) and array.size:
            array = array[..., :-1] if _is_alpha(array[..., -1]) else array
    elif scientific := read_scientific_tiff(Path(source)):
        array, orientation = scientific
    else:
        with opened(Path(source)) as picture:
            deep = _deep_png(Path(source), picture)
            array = _pixels_of(picture) if deep is None else deep
            orientation = orientation_of(picture)
    name = name_of(source)
    if array.ndim not in (2, 3) or array.dtype.kind not in "biuf":
        raise DataError(
            f"{name}: expected numbers, height x width (x channels), not {array.dtype} "
            f"{array.shape}"
        )
    array = np.atleast_3d(array)
    check_size(name, *array.shape)
    if array.dtype.kind == "b":
        array = array.astype(np.uint8) * np.uint8(255)
    return upright(
        array.astype(array.dtype.newbyteorder("="), copy=False), orientation
    ), orientation


def name_of(source: ImageSource) -> str:
    return str(source) if isinstance(source, str | Path) else UNNAMED


def _pixels_of(picture: Image.Image) -> Array:
    if picture.mode.startswith(("I", "F")):
        return np.asarray(picture)
    wanted = "L" if picture.mode in ("1", "L", "LA") else "RGB"
    if picture.mode == "P":
        picture = picture.convert("RGBA")
    return np.asarray(picture if picture.mode == wanted else picture.convert(wanted))


def _deep_png(path: Path, picture: Image.Image) -> Array | None:
    """A 16-bit PNG with several channels, of which Pillow would keep only the high bytes."""
    if picture.format != "PNG" or not re.match("(RGB|RGBA|LA);16", str(picture.tile[0].args)):  # type: ignore[attr-defined]
        return None
    import imagecodecs

    array = imagecodecs.png_decode(path.read_bytes())
    return array[..., : 3 if array.shape[2] > 2 else 1]


def read_scientific_tiff(path: Path, as_mask: bool = False) -> tuple[Array, int] | None:
    """None for other files, and for TIFFs in colour models that Pillow converts."""
    with decoding(path), path.open("rb") as file:
        if file.read(2) not in (b"II", b"MM"):
            return None
    import tifffile

    with decoding(path), tifffile.TiffFile(path) as tiff:
        series = tiff.series[0]
        page = series.keyframe
        # A mask's values are what is stored, even where a viewer would show them inverted.
        if tifffile.PHOTOMETRIC(page.photometric).name not in (
            "MINISBLACK",
            "RGB",
            as_mask and "MINISWHITE",
        ):
            return None
        # With no names for its axes, an array that was saved as it is has its channels last.
        names = "YXC" if series.axes == "QYX" and series.shape[2] < series.shape[0] else series.axes
        sizes = [
            (axis, size) for axis, size in zip(names, series.shape) if size > 1 and axis not in "YX"
        ]
        height, width = (series.shape[names.index(axis)] for axis in "YX")
        if len(sizes) > 1 or any(axis in "ZT" for axis, _ in sizes):
            raise DataError(
                f"{path}: is a stack ({series.axes} {series.shape}); save each plane as its "
                "own file"
            )
        check_size(path, height, width, math.prod(size for _, size in sizes), series.dtype.itemsize)
        axes = [names.index("Y"), names.index("X")]
        array = np.moveaxis(series.asarray(), axes, [0, 1]).reshape(height, width, -1)
        if (
            page.extrasamples
            and page.extrasamples[-1]
            and not as_mask
            and _is_alpha(array[..., -1])
        ):
            array = array[..., :-1]
        return array, int(page.tags.valueof("Orientation", 1))


def _is_alpha(plane: Array) -> bool:
    """Writers tag any fourth channel as alpha, an infrared one too; real alpha is mostly flat."""
    sample = plane[:: len(plane) // 256 + 1]
    if plane.dtype == np.uint8:
        return bool(np.isin(sample, (0, sample.max())).mean() > 0.8)
    return bool((sample == (np.iinfo(plane.dtype).max if plane.dtype.kind in "iu" else 1)).all())
