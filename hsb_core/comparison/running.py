"""Trains and scores each variant, or without training measures its segments."""

import json
import logging
import time
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

from hsb_core import api
from hsb_core.arrays import Array, evenly
from hsb_core.comparison.intervals import Resampler, add_intervals
from hsb_core.comparison.matching import Preview
from hsb_core.comparison.variants import Choices, Variant, list_variants
from hsb_core.data import Dataset, DatasetSource, Sample
from hsb_core.data.dataset import shuffled
from hsb_core.data.survey import survey
from hsb_core.errors import HsbError, RecipeError
from hsb_core.evaluation.curves import mean_of
from hsb_core.evaluation.masks import MaskTotals, score_image
from hsb_core.evaluation.superpixels import superpixel_measures
from hsb_core.execution.files import check_writable, write_text
from hsb_core.execution.sharing import work_sharer
from hsb_core.execution.workers import map_images, workers
from hsb_core.features.cache import FeatureCache, States
from hsb_core.outputs.tables import csv_table
from hsb_core.recipes.loading import RecipeSource
from hsb_core.recipes.regions import RegionRecipe
from hsb_core.regions.examples import Sizing
from hsb_core.reports.html import comparison_report, evaluation_report
from hsb_core.reports.summaries import MEASURES

Row = dict[str, Any]
_PREVIEW_IMAGES = 12
_SWEEP = (25, 50, 100, 200, 400, 800, 1600)


def compare(
    recipes: RecipeSource | Sequence[RecipeSource],
    dataset: DatasetSource,
    out: str | Path | None = None,
    *,
    segmenters: Choices | None = None,
    classifiers: Choices | None = None,
    vary: Mapping[str, Choices] | None = None,
    folds: int | None = None,
    split: str = "test",
    match_counts: bool = True,
    train: bool = True,
    classes: Sequence[str] | None = None,
    overrides: api.Overrides = None,
    match: str = "iou",
    jobs: int | None = None,
    scheduler: str | None = None,
) -> list[Row]:
    """A row of figures for each variant; one that failed has an `error`.

    With `out`, also write comparison.csv, comparison.json and report.html there.
    """
    sources = recipes if isinstance(recipes, list | tuple) else [recipes]
    variants = list(list_variants(sources, segmenters, classifiers, vary or {}, overrides))  # type: ignore[arg-type]
    folder = None if out is None else Path(out)
    if folder:
        check_writable(folder / "report.html")
    with workers(jobs, scheduler):
        opened = api.dataset_for(variants[0].base, dataset, classes)
        job = _Comparison(
            _splits(opened, variants[0].base.seed, split, folds), match_counts, match, folder
        )
        for variant in variants:
            logging.getLogger("hsb").info("Comparing %s", variant.name)
            with job.failing_alone(variant.name):
                job.score(variant) if train else job.sweep(variant)
    add_intervals([row for row in job.rows if "iou" in row], job.resampled)
    if folder:
        how = (
            f"{folds}-fold cross-validation on the training images"
            if folds
            else f"The split “{split}”"
        )
        method = f"{how}: {len(job.tested)} images. Intervals come from resampling the images."
        _write(folder, opened.source, method, job.rows)
    return job.rows


def _splits(dataset: Dataset, seed: int, split: str, folds: int | None) -> list[Dataset]:
    """Data sets whose test lists are scored together."""
    if folds is not None:
        samples = shuffled(dataset.training(), seed)
        if not 2 <= folds <= len(samples):
            raise HsbError(f"{folds} folds cannot be made of {len(samples)} training images")
        held_out = [samples[fold::folds] for fold in range(folds)]
    else:
        dataset = dataset.with_test_split(seed) if split == "test" else dataset
        held_out = [dataset.split(split)]
    training = {*dataset.training()}
    return [
        replace(dataset, splits={"train": [*training - {*some}], "test": some}) for some in held_out
    ]


class _Comparison:
    def __init__(
        self, splits: list[Dataset], match_counts: bool, match: str, folder: Path | None
    ) -> None:
        self.splits, self.folder = splits, folder
        self.match_counts, self.match = match_counts, match
        self.tested = [sample for each in splits for sample in each.split("test")]
        self.rows: list[Row] = []
        self.resampled: list[dict[str, Array]] = []
        self.sharing = work_sharer()
        training = splits[0].training()
        few = [training[at] for at in evenly(len(training), _PREVIEW_IMAGES)]
        self.surveyed = survey(few, len(splits[0].classes))

    @contextmanager
    def failing_alone(self, name: str) -> Iterator[None]:
        try:
            yield
        except HsbError as problem:
            logging.getLogger("hsb").error("%s: %s", name, problem)
            self.rows.append({"variant": name, "error": str(problem)})

    def preview(self, *recipes: RegionRecipe) -> Preview:
        both = recipes[0].model_copy(
            update={"levels": [part for r in recipes for part in r.levels]}
        )
        sizing = Sizing.fit(both, self.surveyed)
        pieces = [next(sizing.pieces(sample), None) for sample in self.surveyed.samples]
        labelled = [piece for piece in pieces if piece]
        return Preview([piece.image for piece in labelled], [piece.given for piece in labelled])

    def matched(self, recipe: RegionRecipe, reference: RegionRecipe) -> RegionRecipe:
        with self.sharing():
            return self.preview(recipe, reference).match_levels(recipe, reference)

    def score(self, variant: Variant) -> None:
        recipe = variant.build(self.matched if self.match_counts else None)
        row: Row = {"variant": variant.name}
        models, began = [], time.perf_counter()
        for dataset in self.splits:
            with self.sharing():
                models.append(api.train(recipe, dataset))
        row["training_seconds"] = (time.perf_counter() - began) / len(models)
        pairs = [(model, dataset.split("test")) for model, dataset in zip(models, self.splits)]
        if isinstance(recipe, RegionRecipe):
            figures, resampled = self._score_masks(pairs, row)
            row |= {
                "curve": figures["curve"],
                "curve_before": figures["levels"][0]["before"]["pixel_curve"],
            }
        else:
            from hsb_core.evaluation.boxes import evaluate_boxes

            figures, resampled = evaluate_boxes(pairs, self.match), None  # type: ignore[arg-type]
            row["box_curve"] = figures["curve"]
        row |= {
            key: value
            for key, value in figures.items()
            if isinstance(value, float | None) and "curve" not in key
        }
        if self.folder and len(models) == 1:
            row["report"] = f"variants/{len(self.rows) + 1}.html"
            figures |= {
                "dataset": f"{variant.name} on {self.splits[0].source}",
                "split": "compared",
            }
            write_text(
                self.folder / row["report"], evaluation_report(models[0], self.tested, figures)
            )
        self.rows.append(row | {"recipe": recipe.resolved()})
        if resampled:
            self.resampled.append(resampled)

    def _score_masks(
        self, pairs: list[tuple[Any, list[Sample]]], row: Row
    ) -> tuple[Row, dict[str, Array]]:
        totals = MaskTotals(pairs[0][0].classes, len(pairs[0][0].recipe.levels))
        resampler, measured = Resampler(len(self.tested), totals.objects), []
        for model, samples in pairs:
            for score in map_images(
                partial(score_image, model, measure=True), samples, "Evaluating"
            ):
                totals.add(score)
                resampler.add(score)
                measured.append(score.measures | {"seconds_per_image": score.seconds})
        row |= _means(measured)
        row["segments_by_level"] = (totals.segments / len(measured)).tolist()
        return totals.figures(), resampler.resampled()

    def sweep(self, variant: Variant) -> None:
        recipe = variant.build(None)
        if not isinstance(recipe, RegionRecipe):
            raise RecipeError("a window detector has no segments to measure")
        preview = self.preview(recipe)
        with self.sharing():
            parts = dict.fromkeys(preview.matched(recipe.levels[0], count) for count in _SWEEP)
        for number, part in enumerate(parts, 1):
            single = recipe.model_copy(update={"levels": [part]})
            measure = partial(
                _measure_segments, Sizing.fit(single, self.surveyed), preview.states(part)
            )
            measured = [
                row for rows in map_images(measure, self.tested, "Measuring") for row in rows
            ]
            names = {"variant": f"{variant.name} {number}", "family": variant.name}
            self.rows.append(names | _means(measured) | {"recipe": part.spec()})


def _measure_segments(sizing: Sizing, states: States, sample: Sample) -> list[Row]:
    rows = []
    for piece in sizing.pieces(sample):
        began = time.perf_counter()
        (segments,) = FeatureCache(piece.image, states, piece.given).segment(sizing.recipe.levels)
        timing = {"seconds_per_image": time.perf_counter() - began}
        rows.append(superpixel_measures(piece.image, segments, piece.labels) | timing)
    return rows


def _means(rows: list[Row]) -> Row:
    keys = ("segments", "seconds_per_image", *MEASURES)
    return {key: mean_of(row.get(key) for row in rows) for key in keys}


def _write(folder: Path, dataset: str, method: str, rows: list[Row]) -> None:
    plain = (
        key
        for row in rows
        for key, value in row.items()
        if not isinstance(value, dict | list) and "curve" not in key
    )
    with csv_table(folder / "comparison.csv", [*dict.fromkeys(plain)]) as write:
        for row in rows:
            write(row)
    write_text(
        folder / "comparison.json",
        json.dumps({"dataset": dataset, "method": method, "variants": rows}, indent=1),
    )
    write_text(folder / "report.html", comparison_report(dataset, method, rows))
