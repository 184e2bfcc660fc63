"""Training on stacks and large images: 2-D models of their planes, and then the fusion."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from itertools import groupby

import numpy as np

from hsb_core.arrays import Array
from hsb_core.data import Dataset, Sample
from hsb_core.data.lazy.image import Region
from hsb_core.data.lazy.labels import tile_side
from hsb_core.data.lazy.samples import StackSample
from hsb_core.errors import DataError
from hsb_core.execution.workers import map_threads
from hsb_core.imaging.filters import resize
from hsb_core.model import Stacking
from hsb_core.plugins.parts import Part
from hsb_core.recipes.regions import RegionRecipe
from hsb_core.regions.adaptation import Adjustments
from hsb_core.regions.model import RegionModel
from hsb_core.regions.training import train_with_held_out
from hsb_core.stacks import fusion
from hsb_core.stacks.blocks import Block, is_tiled
from hsb_core.stacks.fusion_training import Lesson, fit_fusion
from hsb_core.stacks.parts import PartSample, PlaneIndex, Stack, centred, chosen_regions, side_views
from hsb_core.stacks.planes import PlaneFinder
from hsb_core.stacks.probing import Probe
from hsb_core.stacks.streaming import FEWEST_PLANES, SIDES

_LEVEL = 0.55  # What the brighter half of each stack becomes, where their scales differ.
_OTHER_SCALE = 2.0
_CUBIC = 1.75
_FUSED_VOXELS, _FUSED_CUBIC_VOXELS, _SMALL_VOLUME = 12_000_000, 1_500_000, 2_200_000
_LESSON_VOXELS = 8_000_000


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
    lessons = _whole_volumes(stacks, deep, random) if is_cubic else _slabs(stacks, regions, random)
    lessons = lessons if len(dataset.classes) <= fusion.MAX_CLASSES else []

    parts = [*map_threads(lambda pair: stacks[pair[0]].cut(pair[1]), regions, "Reading labels")]
    views = {"Z": _View.trained(recipe, dataset, parts, lessons, ordinary)}
    model = views["Z"].model
    if model.strokes:  # Held-out strokes would mislead the fusion, as they would the stages.
        is_cubic, lessons = False, []
    # They find no objects, and must fit the recipe that the model file keeps.
    plain = {"objects": Part.parse("separator", "connected"), "layout_from": 0}
    plain["strokes"] = None  # Seen from the side, a few labelled planes look like strokes.
    for axis in SIDES if is_cubic else ():
        sideways = side_views([stacks[at] for at in deep], axis, random)
        views[axis] = _View.trained(
            model.recipe.model_copy(update=plain), dataset, sideways, lessons
        )

    fit, decision = None, np.exp(np.log([view.model.decision for view in views.values()]).mean(0))
    if lessons:
        fit, weights = fit_fusion(
            recipe.dense_stage,
            stacks,
            lessons,
            lambda lesson: _seen(views, stacks, lesson),
            recipe.seed,
        )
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


def _within(lessons: list[Lesson], voxels: int, random: np.random.Generator) -> list[Lesson]:
    """At least one, in a shuffled order."""
    shuffled = [lessons[at] for at in random.permutation(len(lessons))]
    totals = np.cumsum([math.prod(lesson.block.shape) for lesson in shuffled])
    return shuffled[: max(1, int(totals.searchsorted(voxels, "right")))]


def _whole_volumes(
    stacks: Sequence[Stack], deep: list[int], random: np.random.Generator
) -> list[Lesson]:
    """A voxel's three views need three whole planes, so large volumes would take too long."""
    lessons = []
    for at in deep:
        image = stacks[at].sample.stack
        places = sorted({each.region[:2] for each in stacks[at].sample.labelled})
        for frame, own in groupby(places, lambda place: place[0]):
            block = Block(frame, *(slice(0, length) for length in image.shape[1:]))
            if math.prod(block.shape) <= _SMALL_VOLUME:
                lessons.append(Lesson(at, block, [plane for _, plane in own]))
    return _within(lessons, _FUSED_CUBIC_VOXELS, random)


def _slabs(
    stacks: Sequence[Stack], regions: list[tuple[int, Region]], random: np.random.Generator
) -> list[Lesson]:
    """The planes that are learned from, with their neighbours."""
    slabs: dict[tuple[int, int, int, slice, slice], list[int]] = {}
    for at, (frame, plane, *spans) in regions:
        if stacks[at].sample.stack.planes > 1:
            rows, columns = (_middle_of(span) for span in spans)
            area = (rows.stop - rows.start) * (columns.stop - columns.start)
            slab = plane // min(_LESSON_VOXELS // area - 2 * fusion.REACH, 32)
            slabs.setdefault((at, frame, slab, rows, columns), []).append(plane)
    lessons = []
    for (at, frame, _, rows, columns), planes in slabs.items():
        block = Block(frame, slice(planes[0], planes[-1] + 1), rows, columns)
        lessons.append(Lesson(at, block.grown(stacks[at].sample.stack, 0, fusion.REACH), planes))
    return _within(lessons, _FUSED_VOXELS, random)


def _middle_of(span: slice) -> slice:
    own = centred((span.stop - span.start) // 2, span.stop - span.start)
    return slice(span.start + own.start, span.start + own.stop)


@dataclass(frozen=True)
class _View:
    """The 2-D model of the planes across one axis."""

    model: RegionModel
    held_out: dict[PlaneIndex, list[tuple[PartSample, Array]]]

    @classmethod
    def trained(
        cls,
        recipe: RegionRecipe,
        dataset: Dataset,
        parts: Sequence[PartSample],
        lessons: Sequence[Lesson],
        ordinary: Sequence[Sample] = (),
    ) -> _View:
        samples: list[Sample] = [*parts, *ordinary]
        wanted = {
            part
            for part in parts
            for at, block, _ in lessons
            if part.place[:2] == (at, block.frame)
            and (part.across != "Z" or block.planes.start <= part.place[2] < block.planes.stop)
        }
        flat = replace(dataset, samples=samples, splits={"train": samples})
        model, maps = train_with_held_out(recipe, flat, wanted)
        held_out: dict[PlaneIndex, list[tuple[PartSample, Array]]] = {}
        for part in (part for part in parts if part in maps):
            held_out.setdefault(part.place, []).append((part, maps[part]))
        return cls(model, held_out)

    def known(
        self, place: PlaneIndex, corner: tuple[int, int], shape: tuple[int, ...]
    ) -> Array | None:
        """The held-out probabilities of a part of a plane, if it was all learned from."""
        for part, found in self.held_out.get(place, []):
            size = part.decoded.pixels.shape[:2]
            starts = np.subtract(corner, part.corner)
            if starts.min() >= 0 and (starts + shape <= size).all() and not np.isnan(found).any():
                spans = (slice(start, start + n) for start, n in zip(starts.tolist(), shape))
                return resize(found.astype(np.float32), size, *spans)
        return None


def _seen(
    views: dict[str, _View], stacks: Sequence[Stack], lesson: Lesson
) -> tuple[Array, Array, float]:
    stack, block = stacks[lesson.stack], lesson.block
    pixels, how = stack.sample.stack.read(block.region), Adjustments(exposure=stack.exposure or 1)
    finders = {
        axis: PlaneFinder(view.model, str(stack.sample), how) for axis, view in views.items()
    }

    def seen_across(axis: str) -> Array:
        across = "ZYX".index(axis)
        starts = [span.start for span in block[1:]]
        first, (top, left) = starts.pop(across), starts

        def plane(at: int) -> Array:
            own = np.ascontiguousarray(pixels.take(at, across))
            known = views[axis].known(
                (lesson.stack, block.frame, first + at), (top, left), own.shape[:2]
            )
            return (finders[axis].probabilities(own) if known is None else known)[1:]

        found = np.stack([*map_threads(plane, range(block.shape[across]))], across + 1)
        return found.swapaxes(0, 1)

    finder = finders["Z"]
    return (
        np.array([*map(seen_across, views)]),
        finder.brightness(pixels),
        fusion.spread_for(finder.factor),
    )
