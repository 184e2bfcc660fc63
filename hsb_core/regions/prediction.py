"""What a region model found in one image."""

from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, field
from functools import cached_property
from tempfile import SpooledTemporaryFile

import numpy as np

from hsb_core.arrays import Array
from hsb_core.features.scene import Scene
from hsb_core.imaging.filters import resize
from hsb_core.recipes.regions import RegionRecipe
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
class Prediction:
    classes: list[str]
    shape: tuple[int, int]
    bands: Bands = field(repr=False)
    """Yields the probabilities from the top down, classes x rows x width, in little memory."""
    decision: Array = field(repr=False)
    segments: Segments | None = field(default=None, repr=False)
    """None for an image that was done in tiles, and for a recipe without levels."""

    @cached_property
    def labels(self) -> Array:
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


def enlarged(probabilities: Array, shape: tuple[int, int]) -> Bands:
    step = max(1, _BAND_VALUES // (len(probabilities) * shape[1]))
    tops = range(0, shape[0], step)
    return lambda: (resize(probabilities, shape, slice(top, top + step)) for top in tops)


def spooled(bands: Iterable[Array]) -> Bands:
    """Keep bands that were costly to make: in memory, or if large in a temporary file."""
    file = SpooledTemporaryFile(max_size=2**27)  # noqa: SIM115  (it lives as long as the prediction)
    offsets = []
    for band in bands:
        offsets.append(file.tell())
        np.save(file, band)

    def replay() -> Iterator[Array]:
        for offset in offsets:
            file.seek(offset)
            yield np.load(file)

    return replay
