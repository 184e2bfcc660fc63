"""Shapes on a stack or on a slide, of which only a small part is ever labelled."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import product

import numpy as np

from hsb_core.arrays import Array, evenly
from hsb_core.data.label_kinds import background_stroke
from hsb_core.data.lazy.image import LazyImage, Region, spans
from hsb_core.data.lazy.labels import LazyLabels, tile_side
from hsb_core.data.sample import IGNORE
from hsb_core.data.shapes import Drawing, Shape, rectangle
from hsb_core.errors import DataError

_SURROUNDINGS = (24, 256)  # Half of a shape's size, within these numbers of pixels.
_EXAMPLES = 8


class _Placed:
    """Shapes, with what is needed to find those of a region quickly."""

    def __init__(self, shapes: Sequence[Shape]) -> None:
        self.shapes = shapes
        self.planes = np.array([each.plane or (0, 0) for each in shapes]).reshape(-1, 2)
        self.bounds = np.array([each.bounds() for each in shapes]).reshape(-1, 2, 2)

    def within(self, region: Region, low: Array, high: Array) -> list[Shape]:
        near = (self.planes == region[:2]) & (self.bounds[:, 0] < high) & (self.bounds[:, 1] > low)
        return [
            self.shapes[at].moved(np.ones(2), low) for at in np.flatnonzero(near.all(1)).tolist()
        ]


@dataclass(frozen=True, eq=False)
class DrawnLabels(LazyLabels):
    """What no shape covers is background only where somebody has evidently looked."""

    image: LazyImage
    drawing: Drawing

    def __post_init__(self) -> None:
        image, drawing = self.image, self.drawing
        if drawing.size not in (None, (image.height, image.width)):
            raise DataError(f"{drawing}: states another size than its image's, {image.extent}")
        for shape in drawing.shapes:
            if image.is_stack and shape.plane is None:
                raise DataError(
                    f"{drawing}: does not say which plane its shapes are on, and {image} is a "
                    "stack. Label it in QuPath, or with a mask of the same shape"
                )
            frame, plane = shape.plane or (0, 0)
            if not (0 <= frame < image.frames and 0 <= plane < image.planes):
                raise DataError(
                    f"{drawing}: has a shape on plane {plane} of frame {frame}, but {image} is "
                    f"{image.extent}"
                )

    @cached_property
    def _shapes(self) -> _Placed:
        size = [self.image.width, self.image.height] if self.drawing.relative else [1, 1]
        return _Placed([each.moved(np.array(size), np.zeros(2)) for each in self.drawing.shapes])

    @cached_property
    def _areas(self) -> _Placed:
        """Where uncovered pixels are background."""
        shapes, size = self._shapes, (self.image.width, self.image.height)
        if not self.image.is_large:
            planes = {*map(tuple, shapes.planes.tolist())}
            return _Placed([_box([(0, 0), size], plane) for plane in sorted(planes)])
        if self.drawing.areas or self._are_samples():
            return _Placed(self.drawing.areas)
        reaches = (np.ptp(shapes.bounds, axis=1).min(1) / 2).clip(*_SURROUNDINGS)
        return _Placed(
            [
                _box([low - reach, high + reach], shape.plane)
                for shape, (low, high), reach in zip(shapes.shapes, shapes.bounds, reaches)
                if self.drawing.numbers[shape.label] != IGNORE
            ]
        )

    def _are_samples(self) -> bool:
        """Whether the shapes mark some of each class, as strokes do, and are not outlines."""
        used = {self.drawing.numbers[each.label] for each in self.drawing.shapes} - {IGNORE}
        if 0 in used or len(used) < 2:
            return 0 in used
        # Each example has a corner of a shape of each class, side by side.
        classes = [self.drawing.numbers[each.label] for each in self.drawing.shapes]
        members = [np.flatnonzero(np.equal(classes, label)) for label in sorted(used)]
        examples = []
        for turn in evenly(max(map(len, members)), _EXAMPLES):
            regions = [self._at_outline(own[turn % len(own)]) for own in members]
            labels = np.hstack(
                [self._drawn(self._shapes, region).labels((0, 0)) for region in regions]
            )
            images = np.hstack([self.image.read(region) for region in regions])
            examples.append((images, np.where(labels == IGNORE, 0, labels)))
        return background_stroke(examples, most_painted=1) is not None

    def _at_outline(self, at: int) -> Region:
        shape, side = self._shapes.shapes[at], min(128, self.image.height, self.image.width)
        limits = np.array([self.image.width, self.image.height]) - side
        left, top = (shape.parts[0][0][0] - side / 2).clip(0, limits).astype(int).tolist()
        return Region(*shape.plane or (0, 0), slice(top, top + side), slice(left, left + side))

    def _drawn(self, shapes: _Placed, region: Region) -> Drawing:
        rows, columns = (
            range(self.image.height)[region.rows],
            range(self.image.width)[region.columns],
        )
        low, high = np.array([columns.start, rows.start]), np.array([columns.stop, rows.stop])
        own = shapes.within(region, low, high)
        return replace(self.drawing, shapes=own, size=(len(rows), len(columns)), relative=False)

    def labels(self, region: Region) -> Array:
        drawing, areas = self._drawn(self._shapes, region), self._drawn(self._areas, region)
        labels, every = drawing.labels((0, 0)), [*areas.shapes, *drawing.shapes]
        known = replace(drawing, shapes=every, numbers={each.label: 1 for each in every})
        return np.where(known.labels((0, 0)), labels, np.uint8(IGNORE))

    def identities(self, region: Region) -> Array | None:
        # A shape says nothing of its object in other planes.
        return None if self.image.planes > 1 else self._drawn(self._shapes, region).objects((0, 0))

    def candidates(self) -> list[Region]:
        image = self.image
        side = tile_side(image) or max(image.shape)
        rows, columns = spans(image.height, side), spans(image.width, side)
        cells: set[tuple[int, ...]] = set()
        for placed in (self._shapes, self._areas):
            corners = (placed.bounds // side).clip(0, [len(columns) - 1, len(rows) - 1]).astype(int)
            for (frame, plane), ((left, top), (right, bottom)) in zip(
                placed.planes.tolist(), corners
            ):
                cells.update(
                    product([frame], [plane], range(top, bottom + 1), range(left, right + 1))
                )
        return [Region(t, z, rows[row], columns[column]) for t, z, row, column in sorted(cells)]


def _box(corners: Sequence[Sequence[float] | Array], plane: tuple[int, int] | None) -> Shape:
    return Shape("area", "box", [[rectangle(corners)]], plane=plane)
