"""Labelled images become training examples: sized, augmented, described and dealt into groups."""

from dataclasses import dataclass
from functools import partial

import numpy as np

from hsb_core.arrays import Array, Learned
from hsb_core.data import IGNORE, Sample
from hsb_core.data.intake import convert_image
from hsb_core.plugins.views import Views, component_states
from hsb_core.recipes.regions import RegionRecipe
from hsb_core.regions.scale import shrink_image, shrink_labels, shrunk_shape, training_tiles
from hsb_core.regions.scene import Scene, describe_scene

_FEW_IMAGES = 4
_CELLS = 8


@dataclass
class Example:
    scene: Scene
    labels: Array
    counts: Array
    """Segments x classes: labelled pixels."""
    groups: Array
    """For each segment, a number; a classifier with F folds holds it out of fold `group % F`."""
    is_copy: bool

    @property
    def nbytes(self) -> int:
        later = 6 * self.counts.nbytes + 16 * self.labels.nbytes
        return later + self.scene.image.nbytes + sum(f.nbytes for f in self.scene.features.values())


def deal_groups(pixels: Array, random: np.random.Generator) -> list[int | None]:
    """A group for each image (given images x classes), spreading each class over the folds.

    An image that has a class which few others have gets None: its parts are dealt separately,
    since holding out all of it would leave nothing to learn that class from.
    """
    present = pixels > 0
    scarce = present[:, present.sum(0) < _FEW_IMAGES].any(1)
    return [None if alone else int(rank) for alone, rank in zip(scarce, _ranks(present, random))]


def _ranks(present: Array, random: np.random.Generator) -> Array:
    """A shuffled order in which items with the same rarest class are neighbours."""
    commonness = present.sum(0) + np.arange(present.shape[1]) / present.shape[1]
    rarest = np.where(present, commonness, np.inf).min(1)
    return np.argsort(np.lexsort((random.random(len(present)), rarest)))


def working_views(
    recipe: RegionRecipe, learned: Learned, sample: Sample
) -> list[tuple[Array, Array]]:
    """The sample's image and labels at working size: one shrunk photo, or its labelled tiles."""
    raw, labels = sample.read()
    convert = partial(convert_image, learned["intake"])
    if learned["scale"]["native"]:
        tiles = training_tiles(labels.shape, recipe.max_pixels)
        return [(convert(raw[at]), labels[at].copy()) for at in tiles if (labels[at] != IGNORE).any()]
    shape = shrunk_shape(labels.shape, recipe.max_pixels)
    return [(shrink_image(raw, shape, convert), shrink_labels(labels, shape))]


def make_examples(
    recipe: RegionRecipe,
    learned: Learned,
    class_count: int,
    augment: list[str],
    task: tuple[int, Sample, int | None],
) -> list[Example]:
    index, sample, group = task
    random = np.random.default_rng([recipe.seed, index])
    states = component_states(recipe, learned)
    examples = []
    for image, labels in working_views(recipe, learned, sample):
        groups = np.full(labels.shape, group, np.int32) if group is not None else _cells(labels, random)
        versions = [(image, labels, groups)]
        if augment:
            place = _changed_view(labels.shape, augment, random)
            versions.append((image[place], labels[place], groups[place]))
        for number, version in enumerate(versions):
            image, labels, groups = map(np.ascontiguousarray, version)
            scene = describe_scene(recipe, Views(image, states))
            counts = scene.levels.counts(labels, class_count)
            centres = scene.levels.geometry[:, :2].astype(np.intp)
            scene.levels.release()
            examples.append(Example(scene, labels, counts, groups[*centres.T], is_copy=number > 0))
    return examples


def _cells(labels: Array, random: np.random.Generator) -> Array:
    """Groups by cell of a coarse grid, dealt so that each class's cells fall in different folds."""
    rows, columns = (np.arange(size) * _CELLS // size for size in labels.shape)
    cells = rows[:, None] * _CELLS + columns
    pixels = np.bincount((cells * 256 + labels).ravel(), minlength=_CELLS**2 * 256).reshape(-1, 256)
    return _ranks(pixels[:, :IGNORE] > 0, random)[cells]


def _changed_view(
    shape: tuple[int, ...], augment: list[str], random: np.random.Generator
) -> tuple[slice, slice]:
    bounds = []
    for size in shape:
        cut = int(size * random.uniform(0, 0.3)) if "crop" in augment else 0
        start = int(random.integers(cut + 1))
        bounds.append((start, start + size - cut))
    left, right = bounds[1]
    across = slice(right - 1, left - 1 if left else None, -1) if "mirror" in augment else slice(left, right)
    return slice(*bounds[0]), across
