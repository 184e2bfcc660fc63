"""Chooses the images to score, so that those which a model learned from never pass for a test."""

import logging
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from itertools import chain

from hsb_core.data import Dataset, Sample
from hsb_core.data.dataset import TEST_SHARE, shuffled
from hsb_core.data.lazy.samples import StackSample
from hsb_core.errors import DataError
from hsb_core.evaluation.intervals import FEWEST_IMAGES
from hsb_core.evaluation.scoring import Evaluation, score
from hsb_core.evaluation.wording import images
from hsb_core.execution.sharing import work_sharer
from hsb_core.model import Model
from hsb_core.pipelines import train_model
from hsb_core.recipes.schema import Recipe

_FOLDS = 5
_log = logging.getLogger("hsb")


@contextmanager
def collected_warnings() -> Iterator[list[str]]:
    """The warnings that are logged meanwhile. A handler would silence Python's default one."""
    messages: list[str] = []

    def note(record: logging.LogRecord) -> bool:
        if record.levelno == logging.WARNING and record.getMessage() not in messages:
            messages.append(record.getMessage())
        return True

    _log.addFilter(note)
    try:
        yield messages
    finally:
        _log.removeFilter(note)


def described(done: Evaluation, dataset: str, split: str, basis: str, *notes: str) -> Evaluation:
    """`basis` is "test", "cross-validation", "training", "partly training" or "unknown"."""
    if done.left_out:
        _log.warning(
            "The figures leave out %s that the model learned from, and cover the other %s.",
            *(images(done.left_out), images(len(done.cases))),
        )
    figures = {"dataset": dataset, "split": split, "basis": basis} | done.figures
    return replace(done, figures=figures | {"notes": [*notes, *figures["notes"]]})


def evaluate_split(model: Model, dataset: Dataset, split: str, match: str) -> Evaluation:
    if not split.startswith("test"):
        return _as_asked(model, dataset, split, dataset.split(split), match)
    samples = _test_images(model, dataset) if split == "test" else dataset.split(split)
    if done := score([(model, samples)], match):
        return described(done, dataset.source, split, "test")
    if dataset.format == "arrays":  # They were handed over one by one, and so were asked for.
        return _as_asked(model, dataset, "all", samples, match)
    raise DataError(
        f"{dataset.source}: the model learned from all of these images ({len(samples)}), so they "
        "cannot test it. Score it on other labelled images, or use `hsb run`, which tests on "
        "images that it holds out. `--split all` gives figures for the training images"
    )


def _test_images(model: Model, dataset: Dataset) -> list[Sample]:
    if dataset.splits.get("test"):
        return dataset.splits["test"]
    if model.seen is not None or dataset.format == "arrays":
        return dataset.samples
    dataset = dataset.with_test_split(model.recipe.seed)
    if dataset.is_seeded:
        _log.warning(
            "%s has no test list: scoring the %s that this model's training would have held out. "
            "`--split all` scores them all.",
            *(dataset.source, images(len(dataset.splits["test"]))),
        )
    return dataset.split("test")


def _as_asked(
    model: Model, dataset: Dataset, split: str, samples: list[Sample], match: str, *notes: str
) -> Evaluation:
    done = score([(model, samples)], match, keep_seen=True)
    assert done
    seen = done.figures["training_images"]
    if seen is None:
        _log.warning(
            "This model does not record its training images. If these are among them, the figures "
            "are not a test."
        )
    elif seen:
        _log.warning(
            "These figures are not a test, because they include training images (%d of %d). New "
            "images will probably score lower.",
            *(seen, len(samples)),
        )
    bases = {None: "unknown", 0: "test", len(samples): "training"}
    return described(done, dataset.source, split, bases.get(seen, "partly training"), *notes)


def folds_of(dataset: Dataset, folds: int, seed: int) -> list[Dataset]:
    """Data sets whose test lists, between them, hold each training image once."""
    groups = _shuffled_groups(dataset, seed, folds)
    return [holding_out(dataset, [*chain(*groups[fold::folds])]) for fold in range(folds)]


def _shuffled_groups(dataset: Dataset, seed: int, fewest: int) -> list[list[Sample]]:
    """Near copies stay together, unless that leaves too few groups."""
    groups = dataset.near_copies
    if len(groups) < fewest:
        _log.warning(
            "The images are near copies of each other, so new images will probably score lower."
        )
        groups = [[sample] for sample in dataset.training()]
    by_first = {group[0]: group for group in groups}
    return [by_first[first] for first in shuffled([*by_first], seed)]


def holding_out(dataset: Dataset, samples: list[Sample]) -> Dataset:
    return replace(
        dataset, splits={"train": [*{*dataset.training()} - {*samples}], "test": samples}
    )


def with_enough_tests(dataset: Dataset, seed: int) -> Dataset | None:
    """With its own test or val list, or else with a seeded fifth; None if that would be too few."""
    split = dataset.with_test_split(seed)
    if not split.is_seeded:
        return split if split.splits["test"] else None
    groups = _shuffled_groups(dataset, seed, 2)
    chosen = groups[: int(TEST_SHARE * len(groups))]
    tested = {*chain(*chosen)}
    samples = [sample for sample in dataset.samples if sample in tested]
    return holding_out(dataset, samples) if len(chosen) >= FEWEST_IMAGES else None


def usual_folds(dataset: Dataset) -> int:
    groups = len(dataset.near_copies)
    return min(_FOLDS, groups if groups > 1 else len(dataset.training()))


def test_trained(model: Model, dataset: Dataset, split: Dataset | None, match: str) -> Evaluation:
    """The figures for a model that learned from `split`, which is what `with_enough_tests` gave.

    If that was None, it learned from all the images.
    """
    if split is None:
        return _cross_validate(model, dataset, match)
    held_out = split.splits["test"]
    done = score([(model, held_out)], match)
    if done is None:
        note = "Every test image is a copy of a training image, so nothing could test the model."
        return _as_asked(model, dataset, "test", held_out, match, note)
    if dataset.splits.get("test"):
        return described(done, dataset.source, "test", "test")
    note = (
        f"There is no test list, so {images(len(held_out))} of {len(dataset.training()):,} were "
        "held out, and the saved model did not learn from them. `hsb train` learns from all."
    )
    return described(done, dataset.source, "test", "test", note)


def _cross_validate(model: Model, dataset: Dataset, match: str) -> Evaluation:
    samples, count = dataset.training(), usual_folds(dataset)
    folds = folds_of(dataset, count, model.recipe.seed) if count > 1 else []
    halves = [] if folds else _halves(samples[0])
    if halves:
        count, both = 2, replace(dataset, samples=halves)
        folds = [
            replace(both, splits={"train": [a], "test": [b]}) for a, b in (halves, halves[::-1])
        ]
    if folds:
        _log.info("There are too few images to hold out a test, so they are cross-validated.")
    with work_sharer()():  # The folds describe the same images.
        runs = [run for fold in folds if (run := _trained_fold(model.recipe, fold))]
    if done := score(runs, match):
        note = (
            f"There are too few images to hold out a test, so the figures come from {count}-fold "
            "cross-validation: each image was scored by a model that learned only from others. "
            f"The saved model learned from all {images(len(samples))}."
        )
        if halves:
            note = (
                "There is only one image, so each half of its labels was scored by a model that "
                "learned from the other half. Other images may score lower. The saved model "
                "learned from all of the labels."
            )
        return described(done, dataset.source, "train", "cross-validation", note)
    note = (
        "No image could be held out, so the figures show only that the model can repeat its own "
        "labels. Nothing is known about how it does on other images; label another to find out."
    )
    return _as_asked(model, dataset, "train", samples, match, note)


def _halves(sample: Sample) -> list[Sample]:
    """Of a stack's labelled planes, or a slide's labelled tiles, if it has enough."""
    if not isinstance(sample, StackSample) or (count := len(sample.lazy.labelled)) < 2:
        return []
    halves = {"first": slice(count // 2), "second": slice(count // 2, None)}
    return [
        replace(sample, name=f"{sample.name} ({n} half)", kept=own) for n, own in halves.items()
    ]


def _trained_fold(recipe: Recipe, fold: Dataset) -> tuple[Model, list[Sample]] | None:
    def attribute(record: logging.LogRecord) -> bool:
        record.msg = f"In a fold of the cross-validation: {record.msg}"
        return True

    _log.filters.insert(0, attribute)  # These warnings are not about the saved model.
    try:
        return train_model(recipe, replace(fold, insists=False)), fold.splits["test"]
    except DataError as problem:
        names = ", ".join(sample.name for sample in fold.splits["test"])
        _log.warning(
            "the figures leave out %s, as the other images cannot train a model: %s", names, problem
        )
        return None
    finally:
        _log.removeFilter(attribute)
