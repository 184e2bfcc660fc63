"""One image with its annotation."""

from dataclasses import dataclass
from pathlib import Path
from typing import ClassVar, NamedTuple, Protocol

import numpy as np

from hsb_core.arrays import Array
from hsb_core.data.decoding import Decoded, upright
from hsb_core.data.identities import true_objects
from hsb_core.data.images import ImageSource, decode
from hsb_core.data.lazy.image import LazyImage
from hsb_core.data.pixel_size import PixelSize
from hsb_core.errors import DataError

BACKGROUND = "background"
FOREGROUND = "foreground"
"""The name of the only kind of object, where the data set gives it none."""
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

    def objects(self, shape: tuple[int, int]) -> Array | None:
        """An integer for each pixel, the same within an object; None if it does not tell."""

    def boxes(self, shape: tuple[int, int]) -> Boxes | None:
        """None if it holds only pixels."""


@dataclass(frozen=True, eq=False)
class Sample:
    name: str
    image: ImageSource
    annotation: Annotation
    renumber: Array | None = None
    """The new label for each of the annotation's, once classes have been chosen."""
    channel_axis: int | None = None
    """0 or 2, where the image's file does not say which axis holds its channels."""
    labelled_as_stored: bool = False
    """The annotation is for the image as it is stored, before its EXIF rotation."""
    group: str | None = None
    """Samples of one group, such as one patient's, are held out together."""
    pixel_size: PixelSize | None = None
    """As the user states it, which overrules the file."""
    is_part: ClassVar[bool] = False
    """It is a plane or a tile of a larger image, which is its group."""

    def __str__(self) -> str:
        is_file = isinstance(self.image, LazyImage) and self.image.source
        return str(self.image) if is_file or isinstance(self.image, Path) else self.name

    @property
    def caption(self) -> str:
        """For a picture of what `read` gives."""
        return self.name

    def read(self) -> tuple[Array, Array]:
        """The image, height x width x channels, and its uint8 labels, height x width; upright."""
        decoded = self.decode()
        return decoded.pixels, self.labels_for(decoded)

    def read_boxes(self) -> tuple[Array, Boxes]:
        """The image and its objects' boxes. In a mask, each object has one."""
        decoded = self.decode()
        return decoded.pixels, self.boxes_for(decoded)

    def decode(self) -> Decoded:
        decoded = decode(self.image, self.channel_axis)
        return decoded._replace(pixel_size=self.pixel_size) if self.pixel_size else decoded

    def labels_for(self, decoded: Decoded) -> Array:
        labels = self._upright(self.annotation.labels(self._annotated_shape(decoded)), decoded)
        return labels if self.renumber is None else self.renumber[labels]

    def identities_for(self, decoded: Decoded) -> Array | None:
        """Height x width: what tells its objects apart, or 0 where nothing does; or None."""
        identities = self.annotation.objects(self._annotated_shape(decoded))
        return None if identities is None else self._upright(identities, decoded)

    def _annotated_shape(self, decoded: Decoded) -> tuple[int, int]:
        shape = decoded.pixels.shape[:2]
        return shape[::-1] if self.labelled_as_stored and decoded.orientation > 4 else shape

    def _upright(self, values: Array, decoded: Decoded) -> Array:
        shape = decoded.pixels.shape[:2]
        if self.labelled_as_stored or values.shape != shape:
            values = np.ascontiguousarray(upright(values, decoded.orientation))
        if values.shape != shape:
            raise DataError(
                f"{self.annotation}: is {values.shape[1]} x {values.shape[0]}, but its image "
                f"{self} is {shape[1]} x {shape[0]}"
            )
        return values

    def boxes_for(self, decoded: Decoded) -> Boxes:
        boxes = None if self.labelled_as_stored else self.annotation.boxes(decoded.pixels.shape[:2])
        if boxes is None:
            return _boxes_around(self.labels_for(decoded), self.identities_for(decoded))
        labels = boxes.labels if self.renumber is None else self.renumber[boxes.labels]
        kept = (labels != 0) & (labels != IGNORE) & (boxes.corners[:, 2:] > 0).all(1)
        return Boxes(boxes.corners[kept], labels[kept], boxes.crowds[kept])


def _boxes_around(labels: Array, identities: Array | None) -> Boxes:
    from scipy import ndimage

    objects = true_objects(np.where(labels == IGNORE, 0, labels), identities)
    areas = np.bincount(objects.ravel())
    classes, largest = np.zeros(len(areas), np.uint8), np.zeros(256)
    classes[objects] = labels
    areas, classes = areas[1:], classes[1:]
    np.maximum.at(largest, classes, areas)
    corners = [
        (x.start, y.start, x.stop - x.start, y.stop - y.start)
        for y, x in ndimage.find_objects(objects)
    ]
    # Specks beside an object are flaws of its mask, not objects to be found.
    is_speck = (areas < 0.02 * largest[classes]) & (identities is None)
    return Boxes(np.array(corners, np.float64).reshape(-1, 4), classes, is_speck)
