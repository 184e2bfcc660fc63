"""The 2-D models of a stack's planes, with what they make of planes that they did not learn."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from hsb_core.arrays import Array
from hsb_core.data import Dataset, Sample
from hsb_core.execution.workers import map_threads
from hsb_core.imaging.filters import resize
from hsb_core.recipes.regions import RegionRecipe
from hsb_core.regions.adaptation import Adjustments
from hsb_core.regions.model import RegionModel
from hsb_core.regions.training import train_with_held_out
from hsb_core.stacks.blocks import mirrored
from hsb_core.stacks.fusion import REACH, Neighbourhood, spread_for
from hsb_core.stacks.lessons import Lesson
from hsb_core.stacks.parts import PartSample, PlaneIndex, Stack
from hsb_core.stacks.planes import PlaneFinder


@dataclass(frozen=True)
class View:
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
    ) -> View:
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


def neighbourhood(views: dict[str, View], stack: Stack, lesson: Lesson) -> Neighbourhood:
    """A lesson's planes as these views see them, held out wherever they were learned from."""
    block = lesson.block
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

    planes = np.arange(lesson.planes[0] - REACH, lesson.planes[-1] + REACH + 1)
    places, finder = mirrored(planes, stack.sample.stack.planes) - block.planes.start, finders["Z"]
    return Neighbourhood(
        np.array([*map(seen_across, views)])[:, places],
        finder.brightness(pixels)[places],
        spread_for(finder.factor),
    )
