"""Everything that the command line does, for Python. Heavy modules load when they are needed."""

import json
import logging
import warnings
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from pathlib import Path
from pkgutil import resolve_name
from typing import TYPE_CHECKING, Any

from hsb_core.arrays import Array
from hsb_core.batch import BatchResult, Options, predict_batch
from hsb_core.data import Dataset, DatasetSource, open_dataset
from hsb_core.data.lazy.image import LazyImage
from hsb_core.data.lazy.samples import StackSample
from hsb_core.errors import HsbError
from hsb_core.execution.files import check_writable, replace_together
from hsb_core.execution.workers import on_cluster, workers
from hsb_core.model import Model, refusal_of_stack
from hsb_core.modelfile.archive import check_model_path, is_model_file
from hsb_core.outputs.identities import CocoIds
from hsb_core.outputs.protocol import chosen_outputs
from hsb_core.pipelines import load_model, pipeline_of, train_model
from hsb_core.recipes.loading import RecipeSource, load_recipe
from hsb_core.recipes.schema import Recipe
from hsb_core.yamltext import parse_yaml

if TYPE_CHECKING:
    from hsb_core.evaluation.scoring import Evaluation

Overrides = Mapping[str, Any] | None


def train(
    recipe: RecipeSource,
    dataset: DatasetSource,
    *,
    classes: Sequence[str] | None = None,
    overrides: Overrides = None,
    axes: str | None = None,
    pixel_size: str | None = None,
    jobs: int | None = None,
    scheduler: str | None = None,
) -> Model:
    """Learn from a folder, an annotation file or `(images, masks)`, except for its test list."""
    recipe = load_recipe(recipe, overrides)
    with workers(jobs, scheduler):
        return train_model(recipe, dataset_for(recipe, dataset, classes, axes, pixel_size))


def load(path: str | Path) -> Model:
    """Open a model file. This never runs code from the file."""
    return load_model(Path(path))


def predict(
    model: Model | str | Path,
    paths: str | Path | Sequence[str | Path],
    out: str | Path,
    *,
    outputs: str | Sequence[Any] | None = None,
    resume: bool = False,
    scale: str | None = None,
    zoom: float | None = None,
    video: int | None = None,
    ground_truth: DatasetSource | None = None,
    axes: str | None = None,
    pixel_size: str | None = None,
    jobs: int | None = None,
    scheduler: str | None = None,
) -> BatchResult:
    """Write results for image files and folders into `out`. Inputs that fail are in `.failed`.

    COCO outputs take their ids from `ground_truth`, or else from the model's training data.
    """
    model = _as_model(model)
    pipeline = pipeline_of(model.recipe)
    if isinstance(outputs, str):
        outputs = parse_yaml(f"[{outputs}]", "--outputs", HsbError)[0]
    specs = [*(outputs or pipeline.usual_outputs), *pipeline.constant_outputs]
    chosen = chosen_outputs(specs, pipeline.finds)
    options = Options.checked(model, axes, pixel_size, scale=scale, zoom=zoom, video=video)
    inputs = [Path(each) for each in ([paths] if isinstance(paths, str | Path) else paths)]
    with workers(jobs, scheduler):
        ids = _coco_ids(model, ground_truth)
        return predict_batch(model, options, inputs, Path(out), chosen, resume, ids)


def _coco_ids(model: Model, ground_truth: DatasetSource | None) -> CocoIds:
    if ground_truth is None:
        return CocoIds(model.category_ids, model.image_ids)
    opened = dataset_for(model.recipe, ground_truth).numbered_as(model.classes)
    if not opened.image_ids:
        raise HsbError(f"{opened.source}: gives its images no ids; name a COCO annotation file")
    return CocoIds.of(opened, model.classes)


def evaluate(
    model: Model | str | Path,
    dataset: DatasetSource,
    split: str = "test",
    *,
    out: str | Path | None = None,
    match: str = "iou",
    axes: str | None = None,
    pixel_size: str | None = None,
    jobs: int | None = None,
    scheduler: str | None = None,
) -> dict[str, Any]:
    """Score a model on one split. With `out`, also write metrics.json and report.html there.

    A test leaves out the images that the model learned from. Any other split is scored whole,
    and the figure `basis` says whether it held training images.
    """
    from hsb_core.evaluation.holdout import collected_warnings, evaluate_split

    with collected_warnings() as said, workers(jobs, scheduler):
        model = _as_model(model)
        if out is not None:
            check_writable(Path(out, "report.html"))
        opened = dataset_for(model.recipe, dataset, None, axes, pixel_size).numbered_as(
            model.classes
        )
        split = "all" if isinstance(dataset, tuple) and split != "test" else split
        evaluation = evaluate_split(model, opened, split, match)
        evaluation.figures["warnings"] = said
        if out is not None:
            replace_together(Path(out), _reports(model, evaluation))
    return evaluation.figures


def run(
    recipe: RecipeSource,
    dataset: DatasetSource,
    out: str | Path,
    *,
    classes: Sequence[str] | None = None,
    overrides: Overrides = None,
    match: str = "iou",
    axes: str | None = None,
    pixel_size: str | None = None,
    jobs: int | None = None,
    scheduler: str | None = None,
) -> dict[str, Any]:
    """Train and evaluate; write model.hsb, metrics.json and report.html; return the figures.

    Without a test list it holds out a fifth of the images, or cross-validates if they are few.
    """
    from hsb_core.evaluation.holdout import collected_warnings, test_trained, with_enough_tests

    with collected_warnings() as said, workers(jobs, scheduler):
        recipe = load_recipe(recipe, overrides)
        opened = dataset_for(recipe, dataset, classes, axes, pixel_size)
        check_model_path(Path(out, "model.hsb"))
        split = with_enough_tests(opened, recipe.seed)
        model = train_model(recipe, split or opened)
        try:
            evaluation = test_trained(model, opened, split, match)
        except HsbError:  # Keep the training, unless that would spoil an earlier whole result.
            if not any(Path(out, name).exists() for name in ("model.hsb", "metrics.json")):
                replace_together(Path(out), {"model.hsb": model.save})
            raise
        evaluation.figures["warnings"] = said
        replace_together(Path(out), {"model.hsb": model.save, **_reports(model, evaluation)})
    return evaluation.figures


def _reports(model: Model, evaluation: Evaluation) -> dict[str, str]:
    from hsb_core.reports.html import evaluation_report

    page = evaluation_report(model, evaluation)
    return {"metrics.json": json.dumps(evaluation.figures, indent=1), "report.html": page}


def inspect(
    source: DatasetSource,
    *,
    classes: Sequence[str] | None = None,
    sheet: str | Path | None = None,
    axes: str | None = None,
    pixel_size: str | None = None,
    jobs: int | None = None,
) -> dict[str, Any]:
    """What a data set or model file holds. `sheet` names a contact sheet to write."""
    from hsb_core.reports.inspection import inspect_dataset, inspect_model

    if isinstance(source, str | Path) and is_model_file(Path(source)):
        return inspect_model(Path(source))
    with workers(jobs):
        dataset = open_dataset(source, classes, axes=axes, pixel_size=pixel_size)
        return inspect_dataset(dataset, Path(sheet) if sheet else None)


def explain(
    model: Model | str | Path,
    image: str | Path | Array,
    out: str | Path,
    *,
    jobs: int | None = None,
) -> None:
    """Draw an image's levels, the features that the model chose, and beliefs around inference."""
    model = _as_model(model)
    pipeline = pipeline_of(model.recipe)
    if not pipeline.explanation:
        raise HsbError(f"explain is for models that draw masks; this one finds {pipeline.finds}")
    with workers(jobs), _quiet_matplotlib():
        if isinstance(stack := model.opened(image), LazyImage):
            from hsb_core.stacks.probing import Probe

            image = stack.read(region := Probe(stack).regions[0])
            where = stack.place_name(*region[:2]) or "one tile"
            logging.getLogger("hsb").info("Of %s, this explains %s on its own.", stack, where)
        resolve_name(pipeline.explanation)(model, image, Path(out))


@contextmanager
def _quiet_matplotlib() -> Iterator[None]:
    """It remarks on fonts, layout and its cache, from its import on; a user can act on none."""
    log = logging.getLogger("matplotlib")
    level = log.level
    log.setLevel(logging.ERROR)
    try:
        with warnings.catch_warnings(action="ignore"):
            yield
    finally:
        log.setLevel(level)


def dataset_for(
    recipe: Recipe,
    dataset: DatasetSource,
    classes: Sequence[str] | None = None,
    axes: str | None = None,
    pixel_size: str | None = None,
) -> Dataset:
    if isinstance(dataset, str | Path) and on_cluster():
        dataset = Path(dataset).absolute()  # Workers have working folders of their own.
    pipeline = pipeline_of(recipe)
    opened = open_dataset(
        dataset, classes, boxes=pipeline.learns_from_boxes, axes=axes, pixel_size=pixel_size
    )
    for sample in () if pipeline.stack_training else opened.samples:
        if isinstance(sample, StackSample):
            raise refusal_of_stack(sample.stack)
    return opened


def _as_model(model: Model | str | Path) -> Model:
    return model if isinstance(model, Model) else load(model)
