"""Scores models of either pipeline, and says what the figures rest on."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass
from functools import partial
from pkgutil import resolve_name
from typing import Any, Protocol

from hsb_core.arrays import Array
from hsb_core.data import Sample
from hsb_core.data.decoding import Decoded
from hsb_core.data.lazy.samples import StackSample
from hsb_core.evaluation.intervals import FEWEST_IMAGES, image_weights, interval
from hsb_core.execution.workers import map_images
from hsb_core.model import Model
from hsb_core.pipelines import pipeline_of

Figures = dict[str, Any]
Scorer = Callable[[Any, Sample, Decoded | None], Any]
"""It takes a model, a sample and its image. A stack is not decoded, since it is read in parts."""


class Totals(Protocol):
    """One pipeline's scores, summed over images."""

    headline: str
    """The figure that ranks classes."""

    def __init__(self, model: Any, match: str, measure: bool) -> None:
        """`match` is the rule for boxes, and `measure` adds measures of the finest segments."""

    def scorer(self) -> Scorer:
        """What scores one image. It travels to workers."""

    def add(self, score: Any, weights: Array) -> None: ...

    def figures(self) -> Figures: ...

    def resampled(self) -> dict[str, Array]:
        """Each figure that gets an interval, under each of the images' weights."""

    def resampled_classes(self) -> dict[str, tuple[Array, int]]:
        """For each class, the same of its `headline`, and the number of images that bear on it."""

    def notes(self, figures: Figures) -> list[str]:
        """Sentences that say what is averaged, and on what."""

    def compared(self, figures: Figures) -> Figures:
        """What a comparison shows besides the figures."""


@dataclass(frozen=True)
class Evaluation:
    figures: Figures
    cases: list[tuple[Model, Sample]]
    """Each image of `per_image`, with the model that was scored on it."""
    resampled: dict[str, Array]
    compared: Figures
    left_out: int
    """The number of training images that were not scored."""


def _score(scorer: Scorer, model: Model, keep_seen: bool, sample: Sample) -> tuple[bool, Any]:
    if isinstance(sample, StackSample):
        decoded, is_seen = None, model.has_seen(sample)
    else:
        decoded = sample.decode()
        is_seen = model.has_seen(decoded.pixels)
    return is_seen, scorer(model, sample, decoded) if keep_seen or not is_seen else None


def score(
    runs: Iterable[tuple[Model, list[Sample]]],
    match: str = "iou",
    keep_seen: bool = False,
    measure: bool = False,
) -> Evaluation | None:
    """Figures for the samples of one model, or of each fold's model together.

    An image that its model learned from is left out, unless `keep_seen`. None if none is left.
    """
    totals: Totals | None = None
    cases: list[tuple[Model, Sample]] = []
    seen = 0
    for model, samples in runs:
        totals = totals or resolve_name(pipeline_of(model.recipe).totals)(model, match, measure)
        task = partial(_score, totals.scorer(), model, keep_seen)
        for sample, (is_seen, own) in zip(samples, map_images(task, samples, "Evaluating")):
            seen += is_seen
            if own is not None:
                totals.add(own, image_weights(len(cases)))
                cases.append((model, sample))
    if not (totals and cases):
        return None
    resampled = totals.resampled()
    figures = _with_intervals(totals, resampled)
    is_known = all(model.seen is not None for model, _ in cases)
    figures["training_images"] = seen * keep_seen if is_known else None
    left_out = 0 if keep_seen else seen
    return Evaluation(figures, cases, resampled, totals.compared(figures), left_out)


def _with_intervals(totals: Totals, resampled: dict[str, Array]) -> Figures:
    figures, key = totals.figures(), totals.headline
    per_class, averaged = figures["per_class"], figures["averaged_classes"]
    by_class = totals.resampled_classes()
    for name, (draws, images) in by_class.items():
        per_class[name] |= {"images": images} | interval(
            key, per_class[name].get(key), draws, images
        )
    # An image in which nothing is there or found says little about how well objects are found.
    telling = min(figures["images"], sum(by_class[name][1] for name in averaged))
    for name, draws in resampled.items():
        figures |= interval(name, figures[name], draws, telling)
    figures["weakest_class"] = min(averaged, key=lambda name: per_class[name][key], default=None)
    if telling < FEWEST_IMAGES:
        account = (
            f"There are no intervals, because they need at least {FEWEST_IMAGES} images with "
            "objects. Other images may score very differently."
        )
    else:
        account = "Brackets hold 95% intervals, which come from resampling the images."
    figures["notes"] = [*totals.notes(figures), account]
    return figures
