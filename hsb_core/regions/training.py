"""Training, top to bottom. Whatever is fitted after a classifier sees only its held-out scores."""

import logging
import math
from collections.abc import Set
from dataclasses import replace
from functools import partial

import numpy as np

from hsb_core.arrays import Array, evenly, read_only
from hsb_core.data import Dataset, Sample
from hsb_core.data.dataset import first_object
from hsb_core.data.groups import link_groups
from hsb_core.data.survey import Survey, survey_training
from hsb_core.execution.workers import map_images, map_threads
from hsb_core.features.components import fit_components
from hsb_core.imaging.shrinking import scaled_shape
from hsb_core.plugins.parts import Part
from hsb_core.recipes.regions import Dense, RegionRecipe
from hsb_core.regions.augmentation import Augmentation
from hsb_core.regions.decision import HeldOut
from hsb_core.regions.dense_training import fit_dense
from hsb_core.regions.examples import Sizing, deal_groups, make_examples, varied_choice
from hsb_core.regions.familiarity import Familiarity, Look
from hsb_core.regions.held_out import Scored, ScoredExamples
from hsb_core.regions.hierarchy import HierarchyFit, beliefs_of
from hsb_core.regions.model import RegionModel
from hsb_core.regions.pixel_training import fit_pixels
from hsb_core.regions.segment_stage import ByStage
from hsb_core.regions.segment_training import fit_stages
from hsb_core.regions.separator_training import fit_separators
from hsb_core.regions.store import ExampleStore
from hsb_core.regions.strokes.training import are_strokes, train_on_strokes

_PREVIEW_IMAGES = 48
_REMEMBERED_IMAGES = 256
_MAX_HIERARCHY_SEGMENTS = 150_000
_MAX_SAMPLED_PIXELS = 16_000_000
_NEARLY_ALL = 0.8
_FEW_PIXELS = 3_000_000
_WORTHWHILE = 0.003  # The held-out IoU that the dense stage must add, since it is slower.


def train(recipe: RegionRecipe, dataset: Dataset) -> RegionModel:
    return train_with_held_out(recipe, dataset, set())[0]


def train_with_held_out(
    recipe: RegionRecipe, dataset: Dataset, wanted: Set[Sample]
) -> tuple[RegionModel, dict[Sample, Array]]:
    """The model, and the held-out probabilities of those `wanted` samples that it learned from.

    They are classes x height x width at working size, and NaN in any tile that was passed over.
    """
    found = survey_training(dataset)
    if recipe.strokes and (are_strokes(found) or not (recipe.stages or recipe.dense_stage)):
        return train_on_strokes(recipe, dataset.classes, found), {}
    kept = _chosen_samples(recipe, found)
    samples, pixels = [found.samples[at] for at in kept], found.pixels[kept]
    copies = link_groups(samples, found.shapes[kept], found.layouts[kept])
    if copies.max() + 1 < recipe.layout_from:
        recipe = recipe.without_layout()
    sizing = Sizing.fit(recipe, found)
    model = RegionModel(
        recipe=recipe,
        classes=dataset.classes,
        normalisation=sizing.normalisation,
        components=fit_components(recipe, _preview(sizing, samples)),
        seen=found.digests,
        scale=sizing.scale,
        familiarity=_fit_familiarity(sizing, samples, pixels, copies),
        prior=(pixels.sum(0) / pixels.sum()).astype(np.float32),
        decision=np.ones(len(dataset.classes), np.float32),
    )
    deals = deal_groups(pixels, copies, np.random.default_rng(recipe.seed))
    working_pixels = sum(
        math.prod(shape[:2]) * sizing.factor(shape) ** 2 for shape in found.shapes[kept]
    )
    augmentation = Augmentation.allowed(
        recipe,
        found,
        copies.max() + 1,
        working_pixels,
        not sizing.scale.native,
        first_object(model.classes) == 1,
    )
    describe = partial(make_examples, sizing, model.states, len(model.classes), augmentation)
    with ExampleStore() as examples:
        tasks = list(zip(range(len(samples)), samples, deals))
        for made in map_images(describe, tasks, "Describing images"):
            for example in made:
                examples.append(example)
        model, scored = _fit_classifiers(model, examples)
        shapes = {
            at: scaled_shape(shape, sizing.factor(shape))
            for at, shape in enumerate(found.shapes[kept])
            if samples[at] in wanted
        }
        maps = _held_out_maps(model, scored, shapes) if shapes else {}
        return model, {samples[at]: probabilities for at, probabilities in maps.items()}


def _held_out_maps(
    model: RegionModel, scored: ScoredExamples, shapes: dict[int, tuple[int, int]]
) -> dict[int, Array]:
    """For the samples at these positions, which have these working sizes."""
    count = len(model.classes)
    maps = {at: np.full((count, *shape), np.nan, np.float16) for at, shape in shapes.items()}
    origins = scored.store.origins
    chosen = [at for at, (sample, _) in origins.items() if sample in maps]
    score = partial(Scored.probabilities, model=model)
    found = map_images(score, scored.at(chosen), "Scoring held-out planes")
    for at, probabilities in zip(chosen, found):
        sample, place = origins[at]
        maps[sample][:, *place] = probabilities
    return maps


def _chosen_samples(recipe: RegionRecipe, found: Survey) -> Array:
    """The positions of the samples to learn from."""
    kept = np.flatnonzero(found.pixels.any(1))
    if len(kept) > recipe.max_images:
        logging.getLogger("hsb").info(
            "Learning from %d of the %d training images (max_images).", recipe.max_images, len(kept)
        )
        random = np.random.default_rng(recipe.seed)
        kept = kept[varied_choice(found.pixels[kept] > 0, recipe.max_images, random)]
    return kept


def _preview(sizing: Sizing, samples: list[Sample]) -> list[Array]:
    """A few images at working size, for the components that learn from images alone."""
    each = -(-_PREVIEW_IMAGES // len(samples))

    def some_pieces(index: int) -> list[Array]:
        images = [piece.image for piece in sizing.pieces(samples[index])]
        return [images[at] for at in evenly(len(images), each)]

    previews = map_threads(some_pieces, evenly(len(samples), _PREVIEW_IMAGES).tolist())
    return [image for some in previews for image in some]


def _fit_familiarity(
    sizing: Sizing, samples: list[Sample], pixels: Array, copies: Array
) -> Familiarity:
    def look(index: int) -> Look:
        raw = samples[index].decode().pixels
        return Look.of(raw, sizing.normalisation, sizing.factor(raw.shape))

    some = evenly(len(samples), _REMEMBERED_IMAGES)
    looks, is_grey = [*map_threads(look, some.tolist())], sizing.normalisation.channels == 1
    return Familiarity.fit(looks, pixels[some] > 0, copies[some], is_grey)


def _fit_classifiers(
    model: RegionModel, examples: ExampleStore
) -> tuple[RegionModel, ScoredExamples]:
    recipe, by_stage = model.recipe, [ByStage()] * len(examples)
    if recipe.stages:
        stages, by_stage = fit_stages(recipe, examples, first_object(model.classes) == 1)
        model = replace(model, stages=stages)
    scored = ScoredExamples(examples, by_stage)
    if recipe.hierarchy:
        model = replace(model, hierarchy=_fit_hierarchy(model, recipe.hierarchy, scored))
    model, held_out = _fit_last_stage(model, scored)
    if recipe.decision == "fitted":
        model = replace(model, decision=held_out.decision)
    if recipe.objects.has("fit"):
        model = replace(model, separators=fit_separators(model, scored))
    return model, scored


def _fit_last_stage(model: RegionModel, scored: ScoredExamples) -> tuple[RegionModel, HeldOut]:
    """The dense stage, the pixel stage or neither: whichever does best on held-out images."""
    recipe, settings, dense = model.recipe, model.recipe.dense_stage, None
    if settings and not model.stages:
        return _fit_dense(model, settings, scored, 0)
    best, areas = (model, _finest_segments(model, scored)), scored.store.areas
    # Where segments find a photo's objects, or nearly all of any, only outlines are left to do.
    only_outlines = recipe.pixels and (not model.scale.native or best[1].iou > _NEARLY_ALL)
    if settings and not only_outlines:
        dense = _fit_dense(model, settings, scored, best[1].iou)
    # Where the dense stage helps, the pixel stage seldom beats it, and on many images it is slow.
    is_needless = dense and _beats(dense, best) and sum(areas) > _FEW_PIXELS
    if recipe.pixels and not is_needless:
        some = scored.store.some_originals(int(_MAX_SAMPLED_PIXELS / np.mean(areas)) + 1)
        best = fit_pixels(model, recipe.pixels, scored.at(some))
    return dense if dense and _beats(dense, best) else best


def _beats(slower: tuple[RegionModel, HeldOut], other: tuple[RegionModel, HeldOut]) -> bool:
    return slower[1].iou > other[1].iou + _WORTHWHILE


def _fit_dense(
    model: RegionModel, settings: Dense, scored: ScoredExamples, to_beat: float
) -> tuple[RegionModel, HeldOut]:
    examples = scored.store
    count = int(settings.max_megapixels * 1e6 / np.mean(examples.areas)) + 1
    random = np.random.default_rng(model.recipe.seed)
    chosen = varied_choice(np.array(examples.classes_in), count, random).tolist()
    chosen = sorted({*chosen, examples.originals[0]})
    return fit_dense(model, settings, scored.at(chosen), to_beat)


def _fit_hierarchy(model: RegionModel, part: Part, scored: ScoredExamples) -> HierarchyFit:
    most = max(1, _MAX_HIERARCHY_SEGMENTS // scored.store[0].scene.levels.total)
    pairs = [
        (beliefs_of(model.recipe, each.scene, stages, model.prior), read_only(each.counts))
        for _, each, stages in scored.at(scored.store.some_originals(most))
    ]
    return HierarchyFit.fit(part, pairs)


def _finest_segments(model: RegionModel, scored: ScoredExamples) -> HeldOut:
    def finest(each: Scored) -> tuple[Array, Array]:
        span = each.example.scene.levels.span(0)
        return each.segments(model).probabilities[span], each.example.counts[span]

    probabilities, counts = zip(*map_threads(finest, scored.at(scored.store.some_originals(600))))
    return HeldOut(np.vstack(probabilities), np.vstack(counts))
