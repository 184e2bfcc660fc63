"""Makes a new image like the training images: in its channels, its exposure and its scale."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from functools import cache, partial

import numpy as np

from hsb_core.arrays import Array
from hsb_core.data.normalisation import Normalisation
from hsb_core.errors import DataError, HsbError
from hsb_core.features import appearance
from hsb_core.outputs.findings import Row
from hsb_core.regions.familiarity import (
    OTHER_ZOOMS,
    Familiarity,
    has_texture,
    texture_at,
    without_tint,
)
from hsb_core.regions.scale import Scale

_WORST_MISFIT = 80
_ZOOMS = (1 / 16, 256)
_MAX_ENLARGED_PIXELS = 640_000_000
_AGAINST_THE_FRAME = 20  # The evidence that makes a large photo a mosaic of small ones.


@dataclass(frozen=True)
class Adjustments:
    """What was done to an image before it was classified."""

    zoom: float = 1.0
    """How many times as large things were taken to look as in training."""
    exposure: float = 1.0
    """How many times as bright it was taken to be."""
    tiled: bool = False
    unfamiliar: str | None = None
    """How it still differs from every training image, if it does."""

    @property
    def caution(self) -> str | None:
        return self.unfamiliar and f"is unfamiliar, so check its results: {self.unfamiliar}"

    def columns(self) -> Row:
        """As images.csv has them."""
        return {
            "unfamiliar": self.unfamiliar is not None,
            "reason": self.unfamiliar or "",
            "zoom": round(self.zoom, 3),
            "exposure": round(self.exposure, 3),
            "tiled": self.tiled,
        }


@dataclass(frozen=True, eq=False)
class Adapted:
    raw: Array
    convert: Callable[[Array], Array]
    """From some of `raw`'s pixels to normalised ones."""
    factor: float
    """What brings it to working size."""
    adjustments: Adjustments


def adapt(
    raw: Array, name: str, normalisation: Normalisation, scale: Scale, how: Adjustments
) -> Adapted:
    """`how` was judged from this image, or from a larger one that it is a part of."""
    factor = scale.reduction / how.zoom
    if math.prod(raw.shape[:2]) * factor**2 > _MAX_ENLARGED_PIXELS:
        raise DataError(f"{name}: at a zoom of {how.zoom:g} it is past the limit of 640 megapixels")
    convert = partial(normalisation.apply, gain=1 / how.exposure)
    return Adapted(_untinted(raw, normalisation), convert, factor, how)


def judge(
    raw: Array,
    normalisation: Normalisation,
    scale: Scale,
    known: Familiarity | None,
    mode: str | None,
    zoom: float | None,
    exposure: float | None = None,
) -> Adjustments:
    """`mode` and `zoom` are what the user says of its scale. Released models have no `known`.

    An `exposure` is given where that is not to be judged from this image alone.
    """
    _check_options(mode, zoom)
    raw, shape = _untinted(raw, normalisation), raw.shape[:2]
    exposure = exposure or (1 / known.gain(raw) if known else 1.0)
    convert = partial(normalisation.apply, gain=1 / exposure)

    @cache
    def texture(zoom: float) -> Array:
        return texture_at(raw, convert, scale.reduction / zoom)

    if zoom is None:
        zoom = (
            1.0 if (scale.native if mode is None else mode == "native") else scale.frame_zoom(shape)
        )
        if known and mode is None and scale.judges:
            zoom = _likeliest_zoom(shape, scale, known, texture, zoom)
    factor = scale.reduction / zoom
    unfamiliar = None
    if known and (normalisation.channels, raw.shape[2]) == (1, 3) and _is_coloured(raw):
        unfamiliar = "it is in colour, and the training images were grey"
    elif known and has_texture(shape, factor):
        colours = appearance.colours(convert(appearance.sampled(raw)))
        unfamiliar = known.strangeness(colours, texture(zoom))
    return Adjustments(zoom, exposure, scale.is_oversized(shape, factor), unfamiliar)


def _untinted(raw: Array, normalisation: Normalisation) -> Array:
    return without_tint(raw) if (normalisation.channels, raw.shape[2]) == (1, 3) else raw


def _check_options(mode: str | None, zoom: float | None) -> None:
    if mode not in (None, "photo", "native"):
        raise HsbError(f"the scale is 'photo' or 'native', not '{mode}'")
    if zoom is not None and (mode or not _ZOOMS[0] <= zoom <= _ZOOMS[1]):
        raise HsbError("give either a scale, or a zoom from 0.0625 to 256")


def _is_coloured(raw: Array) -> bool:
    pixels = appearance.sampled(raw).astype(np.float32)
    return bool(np.ptp(pixels, axis=2).mean() > 0.08 * pixels.mean())


def _likeliest_zoom(
    shape: tuple[int, ...],
    scale: Scale,
    known: Familiarity,
    texture: Callable[[float], Array],
    usual: float,
) -> float:
    """The zoom at which the image's texture is most like the training images', if clearly so."""
    framed = scale.frame_zoom(shape)
    if not scale.native:
        margins = {1.0: _AGAINST_THE_FRAME + known.zoom_margin} if framed > 1 else {}
    else:
        # The same picture at another size is likelier than another lens on the same camera.
        margins = dict.fromkeys(OTHER_ZOOMS, 2 * known.zoom_margin + 6) | {
            framed: known.zoom_margin
        }
    if not (margins and has_texture(shape, scale.reduction / usual)):
        return usual
    best, least = usual, known.misfit(texture(usual))
    for zoom, margin in margins.items():
        if zoom != usual and margin < least and has_texture(shape, scale.reduction / zoom):
            misfit = known.misfit(texture(zoom))
            # An image that fits at no zoom is unfamiliar, and says nothing about its scale.
            if misfit + margin < least and misfit < _WORST_MISFIT:
                best, least = zoom, misfit + margin
    return best
