"""From an image to its labels, block by block, in bounded memory."""

from dataclasses import dataclass
from functools import cached_property, partial
from typing import Any, NamedTuple, Self

import numpy as np

from hsb_core.arrays import Array, State
from hsb_core.data import IGNORE
from hsb_core.data.dataset import first_object
from hsb_core.data.lazy.image import LazyImage
from hsb_core.data.lazy.opening import open_image
from hsb_core.model import Stacking
from hsb_core.outputs.protocol import DETAILS
from hsb_core.regions.decision import confidence_in, decide
from hsb_core.regions.model import RegionModel
from hsb_core.stacks.blank import condensed
from hsb_core.stacks.blocks import Block, blocks, is_tiled, mirrored, put
from hsb_core.stacks.fusion import REACH, Neighbourhood, margin_for, spread_for, with_first_class
from hsb_core.stacks.planes import PlaneFinder, judged
from hsb_core.stacks.probing import Probe
from hsb_core.stacks.workspace import CHUNK, Workspace

SIDES = {"Y": "TYZXC", "X": "TYXZC"}
"""For the planes across each axis: what frames, planes, rows, columns and channels then are."""
FEWEST_PLANES = 12
_THICKER = 2.5  # Planes this many times as far apart as in training are taken one by one.
_MANY_CLASSES = 4
_BLOCK_PIXELS = 2**20
_SIDE_SLAB, _SIDE_TILE, _FUSED_SLAB = 16, 1024, 12
_ABSENT = 0.007  # No fusion finds a class where all its neighbours are less likely than this.
_LOG_ODDS = 8
_ODDS = np.exp(np.linspace(-_LOG_ODDS, _LOG_ODDS, 256, dtype=np.float32))


class Maps(NamedTuple):
    """Arrays of a workspace, or the same of one block; and each class's totals.

    Those that the `detail` does not call for are None.
    """

    labels: Any
    confidence: Any
    probabilities: Any
    areas: Array
    peaks: Array


@dataclass(frozen=True, eq=False)
class Streamer:
    """All that a worker needs for one image."""

    finder: PlaneFinder
    image: LazyImage
    stacking: Stacking | None
    """None if each plane is to be done on its own."""
    sides: dict[str, PlaneFinder]

    @classmethod
    def of(
        cls,
        model: RegionModel,
        image: LazyImage,
        scale: str | None = None,
        zoom: float | None = None,
    ) -> Self:
        probe, stacking = Probe(image), model.stacking
        finder = partial(
            PlaneFinder, name=image.name, adjustments=judged(model, probe, scale, zoom)
        )
        is_deep = stacking and (stacking.fusion or stacking.sides)
        if not (
            stacking
            and is_deep
            and image.planes >= (FEWEST_PLANES if stacking.sides else 2)
            and probe.anisotropy <= _THICKER * stacking.anisotropy
        ):
            return cls(finder(model), image, None, {})
        sides = {axis: finder(side) for axis, side in model.side_models.items()}
        return cls(finder(model), image, stacking, sides)

    @cached_property
    def decision(self) -> Array:
        return (self.stacking or self.finder.model).decision

    def run(self, workspace: Workspace, detail: str) -> Maps:
        image, count = self.image, len(self.decision)
        kinds = ((np.uint8, 1), (np.uint16, 1), (np.float32, count))[: DETAILS.index(detail) + 1]
        arrays = [
            workspace.array(f"{name}-for-{detail}", (*image.shape, channels), dtype)
            for name, (dtype, channels) in zip(Maps._fields, kinds)
        ]
        if self.stacking:
            tasks = blocks(image, _FUSED_SLAB, CHUNK)
            compute = partial(self._fused, self._views(workspace), detail)
        else:
            tasks, compute = self._plane_blocks(), partial(self._alone, detail)

        def store(block: Block, found: Maps, _: object) -> State:
            for array, values in zip(arrays, [found.labels, found.confidence, found.probabilities]):
                put(array, block, values)
            return {"areas": found.areas, "peaks": found.peaks}

        label = "Joining planes" if self.stacking else "Predicting blocks"
        areas, peaks = np.zeros((2, image.frames, count))
        for block, done in zip(tasks, workspace.run(detail, label, tasks, compute, store)):
            areas[block.frame] += done["areas"]
            peaks[block.frame] = np.maximum(peaks[block.frame], done["peaks"])
        labels, confidence, probabilities, *_ = *arrays, None, None
        return Maps(labels, confidence, probabilities, areas, peaks)

    def _plane_blocks(self) -> list[Block]:
        """Tiles are smaller where many classes would make their probabilities large."""
        has_many = is_tiled(self.image) and len(self.decision) > _MANY_CLASSES
        return blocks(self.image, _slab(self.image), 2 * CHUNK if has_many else None)

    def _alone(self, detail: str, block: Block) -> Maps:
        return self._decided(detail, block, self.finder.in_block(self.image, block))

    def _views(self, workspace: Workspace) -> list[Any]:
        """Each view's probabilities, packed, in the image's own orientation."""
        image, shape = self.image, (*self.image.shape, len(self.decision) - 1)
        views = [workspace.array("view", shape, np.uint8, (_slab(image), CHUNK, CHUNK))]
        tasks, compute = self._plane_blocks(), partial(_packed, self.finder, image)
        workspace.run("view", "Predicting planes", tasks, compute, partial(_store, views[0]))
        if not self.sides:
            return views
        # Files are stored plane by plane, so each side view would read all of one many times.
        copy = workspace.array("image", (*image.shape, image.channels), image.dtype, (16, 64, 128))
        tasks = blocks(image, 16, CHUNK * 2)
        workspace.run("image", "Reading", tasks, partial(_read, image), partial(_store, copy))
        for axis, finder in self.sides.items():
            turned, name = open_image(copy, SIDES[axis]), f"view-{axis}"
            chunks = [32, *(_SIDE_SLAB if each == axis else CHUNK for each in "YX")]
            views.append(workspace.array(name, shape, np.uint8, chunks))
            is_whole = turned.height * turned.width <= 2 * _SIDE_TILE**2
            tasks = blocks(turned, _SIDE_SLAB, None if is_whole else _SIDE_TILE)
            store = partial(_store_turned, views[-1], axis)
            compute = partial(_packed, finder, turned)
            workspace.run(name, f"Predicting across {axis}", tasks, compute, store)
        return views

    def _fused(self, views: list[Any], detail: str, block: Block) -> Maps:
        assert self.stacking
        finder, fit, count = self.finder, self.stacking.fusion, block.shape[0]
        outer = block.grown(self.image, margin_for(finder.factor), REACH) if fit else block
        packed = np.array([view[tuple(outer)] for view in views])
        _, rows, columns = block.within(outer)
        is_even = (packed.min((1, 2, 3)) == packed.max((1, 2, 3))).all()
        if is_even and (fit is None or unpacked(packed.max()) < _ABSENT):
            usual = with_first_class(unpacked(packed[:, 0, 0, 0]).mean(0)[:, None])[..., None]
            return self._decided(
                detail, block, np.broadcast_to(usual, (count, len(usual), *block.shape[1:]))
            )
        places = np.arange(block.planes.start - REACH, block.planes.stop + REACH)
        places = mirrored(places, self.image.planes) - outer.planes.start
        if fit is None or not (settings := finder.model.recipe.dense_stage):
            means = (unpacked(np.moveaxis(packed[:, at], 3, 1)).mean(0) for at in range(count))
            return self._decided(detail, block, np.array([*map(with_first_class, means)]))
        around = Neighbourhood(
            unpacked(np.ascontiguousarray(np.moveaxis(packed[:, places], 4, 2))),
            finder.brightness(self.image.read(outer.region))[places],
            spread_for(finder.factor),
        )
        found = [around.classify(plane, settings.classifier, fit) for plane in range(count)]
        shaped = np.reshape(found, (count, -1, *outer.shape[1:]))
        return self._decided(detail, block, shaped[:, :, rows, columns])

    def _decided(self, detail: str, block: Block, found: Array) -> Maps:
        """`found` is planes x classes x height x width."""
        found = condensed(found)
        labels = np.array([decide(plane, self.decision) for plane in found])
        confidence = probabilities = None
        if detail != "labels":
            confidence = np.array([*map(confidence_in, labels, found, strict=True)])
            confidence = np.broadcast_to(confidence, block.shape)
        if detail == "probabilities":
            probabilities = np.broadcast_to(np.moveaxis(found, 1, 3), (*block.shape, len(found[0])))
        areas = np.bincount(labels.ravel(), minlength=256) * (np.prod(block.shape) // labels.size)
        labels = np.broadcast_to(labels, block.shape)
        if self.image.has_alpha or self.image.stored().no_data is not None:
            missing = self.image.decoded(block.region).missing
            if missing is not None and missing.any():
                nothing = 0 if first_object(self.finder.model.classes) else IGNORE
                labels = np.where(missing, np.uint8(nothing), labels)
                areas = np.bincount(labels.ravel(), minlength=256)
        return Maps(labels, confidence, probabilities, areas[: len(found[0])], found.max((0, 2, 3)))


def _slab(image: LazyImage) -> int:
    """How many planes make a task."""
    return int(np.clip(_BLOCK_PIXELS // (image.height * image.width), 1, 16))


def _packed(finder: PlaneFinder, image: LazyImage, block: Block) -> Array:
    """Planes x height x width x classes: the log odds of all but the first class, in a byte."""
    found = finder.in_block(image, block)[:, 1:]
    shape = found.shape
    found = condensed(found).clip(1e-6, 1 - 1e-6)
    steps = (np.log(found / (1 - found)) + _LOG_ODDS) * np.float32(255 / (2 * _LOG_ODDS)) + 0.5
    return np.moveaxis(np.broadcast_to(steps.clip(0, 255).astype(np.uint8), shape), 1, 3)


def unpacked(packed: Array) -> Array:
    return (_ODDS / (1 + _ODDS))[packed]


def _read(image: LazyImage, block: Block) -> Array:
    return image.read(block.region)


def _store(array: Any, block: Block, values: Array, _: object) -> State:
    put(array, block, values)
    return {}


def _store_turned(array: Any, axis: str, block: Block, values: Array, _: object) -> State:
    order = ["ZYX".index(letter) for letter in SIDES[axis][1:4]]
    upright = Block(block.frame, *(block[1:][at] for at in order))
    return _store(array, upright, values.transpose(*order, 3), _)
