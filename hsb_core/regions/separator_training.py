"""Fits the separator for each class, on held-out masks beside their true objects."""

from functools import partial
from itertools import groupby
from typing import NamedTuple

import numpy as np

from hsb_core.arrays import Array, read_only
from hsb_core.data import IGNORE
from hsb_core.data.dataset import first_object
from hsb_core.data.identities import true_objects
from hsb_core.execution.workers import map_images, map_threads
from hsb_core.objects.separation import FittedSeparator, foreground_of
from hsb_core.plugins.protocols import Foreground
from hsb_core.regions.decision import confidence_in, decide
from hsb_core.regions.examples import varied_choice
from hsb_core.regions.held_out import Scored, ScoredExamples
from hsb_core.regions.model import RegionModel
from hsb_core.regions.store import ExampleStore

_FEWEST_IMAGES = 16  # Objects differ more between images than within one.
_MAX_JOINED_PIXELS = 1_500_000
_MAX_PIXELS = 10_000_000
_MAX_PIXELS_WITHOUT_IDENTITIES = 4_000_000  # There is less to learn from connected areas.
_MARGIN = 40


class _HeldOut(NamedTuple):
    """One image at working size. All are height x width, and the image has channels too."""

    image: Array
    truth: Array
    identities: Array
    labels: Array
    confidence: Array


def fit_separators(model: RegionModel, scored: ScoredExamples) -> list[FittedSeparator]:
    examples = scored.store
    has_identities = examples[examples.originals[0]].identities is not None
    # Numbered objects are mostly small, and a connected area can span its image.
    wholes = _whole_images(examples, 0 if has_identities else _MAX_JOINED_PIXELS)
    most = _MAX_PIXELS if has_identities else _MAX_PIXELS_WITHOUT_IDENTITIES
    count = int(most * len(wholes) / sum(examples.areas[at] for at in examples.originals)) + 1
    present = np.array([np.any([examples.classes_in[at] for at in own], 0) for own in wholes])
    chosen = varied_choice(
        present,
        max(count, _FEWEST_IMAGES * has_identities),
        np.random.default_rng(model.recipe.seed),
    )
    tiles = [at for whole in chosen for at in wholes[whole]]
    held_out = map_images(partial(_held_out, model), scored.at(tiles), "Learning objects")
    done = dict(zip(tiles, held_out, strict=True))
    images = [
        _joined([(examples.origins[at][1], done.pop(at)) for at in own])
        if len(own) > 1
        else _away_from_cuts(done.pop(own[0]), examples[own[0]].cuts)
        for own in (wholes[n] for n in chosen)
    ]

    def fit(label: int) -> FittedSeparator:
        own = [
            _for_class(label, each)
            for each, is_there in zip(images, present[chosen, label])
            if is_there or (each.labels == label).any()
        ]
        return FittedSeparator(label, model.recipe.objects.fit(own))

    labels = range(first_object(model.classes), len(model.classes))
    return [*map_threads(fit, [label for label in labels if present[chosen, label].any()])]


def _whole_images(examples: ExampleStore, largest: int) -> list[list[int]]:
    """The tiles of each image, to be joined again. Those of an image that has more than the
    `largest` number of pixels, or that lacks some, stay apart.
    """
    wholes = []
    for _, group in groupby(examples.originals, lambda at: examples.origins[at][0]):
        tiles = [*group]
        area = sum(examples.areas[at] for at in tiles)
        end = [span.stop or 0 for span in examples.origins[tiles[-1]][1]]
        is_whole = area == end[0] * end[1] <= largest
        wholes += [tiles] if is_whole else [[at] for at in tiles]
    return wholes


def _joined(tiles: list[tuple[tuple[slice, slice], _HeldOut]]) -> _HeldOut:
    """From tiles in reading order, each with its place."""
    rows = [[tile for _, tile in row] for _, row in groupby(tiles, lambda each: each[0][0])]
    bands = [[*map(np.hstack, zip(*row))] for row in rows]
    return _HeldOut(*map(np.vstack, zip(*bands)))


def _away_from_cuts(tile: _HeldOut, cuts: tuple[bool, ...]) -> _HeldOut:
    """Without the labels beside a cut, which would pass for the image's own border."""
    truth = tile.truth.copy()
    for turns, is_cut in enumerate(cuts):
        side = np.rot90(truth, turns)
        side[: is_cut * min(_MARGIN, len(side) // 8)] = IGNORE
    return tile._replace(truth=truth)


def _held_out(model: RegionModel, task: Scored) -> _HeldOut:
    example, probabilities = task.example, task.probabilities(model)
    labels = decide(probabilities, model.decision)
    identities = np.zeros_like(labels) if example.identities is None else example.identities
    confidence = confidence_in(labels, probabilities)
    return _HeldOut(example.image, example.labels, identities, labels, confidence)


def _for_class(label: int, each: _HeldOut) -> tuple[Foreground, Array]:
    identities = each.identities if each.identities.any() else None
    truth = true_objects((each.truth == label).view(np.uint8), identities)
    truth[each.truth == IGNORE] = -1
    return foreground_of(each.image, each.labels == label, each.confidence), read_only(truth)
