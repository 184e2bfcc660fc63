"""Brings images and their strokes to working size, alike for a labelling session and training."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from hsb_core.arrays import Array, evenly
from hsb_core.data import IGNORE, Sample
from hsb_core.data.decoding import Decoded
from hsb_core.data.survey import survey
from hsb_core.execution.workers import map_threads
from hsb_core.features.cache import FeatureCache
from hsb_core.features.components import fit_components
from hsb_core.imaging.places import Place
from hsb_core.imaging.shrinking import scaled_shape, shrink_image, shrink_labels
from hsb_core.recipes.regions import RegionRecipe
from hsb_core.recipes.strokes import Strokes
from hsb_core.regions.adaptation import Adapted
from hsb_core.regions.examples import Sizing
from hsb_core.regions.familiarity import Familiarity, Look
from hsb_core.regions.model import RegionModel
from hsb_core.regions.scale import training_tiles
from hsb_core.regions.strokes.features import StrokeFeatures
from hsb_core.regions.strokes.fitting import fit_strokes
from hsb_core.regions.strokes.lessons import Lesson
from hsb_core.regions.strokes.model import StrokeModel

SURVEYED_IMAGES = 24
_TILE = 1024  # Features are relative to their own tile, so it should show as much as it can.


class Unlabelled:
    """The annotation of an image that has none."""

    def labels(self, shape: tuple[int, int]) -> Array:
        return np.full(shape, IGNORE, np.uint8)

    def objects(self, shape: tuple[int, int]) -> None:
        return None

    def boxes(self, shape: tuple[int, int]) -> None:
        return None


def untaught_model(
    recipe: RegionRecipe, classes: list[str], samples: Sequence[Sample]
) -> RegionModel:
    """A model that knows these images' intensities, size and looks, but none of their labels."""
    some = [samples[at] for at in evenly(len(samples), SURVEYED_IMAGES)]
    found = survey([replace(each, annotation=Unlabelled()) for each in some], len(classes))
    recipe = recipe.model_copy(update={"descriptors": {}, "stages": {}, "levels": []})
    recipe = recipe.model_copy(update=dict.fromkeys(["hierarchy", "pixels", "dense"]))
    sizing = Sizing.fit(recipe, found)
    # A few images say too little to judge another's zoom by, and a session would not show it.
    sizing = replace(sizing, scale=replace(sizing.scale, judges=False))
    scale, normalisation = sizing.scale, sizing.normalisation

    def seen(sample: Sample) -> tuple[Look, Array]:
        raw = sample.decode().pixels
        factor = sizing.factor(raw.shape)
        corner = raw[: round(_TILE / factor), : round(_TILE / factor)]
        preview = shrink_image(corner, scaled_shape(corner.shape, factor), normalisation.apply)
        return Look.of(raw, normalisation, factor), preview

    looks, previews = zip(*map_threads(seen, some))
    every, is_grey = np.ones((len(some), 1), bool), normalisation.channels == 1
    return RegionModel(
        recipe=recipe,
        classes=classes,
        normalisation=normalisation,
        components=fit_components(recipe, previews),
        scale=replace(scale, typical=(_TILE, _TILE)) if scale.native else scale,
        familiarity=Familiarity.fit(looks, every, np.arange(len(some)), is_grey),
        prior=np.full(len(classes), 1 / len(classes), np.float32),
        decision=np.ones(len(classes), np.float32),
    )


def taught(model: RegionModel, classes: list[str], lessons: list[Lesson]) -> RegionModel:
    """An `untaught_model`, once it has learned these classes."""
    assert model.recipe.strokes
    fit = fit_strokes(model.recipe.strokes, lessons, len(classes), model.recipe.seed)
    decision = np.ones(len(classes), np.float32)
    return replace(model, classes=classes, prior=fit.shares, decision=decision, strokes=fit)


@dataclass(frozen=True, eq=False)
class WorkingImage:
    """An image that is painted on. Each tile's features are worked out when first asked for."""

    model: RegionModel
    decoded: Decoded
    name: str

    @property
    def settings(self) -> Strokes:
        assert self.model.recipe.strokes
        return self.model.recipe.strokes

    @cached_property
    def adapted(self) -> Adapted:
        raw = self.decoded.pixels
        return self.model.adapted(raw, self.name, self.model.judged(raw))

    @cached_property
    def shape(self) -> tuple[int, int]:
        return scaled_shape(self.decoded.pixels.shape, self.adapted.factor)

    @cached_property
    def tiles(self) -> list[Place]:
        is_tiled = self.adapted.adjustments.tiled
        return training_tiles(self.shape, _TILE**2 if is_tiled else math.prod(self.shape))

    @cached_property
    def pixels(self) -> Array:
        return self.model.at_working_size(self.adapted, np.s_[:, :], self.shape)

    @cached_property
    def described(self) -> dict[int, StrokeFeatures]:
        return {}

    def features(self, tile: int) -> StrokeFeatures:
        if tile not in self.described:
            pixels = np.ascontiguousarray(self.pixels[self.tiles[tile]])
            cache = FeatureCache(pixels, self.model.states)
            self.described[tile] = StrokeFeatures.of(self.settings, cache, self.model.states)
        return self.described[tile]

    @property
    def nbytes(self) -> int:
        return self.decoded.pixels.nbytes + sum(each.nbytes for each in self.described.values())

    def lessons(self, labels: Array, classes: int) -> dict[int, Lesson]:
        """By tile, for those that have any of these labels, which are at the image's own size."""
        small = _shrunk(labels, self.shape)
        return {
            tile: Lesson.of(self.features(tile), small[place], classes)
            for tile, place in enumerate(self.tiles)
            if small[place].min() != IGNORE
        }

    def classify(self, fit: StrokeModel, lessons: dict[int, Lesson] | None = None) -> Array:
        """Classes x height x width probabilities at working size. `lessons` are its own."""
        counts = {tile: lesson.counts for tile, lesson in (lessons or {}).items()}
        return self.assembled(
            lambda tile: fit.probabilities(self.settings, self.features(tile), counts.get(tile))
        )

    def segments(self) -> Array:
        """Levels x height x width segment numbers at working size."""
        area = _TILE**2 * (len(self.tiles) > 1)  # A tile has fewer segments than pixels.
        return self.assembled(
            lambda tile: np.array(self.features(tile).scene.levels[:-1]) + tile * area
        )

    def assembled(self, planes_of: Callable[[int], Array]) -> Array:
        first = planes_of(0)
        if len(self.tiles) == 1:
            return first
        whole = np.empty((len(first), *self.shape), first.dtype)
        for tile, place in enumerate(self.tiles):
            whole[:, *place] = planes_of(tile) if tile else first
        return whole


def _shrunk(labels: Array, shape: tuple[int, int]) -> Array:
    """A thin stroke stays, although it may lie between the pixels that are kept."""
    if labels.shape == shape:
        return labels
    small, places = shrink_labels(labels, shape).copy(), np.flatnonzero(labels != IGNORE)
    if len(places) < small.size // 4:
        rows, columns = np.divmod(places, labels.shape[1])
        cells = rows * shape[0] // labels.shape[0], columns * shape[1] // labels.shape[1]
        small[cells] = np.where(small[cells] == IGNORE, labels.flat[places], small[cells])
    return small
