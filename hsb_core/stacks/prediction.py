"""What a region model found in a stack, a time series or a large image."""

import math
from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import cached_property, partial
from typing import Any

import numpy as np
from PIL import Image

from hsb_core.arrays import Array
from hsb_core.data.lazy.image import LazyImage, Region
from hsb_core.data.lazy.results import result_like, type_for_numbers, whole
from hsb_core.data.lazy.stored import LazyArray
from hsb_core.errors import HsbError
from hsb_core.execution.workers import workers
from hsb_core.objects.instances import Instances
from hsb_core.outputs.findings import Found, Row, as_png, name_columns
from hsb_core.outputs.protocol import DETAILS, Section
from hsb_core.regions.adaptation import Adjustments
from hsb_core.regions.model import RegionModel
from hsb_core.regions.prediction import Prediction, class_rows, enlarged
from hsb_core.stacks.objects import StackObjects
from hsb_core.stacks.pictures import montage
from hsb_core.stacks.pieces import find_pieces
from hsb_core.stacks.streaming import Maps, Streamer
from hsb_core.stacks.workspace import Workspace

_IN_MEMORY = 2**26  # Probabilities.


def predict_stack(
    model: RegionModel,
    image: LazyImage,
    scale: str | None = None,
    zoom: float | None = None,
    workspace: Workspace | None = None,
    detail: str | None = None,
) -> StackPrediction:
    """`detail` is one of `DETAILS`: what the results are first made good for."""
    with workers():
        prediction = StackPrediction(Streamer.of(model, image, scale, zoom), workspace)
        prediction.maps(detail or ("probabilities" if prediction.is_small else "objects"))
    return prediction


class StackPrediction:
    """Its arrays have the image's own axes, but for the channels. `raster` reads them in parts."""

    def __init__(self, streamer: Streamer, workspace: Workspace | None = None) -> None:
        """It predicts when first asked. A large image's usual workspace is a temporary folder."""
        self.streamer = streamer
        self.is_small = math.prod(streamer.image.shape) * len(streamer.decision) <= _IN_MEMORY
        self.workspace = workspace or (Workspace() if self.is_small else Workspace.temporary())
        self._maps: dict[str, Maps] = {}

    def __repr__(self) -> str:
        return f"<hsb prediction for {self.image}, {self.image.extent}>"

    def __reduce__(self) -> str | tuple[Any, ...]:
        """Results in a temporary folder do not travel, so the copy predicts them again."""
        return (StackPrediction, (self.streamer,)) if self.workspace.lease else super().__reduce__()

    @property
    def image(self) -> LazyImage:
        return self.streamer.image

    @property
    def _model(self) -> RegionModel:
        return self.streamer.finder.model

    @property
    def classes(self) -> list[str]:
        return self._model.classes

    @property
    def palette(self) -> Array:
        return self._model.palette

    @property
    def axes(self) -> str:
        return self.image.axes

    @property
    def shape(self) -> tuple[int, ...]:
        return tuple(self.image.shape["TZYX".index(axis)] for axis in self.axes)

    @property
    def adjustments(self) -> Adjustments:
        return self.streamer.finder.adjustments

    @property
    def unfamiliar(self) -> bool:
        return self.adjustments.unfamiliar is not None

    @property
    def caution(self) -> str | None:
        return self.adjustments.caution

    def maps(self, detail: str) -> Maps:
        """What was kept, if that will do. Otherwise the image is predicted again."""
        for kept in DETAILS[DETAILS.index(detail) :]:
            if kept in self._maps:
                return self._maps[kept]
        with workers():
            self._maps[detail] = self.streamer.run(self.workspace, detail)
        return self._maps[detail]

    @cached_property
    def separated(self) -> StackObjects:
        """The objects, which are found only when they are first asked for."""
        stacking = self._model.stacking
        with workers():
            pieces = find_pieces(self.streamer, self.maps("objects"), self.workspace)
        return StackObjects.of(self.image, pieces, bool(stacking and stacking.knows_objects))

    def raster(self, name: str) -> LazyImage:
        """Its `labels`, `instances` or `probabilities`, to be read by region or saved."""
        if name == "labels":
            return result_like(self.image, self.maps("labels").labels, self.palette)
        if name == "probabilities":
            return result_like(self.image, self.maps("probabilities").probabilities)
        if name != "instances":
            raise HsbError(f"a raster is 'labels', 'instances' or 'probabilities', not '{name}'")
        found = self.separated
        owners = found.owners.astype(type_for_numbers(len(found)))
        numbers = found.pieces.numbers
        return result_like(
            self.image, LazyArray(numbers.shape, owners.dtype, lambda at: owners[numbers[at]])
        )

    @cached_property
    def labels(self) -> Array:
        """Each voxel's position in `classes`."""
        return whole(self.raster("labels"))[..., 0]

    @cached_property
    def probabilities(self) -> Array:
        """With the classes last."""
        return whole(self.raster("probabilities"))

    @cached_property
    def instances(self) -> Array:
        """The number of each voxel's object, or 0."""
        return whole(self.raster("instances"))[..., 0]

    def object_rows(self) -> list[Row]:
        """The rows of objects.csv, as `pandas.DataFrame` takes them."""
        if not len(found := self.separated):
            return []
        columns = {name: values.tolist() for name, values in found.columns().items()}
        names = name_columns(self.image.name)
        rows = zip(found.table["label"].tolist(), *columns.values())
        return [
            names | {"object": number, "class": self.classes[label]} | dict(zip(columns, own))
            for number, (label, *own) in enumerate(rows, 1)
        ]

    @cached_property
    def objects(self) -> list[Found]:
        """Seen from above. `object_rows` has their depth and their frames."""
        return self.separated.from_above()

    def image_rows(self) -> list[Row]:
        """The rows of images.csv: one for each class in each frame."""
        found, maps = self.separated, self.maps("objects")
        counts = np.zeros(maps.areas.shape, int)
        np.add.at(counts, (found.table["frame"], found.table["label"]), 1)
        shares, names = maps.areas / math.prod(self.image.shape[1:]), name_columns(self.image.name)
        return [
            names | ({"frame": frame} if len(shares) > 1 else {}) | row | self.adjustments.columns()
            for frame, own in enumerate(zip(shares, maps.peaks, counts))
            for row in class_rows(self.classes, *own)
        ]

    def sections(self) -> Iterator[Section]:
        """What each object has in each plane."""
        table = self.separated.table
        for window in self.separated.windows():
            own, step = window.instances, window.step
            for at, number in enumerate(window.numbers.tolist()):
                x, y, width, height = own.boxes[at].tolist()
                yield Section(
                    number,
                    int(own.labels[at]),
                    window.frame,
                    window.plane,
                    (window.left + x * step, window.top + y * step),
                    step,
                    own.pixels[y : y + height, x : x + width] == at + 1,
                    float(table["confidence"][number - 1]),
                )

    def part(self, region: Region) -> Prediction:
        """One plane, or a part of one, as an ordinary prediction."""
        if isinstance(region.plane, slice):
            raise HsbError("a part is one plane; read several with raster(name).read(region)")
        pixels, how = self.image.read(region), self.adjustments
        found = np.ascontiguousarray(np.moveaxis(self.raster("probabilities").read(region), 2, 0))
        return _Part(
            self.classes,
            pixels.shape[:2],
            enlarged(found, pixels.shape[:2]),
            self.streamer.decision,
            display=self._model.display(self.image.name).showing(pixels, how.exposure),
            adjustments=how,
            pixel_size=self.image.pixel_size,
            image=pixels,
            whole=self,
            region=region,
        )

    def overlay(self) -> Image.Image:
        """Some of its planes side by side, or a large image made small, with its objects drawn.

        Where only the mask was asked for, that is drawn instead.
        """
        draw = partial(montage, self._model, self.image, exposure=self.adjustments.exposure)
        if self._maps.keys() == {"labels"}:
            return draw(self.raster("labels"))
        return draw(self.raster("instances"), owners=self.separated.table["label"])

    def _repr_png_(self) -> bytes:
        return as_png(self.overlay())


@dataclass(eq=False, kw_only=True)
class _Part(Prediction):
    """Its labels and its objects, with their numbers, are those of the whole image."""

    whole: StackPrediction
    region: Region

    @cached_property
    def labels(self) -> Array:  # type: ignore[override]
        return self.whole.raster("labels").read(self.region)[..., 0]

    @cached_property
    def _confidence(self) -> Array:
        kept = result_like(self.whole.image, self.whole.maps("objects").confidence)
        return kept.read(self.region)[..., 0]

    @cached_property
    def instances(self) -> Array:
        return self.whole.raster("instances").read(self.region)[..., 0].astype(np.int32)

    @cached_property
    def _numbered(self) -> tuple[Array, Instances]:
        return self.whole.separated.among(self.instances)

    @cached_property
    def separated(self) -> Instances:
        return self._numbered[1]

    @cached_property
    def objects(self) -> list[Found]:
        numbers = self._numbered[0].tolist()
        return [replace(found, number=n) for found, n in zip(super().objects, numbers)]
