"""What the training images looked like, so that another day's can be made like them, or marked."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import NamedTuple, Self

import numpy as np

from hsb_core.arrays import Array
from hsb_core.data.normalisation import Normalisation
from hsb_core.features import appearance
from hsb_core.imaging.filters import blur
from hsb_core.imaging.planes import luminance, to_planes
from hsb_core.imaging.shrinking import shrink_image
from hsb_core.regions.scale import scaled_shape

OTHER_ZOOMS = (0.5, 2.0)
_EXPOSURE_SLACK = 1.2  # Levels this far outside the training images' are still ordinary.
_MIN_SIDE = 48  # A smaller image has no texture to judge.
_TINT_TOLERANCE = 0.02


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
    colours: Spread
    grain: Spread
    """Of texture less its mean, which tells the size of things whatever their contrast."""
    zoom_margin: float
    """How much better another zoom must fit than none. Training images rarely fit one so well."""
    limit: float
    """The squared distance from the nearest training image beyond which an image is unfamiliar."""

    def __post_init__(self) -> None:
        widths = (each.shape[1:] for each in (self.levels, self.colours.points, self.grain.points))
        if (
            [*widths] != [(4,), (7,), (16,)]
            or len(self.colours.points) != len(self.grain.points)
            or not len(self.levels)
        ):
            raise ValueError("what it knows of its training images is misshapen")

    @classmethod
    def fit(cls, looks: Sequence[Look], present: Array, groups: Array) -> Self:
        """`present` is images x classes, and `groups` numbers the sets of near copies."""
        levels, noises, colours, textures = map(np.array, zip(*looks))
        grains = _grain(textures)
        # A handful of images says little about how much they can vary.
        leeway = np.sqrt(1 + 4 / len(np.unique(groups)))
        colour = Spread.fit(colours, 0.05 * leeway)
        grain = Spread.fit(grains[:, 0], 0.04 * leeway)
        fits = grain.from_centre(grains)
        margin = max(np.quantile(fits[:, 0] - fits[:, 1:].min(1), 0.97), 0) + 1
        nearest = [
            (colour.from_each(own) + grain.from_each(texture))[groups != group].min(initial=np.inf)
            for own, texture, group in zip(colours, grains[:, 0], groups)
        ]
        usual = np.quantile([each for each in nearest if each < np.inf] or [0], 0.97)
        # Where brightness tells what an image holds, each kind of image widens the range.
        kinds = [kind for kind in np.hstack([present, ~present]).T if kind.any()]
        ranges = np.array([np.quantile(levels[kind, -1], [0.2, 0.9]) for kind in kinds])
        return cls(
            levels,
            (float(ranges.min()), float(ranges.max())),
            float(noises.max()),
            colour,
            grain,
            float(margin),
            float(max(1.5 * usual, 40)),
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
        return float(np.clip(np.median(nearest[:, 2:].sum(1)) / own[2:].sum(), lowest, highest))

    def misfit(self, texture: Array) -> float:
        return float(self.grain.from_centre(_grain(texture)))

    def denoised(self, image: Array) -> Array:
        """An image at working size, smoothed if it is much noisier than any training image."""
        excess = appearance.noise(image) / (1.3 * self.noise + 0.002)
        if excess <= 1:
            return image
        sigma = min(0.45 + 0.25 * np.log2(excess), 1.2)
        return np.ascontiguousarray(blur(to_planes(image), round(sigma, 2)).transpose(1, 2, 0))

    def strangeness(self, colours: Array, texture: Array | None) -> str | None:
        """How an image differs from every training image, if it does."""
        by_colour = self.colours.from_each(colours)
        by_texture = 0 * by_colour if texture is None else self.grain.from_each(_grain(texture))
        nearest = (by_colour + by_texture).argmin()
        print(
            "RATIO", (by_colour + by_texture)[nearest], by_colour[nearest], self.limit
        ) if DEBUG else None  # DEBUG
        if by_colour[nearest] + by_texture[nearest] <= self.limit:
            return None
        if by_colour[nearest] > by_texture[nearest]:
            return "its colours or shades are unlike those of the training images"
        return "its texture is unlike that of the training images"


DEBUG = False  # DEBUG


def _grain(textures: Array) -> Array:
    return textures - textures.mean(-1, keepdims=True)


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
    # Compression leaves a little of other colours.
    is_one_colour = np.square(pixels - np.outer(own, tint)).sum() <= _TINT_TOLERANCE * (own @ own)
    return raw[..., strongest : strongest + 1] if is_one_colour and tint.min() < 0.9 else raw
