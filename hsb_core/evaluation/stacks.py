"""Scores a stack or a large image as one image. Only its labelled parts are predicted."""

import math
import time

import numpy as np

from hsb_core.arrays import Array
from hsb_core.data import IGNORE
from hsb_core.data.dataset import first_object
from hsb_core.data.lazy.samples import StackSample
from hsb_core.data.sample import Boxes
from hsb_core.evaluation.objects import ObjectScore, score_instances, true_instances
from hsb_core.evaluation.tallies import ImageScore, PixelTallies
from hsb_core.objects.instances import Instances
from hsb_core.outputs.pictures import displayable
from hsb_core.regions.model import RegionModel
from hsb_core.regions.prediction import Prediction
from hsb_core.stacks.excerpts import excerpts, in_frames
from hsb_core.stacks.prediction import StackPrediction
from hsb_core.stacks.streaming import Streamer

_MAX_OBJECT_VOXELS = 100_000_000  # Objects are matched in memory.


def score_stack(model: RegionModel, sample: StackSample, match: str) -> ImageScore:
    began, image, objects = time.perf_counter(), sample.stack, None
    streamer, regions = Streamer.of(model, image), [each.region for each in sample.labelled]
    totals = PixelTallies.empty(len(model.classes))
    if frames := _frames_with_whole_objects(sample):
        found = in_frames(streamer, frames)
        for region in (each for each in regions if each.frame in frames):
            part = found.part(region._replace(frame=frames.index(region.frame)))
            totals.add(part, sample.labels_in(region))
        objects = _objects(found, sample, frames, match)
    others = [region for region in regions if region.frame not in frames]
    for region, found, place in excerpts(streamer, others):
        totals.add(found.part(place), sample.labels_in(region))
    seconds = time.perf_counter() - began
    return ImageScore(sample.name, math.prod(image.shape), totals, seconds, objects)


def _frames_with_whole_objects(sample: StackSample) -> list[int]:
    """Those with labels in every plane and on most voxels; none, if they are too much to match."""
    image, voxels = sample.stack, math.prod(sample.stack.shape[1:])
    labelled = np.zeros((image.frames, image.planes), np.int64)
    for region, counts in sample.labelled:
        labelled[region.frame, region.plane] += counts.sum()
    frames = np.flatnonzero(labelled.all(1) & (2 * labelled.sum(1) >= voxels))
    return frames.tolist() if len(frames) * voxels <= _MAX_OBJECT_VOXELS else []


def _objects(
    found: StackPrediction, sample: StackSample, frames: list[int], match: str
) -> ObjectScore:
    """Planes are laid one below another, and boxes are those that are seen from above."""
    image, classes = found.image, found.classes
    regions = [region for region in sample.stack.regions() if region.frame in frames]
    truth = np.array([*map(sample.labels_in, regions)])
    identities = [*map(sample.lazy.identities, regions)]
    numbers, total = np.zeros(truth.shape, np.int32), 0
    for start in range(0, len(truth), image.planes):
        frame = slice(start, start + image.planes)
        own = _true_numbers(classes, truth[frame], identities[frame])
        numbers[frame], total = np.where(own, own + total, 0), total + int(own.max())
    labels = np.zeros(total + 1, np.uint8)
    labels[numbers] = truth
    true = Instances.of(numbers.reshape(-1, image.width), labels)

    raster = found.raster("instances")
    pixels = np.vstack([raster.read(region)[..., 0] for region in image.regions()])
    kept, ours = found.separated.among(pixels)
    sureness = found.separated.table["confidence"][kept - 1]
    boxes = Boxes(_from_above(true, image.shape), true.labels, np.zeros(len(true), bool))
    is_labelled = truth.reshape(true.shape) != IGNORE
    return score_instances(
        ours,
        _from_above(ours, image.shape),
        sureness,
        true,
        boxes,
        is_labelled,
        len(classes),
        match,
    )


def _true_numbers(classes: list[str], truth: Array, identities: list[Array | None]) -> Array:
    """Planes x height x width: the objects of one frame."""
    from scipy import ndimage

    if len(truth) == 1:
        return true_instances(classes, truth[0], identities[0]).pixels[None]
    is_object = (truth >= first_object(classes)) & (truth != IGNORE)
    numbers = np.zeros(truth.shape, np.int32)
    if identities[0] is not None:
        keys = np.array(identities)[is_object].astype(np.int64) * 256 + truth[is_object]
        numbers[is_object] = np.unique(keys, return_inverse=True)[1] + 1
        return numbers
    for label in np.unique(truth[is_object]):
        own = ndimage.label(truth == label, np.ones((3, 3, 3)))[0]
        np.add(own, numbers.max(), out=numbers, where=own > 0)
    return numbers


def _from_above(objects: Instances, shape: tuple[int, ...]) -> Array:
    """Objects x 4 boxes, with the frames one below another."""
    rows, (_, planes, height, _) = objects.runs.rows, shape
    flattened = objects.runs._replace(rows=rows % height + rows // (planes * height) * height)
    return flattened.boxes().astype(float)


def shown_prediction(model: RegionModel, sample: StackSample) -> tuple[Array, Prediction]:
    """The part of a stack that a report shows, in 8 bits, and what was found in it."""
    _, found, place = next(excerpts(Streamer.of(model, sample.stack), [sample.shown]))
    part = found.part(place)
    assert part.image is not None
    return displayable(model.normalisation, part.image, found.adjustments.exposure), part
