"""Labelled images become training examples: sized, augmented, described and dealt into groups."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from hsb_core.arrays import Array
from hsb_core.data import IGNORE, Sample
from hsb_core.data.normalisation import Normalisation, fit_normalisation
from hsb_core.data.survey import Survey
from hsb_core.features.cache import FeatureCache, States
from hsb_core.features.scene import Scene, describe_scene
from hsb_core.imaging.levels import Levels
from hsb_core.imaging.shrinking import shrink_image
from hsb_core.learning.crossfit import NEVER_HELD_OUT
from hsb_core.recipes.regions import RegionRecipe
from hsb_core.regions.label_images import Given, given_segments
from hsb_core.regions.scale import Scale, is_fixed_scale, shrink_labels, training_tiles

_FEW_IMAGES = 4
_FEW_SEGMENTS = 6
_MAX_TILES = 32
_CELLS = 8


@dataclass(frozen=True, eq=False)
class Example:
    scene: Scene
    labels: Array
    counts: Array
    """Segments x classes: labelled pixels."""
    groups: Array
    """For each segment, a number; a classifier with F folds holds it out of fold `group % F`."""
    pixel_groups: Array | int
    is_copy: bool

    @property
    def nbytes(self) -> int:
        later = 6 * self.counts.nbytes + 14 * self.labels.nbytes
        return later + self.scene.image.nbytes + sum(f.nbytes for f in self.scene.features.values())


def deal_groups(pixels: Array, random: np.random.Generator) -> list[int | None]:
    """A group for each image (given images x classes), spreading each class over the folds.

    An image that has a class which few others have gets None: its parts are dealt separately,
    since holding out all of it would leave nothing to learn that class from.
    """
    present = pixels > 0
    scarce = present[:, present.sum(0) < _FEW_IMAGES].sum(1)
    return [None if alone else int(rank) for alone, rank in zip(scarce, _ranks(present, random))]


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
class _Piece:
    """An image at working size, and the maps that must be cut and flipped with it."""

    image: Array
    labels: Array
    given: Given

    def __getitem__(self, place: tuple[slice, slice]) -> _Piece:
        given = {part: segments[place] for part, segments in self.given.items()}
        return _Piece(self.image[place].copy(), self.labels[place].copy(), given)


@dataclass(frozen=True)
class Sizing:
    """What must be known before an image can be brought to working size."""

    recipe: RegionRecipe
    normalisation: Normalisation
    scale: Scale

    @classmethod
    def fit(cls, recipe: RegionRecipe, found: Survey) -> Self:
        native = is_fixed_scale(found) if recipe.scale == "auto" else recipe.scale == "native"
        scale = Scale.fit(found.shapes[:, :2], recipe.max_pixels, native)
        return cls(recipe, fit_normalisation(found), scale)

    def pieces(self, sample: Sample) -> Iterator[_Piece]:
        """One shrunk photo, or the labelled tiles of an image of fixed scale."""
        raw, labels = sample.read()
        whole = _Piece(raw, labels, given_segments(self.recipe, sample.name, labels.shape))
        if not self.scale.native:
            shape = self.scale.photo_shape(labels.shape)
            given = {part: shrink_labels(each, shape) for part, each in whole.given.items()}
            image = shrink_image(raw, shape, self.normalisation.apply)
            yield _Piece(image, shrink_labels(labels, shape), given)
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
            yield replace(tile, image=self.normalisation.apply(tile.image))


def make_examples(
    sizing: Sizing,
    states: States,
    classes: int,
    augment: Sequence[str],
    task: tuple[int, Sample, int | None],
) -> list[Example]:
    index, sample, group = task
    random = np.random.default_rng([sizing.recipe.seed, index])

    def example(piece: _Piece, groups: Array, is_copy: bool) -> Example:
        scene = describe_scene(sizing.recipe, FeatureCache(piece.image, states, piece.given))
        counts = scene.levels.counts(piece.labels, classes)
        centres = scene.levels.geometry[:, :2].astype(np.intp)
        scene.levels.release()
        own = np.array(groups[*centres.T], np.int64)
        if group is None:
            own[_too_few(scene.levels, counts)] = NEVER_HELD_OUT
        return Example(
            scene, piece.labels, counts, own, groups if group is None else group, is_copy
        )

    examples = []
    for piece in sizing.pieces(sample):
        shape = piece.labels.shape
        groups = _cells(piece.labels, random) if group is None else np.broadcast_to(group, shape)
        examples.append(example(piece, groups, is_copy=False))
        if augment:
            place = _changed_view(shape, augment, random)
            examples.append(example(piece[place], groups[place], is_copy=True))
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


def _changed_view(
    shape: tuple[int, ...], augment: Sequence[str], random: np.random.Generator
) -> tuple[slice, slice]:
    bounds = []
    for size in shape:
        cut = int(size * random.uniform(0, 0.3)) if "crop" in augment else 0
        start = int(random.integers(cut + 1))
        bounds.append((start, start + size - cut))
    left, right = bounds[1]
    across = (
        slice(right - 1, left - 1 if left else None, -1)
        if "mirror" in augment
        else slice(left, right)
    )
    return slice(*bounds[0]), across
