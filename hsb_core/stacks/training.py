"""Training on stacks and large images: 2-D models of their planes, and then the fusion."""

import math
from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from hsb_core.data import Dataset
from hsb_core.data.lazy.labels import tile_side
from hsb_core.data.lazy.samples import StackSample
from hsb_core.errors import DataError
from hsb_core.execution.workers import map_threads
from hsb_core.model import Stacking
from hsb_core.plugins.parts import Part
from hsb_core.recipes.regions import RegionRecipe
from hsb_core.regions.model import RegionModel
from hsb_core.stacks import fusion
from hsb_core.stacks.blocks import is_tiled
from hsb_core.stacks.fusion_training import fit_fusion
from hsb_core.stacks.lessons import slabs_around, whole_volumes
from hsb_core.stacks.parts import Stack, chosen_regions, side_views
from hsb_core.stacks.probing import Probe
from hsb_core.stacks.streaming import FEWEST_PLANES, SIDES
from hsb_core.stacks.views import View

_LEVEL = 0.55  # What the brighter half of each stack becomes, where their scales differ.
_OTHER_SCALE = 2.0
_CUBIC = 1.75


def train(recipe: RegionRecipe, dataset: Dataset) -> RegionModel:
    samples = [each for each in dataset.training() if isinstance(each, StackSample)]
    ordinary = [each for each in dataset.training() if not isinstance(each, StackSample)]
    probes = [*map_threads(_probed, samples, "Reading stacks")]
    is_rescaled = not ordinary and _differ_in_scale(probes)
    stacks = [
        Stack(at, sample, probe.level / _LEVEL if is_rescaled else None)
        for at, (sample, probe) in enumerate(zip(samples, probes))
    ]
    random = np.random.default_rng(recipe.seed)
    regions = chosen_regions(stacks, random)
    if not (regions or ordinary):
        raise DataError(f"{dataset.source}: nothing is labelled in its training images")
    if any(tile_side(sample.stack) for sample in samples):
        recipe = recipe.without_layout()  # A place in a tile means nothing.
    if 2 * len(regions) <= sum(len(sample.labelled) for sample in samples):
        recipe = recipe.model_copy(update={"augment": []})  # Other planes are better than copies.
    deep = [at for at, sample in enumerate(samples) if sample.stack.planes > 1 and sample.labelled]
    is_cubic = bool(deep) and all(_is_cubic(probes[at], probes) for at in deep)
    lessons = (
        whole_volumes(stacks, deep, random) if is_cubic else slabs_around(stacks, regions, random)
    )
    lessons = lessons if len(dataset.classes) <= fusion.MAX_CLASSES else []

    parts = [*map_threads(lambda pair: stacks[pair[0]].cut(pair[1]), regions, "Reading labels")]
    views = {"Z": View.trained(recipe, dataset, parts, lessons, ordinary)}
    model = views["Z"].model
    if model.strokes:  # Held-out strokes would mislead the fusion, as they would the stages.
        is_cubic, lessons = False, []
    # They find no objects, and must fit the recipe that the model file keeps.
    plain = {"objects": Part.parse("separator", "connected"), "layout_from": 0}
    plain["strokes"] = None  # Seen from the side, a few labelled planes look like strokes.
    for axis in SIDES if is_cubic else ():
        sideways = side_views([stacks[at] for at in deep], axis, random)
        views[axis] = View.trained(
            model.recipe.model_copy(update=plain), dataset, sideways, lessons
        )

    fit, decision = None, np.exp(np.log([view.model.decision for view in views.values()]).mean(0))
    if lessons:
        fit, weights = fit_fusion(recipe.dense_stage, stacks, lessons, views, recipe.seed)
        decision = weights if recipe.decision == "fitted" else decision
    stacking = Stacking(
        axes=samples[0].stack.stored_axes,
        level=_LEVEL if is_rescaled else float(np.median([probe.level for probe in probes])),
        anisotropy=float(np.median([probes[at].anisotropy for at in deep] or [1])),
        knows_objects=any(part.identities_for(part.decoded) is not None for part in parts),
        sides={axis: view.model.arrays() for axis, view in views.items() if axis in SIDES},
        fusion=fit,
        decision=decision.astype(np.float32),
    )
    normalisation = replace(model.normalisation, takes_any_scale=is_rescaled)
    return replace(model, normalisation=normalisation, stacking=stacking)


def _probed(sample: StackSample) -> Probe:
    regions = [each.region for each in sample.labelled]
    probe = Probe(sample.stack, regions if is_tiled(sample.stack) else ())
    _ = probe.floor, probe.anisotropy  # While the file is open.
    return probe


def _differ_in_scale(probes: Sequence[Probe]) -> bool:
    """Another scale moves both halves of the values. More or fewer bright objects move one."""
    levels, floors = np.array([(probe.level, probe.floor) for probe in probes]).T
    spread = min(levels.max() / levels.min(), floors.max() / floors.min())
    return len({probe.image.dtype for probe in probes}) > 1 or bool(spread > _OTHER_SCALE)


def _is_cubic(probe: Probe, all_probes: Sequence[Probe]) -> bool:
    """By its spacing; or where none is stated, by how alike neighbouring planes usually are."""
    size = probe.image.pixel_size
    if size and size.depth:
        ratio = size.depth / math.sqrt(size.height * size.width)
    else:
        ratio = float(np.median([each.anisotropy for each in all_probes]))
    return probe.image.planes >= FEWEST_PLANES and 1 / _CUBIC < ratio < _CUBIC
