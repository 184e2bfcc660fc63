"""What a prediction offers, whether it holds a mask or boxes: its tables and its overlay."""

import io
from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from pathlib import PurePath
from typing import Any, Self

import numpy as np
from PIL import Image

from hsb_core.arrays import Array
from hsb_core.data.images import UNNAMED, ImageSource, stem_of
from hsb_core.data.normalisation import UNCHANGED, Normalisation
from hsb_core.errors import DataError
from hsb_core.outputs.pictures import displayable, palette

Row = dict[str, Any]
IMAGE_COLUMNS = ("unfamiliar", "reason", "zoom", "exposure", "tiled")
_PREVIEW_SIDE = 1024


@dataclass(frozen=True, eq=False)
class Found:
    """One object."""

    number: int
    """It counts from 1 in each image."""
    label: int
    """Its class's position."""
    box: Sequence[float]
    """x, y, width and height."""
    area: float
    centroid: tuple[float, float]
    confidence: float
    instances: Array | None = field(default=None, repr=False)
    """Height x width: the number of each pixel's object. A detector has none."""

    @property
    def pixels(self) -> Array | None:
        """True for its own pixels, within its box. None for a detector's box."""
        if self.instances is None:
            return None
        x, y, width, height = map(int, self.box)
        return self.instances[y : y + height, x : x + width] == self.number


@dataclass(frozen=True, eq=False)
class Display:
    """What a prediction needs in order to name its image and to draw itself."""

    name: str = UNNAMED
    normalisation: Normalisation = UNCHANGED
    palette: Array | None = None
    preview: Array | None = None
    """The image in 8-bit RGB, thinned out if it is large."""

    def showing(self, image: Array, exposure: float = 1.0) -> Self:
        step = -(-max(image.shape[:2]) // _PREVIEW_SIDE)
        preview = displayable(self.normalisation, image[::step, ::step], exposure)
        return replace(self, preview=preview.copy())

    def __getstate__(self) -> dict[str, Any]:
        if self.preview is None:
            return vars(self)
        file = io.BytesIO()
        Image.fromarray(self.preview).save(file, "JPEG", quality=90)
        return vars(self) | {"preview": file.getvalue()}

    def __setstate__(self, state: dict[str, Any]) -> None:
        packed = state["preview"]
        vars(self).update(state, preview=packed and np.asarray(Image.open(io.BytesIO(packed))))


class Findings(ABC):
    classes: list[str]
    shape: tuple[int, int]
    labels: Array
    """Positions in `classes`: of each pixel of a mask, or of each box."""
    display: Display

    @property
    @abstractmethod
    def objects(self) -> list[Found]:
        """The objects that objects.csv lists."""

    @property
    def candidates(self) -> list[Found]:
        """The objects, and any doubtful ones that a ranking such as COCO's should include."""
        return self.objects

    @property
    def palette(self) -> Array:
        """256 x 3: each class's red, green and blue."""
        return palette(self.classes) if self.display.palette is None else self.display.palette

    @property
    def caution(self) -> str | None:
        """Why these findings should not be trusted, if the model knows of a reason."""
        return None

    @abstractmethod
    def class_measures(self) -> list[Row]:
        """What images.csv says of each class."""

    @abstractmethod
    def drawn_on(self, image: Array) -> Image.Image:
        """The overlay on its image, height x width x channels, or on a smaller copy of that."""

    def image_measures(self) -> Row:
        """The columns of images.csv that every row of this image shares."""
        return dict.fromkeys(IMAGE_COLUMNS)

    def image_rows(self) -> list[Row]:
        """The rows of images.csv, as `pandas.DataFrame` takes them."""
        return [
            name_columns(self.display.name) | row | self.image_measures()
            for row in self.class_measures()
        ]

    def object_rows(self) -> list[Row]:
        """The rows of objects.csv, as `pandas.DataFrame` takes them."""
        names = name_columns(self.display.name)
        return [
            {
                **names,
                "object": found.number,
                "class": self.classes[found.label],
                "area": round(found.area, 2),
                "centroid_x": round(found.centroid[0], 2),
                "centroid_y": round(found.centroid[1], 2),
                **dict(zip(("x", "y", "width", "height"), found.box)),
                "confidence": round(found.confidence, 4),
            }
            for found in self.objects
        ]

    def overlay(self, image: ImageSource | None = None) -> Image.Image:
        """The overlay, at most 1,024 pixels long. Pass the image again to get its full size."""
        if image is None:
            preview = self.display.preview
            return self.drawn_on(
                np.zeros((*self.shape, 3), np.uint8) if preview is None else preview
            )
        pixels = self.display.normalisation.read(image)
        if pixels.shape[:2] != self.shape:
            raise DataError(f"the prediction is of an image of {self.shape[1]} x {self.shape[0]}")
        return self.drawn_on(pixels)

    def _repr_png_(self) -> bytes:
        return as_png(self.overlay())


def name_columns(image: str) -> Row:
    return {"image": image, "stem": stem_of(PurePath(image))}


def as_png(picture: Image.Image) -> bytes:
    file = io.BytesIO()
    picture.save(file, "PNG", compress_level=2)
    return file.getvalue()
