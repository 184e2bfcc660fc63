"""Training, top to bottom. Whatever is fitted after a classifier sees only its held-out scores."""

import logging
from collections.abc import Sequence
from dataclasses import replace
from functools import partial

import numpy as np

from hsb_core.arrays import Array, evenly, read_only
from hsb_core.data import Dataset, Sample
from hsb_core.data.dataset import first_object
from hsb_core.data.survey import Survey, survey_training
from hsb_core.execution.workers import Fetched, map_images, map_threads
from hsb_core.features.components import fit_components
from hsb_core.plugins.parts import Part
from hsb_core.recipes.regions import RegionRecipe
from hsb_core.regions.decision import fit_decision
from hsb_core.regions.examples import Sizing, deal_groups, make_examples, varied_choice
from hsb_core.regions.hierarchy import HierarchyFit, beliefs_of
from hsb_core.regions.model import RegionModel
from hsb_core.regions.pixel_training import fit_pixels
from hsb_core.regions.segment_stage import ByStage
from hsb_core.regions.segment_training import fit_stages
from hsb_core.regions.store import ExampleStore

_PREVIEW_IMAGES = 48
_MAX_HIERARCHY_SEGMENTS = 150_000
_MAX_PIXEL_IMAGES = 400


def train(recipe: RegionRecipe, dataset: Dataset) -> RegionModel:
    found = survey_training(dataset)
    samples, pixels = _chosen_samples(recipe, found)
    sizing = Sizing.fit(recipe, found)
    model = RegionModel(
        recipe=recipe,
        classes=dataset.classes,
        normalisation=sizing.normalisation,
        components=fit_components(recipe, _preview(sizing, samples)),
        scale=sizing.scale,
        prior=(pixels.sum(0) / pixels.sum()).astype(np.float32),
        decision=np.ones(len(dataset.classes), np.float32),
    )
    groups = deal_groups(pixels, np.random.default_rng(recipe.seed))
    augment = [each for each in recipe.augment if each != "mirror" or not found.is_one_sided()]
    augment = augment if len(samples) < recipe.augment_below else []
    describe = partial(make_examples, sizing, model.states, len(model.classes), augment)
    with ExampleStore() as examples:
        tasks = list(zip(range(len(samples)), samples, groups))
        for made in map_images(describe, tasks, "Describing images"):
            for example in made:
                examples.append(example)
        return _fit_classifiers(model, examples)


def _chosen_samples(recipe: RegionRecipe, found: Survey) -> tuple[list[Sample], Array]:
    """The samples to learn from, and their labelled pixels: samples x classes."""
    kept = np.flatnonzero(found.pixels.any(1))
    if len(kept) > recipe.max_images:
        logging.getLogger("hsb").info(
            "Learning from %d of the %d training images (max_images).", recipe.max_images, len(kept)
        )
        random = np.random.default_rng(recipe.seed)
        kept = kept[varied_choice(found.pixels[kept] > 0, recipe.max_images, random)]
    return [found.samples[at] for at in kept], found.pixels[kept]


def _preview(sizing: Sizing, samples: list[Sample]) -> list[Array]:
    """A few images at working size, for the components that learn from images alone."""
    each = -(-_PREVIEW_IMAGES // len(samples))

    def some_pieces(index: int) -> list[Array]:
        images = [piece.image for piece in sizing.pieces(samples[index])]
        return [images[at] for at in evenly(len(images), each)]

    previews = map_threads(some_pieces, evenly(len(samples), _PREVIEW_IMAGES).tolist())
    return [image for some in previews for image in some]


def _fit_classifiers(model: RegionModel, examples: ExampleStore) -> RegionModel:
    recipe = model.recipe
    stages, held_out = fit_stages(recipe, examples, first_object(model.classes) == 1)
    model = replace(model, stages=stages)
    if recipe.hierarchy:
        model = replace(
            model, hierarchy=_fit_hierarchy(model, recipe.hierarchy, examples, held_out)
        )
    if recipe.pixels:
        indices = examples.some_originals(_MAX_PIXEL_IMAGES)
        tasks = Fetched(lambda index: (index, examples[index], held_out[index]), indices)
        model, probabilities, counts = fit_pixels(model, recipe.pixels, tasks)
    else:
        probabilities, counts = _finest_segments(model, examples, held_out)
    if recipe.decision == "most-likely":
        return model
    return replace(model, decision=fit_decision(probabilities, counts))


def _fit_hierarchy(
    model: RegionModel, part: Part, examples: ExampleStore, held_out: Sequence[ByStage]
) -> HierarchyFit:
    most = max(1, _MAX_HIERARCHY_SEGMENTS // examples[0].scene.levels.total)
    chosen = ((examples[index], held_out[index]) for index in examples.some_originals(most))
    pairs = [
        (beliefs_of(model.recipe, each.scene, stages, model.prior), read_only(each.counts))
        for each, stages in chosen
    ]
    return HierarchyFit.fit(part, pairs)


def _finest_segments(
    model: RegionModel, examples: ExampleStore, held_out: Sequence[ByStage]
) -> tuple[Array, Array]:
    """Held-out probabilities and labelled pixels, both segments x classes."""

    def finest(index: int) -> tuple[Array, Array]:
        example = examples[index]
        span, segments = (
            example.scene.levels.span(0),
            model.reconcile(example.scene, held_out[index]),
        )
        return segments.probabilities[span], example.counts[span]

    probabilities, counts = zip(*map_threads(finest, evenly(len(examples), 600).tolist()))
    return np.vstack(probabilities), np.vstack(counts)
