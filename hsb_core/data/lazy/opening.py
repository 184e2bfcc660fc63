"""Opens files and arrays as lazy images."""

import os
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
from PIL import Image

from hsb_core.data.images import ImageSource, decode, name_of
from hsb_core.data.lazy.axes import UNNAMED, meant_for, settled_axes
from hsb_core.data.lazy.image import LazyImage
from hsb_core.data.lazy.sources import PICTURE, TIFF, source_named, source_of, stored_in
from hsb_core.data.lazy.stored import Stored
from hsb_core.data.pixel_size import PixelSize


def open_image(
    image: ImageSource, axes: str | None = None, pixel_size: PixelSize | str | None = None
) -> LazyImage:
    """Open a file or an array of any size. `axes` and `pixel_size` overrule what a file says.

    >>> stack = open_image(np.zeros((5, 30, 40)), "ZYX", "0.5 x 0.5 x 2 um")
    >>> stack.planes, stack.read().shape
    (5, (30, 40, 1))
    """
    if isinstance(image, LazyImage) and not axes:
        found = image
    elif isinstance(image, LazyImage):
        found = _described(image.name, image.stored, axes, image.source)
    elif isinstance(image, str | Path):
        found = _open_file(Path(image), axes)
    elif axes and not isinstance(image, Image.Image):
        array = image if hasattr(image, "shape") else np.asarray(image)
        stored = Stored(array, UNNAMED * len(array.shape))
        found = _described(name_of(image), partial(_same, stored), axes)
    else:
        stored = Stored(decode(image).pixels, "YXC")
        found = _described(name_of(image), partial(_same, stored), None)
    stated = PixelSize.parse(pixel_size)
    return replace(found, pixel_size=stated.completed_by(found.pixel_size)) if stated else found


def stored_layout(image: Any) -> tuple[str, tuple[int, ...]]:
    """Of a path or an array: the axes as it names them, and the shape."""
    if not isinstance(image, Path):
        return UNNAMED * len(image.shape), tuple(image.shape)
    stored = stored_in(source_of(image), _whole(image))
    return stored.axes, tuple(stored.array.shape)


def is_streamed(image: LazyImage) -> bool:
    """Whether it is done piece by piece, and its results are written in its own format."""
    has_own_format = image.source is not None and image.source.name not in (PICTURE, TIFF)
    return image.is_stack or image.is_large or has_own_format


def _whole(path: Path) -> Path:
    return Path(os.path.abspath(path))  # noqa: PTH100  (links keep their names)


def _same(stored: Stored) -> Stored:
    return stored


def _open_file(path: Path, axes: str | None) -> LazyImage:
    source, whole = source_of(path), _whole(path)
    if source.name == PICTURE:
        axes = None  # Its format leaves no doubt, and the axes are meant for the stacks beside it.
    axes = axes and meant_for(stored_in(source, whole).axes, axes)
    found = _described(str(path), partial(stored_in, source, whole), axes, source)
    if source.name == TIFF and not (axes or found.is_stack or found.is_large):
        picture = source_named(PICTURE)  # It knows every colour model and orientation.
        return _described(str(path), partial(stored_in, picture, whole), None, picture)
    return found


def _described(name: str, opener: Any, axes: str | None, source: Any = None) -> LazyImage:
    stored: Stored = opener()
    shape = tuple(map(int, stored.array.shape))
    settled = settled_axes(name, shape, stored.axes, axes)
    return LazyImage(
        name,
        opener,
        settled,
        shape,
        np.dtype(stored.array.dtype).newbyteorder("="),
        stored.pixel_size,
        stored.frame_seconds,
        stored.has_alpha and "C" in settled,
        source,
    )
