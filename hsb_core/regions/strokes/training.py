"""Training on strokes. The stages would judge themselves by held-out strokes, and be misled."""

import logging
from collections.abc import Sequence
from dataclasses import replace
from functools import partial

import numpy as np

from hsb_core.arrays import Array, evenly, read_only
from hsb_core.data import IGNORE, Sample
from hsb_core.data.dataset import first_object
from hsb_core.data.survey import Survey
from hsb_core.execution.workers import map_threads
from hsb_core.imaging.shrinking import shrink_labels
from hsb_core.objects.separation import FittedSeparator, foreground_of
from hsb_core.plugins.protocols import Foreground
from hsb_core.recipes.regions import RegionRecipe
from hsb_core.regions.decision import confidence_in, decide
from hsb_core.regions.examples import varied_choice
from hsb_core.regions.model import RegionModel
from hsb_core.regions.strokes.fitting import MAX_LESSONS
from hsb_core.regions.strokes.images import WorkingImage, taught, untaught_model
from hsb_core.regions.strokes.lessons import Lesson
from hsb_core.regions.strokes.objects import marked_objects

_MOST_PAINTED = 0.4
_ENOUGH_OUTLINED = 3  # So many outlined images are a fair sample, among which strokes do no harm.
_SEPARATOR_IMAGES = 8


def are_strokes(found: Survey) -> bool:
    """Whether some of the labels are strokes, and next to none are outlines."""
    shares = found.pixels.sum(1) / found.shapes[:, :2].prod(1)
    sparse = np.flatnonzero((shares > 0) & (shares < _MOST_PAINTED))
    outlined = np.count_nonzero(shares >= _MOST_PAINTED)
    if outlined >= _ENOUGH_OUTLINED or not len(sparse):
        return False
    some = [found.samples[at] for at in sparse[evenly(len(sparse), 16)]]
    shared, free = np.sum([*map_threads(lambda sample: _borders(sample.read()[1]), some)], 0)
    return bool(shared < free / 2)


def _borders(labels: Array) -> tuple[int, int]:
    """The length of the borders between classes, and between a class and what is unlabelled."""
    shared = free = 0
    for each in (labels, labels.T):
        higher = np.maximum(each[1:], each[:-1])[each[1:] != each[:-1]]
        free += int(np.count_nonzero(higher == IGNORE))
        shared += int(np.count_nonzero(higher != IGNORE))
    return shared, free


def train_on_strokes(recipe: RegionRecipe, classes: list[str], found: Survey) -> RegionModel:
    """The model that a labelling session shows, and what it takes for an object."""
    logging.getLogger("hsb").info("The labels are strokes, so the recipe's `strokes` learns them.")
    labelled = np.flatnonzero(found.pixels.any(1))
    random = np.random.default_rng(recipe.seed)
    chosen = labelled[varied_choice(found.pixels[labelled] > 0, MAX_LESSONS, random)]
    samples = [found.samples[at] for at in chosen]
    model = replace(untaught_model(recipe, classes, samples), seen=found.digests)

    def study(sample: Sample) -> list[Lesson]:
        image = WorkingImage(model, sample.decode(), str(sample))
        return [*image.lessons(sample.labels_for(image.decoded), len(classes)).values()]

    lessons = [each for own in map_threads(study, samples, "Describing images") for each in own]
    model = taught(model, classes, lessons)
    if recipe.objects.has("fit"):
        model = replace(model, separators=_fit_separators(model, samples))
    return model


def _fit_separators(model: RegionModel, samples: Sequence[Sample]) -> list[FittedSeparator]:
    """Strokes show no object whole, so the model's own masks stand in, divided as marked."""
    some = [samples[at] for at in evenly(len(samples), _SEPARATOR_IMAGES)]
    masks = [*map_threads(partial(_with_objects, model), some, "Learning objects")]
    fitted = []
    for label in range(first_object(model.classes), len(model.classes)):
        if own := [each[label] for each in masks if label in each]:
            # Where some are marked, an unmarked area may well be several objects.
            marked = [(found, truth) for found, truth, has_marks in own if has_marks]
            fitted.append(
                FittedSeparator(label, model.recipe.objects.fit(marked or [e[:2] for e in own]))
            )
    return fitted


def _with_objects(model: RegionModel, sample: Sample) -> dict[int, tuple[Foreground, Array, bool]]:
    """For each class that is found: its mask, its true objects, and whether any was marked."""
    assert model.strokes
    decoded = sample.decode()
    image, marks = WorkingImage(model, decoded, str(sample)), sample.identities_for(decoded)
    probabilities = image.classify(model.strokes)
    predicted = decide(probabilities, model.decision)
    confidence = confidence_in(predicted, probabilities)
    painted = shrink_labels(sample.labels_for(decoded), image.shape)
    completed = np.where(painted == IGNORE, predicted, painted)
    marks = 0 * painted if marks is None else shrink_labels(marks, image.shape)
    result = {}
    for label in np.unique(predicted).tolist():
        truth, is_marked = marked_objects(
            (completed == label).view(np.uint8), marks * (painted == label)
        )
        if is_marked.any():
            truth = np.where((truth > 0) & ~is_marked[truth], -1, truth)
        found = foreground_of(image.pixels, predicted == label, confidence)
        result[label] = found, read_only(truth), bool(is_marked.any())
    return result
