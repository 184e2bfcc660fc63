"""The whole objects of a stack or a large image, and their measurements."""

import logging
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple, Self

import numpy as np

from hsb_core.arrays import Array, State
from hsb_core.data.lazy.image import LazyImage
from hsb_core.imaging.components import runs_of
from hsb_core.objects.instances import Instances
from hsb_core.objects.measuring import Columns, intensity_columns, rounded, shapes
from hsb_core.objects.seams import joined
from hsb_core.outputs.findings import Found
from hsb_core.stacks.blocks import TILE
from hsb_core.stacks.linking import linked
from hsb_core.stacks.pieces import Pieces

_TOUCHING = 0.03  # The share of pieces that shows that touching objects are told apart.
_MAX_WINDOW = 36_000_000


class Window(NamedTuple):
    """A part of one plane, which holds all that some objects have in that plane."""

    frame: int
    plane: int
    top: int
    left: int
    step: int
    """More than 1 for an object so large that it was thinned out."""
    numbers: Array
    """The objects, in the order in which `instances` has them."""
    instances: Instances


@dataclass(frozen=True, eq=False)
class StackObjects:
    """They are numbered from 1 through all frames: by frame, then by class, then from the top."""

    image: LazyImage
    pieces: Pieces
    owners: Array
    """Each piece's object."""

    @classmethod
    def of(cls, image: LazyImage, pieces: Pieces, may_touch: bool) -> Self:
        table = pieces.table
        labels = table["label"]
        sections = joined(labels, pieces.seams)
        overlaps = np.column_stack([sections[pieces.overlaps[:, :2]], pieces.overlaps[:, 2]])
        may_touch = may_touch or pieces.touching > _TOUCHING * len(labels)
        areas = np.bincount(sections, table["area"], len(labels))
        firsts = linked(labels, areas, overlaps, may_touch)[sections]
        used = np.unique(firsts[1:])
        used = used[np.lexsort((used, labels[used], table["frame"][used]))]
        numbers = np.zeros(len(labels), np.uint32)
        numbers[used] = np.arange(1, len(used) + 1)
        return cls(image, pieces, numbers[firsts])

    def __len__(self) -> int:
        return int(self.owners.max())

    def _over(self, how: np.ufunc, values: Array, groups: Array | None = None) -> Array:
        """For each object, or each group counted from 1, a value from those of its pieces."""
        groups = self.owners if groups is None else groups
        order = np.argsort(groups, kind="stable")
        firsts = groups[order].searchsorted(np.arange(1, int(groups.max()) + 1))
        return how.reduceat(values[order], firsts)

    @cached_property
    def table(self) -> State:
        """A row for each object, as `Pieces.table` has for each piece, but for `moments`."""
        own = self.pieces.table
        ways = {
            np.add: ("area", "confidence", "total"),
            np.minimum: ("label", "frame", "low", "least"),
            np.maximum: ("high", "most"),
        }
        table = {key: self._over(how, own[key]) for how, keys in ways.items() for key in keys}
        centres = self._over(np.add, own["centre"] * own["area"][:, None])
        sizes = table["area"]
        return table | {
            "centre": centres / sizes[:, None],
            "confidence": table["confidence"] / sizes,
        }

    @cached_property
    def _sections(self) -> State:
        """A row for what each object has in each plane."""
        own = self.pieces.table
        keys = self.owners.astype(np.int64) * self.image.planes + own["low"][:, 0]
        groups = np.unique(keys, return_inverse=True)[1]
        ways = {"frame": np.minimum, "low": np.minimum, "high": np.maximum, "area": np.add}
        table = {key: self._over(how, own[key], groups) for key, how in ways.items()}
        return table | {"object": self._over(np.minimum, self.owners, groups)}

    def windows(self) -> Iterator[Window]:
        """Each object comes once for each plane that it is in."""
        own = self._sections
        is_large = (own["high"] - own["low"]).max(1) > TILE // 2
        alone = np.where(is_large, own["object"], 0)
        keys = np.column_stack([own["frame"], own["low"] // [1, TILE, TILE], alone])
        groups = np.unique(keys, axis=0, return_inverse=True)[1]
        order = np.argsort(groups, kind="stable")
        for members in np.split(order, np.flatnonzero(np.diff(groups[order])) + 1):
            if len(members):
                yield self._window({key: values[members] for key, values in own.items()})

    def _window(self, sections: State) -> Window:
        frame, (plane, top, left) = int(sections["frame"][0]), sections["low"].min(0).tolist()
        _, bottom, right = sections["high"].max(0).tolist()
        step = int(np.sqrt((bottom - top) * (right - left) / _MAX_WINDOW)) + 1
        pieces = self.pieces.numbers[frame, plane, top:bottom:step, left:right:step, 0]
        numbers, instances = self.among(self.owners[pieces], sections["object"])
        return Window(frame, plane, top, left, step, numbers, instances)

    def among(self, pixels: Array, wanted: Array | None = None) -> tuple[Array, Instances]:
        """The objects in a map of their numbers, or only those `wanted`: their numbers in order,
        and the same objects counted from 1.
        """
        starts, held = runs_of(pixels.astype(np.int32))
        if wanted is not None:
            held = np.where(np.isin(held, wanted), held, 0)
        numbers = np.unique(held[held > 0])
        own = np.where(held > 0, numbers.searchsorted(held) + 1, 0).astype(np.int32)
        return numbers, Instances(pixels.shape, starts, own, self.table["label"][numbers - 1])

    @cached_property
    def _widest(self) -> Array:
        """The area of each object's largest section."""
        widest = np.zeros(len(self), np.int64)
        np.maximum.at(widest, self._sections["object"] - 1, self._sections["area"])
        return widest

    def from_above(self) -> list[Found]:
        if not len(self):
            return []
        table, x_and_y = self.table, np.s_[:, :0:-1]
        boxes = np.hstack([table["low"][x_and_y], (table["high"] - table["low"])[x_and_y]])
        own = (table["label"], boxes, self._widest, table["centre"][x_and_y], table["confidence"])
        return [
            Found(number, label, tuple(box), area, tuple(centroid), sure)
            for number, (label, box, area, centroid, sure) in enumerate(
                zip(*(column.tolist() for column in own)), 1
            )
        ]

    def columns(self) -> Columns:
        """Those of objects.csv after `object` and `class`."""
        table, is_deep = self.table, self.image.planes > 1
        (z, y, x), (depth, height, width) = table["low"].T, (table["high"] - table["low"]).T
        middle_z, middle_y, middle_x = table["centre"].round(2).T
        columns = {"frame": table["frame"]} if self.image.frames > 1 else {}
        columns |= {"area": table["area"], "centroid_x": middle_x, "centroid_y": middle_y}
        columns |= {"x": x, "y": y, "width": width, "height": height}
        columns |= {"confidence": table["confidence"].round(4)}
        if is_deep:
            columns |= {"volume": table["area"], "centroid_z": middle_z, "z": z, "depth": depth}
        columns |= self._solid_shapes() if is_deep else self._flat_shapes()
        at_border = (table["low"] == 0) | (table["high"] == self.image.shape[1:])
        columns["touches_border"] = at_border[:, 0 if is_deep else 1 :].any(1)
        return columns | intensity_columns(*(table[k] for k in ("area", "total", "least", "most")))

    def _flat_shapes(self) -> Columns:
        """An object that is too large to hold has only its area."""
        columns: Columns = {}
        size = self.image.pixel_size
        for window in (window for window in self.windows() if window.step == 1):
            for name, values in shapes(window.instances, size).items():
                columns.setdefault(name, np.full(len(self), None))[window.numbers - 1] = values
        if size:
            columns["unit"] = np.full(len(self), size.unit)
            columns["physical_area"] = rounded(self.table["area"] * size.height * size.width)
        return columns

    def _solid_shapes(self) -> Columns:
        widest, size = self._widest, self.image.pixel_size
        covariances = self._covariances()
        major, minor = _ellipsoid_axes(covariances)
        columns = {"area": widest, "major_axis": major.round(2), "minor_axis": minor.round(2)}
        if size is None:
            return columns
        physical = {"physical_area": widest * size.height * size.width}
        if size.depth:
            sides = np.array([size.depth, size.height, size.width])
            major, minor = _ellipsoid_axes(covariances * np.outer(sides, sides))
            physical["physical_volume"] = self.table["area"] * sides.prod()
            physical |= {"physical_major_axis": major, "physical_minor_axis": minor}
        else:
            logging.getLogger("hsb").warning(
                "%s: the distance between its planes is not known, so volumes are only in voxels. "
                'Give it as in --pixel-size "0.5 x 0.5 x 2 um".',
                self.image,
            )
        columns["unit"] = np.full(len(self), size.unit)
        return columns | {name: rounded(values) for name, values in physical.items()}

    def _covariances(self) -> Array:
        """Objects x 3 x 3, of the planes, rows and columns of their voxels."""
        own = self.pieces.table
        offsets = own["centre"] - np.vstack([np.zeros(3), self.table["centre"]])[self.owners]
        products = offsets[:, :, None] * offsets[:, None, :]
        products[:, [2, 1, 1, 2], [2, 1, 2, 1]] += own["moments"][:, [0, 1, 2, 2]]
        sums = self._over(np.add, products * own["area"][:, None, None])
        return sums / self.table["area"][:, None, None]


def _ellipsoid_axes(covariances: Array) -> tuple[Array, Array]:
    """The longest and the shortest of the solid ellipsoid with the same moments."""
    lengths = np.sqrt(20 * np.linalg.eigvalsh(covariances).clip(0))
    return lengths[:, 2], lengths[:, 0]
