"""Changed copies of training images, in the ways that the data allow."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Self

import numpy as np

from hsb_core.arrays import Array
from hsb_core.data.survey import Survey
from hsb_core.imaging.components import connected_areas
from hsb_core.imaging.distances import nearest
from hsb_core.imaging.filters import blur
from hsb_core.imaging.shrinking import shrink_image, shrink_labels
from hsb_core.objects.areas import typical_area
from hsb_core.recipes.regions import RegionRecipe
from hsb_core.regions.label_images import Given

_MOST_COPIED_PIXELS = 8_000_000
_CHEAP_PIXELS = 1_000_000
_THINNED_PIXELS = 1_000_000
_LEAST_CLEARING, _WIDEST_CLEARING = 6, 128
_MOST_KEPT = 0.2
_HALO = 8
_MANY_CLASSES = 64
_MOST_SHIFT = 0.4
_MOST_ZOOM = 1.4
_MOST_NOISE = 7 / 255


@dataclass(frozen=True)
class Piece:
    """An image at working size, and the maps that must be cut and turned with it."""

    image: Array
    labels: Array
    given: Given
    groups: Array | None = None
    """Each pixel's group, for an image whose parts are held out separately."""
    identities: Array | None = None
    place: tuple[slice, slice] = (slice(None), slice(None))
    """Where it was cut from its image."""
    cuts: tuple[bool, ...] = ()
    """Whether its image goes on above it, to the right, below and to the left."""

    def moved(self, move: Callable[[Array], Array], image: Array | None = None) -> Piece:
        """With each map moved, and the image too unless a new one is given."""
        given = {part: move(segments) for part, segments in self.given.items()}
        groups, identities = (
            None if each is None else move(each) for each in (self.groups, self.identities)
        )
        image = move(self.image) if image is None else image
        return Piece(image.copy(), move(self.labels).copy(), given, groups, identities)

    def __getitem__(self, place: tuple[slice, slice]) -> Piece:
        return self.moved(lambda array: array[place])

    def resized(self, shape: tuple[int, int], image: Array) -> Piece:
        return self.moved(lambda array: shrink_labels(array, shape), image)


@dataclass(frozen=True)
class Augmentation:
    kinds: frozenset[str]
    copies: float
    """Of each image or tile, on average."""
    thinned: float
    """The chance of one more copy from which most objects are removed."""
    brightness: float
    """How much the log of a copy's brightness varies."""
    tint: float
    """The same, for each channel on its own."""

    @classmethod
    def allowed(
        cls,
        recipe: RegionRecipe,
        found: Survey,
        groups: int,
        pixels: float,
        is_photo: bool,
        has_background: bool,
    ) -> Self:
        """Without changes that would mislead. Colours vary only as a class's own do."""
        across, down = found.is_one_sided(axis=1), found.is_one_sided(axis=0)
        barred = {"mirror"} if across else set[str]()
        barred |= {"turn"} if across or down or is_photo else set()
        barred |= {"rescale"} if is_photo else set()  # A photographer frames the subject.
        barred |= {"sparse"} if is_photo or not has_background else set()
        # Moving things costs accuracy, and is needed only if they always lie in the same place.
        barred |= set() if found.is_in_one_place() else {"shift"}
        # Very many classes differ only finely, and changed copies would blur that.
        barred |= {*recipe.augment} if found.pixels.shape[1] > _MANY_CLASSES else set()
        spreads = np.minimum(_colour_spreads(found.colours), [0.25, 0.08])
        kinds = frozenset(recipe.augment) - barred
        copies = max(min(1, _MOST_COPIED_PIXELS / pixels), min(3, _CHEAP_PIXELS // pixels))
        if groups >= recipe.augment_below:
            kinds = frozenset()
        thinned = min(1, _THINNED_PIXELS / pixels) if "sparse" in kinds else 0
        return cls(kinds, copies if kinds - {"sparse"} else 0, thinned, *spreads.tolist())

    def copies_of(self, piece: Piece, random: np.random.Generator) -> list[Piece]:
        count = int(self.copies + random.random())
        copies = [self._copy(piece, number % 2 == 0, random) for number in range(count)]
        if self.thinned and random.random() < self.thinned and (thin := _thinned(piece, random)):
            copies.append(replace(thin, image=self._recoloured(thin.image, random)))
        return copies

    def _copy(self, piece: Piece, may_mirror: bool, random: np.random.Generator) -> Piece:
        kinds, piece = self.kinds, replace(piece, identities=None)  # Separators do without copies.
        if "crop" in kinds:
            piece = piece[_window(piece.labels.shape, random.uniform(0.7, 1, 2), random)]
        if "shift" in kinds:
            steps = (random.uniform(-_MOST_SHIFT, _MOST_SHIFT, 2) * piece.labels.shape).astype(int)
            piece = piece.moved(partial(_shifted, steps=steps))
        if "mirror" in kinds and may_mirror:
            piece = piece[:, ::-1]
        if "turn" in kinds:
            turns = int(random.integers(4))
            piece = piece.moved(lambda array: np.rot90(array, turns))
        if "rescale" in kinds:
            zoom = _MOST_ZOOM ** random.uniform(-1, 1)
            piece = piece[_window(piece.labels.shape, [min(1, 1 / zoom)] * 2, random)]
            height, width = (max(1, round(zoom * size)) for size in piece.labels.shape)
            piece = piece.resized((height, width), shrink_image(piece.image, (height, width)))
        return replace(piece, image=self._recoloured(piece.image, random))

    def _recoloured(self, image: Array, random: np.random.Generator) -> Array:
        logs = np.zeros(image.shape[2])
        if "dim" in self.kinds:
            logs += random.normal(0, self.brightness)
        if "restain" in self.kinds:
            logs += random.normal(0, self.tint, len(logs))
        image = image * np.exp(logs, dtype=np.float32)
        if "noise" in self.kinds and (level := random.uniform(-_MOST_NOISE, _MOST_NOISE)) > 0:
            image += np.float32(level) * random.standard_normal(image.shape, np.float32)
        return image.clip(0, 1, out=image)


def _colour_spreads(colours: Array) -> tuple[float, float]:
    """How the logs of a class's brightness and tint vary, for images x classes x channels."""
    logs = np.ma.log(np.ma.masked_invalid(colours) + 1e-3)
    changes = logs - logs.mean(0)
    brightness = changes.mean(2, keepdims=True)
    return float(np.ma.filled(brightness.std(), 0)), float(
        np.ma.filled((changes - brightness).std(), 0)
    )


def _thinned(piece: Piece, random: np.random.Generator) -> Piece | None:
    """A few of its objects, on its widest clearing. Crowded images never show a bare field."""
    areas = connected_areas(piece.labels != 0)
    sizes = np.bincount(areas.ravel())[1:]
    if 4 * typical_area(sizes) >= sizes.sum():  # A network, such as vessels, is no crowd.
        return None
    distances, owners = nearest(areas, _WIDEST_CLEARING)
    if (reach := int(0.6 * distances.max())) < _LEAST_CLEARING:
        return None
    middle, places = np.unravel_index(distances.argmax(), areas.shape), []
    for at, size in zip(middle, areas.shape):
        own = np.arange(size)[max(at - reach, 0) : at + reach]
        places.append(np.pad(own, (0, size - len(own)), "symmetric"))
    is_kept = random.random(areas.max() + 1) < random.uniform(0, _MOST_KEPT)
    opacity = blur(is_kept[owners] & (distances < _HALO), 2.0)
    opacity = np.where(areas > 0, is_kept[areas], opacity)[..., None]
    image = opacity * piece.image + (1 - opacity) * piece.image[np.ix_(*places)]
    return Piece(image, piece.labels * is_kept[areas], piece.given, piece.groups)


def _shifted(array: Array, steps: Array) -> Array:
    """What leaves at one side is lost, and the other side is continued by its mirror image."""
    for axis, step in enumerate(steps):
        places = np.pad(np.arange(array.shape[axis]), abs(step), "symmetric")
        array = array.take(places[abs(step) + step :][: array.shape[axis]], axis)
    return array


def _window(
    shape: tuple[int, ...], shares: Sequence[float] | Array, random: np.random.Generator
) -> tuple[slice, slice]:
    sizes = np.ceil(np.multiply(shape, shares)).astype(int)
    top, left = random.integers(shape - sizes + 1).tolist()
    return slice(top, top + sizes[0]), slice(left, left + sizes[1])
