"""Tells stacks from ordinary images. What a file leaves open, its mask or the model settles."""

import logging
import math
from pathlib import Path
from typing import Any

from hsb_core.data.decoding import MAX_CHANNELS, MAX_PIXELS
from hsb_core.data.images import ImageSource, name_of
from hsb_core.data.lazy.axes import UNNAMED, meant_for, unclear_axes
from hsb_core.data.lazy.image import LazyImage
from hsb_core.data.lazy.opening import is_streamed, open_image, stored_layout
from hsb_core.data.lazy.painted import open_mask
from hsb_core.data.lazy.sources import PICTURE, TIFF, source_of
from hsb_core.errors import DataError

_PAGES = f"{UNNAMED}YX"
_NARROW = 4  # No plane is this narrow, so a last axis this short holds channels.
_log = logging.getLogger("hsb")


def as_stack(image: ImageSource, mask: Any, axes: str | None) -> LazyImage | None:
    """None for an ordinary image. `mask` is a path, an array or None."""
    if isinstance(image, LazyImage):
        return open_image(image, axes)
    if not isinstance(image, str | Path):
        shape: tuple[int, ...] = getattr(image, "shape", ())
        labelled: tuple[int, ...] = getattr(mask, "shape", ())
        if not axes and len(labelled) == 3 and labelled[2] > _NARROW and shape[:3] == labelled:
            axes = "ZYXC"[: len(shape)]
        return open_image(image, axes) if axes else None
    try:
        if source_of(path := Path(image)).name == PICTURE:
            return None
        own, shape = stored_layout(path)
    except DataError:
        return None  # A bad file is reported when it is read.
    if axes := meant_for(own, axes):
        return open_image(path, axes)
    if own == _PAGES and min(shape[::2]) <= MAX_CHANNELS:
        painted = None if mask is None else open_mask(mask)
        if not (painted and painted.is_stack):
            return _with_channels(path, shape, "CYX" if shape[0] <= shape[2] else "YXC")
    return _if_streamed(path, own, shape)


def stack_for_model(
    image: ImageSource, axes: str | None, channels: int, usual: str | None
) -> LazyImage | None:
    """None for an ordinary image. The model has `channels`, and its stacks had the `usual` axes."""
    if isinstance(image, LazyImage):
        return open_image(image, axes)
    if not isinstance(image, str | Path):
        return _array_for_model(image, axes, usual)
    if source_of(path := Path(image)).name == PICTURE:
        return None
    own, shape = stored_layout(path)
    if axes := meant_for(own, axes):
        return open_image(path, axes)
    if own == "CYX" and channels == 1 and shape[0] == 3:
        _log.warning(
            "%s says that it has 3 channels, so it gets one mask. If they are planes, add "
            "`--axes ZYX`.",
            path,
        )
    if all(axis != UNNAMED or size == 1 for axis, size in zip(own, shape)):
        return _if_streamed(path, own, shape)
    if own == _PAGES and (shape[2] == channels or shape[2] <= min(_NARROW, shape[0] - 1)):
        return _with_channels(path, shape, "YXC")
    if own == _PAGES and shape[0] == channels:
        return _with_channels(path, shape, "CYX")
    if usual and len(usual) == len(own) and all(a in (UNNAMED, b) for a, b in zip(own, usual)):
        return open_image(path, usual)
    opened = open_image(path)
    _log.info(
        "%s does not name its axes, so it is read as a Z stack. If it is a time series, say so "
        "with `--axes %s`.",
        *(path.name, opened.axes.replace("Z", "T")),
    )
    return opened


def _array_for_model(image: Any, axes: str | None, usual: str | None) -> LazyImage | None:
    if axes:
        return open_image(image, axes)
    shape: tuple[int, ...] = getattr(image, "shape", ())
    if not usual or len(shape) < 3 or (len(shape) == 3 and (shape[2] <= _NARROW or "C" in usual)):
        return None
    if len(usual) != len(shape) > 3:
        raise unclear_axes(name_of(image), shape, "TZCYX"[-len(shape) :])
    return open_image(image, usual if len(usual) == len(shape) else "ZYX")


def _with_channels(path: Path, shape: tuple[int, ...], axes: str) -> LazyImage | None:
    """The reader of ordinary TIFFs judges for itself which end holds the channels."""
    is_ordinary = source_of(path).name == TIFF and math.prod(sorted(shape)[1:]) <= MAX_PIXELS
    return None if is_ordinary else open_image(path, axes)


def _if_streamed(path: Path, own: str, shape: tuple[int, ...]) -> LazyImage | None:
    is_flat = all(axis in "YXC" or size == 1 for axis, size in zip(own, shape))
    if is_flat and math.prod(shape) <= MAX_PIXELS and source_of(path).name == TIFF:
        return None
    opened = open_image(path)
    return opened if is_streamed(opened) else None
