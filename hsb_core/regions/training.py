"""Training, top to bottom. Whatever is fitted after a classifier sees only its held-out scores."""

import logging
from collections.abc import Iterator
from functools import partial
from itertools import accumulate

import numpy as np

from hsb_core.arrays import Array, Learned, evenly
from hsb_core.data import Dataset, Sample
from hsb_core.data.dataset import first_object
from hsb_core.data.normalisation import fit_normalisation
from hsb_core.data.survey import Survey, survey_training
from hsb_core.errors import DataError
from hsb_core.execution.workers import map_images, map_threads
from hsb_core.recipes.regions import RegionRecipe
from hsb_core.regions.decision import fit_decision
from hsb_core.regions.examples import deal_groups, make_examples, varied_choice, working_pieces
from hsb_core.regions.inference import fit_hierarchy, inferred
from hsb_core.regions.pixel_training import fit_pixels
from hsb_core.regions.scale import is_fixed_scale, typical_shape
from hsb_core.regions.shelf import Shelf
from hsb_core.regions.stages import SegmentStage
from hsb_core.views import fit_components

_PREVIEW_IMAGES = 48


def train_regions(recipe: RegionRecipe, dataset: Dataset) -> Learned:
    found = survey_training(dataset)
    labelled = found.pixels.sum(1) > 0
    samples = [sample for sample, has_labels in zip(found.samples, labelled) if has_labels]
    pixels = found.pixels[labelled]
    if len(samples) > recipe.max_images:
        logging.getLogger("hsb").info(
            "Learning from %d of the %d training images (max_images).",
            recipe.max_images,
            len(samples),
        )
        kept = varied_choice(pixels > 0, recipe.max_images, np.random.default_rng(recipe.seed))
        samples, pixels = [samples[at] for at in kept], pixels[kept]
    learned = _learn_from_preview(recipe, samples, found)
    learned["prior"] = (pixels.sum(0) / pixels.sum()).astype(np.float32)

    groups = deal_groups(pixels, np.random.default_rng(recipe.seed))
    augment = [each for each in recipe.augment if each != "mirror" or not found.is_one_sided()]
    augment = augment if len(samples) < recipe.augment_below else []
    describe = partial(make_examples, recipe, dict(learned), augment)
    with Shelf() as examples:
        tasks = list(zip(range(len(samples)), samples, groups))
        for made in map_images(describe, tasks, "Describing images"):
            for example in made:
                examples.append(example)
        has_background = first_object(dataset.classes) == 1
        learned["stages"] = _fit_stages(recipe, examples, has_background)
        if recipe.hierarchy:
            learned["hierarchy"] = fit_hierarchy(
                recipe, recipe.hierarchy, examples, learned["prior"]
            )
        if recipe.pixels:
            learned["pixels"], *held_out = fit_pixels(recipe, learned, examples)
        else:
            held_out = list(map(np.vstack, zip(*_finest_segments(recipe, learned, examples))))
    fitted = recipe.decision == "fitted"
    learned["decision"] = fit_decision(*held_out) if fitted else np.ones_like(learned["prior"])
    return learned


def learn_intake(recipe: RegionRecipe, found: Survey) -> Learned:
    """What must be known before an image can be brought to working size."""
    native = is_fixed_scale(found) if recipe.scale == "auto" else recipe.scale == "native"
    typical = typical_shape(found.shapes[:, :2], recipe.max_pixels, native)
    return {
        "intake": fit_normalisation(found),
        "scale": {"native": np.asarray(native), "typical": typical},
    }


def _learn_from_preview(recipe: RegionRecipe, samples: list[Sample], found: Survey) -> Learned:
    """What must be known before images can be described."""
    learned = learn_intake(recipe, found)
    each = -(-_PREVIEW_IMAGES // len(samples))

    def preview(index: int) -> list[Array]:
        images = [piece.image for piece in working_pieces(recipe, learned, samples[index])]
        return [images[at] for at in evenly(len(images), each)]

    previews = map_threads(preview, evenly(len(samples), _PREVIEW_IMAGES).tolist())
    learned["components"] = fit_components(recipe, [image for some in previews for image in some])
    return learned


def _fit_stages(recipe: RegionRecipe, examples: Shelf, has_background: bool) -> Learned:
    stages: Learned = {}
    for name, settings in recipe.stages.items():
        stage = SegmentStage(recipe, name)
        labelled = (
            each.counts[stage.rows(each.scene)].any(1).sum()
            for each in examples
            if not each.is_copy
        )
        if not any(total >= settings.min_rows for total in accumulate(labelled)):
            continue
        stages[name] = stage.fit(examples, has_background)

        def apply(index: int, stage: SegmentStage = stage) -> None:
            example = examples[index]
            stage.apply(stages[stage.name], example.scene, example.groups)

        list(map_threads(apply, range(len(examples)), "Scoring held-out images"))
    if not stages:
        raise DataError("there are fewer labelled segments than every stage's min_rows")
    return stages


def _finest_segments(
    recipe: RegionRecipe, learned: Learned, examples: Shelf
) -> Iterator[tuple[Array, Array]]:
    def finest(index: int) -> tuple[Array, Array]:
        example = examples[index]
        span = example.scene.levels.span(0)
        return inferred(recipe, learned, example.scene)[span], example.counts[span]

    return map_threads(finest, evenly(len(examples), 600).tolist())
