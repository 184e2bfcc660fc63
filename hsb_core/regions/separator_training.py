"""Fits the separator for each class, on held-out masks beside their true objects."""

from collections.abc import Sequence
from functools import partial
from typing import NamedTuple

import numpy as np

from hsb_core.arrays import Array, read_only
from hsb_core.data import IGNORE
from hsb_core.data.dataset import first_object
from hsb_core.data.identities import true_objects
from hsb_core.execution.workers import Fetched, map_images, map_threads
from hsb_core.features.cache import FeatureCache
from hsb_core.objects.separation import FittedSeparator, foreground_of
from hsb_core.plugins.protocols import Foreground
from hsb_core.regions.decision import confidence_in, decide
from hsb_core.regions.examples import Example, varied_choice
from hsb_core.regions.model import RegionModel
from hsb_core.regions.segment_stage import ByStage
from hsb_core.regions.store import ExampleStore

_FEWEST_TILES = 16  # Objects differ more between images than within one.
_MAX_PIXELS = 6_000_000
_MAX_PIXELS_WITHOUT_IDENTITIES = 4_000_000  # There is less to learn from connected areas.
_MARGIN = 40


class _HeldOut(NamedTuple):
    """One image or tile at working size. All are height x width, and the image has channels too."""

    image: Array
    truth: Array
    identities: Array
    labels: Array
    confidence: Array


def fit_separators(
    model: RegionModel, examples: ExampleStore, by_stage: Sequence[ByStage]
) -> list[FittedSeparator]:
    originals = examples.originals
    has_identities = examples[originals[0]].identities is not None
    most = _MAX_PIXELS if has_identities else _MAX_PIXELS_WITHOUT_IDENTITIES
    count = int(most / np.mean([examples.areas[at] for at in originals])) + 1
    present = np.array([examples.classes_in[at] for at in originals])
    random = np.random.default_rng(model.recipe.seed)
    chosen = varied_choice(present, max(count, _FEWEST_TILES * has_identities), random)
    tiles = [originals[at] for at in chosen]
    tasks = Fetched(lambda at: (examples[at], by_stage[at] if by_stage else None), tiles)
    images = [*map_images(partial(_held_out, model), tasks, "Learning objects")]

    def fit(label: int) -> FittedSeparator:
        own = [
            _for_class(label, each)
            for each, is_there in zip(images, present[chosen, label])
            if is_there or (each.labels == label).any()
        ]
        return FittedSeparator(label, model.recipe.objects.fit(own))

    labels = range(first_object(model.classes), len(model.classes))
    return [*map_threads(fit, [label for label in labels if present[chosen, label].any()])]


def held_out_probabilities(model: RegionModel, task: tuple[Example, ByStage | None]) -> Array:
    """Classes x height x width, from the folds that did not learn from each pixel."""
    example, stages = task
    segments = None if stages is None else model.reconcile(example.scene, stages)
    cache = FeatureCache(example.image, model.states)
    return model.classify_pixels(segments, cache, example.flat_groups)


def _held_out(model: RegionModel, task: tuple[Example, ByStage | None]) -> _HeldOut:
    example, probabilities = task[0], held_out_probabilities(model, task)
    labels = decide(probabilities, model.decision)
    identities = np.zeros_like(labels) if example.identities is None else example.identities
    confidence = confidence_in(labels, probabilities)
    return _HeldOut(example.image, _away_from_cuts(example), identities, labels, confidence)


def _away_from_cuts(example: Example) -> Array:
    """A tile's labels, without those beside a cut, which would pass for the image's own border."""
    labels = example.labels.copy()
    for turns, is_cut in enumerate(example.cuts):
        side = np.rot90(labels, turns)
        side[: is_cut * min(_MARGIN, len(side) // 8)] = IGNORE
    return labels


def _for_class(label: int, each: _HeldOut) -> tuple[Foreground, Array]:
    identities = each.identities if each.identities.any() else None
    truth = true_objects((each.truth == label).view(np.uint8), identities)
    truth[each.truth == IGNORE] = -1
    return foreground_of(each.image, each.labels == label, each.confidence), read_only(truth)
