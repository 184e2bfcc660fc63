"""What a region model found in one image."""

import io
import weakref
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, field, fields
from functools import cached_property, partial
from tempfile import SpooledTemporaryFile
from threading import Lock
from typing import Any

import numpy as np
from PIL import Image

from hsb_core.arrays import Array
from hsb_core.data.dataset import first_object
from hsb_core.data.pixel_size import PixelSize
from hsb_core.features.scene import Scene
from hsb_core.imaging.components import connected_areas
from hsb_core.imaging.filters import resize
from hsb_core.imaging.shrinking import shrink_labels
from hsb_core.objects.instances import Instances
from hsb_core.objects.measuring import intensities, shapes
from hsb_core.objects.separation import CERTAIN, confidence_in_class
from hsb_core.outputs.findings import Display, Findings, Found, Row
from hsb_core.outputs.pictures import overlay
from hsb_core.recipes.regions import RegionRecipe
from hsb_core.regions.adaptation import Adjustments
from hsb_core.regions.decision import confidence_in, decide
from hsb_core.regions.segment_stage import ByStage, by_level

Bands = Callable[[], Iterator[Array]]
_BAND_VALUES = 2**21


@dataclass(frozen=True, eq=False)
class Segments:
    """One image's segments at working size, and their probabilities: segments x classes."""

    scene: Scene
    stages: ByStage
    probabilities: Array
    """After the stages and the hierarchy."""

    def before_inference(self, recipe: RegionRecipe) -> Array:
        """From the first stage that classified each level."""
        return by_level(recipe, self.scene.levels, self.stages, first=True)


@dataclass(eq=False)
class Prediction(Findings):
    classes: list[str]
    shape: tuple[int, int]
    bands: Bands = field(repr=False)
    """Yields the probabilities from the top down, classes x rows x width, in little memory."""
    decision: Array = field(repr=False)
    segments: Segments | None = field(default=None, repr=False)
    """None for an image that was done in tiles, for a recipe without levels, and once pickled."""
    display: Display = field(default_factory=Display, repr=False)
    adjustments: Adjustments = field(default_factory=Adjustments)
    pixel_size: PixelSize | None = None
    image: Array | None = field(default=None, repr=False)
    """As it was stored; None once pickled."""
    separate: Callable[[Array, Array], Instances] | None = field(default=None, repr=False)
    """From the labels and their confidence. Without it, the objects are the connected areas."""

    def __getstate__(self) -> dict[str, Any]:
        """Without the image and its features, and without whatever can be worked out again."""
        kept = [*(each.name for each in fields(self)), "separated", "_intensities"]
        dropped = dict.fromkeys(["segments", "image", "separate"])
        return {name: getattr(self, name) for name in kept} | dropped

    @property
    def unfamiliar(self) -> bool:
        """Whether the image is unlike the training images; `adjustments.unfamiliar` says how."""
        return self.adjustments.unfamiliar is not None

    @cached_property
    def labels(self) -> Array:  # type: ignore[override]
        """Height x width: each pixel's position in `classes`."""
        return np.vstack([decide(band, self.decision) for band in self.bands()])

    @cached_property
    def probabilities(self) -> Array:
        """Height x width x classes."""
        probabilities = np.empty((*self.shape, len(self.classes)), np.float32)
        for rows, band in self.placed_bands():
            probabilities[rows] = np.moveaxis(band, 0, 2)
        return probabilities

    def placed_bands(self) -> Iterator[tuple[slice, Array]]:
        top = 0
        for band in self.bands():
            yield slice(top, top := top + band.shape[1]), band

    @cached_property
    def _confidence(self) -> Array:
        confidence = np.empty(self.shape, np.uint16)
        for rows, band in self.placed_bands():
            confidence[rows] = confidence_in(self.labels[rows], band)
        return confidence

    @cached_property
    def separated(self) -> Instances:
        """The objects, which are found only when they are first asked for."""
        if self.separate is None:
            is_object = self.labels >= first_object(self.classes)
            return Instances.classed(connected_areas((self.labels + 1) * is_object), self.labels)
        return self.separate(self.labels, self._confidence)

    @property
    def instances(self) -> Array:
        """Height x width: the number of each pixel's object, or 0."""
        return self.separated.pixels

    @cached_property
    def sureness(self) -> Array:
        """For each object, the mean probability of its class, over any filled holes too."""
        found = self.separated
        classes = np.append(0, found.labels).astype(np.uint8).take(found.pixels)
        confidence = confidence_in_class(classes == self.labels, self._confidence)
        return found.reduced(np.add, confidence[..., None])[:, 0] / found.areas / CERTAIN

    @cached_property
    def objects(self) -> list[Found]:
        found = self.separated
        columns = (found.labels, found.boxes, found.areas, found.centroids, self.sureness)
        return [
            Found(number, label, tuple(box), area, tuple(centroid), sure, self.instances)
            for number, (label, box, area, centroid, sure) in enumerate(
                zip(*(column.tolist() for column in columns)), 1
            )
        ]

    @cached_property
    def _intensities(self) -> dict[str, Array]:
        return {} if self.image is None else intensities(self.separated, self.image)

    def object_rows(self) -> list[Row]:
        measures = shapes(self.separated, self.pixel_size) | self._intensities
        columns = [column.tolist() for column in measures.values()]
        return [
            row | dict(zip(measures, own)) for row, *own in zip(super().object_rows(), *columns)
        ]

    def class_measures(self) -> list[Row]:
        count = len(self.classes)
        peaks, areas = np.zeros(count), np.zeros(count)
        for rows, band in self.placed_bands():
            peaks = np.maximum(peaks, band.max(axis=(1, 2)))
            areas += np.bincount(self.labels[rows].ravel(), minlength=count)[:count]
        shares, counts = areas / self.labels.size, np.bincount(self.separated.labels, None, count)
        return class_rows(self.classes, shares, peaks, counts)

    @property
    def caution(self) -> str | None:
        return self.adjustments.caution

    def image_measures(self) -> Row:
        return self.adjustments.columns()

    def drawn_on(self, image: Array) -> Image.Image:
        instances, labels = (
            shrink_labels(self.separated.pixels, image.shape[:2]),
            self.separated.labels,
        )
        return overlay(
            self.display.normalisation, image, instances, self.classes, self.palette, labels
        )


def class_rows(classes: list[str], shares: Array, peaks: Array, counts: Array) -> list[Row]:
    """What images.csv says of each class, from its area, its top probability and its objects."""
    return [
        {"class": name, "share": round(share, 6), "presence": round(peak, 4), "count": objects}
        for name, share, peak, objects in zip(
            classes, shares.tolist(), peaks.tolist(), counts.tolist()
        )
    ]


def enlarged(probabilities: Array, shape: tuple[int, int]) -> Bands:
    """Bands of this height and width, from classes x rows x columns at working size."""
    return partial(_enlarged_bands, probabilities, shape)


def _enlarged_bands(probabilities: Array, shape: tuple[int, int]) -> Iterator[Array]:
    step = max(1, _BAND_VALUES // (len(probabilities) * shape[1]))
    for top in range(0, shape[0], step):
        yield resize(probabilities, shape, slice(top, top + step))


def spooled(bands: Iterable[Array]) -> Bands:
    """Keep bands that were costly to make: in memory, or if large in a temporary file."""
    return _Spool(bands)


class _Spool:
    def __init__(self, bands: Iterable[Array]) -> None:
        self._file = SpooledTemporaryFile(max_size=2**27)  # noqa: SIM115
        self._lock, self._offsets = Lock(), []
        weakref.finalize(self, self._file.close)
        for band in bands:
            self._offsets.append(self._file.tell())
            np.save(self._file, band)

    def __call__(self) -> Iterator[Array]:
        for offset in self._offsets:
            with self._lock:
                self._file.seek(offset)
                band = np.load(self._file)
            yield band

    def __reduce__(self) -> tuple[Any, ...]:
        return _unpacked, ([*map(_packed, self())],)


def _packed(band: Array) -> bytes:
    file = io.BytesIO()
    np.savez_compressed(file, band=band)
    return file.getvalue()


def _unpacked(bands: list[bytes]) -> Bands:
    return _Spool(np.load(io.BytesIO(each))["band"] for each in bands)
