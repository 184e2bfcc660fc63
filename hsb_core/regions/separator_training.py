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

_MAX_PIXELS = 10_000_000
_MAX_PIXELS_WITHOUT_IDENTITIES = 5_000_000  # There is less to learn from connected areas.


class _HeldOutMask(NamedTuple):
    labels: Array
    confidence: Array


def fit_separators(
    model: RegionModel, examples: ExampleStore, by_stage: Sequence[ByStage]
) -> list[FittedSeparator]:
    originals = np.array(examples.originals)
    has_identities = examples[originals[0]].identities is not None
    most = _MAX_PIXELS if has_identities else _MAX_PIXELS_WITHOUT_IDENTITIES
    count = int(most / np.mean(np.array(examples.areas)[originals])) + 1
    present, random = np.array(examples.classes_in), np.random.default_rng(model.recipe.seed)
    chosen = originals[varied_choice(present[originals], count, random)].tolist()
    tasks = Fetched(lambda at: (examples[at], by_stage[at] if by_stage else None), chosen)
    masks = [*map_images(partial(_held_out, model), tasks, "Learning objects")]
    pairs = [*zip(Fetched(examples.__getitem__, chosen), masks)]

    def fit(label: int) -> FittedSeparator:
        own = [
            _for_class(label, *pair)
            for at, pair in zip(chosen, pairs)
            if present[at, label] or (pair[1].labels == label).any()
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


def _held_out(model: RegionModel, task: tuple[Example, ByStage | None]) -> _HeldOutMask:
    probabilities = held_out_probabilities(model, task)
    labels = decide(probabilities, model.decision)
    return _HeldOutMask(labels, confidence_in(labels, probabilities))


def _for_class(label: int, example: Example, found: _HeldOutMask) -> tuple[Foreground, Array]:
    truth = true_objects((example.labels == label).view(np.uint8), example.identities)
    truth[example.labels == IGNORE] = -1
    return foreground_of(example.image, found.labels == label, found.confidence), read_only(truth)
