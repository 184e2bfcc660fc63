"""Labelled images become training examples: sized, augmented, described and dealt into groups."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from typing import NamedTuple, Self

import numpy as np

from hsb_core.arrays import Array
from hsb_core.data import IGNORE, Sample
from hsb_core.data.normalisation import Normalisation, fit_normalisation
from hsb_core.data.survey import Survey
from hsb_core.features.cache import FeatureCache, States
from hsb_core.features.scene import Scene, describe_scene
from hsb_core.imaging.levels import Levels
from hsb_core.imaging.shrinking import scaled_shape, shrink_image
from hsb_core.learning.crossfit import NEVER_HELD_OUT
from hsb_core.recipes.regions import RegionRecipe
from hsb_core.regions.augmentation import Augmentation, Piece
from hsb_core.regions.label_images import given_segments
from hsb_core.regions.scale import Scale, training_tiles

_FEW_IMAGES = 4
_FEW_SEGMENTS = 6
_MAX_TILES = 32
_CELLS = 8


@dataclass(frozen=True, eq=False)
class Example:
    scene: Scene
    """Without stages, its only segment is the whole image."""
    labels: Array
    counts: Array
    """Segments x classes: labelled pixels."""
    groups: Array
    """For each segment, a number; a classifier with F folds holds it out of fold `group % F`."""
    pixel_groups: Array | int
    identities: Array | None
    origin: tuple[int, tuple[slice, slice]] | None
    """Its sample's position, and its place in that at working size. A changed copy has none."""
    cuts: tuple[bool, ...]

    @property
    def image(self) -> Array:
        return self.scene.image

    @property
    def flat_groups(self) -> Array:
        """Each pixel's group."""
        return np.broadcast_to(self.pixel_groups, self.labels.shape).reshape(-1)

    @property
    def nbytes(self) -> int:
        later = 6 * self.counts.nbytes + 18 * self.labels.nbytes
        return later + self.scene.image.nbytes + sum(f.nbytes for f in self.scene.features.values())


class Deal(NamedTuple):
    """How one image is held out."""

    group: int
    in_parts: bool
    """Its group has a class that few others have. Holding out all of it would leave nothing to
    learn that class from, so its parts are dealt separately."""
    is_alone: bool
    """It has no near copies."""


def deal_groups(pixels: Array, copies: Array, random: np.random.Generator) -> list[Deal]:
    """For images x classes of pixels, and each image's set of near copies.

    Groups are numbered so that each class is spread over the folds.
    """
    present = np.zeros((copies.max() + 1, pixels.shape[1]), bool)
    np.logical_or.at(present, copies, pixels > 0)
    scarce = present[:, present.sum(0) < _FEW_IMAGES].any(1)
    columns = _ranks(present, random), scarce, np.bincount(copies) == 1
    return [*map(Deal, *(column[copies].tolist() for column in columns), strict=False)]


def varied_choice(present: Array, count: int, random: np.random.Generator) -> Array:
    """Some of the items (given items x classes), in proportion, but with a few of every class."""
    order = np.argsort(_ranks(present, random))
    rarest = _rarest(present)[order]
    first, last = (np.searchsorted(rarest, rarest, side) for side in ("left", "right"))
    turns = (np.arange(len(order)) - first - 2 * _FEW_IMAGES).clip(0) / (last - first)
    return np.sort(order[np.argsort(turns, kind="stable")[:count]])


def _rarest(present: Array) -> Array:
    commonness = present.sum(0) + np.arange(present.shape[1]) / present.shape[1]
    return np.where(present, commonness, np.inf).min(1)


def _ranks(present: Array, random: np.random.Generator) -> Array:
    """A shuffled order in which items with the same rarest class are neighbours."""
    return np.argsort(np.lexsort((random.random(len(present)), _rarest(present))))


@dataclass(frozen=True)
class Sizing:
    """What must be known before an image can be brought to working size."""

    recipe: RegionRecipe
    normalisation: Normalisation
    scale: Scale

    @classmethod
    def fit(cls, recipe: RegionRecipe, found: Survey) -> Self:
        return cls(
            recipe, fit_normalisation(found), Scale.fit(found, recipe.max_pixels, recipe.scale)
        )

    def factor(self, shape: tuple[int, ...]) -> float:
        """What brings a training image to working size."""
        return self.scale.reduction / (1 if self.scale.native else self.scale.frame_zoom(shape))

    def pieces(self, sample: Sample) -> Iterator[Piece]:
        """One whole photo, or the labelled tiles of an image of fixed scale, at working size."""
        decoded = sample.decode()
        raw, labels = decoded.pixels, sample.labels_for(decoded)
        whole = Piece(raw, labels, given_segments(self.recipe, sample.name, labels.shape))
        if self.recipe.objects.has("fit"):
            whole = replace(whole, identities=sample.identities_for(decoded))
        convert: Callable[[Array], Array] = self.normalisation.apply
        if (shape := scaled_shape(labels.shape, self.factor(labels.shape))) != labels.shape:
            whole, convert = whole.resized(shape, shrink_image(raw, shape, convert)), np.asarray
            labels = whole.labels
        if not self.scale.native:
            yield replace(whole, image=convert(whole.image))
            return
        places = training_tiles(labels.shape, self.recipe.max_pixels)
        places = [place for place in places if (labels[place] != IGNORE).any()]
        if len(places) > _MAX_TILES:
            pixels = np.array([np.bincount(labels[at].ravel(), minlength=256) for at in places])
            random = np.random.default_rng(self.recipe.seed)
            places = [
                places[at] for at in varied_choice(pixels[:, :IGNORE] > 0, _MAX_TILES, random)
            ]
        for place in places:
            tile = whole[place]
            yield replace(
                tile, image=convert(tile.image), place=place, cuts=_cuts(place, labels.shape)
            )


def _cuts(place: tuple[slice, slice], shape: tuple[int, ...]) -> tuple[bool, ...]:
    rows, columns = (range(size)[span] for span, size in zip(place, shape))
    return rows.start > 0, columns.stop < shape[1], rows.stop < shape[0], columns.start > 0


def make_examples(
    sizing: Sizing,
    states: States,
    classes: int,
    augmentation: Augmentation,
    task: tuple[int, Sample, Deal],
) -> list[Example]:
    index, sample, deal = task
    random = np.random.default_rng([sizing.recipe.seed, index])

    def example(piece: Piece, is_copy: bool) -> Example:
        scene = describe_scene(sizing.recipe, FeatureCache(piece.image, states, piece.given))
        counts = scene.levels.counts(piece.labels, classes)
        centres = scene.levels.geometry[:, :2].astype(np.intp)
        scene.levels.release()
        if piece.groups is None:
            groups = np.full(len(centres), deal.group)
        else:
            groups = piece.groups[*centres.T].astype(np.int64)
            groups[_too_few(scene.levels, counts)] = NEVER_HELD_OUT
        return Example(
            scene,
            piece.labels,
            counts,
            groups,
            deal.group if piece.groups is None else piece.groups,
            piece.identities,
            None if is_copy else (index, piece.place),
            piece.cuts,
        )

    examples = []
    for piece in sizing.pieces(sample):
        if deal.in_parts:
            cells = _cells(piece.labels, random) if deal.is_alone else _blocks(piece.labels.shape)
            piece = replace(piece, groups=cells)
        examples.append(example(piece, is_copy=False))
        examples += [example(copy, is_copy=True) for copy in augmentation.copies_of(piece, random)]
    return examples


def _too_few(levels: Levels, counts: Array) -> Array:
    """Segments of a class that has only a handful in their level: none can be spared."""
    keys = np.repeat(np.arange(len(levels)), levels.sizes) * counts.shape[1] + counts.argmax(1)
    return np.bincount(keys, counts.any(1))[keys] < _FEW_SEGMENTS


def _cells(labels: Array, random: np.random.Generator) -> Array:
    """Groups by cell of a coarse grid, dealt so that each class's cells fall in different folds."""
    rows, columns = (np.arange(size) * _CELLS // size for size in labels.shape)
    cells = rows[:, None] * _CELLS + columns
    pixels = np.bincount((cells * 256 + labels).ravel(), minlength=_CELLS**2 * 256).reshape(-1, 256)
    return _ranks(pixels[:, :IGNORE] > 0, random).astype(np.uint8)[cells]


def _blocks(shape: tuple[int, ...]) -> Array:
    """Groups by place alone, so that near copies hold out the same things together."""
    rows, columns = (np.arange(size) * 3 // size for size in shape)
    return (rows[:, None] * 3 + columns).astype(np.uint8)
