"""One image with its annotation."""

from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple, Protocol

import numpy as np

from hsb_core.arrays import Array
from hsb_core.data.images import ImageSource, read_oriented, upright
from hsb_core.errors import DataError

IGNORE = 255
"""The label of a pixel that is neither learned from nor scored."""
MAX_CLASSES = 255


class Boxes(NamedTuple):
    corners: Array
    """Boxes x 4: x, y, width, height."""
    labels: Array
    crowds: Array
    """True for boxes that mark a crowd or a difficult object: neither a hit nor a miss."""


class Annotation(Protocol):
    def labels(self, shape: tuple[int, int]) -> Array:
        """A byte for each pixel. `shape` is the image's, for annotations that do not state one."""

    def boxes(self, shape: tuple[int, int]) -> Boxes | None:
        """None if it holds only pixels."""


@dataclass(frozen=True, eq=False)
class Sample:
    name: str
    image: ImageSource
    annotation: Annotation
    renumber: Array | None = None
    """The new label for each of the annotation's, once classes have been chosen."""

    def __str__(self) -> str:
        return str(self.image) if isinstance(self.image, Path) else self.name

    def read(self) -> tuple[Array, Array]:
        """The image and its labels, both upright."""
        image, orientation = read_oriented(self.image)
        return image, self._labels(image.shape[:2], orientation)

    def _labels(self, shape: tuple[int, int], orientation: int) -> Array:
        labels = self.annotation.labels(shape)
        if labels.shape != shape:  # Some tools label a rotated photo as it is stored.
            labels = np.ascontiguousarray(upright(labels, orientation))
        if labels.shape != shape:
            raise DataError(
                f"{self.annotation}: is {labels.shape[1]} x {labels.shape[0]}, but its image "
                f"{self} is {shape[1]} x {shape[0]}"
            )
        return labels if self.renumber is None else self.renumber[labels]

    def read_boxes(self) -> tuple[Array, Boxes]:
        """The image and its objects' boxes. In a mask, each connected object has one."""
        image, orientation = read_oriented(self.image)
        boxes = self.annotation.boxes(image.shape[:2])
        if boxes is None:
            return image, _boxes_around(self._labels(image.shape[:2], orientation))
        labels = boxes.labels if self.renumber is None else self.renumber[boxes.labels]
        kept = (labels != 0) & (labels != IGNORE) & (boxes.corners[:, 2:] > 0).all(1)
        return image, Boxes(boxes.corners[kept], labels[kept], boxes.crowds[kept])


def _boxes_around(labels: Array) -> Boxes:
    from scipy import ndimage

    found = []
    for label in np.setdiff1d(np.flatnonzero(np.bincount(labels.ravel())), [0, IGNORE]):
        objects = ndimage.label(labels == label, np.ones((3, 3)))[0]
        areas = np.bincount(objects.ravel())[1:]
        for (rows, columns), area in zip(ndimage.find_objects(objects), areas):
            size = (columns.stop - columns.start, rows.stop - rows.start)
            # Specks beside an object are flaws of its mask, not objects to be found.
            found.append((columns.start, rows.start, *size, label, area < 0.02 * areas.max()))
    table = np.array(found, np.float64).reshape(-1, 6)
    return Boxes(table[:, :4], table[:, 4].astype(np.uint8), table[:, 5] > 0)
