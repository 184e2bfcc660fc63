"""The 2-D engine, set up once for all the planes and tiles of an image."""

from dataclasses import dataclass, field, replace

import numpy as np

from hsb_core.arrays import Array
from hsb_core.data.intensities import full_scale
from hsb_core.data.lazy.image import LazyImage
from hsb_core.execution.workers import workers
from hsb_core.objects.instances import Instances
from hsb_core.regions.adaptation import Adapted, Adjustments
from hsb_core.regions.decision import decide
from hsb_core.regions.model import RegionModel
from hsb_core.stacks.blank import Blank, condensed, find_blank, is_noise, measured
from hsb_core.stacks.blocks import Block, is_tiled
from hsb_core.stacks.probing import Probe

_MARGIN, _MAX_MARGIN = 80, 768


def judged(model: RegionModel, probe: Probe, scale: str | None, zoom: float | None) -> Adjustments:
    """One zoom and one exposure for the whole image, so that no plane or tile stands out."""
    image, stacking, exposure = probe.image, model.stacking, None
    normalisation = model.normalisation
    if stacking and (normalisation.takes_any_scale or image.dtype.name != normalisation.type):
        normalisation = replace(normalisation, takes_any_scale=True)
        exposure = probe.level / stacking.level
    if scale is None and zoom is None:
        zoom = model.scale.stated_zoom(image.pixel_size)
    if is_tiled(image) and zoom is None and scale == "photo":
        scale, zoom = None, min(model.scale.frame_zoom(image.shape[2:]), 256)
    elif is_tiled(image) and zoom is None and not model.scale.native:
        scale = "native"  # A tile is not a photo.
    found: list[Adjustments] = []
    for region in probe.regions:
        pixels, _, missing, *_ = image.decoded(region)
        if is_tiled(image) and missing is not None and not missing.all():
            pixels = measured(pixels, missing)[1]
        if is_tiled(image) and (blank := _blank_in(model, pixels, exposure or 1)) and blank.rest:
            pixels = pixels[blank.rest]
        if not found:
            normalisation.check(pixels, image.name)
        found.append(model.judged(pixels, scale, zoom, exposure))

    def middle(values: list[float]) -> float:
        """If any part needs no change, the others only differ in what they hold."""
        return 1.0 if 1 in values else sorted(values)[len(values) // 2]

    reasons = [each.unfamiliar for each in found if each.unfamiliar]
    return Adjustments(
        zoom=middle([each.zoom for each in found]),
        exposure=middle([each.exposure for each in found]),
        tiled=is_tiled(image) or found[0].tiled,
        unfamiliar=reasons[0] if 2 * len(reasons) > len(found) else None,
    )


def _blank_in(model: RegionModel, pixels: Array, exposure: float) -> Blank | None:
    span = np.ptp(model.normalisation.window) * full_scale(pixels.dtype) * exposure
    return find_blank(pixels, float(span))


@dataclass(frozen=True, eq=False)
class PlaneFinder:
    model: RegionModel
    name: str
    adjustments: Adjustments
    _uniform: dict[bytes, Array] = field(default_factory=dict)
    """The probabilities that the model gives an area of one value."""

    @property
    def factor(self) -> float:
        """What brings the image to working size."""
        return self.model.scale.reduction / self.adjustments.zoom

    @property
    def margin(self) -> int:
        """How far beyond a tile the engine is shown the image."""
        return min(round(_MARGIN / self.factor), _MAX_MARGIN)

    def in_block(self, image: LazyImage, block: Block) -> Array:
        """Planes x classes x height x width probabilities."""
        outer = block.grown(image, self.margin)
        pixels, _, missing, *_ = image.decoded(outer.region)
        _, rows, columns = block.within(outer)
        found = [
            self.probabilities(plane, None if missing is None else missing[at])[:, rows, columns]
            for at, plane in enumerate(pixels)
        ]
        planes = np.broadcast_arrays(*map(condensed, found))
        return np.broadcast_to(np.array(planes), (len(found), *found[0].shape))

    def probabilities(self, pixels: Array, missing: Array | None = None) -> Array:
        """Classes x height x width. Blank areas, and those with no data, cost almost nothing."""
        if missing is None or not missing.any():
            return self._skipping_blank(pixels)
        nothing = np.eye(len(self.model.classes), 1, dtype=np.float32)[..., None]
        if missing.all():
            return np.broadcast_to(nothing, (len(nothing), *missing.shape))
        place, pixels = measured(pixels, missing)
        found = np.empty((len(nothing), *missing.shape), np.float32)
        found[:, *place] = self._skipping_blank(pixels)
        np.copyto(found, nothing, where=missing)
        return found

    def _skipping_blank(self, pixels: Array) -> Array:
        blank = _blank_in(self.model, pixels, self.adjustments.exposure)
        # In an image of the usual size, the model may go by where things lie.
        if blank is None or (blank.rest and not self.adjustments.tiled):
            return self._find(pixels)
        usual = self._throughout(pixels[blank.sample])
        if usual is None:
            return self._find(pixels)
        found = np.broadcast_to(usual[:, None, None], (len(usual), *pixels.shape[:2]))
        if blank.rest:
            found = found.copy()
            found[:, *blank.rest] = self._find(pixels[blank.rest])
        return found

    def _throughout(self, sample: Array) -> Array | None:
        """The probabilities for a blank area, unless the model sees something faint in it."""
        if not is_noise(sample):
            found = self._find(sample)
            return None if np.ptp(decide(found, self.model.decision)) else found.mean((1, 2))
        value = np.median(sample, axis=(0, 1)).astype(sample.dtype)
        if (key := value.tobytes()) not in self._uniform:
            self._uniform[key] = self._find(np.tile(value, (128, 128, 1))).mean((1, 2))
        return self._uniform[key]

    def _find(self, pixels: Array) -> Array:
        with workers():
            bands, _ = self.model.classify(self._adapted(pixels), self.name)
        return np.concatenate([*bands()], axis=1)

    def _adapted(self, pixels: Array) -> Adapted:
        return self.model.adapted(pixels, self.name, self.adjustments)

    def separate(self, pixels: Array, labels: Array, confidence: Array) -> Instances:
        return self.model.separate(self._adapted(pixels), labels, confidence)

    def brightness(self, pixels: Array) -> Array:
        """The mean of the channels, from 0 to 1."""
        return self.model.normalisation.scaled(pixels, 1 / self.adjustments.exposure).mean(-1)
