"""Trains and scores each variant, or without training measures its segments."""

import io
import json
import logging
import time
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from functools import partial
from pathlib import Path
from typing import Any

from hsb_core import api
from hsb_core.arrays import Array, evenly
from hsb_core.comparison.matching import Preview
from hsb_core.comparison.variants import Choices, Variant, list_variants
from hsb_core.data import Dataset, DatasetSource, Sample
from hsb_core.data.survey import survey
from hsb_core.errors import HsbError, RecipeError
from hsb_core.evaluation import holdout
from hsb_core.evaluation.curves import mean_of
from hsb_core.evaluation.intervals import add_differences
from hsb_core.evaluation.scoring import Evaluation, score
from hsb_core.evaluation.superpixels import superpixel_measures
from hsb_core.evaluation.wording import images
from hsb_core.execution.files import check_writable, replace_together
from hsb_core.execution.sharing import work_sharer
from hsb_core.execution.workers import map_images, workers
from hsb_core.features.cache import FeatureCache, States
from hsb_core.model import Model
from hsb_core.outputs.tables import write_csv
from hsb_core.recipes.loading import RecipeSource
from hsb_core.recipes.regions import RegionRecipe
from hsb_core.regions.examples import Sizing
from hsb_core.reports.html import comparison_report, evaluation_report
from hsb_core.reports.summaries import MEASURES

Row = dict[str, Any]
_PREVIEW_IMAGES = 8
_PAIRED = ("iou", "pixel_auc", "panoptic_quality", "average_precision")
_DESCRIPTIVE = (
    "split",
    "basis",
    "images",
    "training_images",
    "averaged_classes",
    "weakest_class",
    "notes",
)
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
    folder = None if out is None else Path(out)
    with holdout.collected_warnings() as said, workers(jobs, scheduler):
        variants = list(list_variants(sources, segmenters, classifiers, vary or {}, overrides))  # type: ignore[arg-type]
        if folder:
            check_writable(folder / "report.html")
        opened = api.dataset_for(variants[0].base, dataset, classes)
        splits = _splits(opened, variants[0].base.seed, split, folds)
        job = _Comparison(splits, split, match_counts, match, [*said] if folder else None)
        for variant in variants:
            logging.getLogger("hsb").info("Comparing %s", variant.name)
            with job.failing_alone(variant.name):
                job.score(variant) if train else job.sweep(variant)
    for key in _PAIRED:
        add_differences([row for row in job.rows if "training_seconds" in row], job.resampled, key)
    if folder:
        summary = {"dataset": opened.source, "method": job.method(), "warnings": said}
        _write(folder, summary | {"variants": job.rows}, job.reports)
    return job.rows


def _splits(dataset: Dataset, seed: int, split: str, folds: int | None) -> list[Dataset]:
    """Data sets whose test lists are scored together."""
    if folds is None and split != "test":
        return [holdout.holding_out(dataset, dataset.split(split))]
    if folds is None and (tested := holdout.with_enough_tests(dataset, seed)):
        return [holdout.holding_out(tested, tested.split("test"))]
    count, folds = (
        len(dataset.training()),
        max(2, holdout.usual_folds(dataset)) if folds is None else folds,
    )
    if not 2 <= folds <= count:
        raise HsbError(f"{folds} folds cannot be made of {images(count)} for training")
    return holdout.folds_of(dataset, folds, seed)


class _Comparison:
    def __init__(
        self,
        splits: list[Dataset],
        split: str,
        match_counts: bool,
        match: str,
        warnings: list[str] | None,
    ) -> None:
        """Reports are made only if `warnings`, which are those about the data set, are given."""
        self.splits, self.split, self.warnings = splits, split, warnings
        self.reports: dict[str, str] = {}
        self.match_counts, self.match = match_counts, match
        self.tested = [sample for each in splits for sample in each.split("test")]
        self.rows: list[Row] = []
        self.resampled: list[dict[str, Array]] = []
        self.sharing = work_sharer()
        training = splits[0].training()
        few = [training[at] for at in evenly(len(training), _PREVIEW_IMAGES)]
        self.surveyed = survey(few, len(splits[0].classes))

    def method(self) -> str:
        folds = f"{len(self.splits)}-fold cross-validation on the training images"
        how = folds if len(self.splits) > 1 else f"The split “{self.split}”"
        return f"{how}: {images(len(self.tested))}."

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
        with holdout.collected_warnings() as said:
            recipe = variant.build(self.matched if self.match_counts else None)
            models, began = [], time.perf_counter()
            for dataset in self.splits:
                with self.sharing():
                    models.append(api.train(recipe, dataset))
            seconds = (time.perf_counter() - began) / len(models)
            done = self._evaluate(variant.name, models)
        figures = done.figures
        row: Row = {"variant": variant.name, "training_seconds": seconds, **done.compared}
        row |= {
            key: value
            for key, value in figures.items()
            if isinstance(value, float | None) and "curve" not in key
        }
        row |= {key: figures[key] for key in _DESCRIPTIVE}
        if self.warnings is not None:
            row["report"] = f"variants/{len(self.rows) + 1}.html"
            figures["warnings"] = self.warnings + said
            self.reports[row["report"]] = evaluation_report(models[0], done)
        self.rows.append(row | {"recipe": recipe.resolved()})
        self.resampled.append(done.resampled)

    def _evaluate(self, name: str, models: list[Model]) -> Evaluation:
        tests = [dataset.split("test") for dataset in self.splits]
        done = score(zip(models, tests), self.match, measure=True)
        if done is None:
            raise HsbError("every image to be scored is a copy of a training image")
        basis = "cross-validation" if len(models) > 1 else "test"
        return holdout.described(done, f"{name} on {self.splits[0].source}", self.split, basis)

    def sweep(self, variant: Variant) -> None:
        recipe = variant.build(None)
        if not (isinstance(recipe, RegionRecipe) and recipe.levels):
            raise RecipeError("this recipe has no segments to measure")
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


def _variant_reports(folder: Path) -> list[Path]:
    return [path for path in folder.glob("variants/*.html") if path.stem.isdecimal()]


def _write(folder: Path, comparison: Row, reports: dict[str, str]) -> None:
    rows = comparison["variants"]
    plain = (
        key
        for row in rows
        for key, value in row.items()
        if not isinstance(value, dict | list) and "curve" not in key
    )
    table = io.BytesIO()
    write_csv(table, [*dict.fromkeys(plain)], rows)
    files = {
        "comparison.csv": table.getvalue().decode(),
        "comparison.json": json.dumps(comparison, indent=1),
        "report.html": comparison_report(comparison),
    }
    replace_together(folder, files | reports, stale=_variant_reports)
