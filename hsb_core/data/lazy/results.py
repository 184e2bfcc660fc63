"""Results that lie over an image: with its axes, its spacing and its place, and in its format."""

from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

from hsb_core.arrays import Array
from hsb_core.data.images import image_suffix
from hsb_core.data.lazy.axes import ORDER
from hsb_core.data.lazy.image import LazyImage
from hsb_core.data.lazy.sources import TIFF, source_named, stored_in
from hsb_core.data.lazy.stored import LazyArray, Stored
from hsb_core.data.pixel_size import PixelSize
from hsb_core.plugins.parts import Part


def type_for_numbers(highest: int) -> type[np.unsignedinteger[Any]]:
    """For a map of objects. More programs open 16 bits than 32."""
    return np.uint16 if highest < 2**16 else np.uint32


def result_like(image: LazyImage, values: Any, palette: Array | None = None) -> LazyImage:
    """`values` is frames x planes x height x width x channels, and may itself be lazy."""
    axes = image.axes + "C"
    shape = tuple(values.shape[ORDER.index(axis)] for axis in axes)
    array = LazyArray(shape, values.dtype, partial(_in_order, values, axes))
    own = image.stored()
    stored = Stored(array, axes, own.pixel_size, header=own.header)
    return replace(
        image,
        stored=lambda: stored,
        stored_axes=axes,
        stored_shape=shape,
        dtype=np.dtype(values.dtype),
        has_alpha=False,
        is_result=True,
        palette=palette,
    )


def result_for_tiff(
    path: Path, values: Array, size: PixelSize | None, palette: Array | None
) -> LazyImage:
    """For an ordinary TIFF, from height x width values, or height x width x channels."""
    source, values = source_named(TIFF), np.atleast_3d(values)
    opener = partial(stored_in, source, path)
    image = LazyImage(str(path), opener, "YX", values.shape[:2], values.dtype, size, source=source)
    return result_like(image, values[None, None], palette)


def _in_order(values: Any, axes: str, index: tuple[slice, ...]) -> Array:
    wanted = dict(zip(axes, index))
    block = np.asarray(values[tuple(wanted.get(axis, 0) for axis in ORDER)])
    kept = [axis for axis in ORDER if axis in axes]
    return block.transpose([*map(kept.index, axes)])


def whole(result: LazyImage) -> Array:
    """With its own axes, and then the channels."""
    return result.stored().array[(slice(None),) * len(result.stored_shape)]


def _writer(image: LazyImage) -> Part:
    return image.source if image.source and image.source.has("write") else source_named(TIFF)


def result_suffix(image: LazyImage) -> str:
    own = image_suffix(Path(image.name))
    return own.lower() if own and _writer(image).name != TIFF else ".tif"


def save(result: LazyImage, path: Path) -> None:
    """The path must end in `result_suffix`."""
    _writer(result).write("write", path, result)
