"""What the training images looked like, so that another day's can be made like them, or marked."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import NamedTuple, Self

import numpy as np

from hsb_core.arrays import Array
from hsb_core.data.normalisation import Normalisation
from hsb_core.features import appearance
from hsb_core.features.appearance import COLOURS, GRAIN, TEXTURES
from hsb_core.imaging.filters import blur
from hsb_core.imaging.planes import luminance, to_planes
from hsb_core.imaging.shrinking import scaled_shape, shrink_image

OTHER_ZOOMS = (0.5, 2.0)
_EXPOSURE_SLACK = 1.2  # Levels this far outside the training images' are still ordinary.
_STAIN_SLACK = 1.55  # A denser tissue or a darker scene changes a colour image's levels this much.
_MIN_SIDE = 48  # A smaller image has no texture to judge.


class Look(NamedTuple):
    """One training image."""

    levels: Array
    noise: float
    colours: Array
    textures: Array
    """As it is, and then as if things in it looked as large as each of `OTHER_ZOOMS` says."""

    @classmethod
    def of(cls, raw: Array, normalisation: Normalisation, factor: float) -> Self:
        """`factor` brings the image to working size."""
        textures = [texture_at(raw, normalisation.apply, factor / z) for z in (1, *OTHER_ZOOMS)]
        middle = _middle(raw, normalisation.apply, factor)
        colours = appearance.colours(normalisation.apply(appearance.sampled(raw)))
        return cls(appearance.levels(raw), appearance.noise(middle), colours, np.array(textures))


@dataclass(frozen=True, eq=False)
class Spread:
    """Some points, and a distance in which their usual differences count for little."""

    points: Array
    whitening: Array

    def __post_init__(self) -> None:
        if (
            self.points.ndim != 2
            or self.whitening.shape != self.points.shape[1:] * 2
            or not len(self.points)
        ):
            raise ValueError("what it knows of its training images is misshapen")

    @classmethod
    def fit(cls, points: Array, least: float) -> Self:
        """`least` is the deviation that any direction has, however alike the points are."""
        centred = points - points.mean(0)
        variances, axes = np.linalg.eigh(centred.T @ centred / len(points))
        return cls(points, axes / np.sqrt(variances.clip(0) + least**2))

    def from_centre(self, points: Array) -> Array:
        """Squared distances."""
        return np.square((points - self.points.mean(0)) @ self.whitening).sum(-1)

    def from_each(self, point: Array) -> Array:
        return np.square((self.points - point) @ self.whitening).sum(-1)


@dataclass(frozen=True, eq=False)
class Familiarity:
    levels: Array
    """Images x quantiles of brightness, as stored."""
    usual_peaks: tuple[float, float]
    """The range of the highest quantile that leaves an image as it is."""
    noise: float
    """The most pixel noise, at working size."""
    looks: Spread
    """Of colours and texture together."""
    limit: float
    """The squared distance from the nearest `looks` beyond which an image is unfamiliar."""
    grain: Spread
    zoom_margin: float
    """How much better another zoom must fit than none. Training images rarely fit one so well."""

    def __post_init__(self) -> None:
        widths = [each.shape[1:] for each in (self.levels, self.looks.points, self.grain.points)]
        if widths != [(4,), (COLOURS + TEXTURES,), (GRAIN,)] or not len(self.levels):
            raise ValueError("what it knows of its training images is misshapen")

    @classmethod
    def fit(cls, looks: Sequence[Look], present: Array, groups: Array, is_grey: bool) -> Self:
        """`present` is images x classes, and `groups` numbers the sets of near copies."""
        levels, noises, colours, textures = map(np.array, zip(*looks))
        unrelated = len(np.unique(groups))

        # Where brightness tells what an image holds, each kind of image widens the range.
        kinds = [kind for kind in np.hstack([present, ~present]).T if kind.any()]
        peaks = np.array([np.quantile(levels[kind, -1], [0.2, 0.9]) for kind in kinds])

        spread = Spread.fit(np.hstack([colours, textures[:, 0]]), 0.02)
        others = (spread.from_each(own)[groups != at] for own, at in zip(spread.points, groups))
        usual = np.quantile([_nearest(each) for each in others if len(each)] or [0], 0.97)
        # A grey model marks colour images anyway. A few images say little of how much they vary.
        limit = max(usual, 60 if is_grey else 36) * (1 + (30 / unrelated) ** 1.5)

        grain = Spread.fit(textures[:, 0, :GRAIN], 0.04 * np.sqrt(1 + 4 / unrelated))
        fits = grain.from_centre(textures[..., :GRAIN])
        margin = max(np.quantile(fits[:, 0] - fits[:, 1:].min(1), 0.97), 0) + 1
        usual_peaks = float(peaks.min()), float(peaks.max())
        return cls(
            levels, usual_peaks, float(noises.max()), spread, float(limit), grain, float(margin)
        )

    def gain(self, raw: Array) -> float:
        """What to multiply a stored image by, if its levels differ from the training images' as
        another exposure's would. One that only lacks bright objects is left as it is.
        """
        least = 0.03 * self.levels[:, -1].max()  # Levels near black say nothing.
        own, known = appearance.levels(raw), self.levels
        if own[-1] <= 0 or known[:, -1].min() <= 0:
            return 1.0
        with np.errstate(divide="ignore", invalid="ignore"):
            low = np.where(known.min(0) > least / 8, known.min(0) / own.clip(0), 0)
            high = np.maximum(known.max(0), least) / own.clip(0)
        lowest, highest = low.max() / _EXPOSURE_SLACK, high.min() * _EXPOSURE_SLACK
        dimmest, brightest = self.usual_peaks
        is_usual = dimmest / _EXPOSURE_SLACK <= own[-1] <= brightest * _EXPOSURE_SLACK
        if lowest > highest or lowest == np.inf or (is_usual and lowest <= 1 <= highest):
            return 1.0
        # The training image whose levels have the most similar proportions says how bright to go.
        shapes = np.abs(known / known[:, -1:] - own / own[-1]).sum(1)
        nearest = known[np.argsort(shapes)[:5]]
        gain = float(np.clip(np.median(nearest[:, 2:].sum(1)) / own[2:].sum(), lowest, highest))
        return 1.0 if raw.shape[2] == 3 and 1 / _STAIN_SLACK < gain < _STAIN_SLACK else gain

    def misfit(self, texture: Array) -> float:
        return float(self.grain.from_centre(texture[:GRAIN]))

    def denoised(self, image: Array) -> Array:
        """An image at working size, smoothed if it is much noisier than any training image."""
        excess = appearance.noise(image) / (1.3 * self.noise + 0.002)
        if excess <= 1:
            return image
        sigma = min(0.45 + 0.25 * np.log2(excess), 1.2)
        return np.ascontiguousarray(blur(to_planes(image), round(sigma, 2)).transpose(1, 2, 0))

    def strangeness(self, colours: Array, texture: Array) -> str | None:
        """How an image differs from every training image, if it does."""
        own, known = np.hstack([colours, texture]), self.looks.points
        distances = self.looks.from_each(own)
        if _nearest(distances) <= self.limit:
            return None
        gaps = np.square((own - known[distances.argmin()]) / (known.std(0) + 0.03))
        if gaps[:COLOURS].mean() > gaps[COLOURS:].mean():
            return "its colours or shades are unlike those of the training images"
        return "its texture is unlike that of the training images"


def _nearest(distances: Array) -> float:
    return float(np.sort(distances)[:5].mean())


def _middle(raw: Array, convert: Callable[[Array], Array], factor: float) -> Array:
    """The middle of an image, resized by `factor`."""
    reach = round(appearance.TEXTURE_SIDE / factor / 2)
    rows, columns = (slice(max(n // 2 - reach, 0), n // 2 + reach) for n in raw.shape[:2])
    middle = raw[rows, columns]
    return shrink_image(middle, scaled_shape(middle.shape, factor), convert)


def texture_at(raw: Array, convert: Callable[[Array], Array], factor: float) -> Array:
    """The texture that a stored image has once it is resized by `factor`."""
    plane = _middle(raw, lambda band: luminance(convert(band))[..., None], factor)
    return appearance.texture(plane[..., 0])


def has_texture(shape: tuple[int, ...], factor: float) -> bool:
    return min(shape[:2]) * factor >= _MIN_SIDE


def without_tint(raw: Array) -> Array:
    """A grey image that was saved in one colour, as grey. Any other is returned as it is."""
    pixels = appearance.sampled(raw).reshape(-1, raw.shape[2]).astype(np.float32)
    strongest = int(np.nan_to_num(pixels).sum(0).argmax())
    own = pixels[:, strongest]
    tint = own @ pixels / (own @ own + 1e-30)
    # Compression leaves a little of other colours, but a retina is very nearly one orange too.
    is_primary = (np.abs(tint - 0.5) > 0.38).all()
    strays = np.square(pixels - np.outer(own, tint)).sum()
    is_one_colour = strays <= (0.03 if is_primary else 0.001) * (own @ own) + 0.25 * len(own) * (
        raw.dtype == np.uint8
    )
    return raw[..., strongest : strongest + 1] if is_one_colour and tint.min() < 0.9 else raw
