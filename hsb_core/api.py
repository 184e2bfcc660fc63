"""Everything that the command line does, for Python. Heavy modules load when they are needed."""

import json
import logging
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any

from hsb_core.arrays import Array
from hsb_core.data import Dataset, DatasetSource, Sample, open_dataset
from hsb_core.execution.files import check_writable, write_text
from hsb_core.execution.workers import on_cluster, workers
from hsb_core.model import Model
from hsb_core.modelfile.archive import is_model_file
from hsb_core.pipelines import load_model, train_model
from hsb_core.recipes.loading import RecipeSource, load_recipe
from hsb_core.recipes.schema import Recipe

if TYPE_CHECKING:
    from hsb_core.outputs.batch import BatchResult

Overrides = Mapping[str, Any] | None


def train(
    recipe: RecipeSource,
    dataset: DatasetSource,
    *,
    classes: Sequence[str] | None = None,
    overrides: Overrides = None,
    jobs: int | None = None,
    scheduler: str | None = None,
) -> Model:
    """Learn from the train and val lists of a folder, an annotation file or `(images, masks)`."""
    recipe = load_recipe(recipe, overrides)
    with workers(jobs, scheduler):
        return train_model(recipe, dataset_for(recipe, dataset, classes))


def load(path: str | Path) -> Model:
    """Open a model file. This never runs code from the file."""
    return load_model(Path(path))


def predict(
    model: Model | str | Path,
    paths: str | Path | Sequence[str | Path],
    out: str | Path,
    *,
    outputs: Sequence[str] | None = None,
    resume: bool = False,
    scale: str | None = None,
    video: int | None = None,
    jobs: int | None = None,
    scheduler: str | None = None,
) -> BatchResult:
    """Write results for image files and folders into `out`. Inputs that fail are in `.failed`."""
    from hsb_core.outputs.batch import predict_batch

    inputs = [Path(each) for each in ([paths] if isinstance(paths, str | Path) else paths)]
    with workers(jobs, scheduler):
        return predict_batch(_as_model(model), inputs, Path(out), outputs, resume, scale, video)


def evaluate(
    model: Model | str | Path,
    dataset: DatasetSource,
    split: str = "test",
    *,
    out: str | Path | None = None,
    match: str = "iou",
    jobs: int | None = None,
    scheduler: str | None = None,
) -> dict[str, Any]:
    """Score a model on one split. With `out`, also write metrics.json and report.html there."""
    model = _as_model(model)
    with workers(jobs, scheduler):
        opened = dataset_for(model.recipe, dataset).numbered_as(model.classes)
        samples = opened.samples if isinstance(dataset, tuple) else opened.split(split)
        if opened.is_seeded and split == "test" and isinstance(dataset, str | Path):
            logging.getLogger("hsb").warning(
                "%s has no test list: scoring the %d images that training would hold out. "
                "`--split all` scores them all.",
                dataset,
                len(samples),
            )
        figures = {"dataset": opened.source, "split": split} | _score(model, samples, match)
        figures.pop("seconds_per_image", None)  # So that equal runs write equal files.
        if out is not None:
            from hsb_core.reports.html import evaluation_report

            write_text(Path(out, "metrics.json"), json.dumps(figures, indent=1))
            write_text(Path(out, "report.html"), evaluation_report(model, samples, figures))
    return figures


def run(
    recipe: RecipeSource,
    dataset: DatasetSource,
    out: str | Path,
    *,
    classes: Sequence[str] | None = None,
    overrides: Overrides = None,
    match: str = "iou",
    jobs: int | None = None,
    scheduler: str | None = None,
) -> dict[str, Any]:
    """Train and evaluate; write model.hsb, metrics.json and report.html; return the figures."""
    recipe = load_recipe(recipe, overrides)
    with workers(jobs, scheduler):
        opened = dataset_for(recipe, dataset, classes).with_test_split(recipe.seed)
        check_writable(Path(out, "model.hsb"))
        model = train(recipe, opened)
        model.save(Path(out, "model.hsb"))
        for stale in ("metrics.json", "report.html"):  # They would describe the model before.
            Path(out, stale).unlink(missing_ok=True)
        split = "test" if opened.splits["test"] else "train"
        if split == "train":
            logging.getLogger("hsb").warning(
                "Too few images to hold any out: these figures are for the training images."
            )
        return evaluate(model, opened, split, out=out, match=match)


def inspect(
    source: DatasetSource,
    *,
    classes: Sequence[str] | None = None,
    sheet: str | Path | None = None,
    jobs: int | None = None,
) -> dict[str, Any]:
    """What a data set or model file holds. `sheet` names a contact sheet to write."""
    from hsb_core.reports.inspection import inspect_dataset, inspect_model

    if isinstance(source, str | Path) and is_model_file(Path(source)):
        return inspect_model(Path(source))
    with workers(jobs):
        return inspect_dataset(open_dataset(source, classes), Path(sheet) if sheet else None)


def explain(
    model: Model | str | Path,
    image: str | Path | Array,
    out: str | Path,
    *,
    jobs: int | None = None,
) -> None:
    """Draw an image's levels, the features that the model chose, and beliefs around inference."""
    from hsb_core.reports.explanation import draw_explanation

    with workers(jobs):
        draw_explanation(_as_model(model), image, Path(out))


def dataset_for(
    recipe: Recipe, dataset: DatasetSource, classes: Sequence[str] | None = None
) -> Dataset:
    if isinstance(dataset, str | Path) and on_cluster():
        dataset = Path(dataset).absolute()  # Workers have working folders of their own.
    return open_dataset(dataset, classes, recipe.seed, boxes=recipe.pipeline == "windows")


def _score(model: Any, samples: list[Sample], match: str) -> dict[str, Any]:
    if model.recipe.pipeline == "regions":
        from hsb_core.evaluation.masks import evaluate_masks

        return evaluate_masks(model, samples)
    from hsb_core.evaluation.boxes import evaluate_boxes

    return evaluate_boxes([(model, samples)], match)


def _as_model(model: Model | str | Path) -> Model:
    return model if isinstance(model, Model) else load(model)
