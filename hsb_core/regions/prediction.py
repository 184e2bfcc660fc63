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
from hsb_core.features.scene import Scene
from hsb_core.imaging.filters import resize
from hsb_core.outputs.findings import Display, Findings, Found, Row
from hsb_core.outputs.objects import CERTAIN, connected_objects, measure_objects
from hsb_core.outputs.pictures import overlay, resized_labels
from hsb_core.recipes.regions import RegionRecipe
from hsb_core.regions.adaptation import Adjustments
from hsb_core.regions.decision import decide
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

    def __getstate__(self) -> dict[str, Any]:
        """Without the segments' features, and without whatever can be worked out again."""
        return {each.name: getattr(self, each.name) for each in fields(self)} | {"segments": None}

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
    def _confidence(self) -> tuple[Array, Array, Array]:
        """Each pixel's probability of its own class; each class's highest one; and its area."""
        labels, count = self.labels, len(self.classes)
        confidence, peaks, areas = np.empty(self.shape, np.uint16), np.zeros(count), np.zeros(count)
        for rows, band in self.placed_bands():
            confidence[rows] = np.take_along_axis(band, labels[None, rows], 0)[0] * CERTAIN + 0.5
            peaks = np.maximum(peaks, band.max(axis=(1, 2)))
            areas += np.bincount(labels[rows].ravel(), minlength=count)
        return confidence, peaks, areas

    @cached_property
    def instances(self) -> Array:
        """Height x width: the number of each pixel's object, or 0."""
        return connected_objects(self.labels, range(first_object(self.classes), len(self.classes)))

    @cached_property
    def objects(self) -> list[Found]:
        return [*measure_objects(self.instances, self.labels, self._confidence[0])]

    def class_measures(self) -> list[Row]:
        _, peaks, areas = self._confidence
        return [
            {"class": name, "share": round(area / self.labels.size, 6), "presence": round(peak, 4)}
            for name, area, peak in zip(self.classes, areas.tolist(), peaks.tolist())
        ]

    @property
    def caution(self) -> str | None:
        reason = self.adjustments.unfamiliar
        return reason and f"is unfamiliar, so check its results: {reason}"

    def image_measures(self) -> Row:
        done = self.adjustments
        return {
            "unfamiliar": str(self.unfamiliar).lower(),
            "reason": done.unfamiliar or "",
            "zoom": round(done.zoom, 3),
            "exposure": round(done.exposure, 3),
            "tiled": str(done.tiled).lower(),
        }

    def drawn_on(self, image: Array) -> Image.Image:
        labels = resized_labels(self.labels, (image.shape[1], image.shape[0]))
        return overlay(self.display.normalisation, image, labels, self.classes, self.palette)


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
