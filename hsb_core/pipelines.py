"""What differs between the pipelines that a recipe can name. Each part loads when it is used."""

from dataclasses import dataclass, replace
from itertools import chain
from pathlib import Path
from pkgutil import resolve_name

import numpy as np

from hsb_core.data import Dataset
from hsb_core.data.lazy.samples import StackSample
from hsb_core.errors import ModelError
from hsb_core.model import Model, stack_digests
from hsb_core.modelfile.archive import read_model
from hsb_core.outputs.identities import CocoIds
from hsb_core.recipes.schema import Recipe


@dataclass(frozen=True)
class Pipeline:
    """Code is given by its import name."""

    finds: str
    """`masks` or `boxes`, which is how an output says what it takes."""
    model: str
    training: str
    totals: str
    """A class that meets `evaluation.scoring.Totals`."""
    illustration: str
    """A class that meets `reports.html.Illustration`."""
    usual_outputs: tuple[str, ...]
    constant_outputs: tuple[str, ...] = ()
    options: tuple[str, ...] = ()
    """The options of `predict` that it takes."""
    stack_training: str | None = None
    """None if it takes no stacks."""
    tracker: str | None = None
    explanation: str | None = None
    learns_from_boxes: bool = False


_PIPELINES = {
    "regions": Pipeline(
        finds="masks",
        model="hsb_core.regions.model:RegionModel",
        training="hsb_core.regions.training:train",
        totals="hsb_core.evaluation.masks:MaskTotals",
        illustration="hsb_core.reports.masks:MaskIllustration",
        usual_outputs=("masks", "overlays"),
        options=("scale", "zoom"),
        stack_training="hsb_core.stacks.training:train",
        explanation="hsb_core.reports.explanation:draw_explanation",
    ),
    "windows": Pipeline(
        finds="boxes",
        model="hsb_core.windows.model:WindowModel",
        training="hsb_core.windows.training:train",
        totals="hsb_core.evaluation.boxes:BoxTotals",
        illustration="hsb_core.reports.boxes:BoxIllustration",
        usual_outputs=("overlays",),
        constant_outputs=("detections",),
        options=("video",),
        tracker="hsb_core.windows.video:Tracker",
        learns_from_boxes=True,
    ),
}


def pipeline_of(recipe: Recipe) -> Pipeline:
    return _PIPELINES[recipe.pipeline]


def train_model(recipe: Recipe, dataset: Dataset) -> Model:
    pipeline = pipeline_of(recipe)
    stacks = [sample for sample in dataset.training() if isinstance(sample, StackSample)]
    train = resolve_name(
        pipeline.stack_training if stacks and pipeline.stack_training else pipeline.training
    )
    model: Model = train(recipe, dataset)
    assert model.seen is not None
    planes = np.fromiter(chain(*map(stack_digests, stacks)), np.uint64)
    seen = np.union1d(model.seen, planes)
    stated = (dataset.colours.get(name) for name in model.classes)
    colours = [int.from_bytes(colour) if colour else -1 for colour in stated]
    if dataset.category_ids:
        ids = CocoIds.of(dataset, model.classes)
        model = replace(model, category_ids=ids.categories, image_ids=ids.images)
    return replace(model, seen=seen, colours=colours)


def load_model(path: Path) -> Model:
    recipe, classes, arrays = read_model(path)
    model_class = resolve_name(pipeline_of(recipe).model)
    try:
        return model_class.restore(recipe, classes, arrays)
    except ValueError as problem:
        raise ModelError(f"{path}: is damaged: {problem}") from None
