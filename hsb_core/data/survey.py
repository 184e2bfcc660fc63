"""One reading of every sample: it finds bad files early, and measures what is there."""

import logging
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np

from hsb_core.arrays import Array
from hsb_core.data.dataset import Dataset
from hsb_core.data.digests import content_digest
from hsb_core.data.groups import layout_of
from hsb_core.data.intensities import full_scale, value_range
from hsb_core.data.sample import BACKGROUND, IGNORE, Boxes, Sample
from hsb_core.errors import DataError
from hsb_core.execution.workers import map_images


@dataclass(frozen=True)
class Survey:
    """Each array has a row for each sample."""

    samples: list[Sample]
    shapes: Array
    types: Array
    ranges: Array
    """The darkest and brightest values, outliers aside, with an integer type's full range as 1."""
    pixels: Array
    """Labelled pixels of each class; for a survey of boxes, their number."""
    places: Array
    """Each class's share of each cell of a grid: samples x classes x 4 x 4."""
    thickness: Array
    """Twice the objects' area over their outline, in pixels; NaN where no two classes touch."""
    dominance: Array
    """The largest connected area's share of all the objects' pixels."""
    colours: Array
    """Samples x classes x 3: the mean of the first, middle and last channel; NaN where absent."""
    layouts: Array
    """What `groups.link_groups` compares."""
    pixel_sizes: Array
    """In metres; NaN where the file states none."""
    boxes: list[Boxes]
    digests: Array
    """The distinct `content_digest`s, but for those of planes and tiles of larger images."""
    channel_axes: frozenset[int] = frozenset()
    """The axes that held the channels of those TIFFs that do not name their axes."""

    def is_in_one_place(self) -> bool:
        """Whether the labels lie much the same in every image, as those of centred objects do."""
        count, outlines = len(self.samples), self.layouts[:, 1]
        total = outlines.sum(0, np.float32)
        return bool(total @ total - outlines.any(1).sum() > 0.3 * count * max(count - 1, 1))

    def is_one_sided(self, axis: int) -> bool:
        """Whether some class favours one side, as a left lung or the sky does."""
        sides = self.places - np.flip(self.places, 2 + axis)
        for own, pixels in zip(sides.swapaxes(0, 1), self.pixels.T):
            seen = own[pixels > 0]
            if len(seen) > 1:
                chance = seen.std(0, ddof=1) / np.sqrt(len(seen))
                if (np.abs(seen.mean(0)) > np.maximum(0.03, 3.5 * chance)).any():
                    return True
        return False


def _measure(class_count: int, boxes: bool, sample: Sample) -> tuple[Any, ...]:
    places, found = np.zeros((class_count, 4, 4)), None
    decoded = sample.decode()
    image = decoded.pixels
    if boxes:
        found = sample.boxes_for(decoded)
        counts = np.bincount(found.labels[~found.crowds], minlength=class_count)
        labels = np.zeros(image.shape[:2], np.uint8)
        for x, y, width, height in found.corners.clip(0).astype(int):
            labels[y : y + height, x : x + width] = 1
    else:
        labels = sample.labels_for(decoded)
        rows = (np.array_split(band, 4, axis=1) for band in np.array_split(labels, 4))
        cells = np.array(
            [[np.bincount(cell.ravel(), minlength=256) for cell in row] for row in rows]
        )
        counts = cells.sum((0, 1))[:class_count]
        places = np.moveaxis(cells[..., :class_count] / np.maximum(counts, 1), 2, 0)
    span = value_range(image, labels, decoded.missing)
    columns = (
        image.shape,
        image.dtype.name,
        span,
        counts,
        places,
        *_objects(labels),
        _class_colours(image, labels, class_count),
        layout_of(image, labels),
        decoded.pixel_size.metres if decoded.pixel_size else np.nan,
    )
    digest = None if sample.is_part else content_digest(image)
    return *columns, found, digest, decoded.channel_axis


def _class_colours(image: Array, labels: Array, count: int) -> Array:
    step = max(1, min(labels.shape) // 48)
    own = labels[::step, ::step].ravel()
    planes = (image[::step, ::step, at].ravel() for at in (0, image.shape[2] // 2, -1))
    sums = np.array([np.bincount(own, plane, 256)[:count] for plane in planes])
    areas = np.bincount(own, minlength=256)[:count] * full_scale(image.dtype)
    return (sums / np.where(areas, areas, np.nan)).T


def _objects(labels: Array) -> tuple[float, float]:
    """The thickness and dominance of whatever is not of the image's commonest class."""
    from scipy import ndimage

    step = max(1, min(labels.shape) // 64)
    coarse = labels[::step, ::step]
    is_object = (coarse != np.bincount(coarse[coarse != IGNORE], minlength=1).argmax()) & (
        coarse != IGNORE
    )
    lines = labels[::step], labels.T[::step]
    crossings = sum(
        ((a != b) & (np.maximum(a, b) != IGNORE)).sum()
        for a, b in ((each[:, 1:], each[:, :-1]) for each in lines)
    )
    if not (crossings and is_object.any()):
        return np.nan, np.nan
    areas = np.bincount(ndimage.label(is_object, np.ones((3, 3)))[0].ravel())[1:]
    # On average, a slanted outline crosses 4 / pi rows and columns for each unit of its length.
    return 2 * areas.sum() * step / (crossings * np.pi / 4), areas.max() / areas.sum()


def survey(samples: list[Sample], class_count: int, boxes: bool = False) -> Survey:
    measured = map_images(partial(_measure, class_count, boxes), samples, "Reading images")
    *columns, found, digests, axes = zip(*measured)
    shapes, types, ranges, pixels, places, thickness, dominance, colours, layouts, sizes = map(
        np.array, columns
    )
    return Survey(
        samples,
        shapes,
        types,
        ranges,
        pixels,
        places,
        thickness,
        dominance,
        colours,
        layouts,
        sizes,
        list(found),
        np.array(sorted({*digests} - {None}), np.uint64),
        frozenset(axes) - {None},
    )


def survey_training(dataset: Dataset, boxes: bool = False) -> Survey:
    """Survey the training images, and make sure that there is something to learn."""
    found = survey(dataset.training(), len(dataset.classes), boxes)
    counts = found.pixels.sum(0)
    counts[0] += boxes
    missing = [name for name, count in zip(dataset.classes, counts) if not count]
    if missing and (dataset.insists or len(dataset.classes) - len(missing) < 2):
        advice = "label some, or choose other classes with --classes"
        if missing[0] == BACKGROUND:
            advice = "label some of what is not an object too"
        raise DataError(
            f"{dataset.source}: no training image has the class '{missing[0]}'; {advice}"
        )
    if len(dataset.classes) < 2:
        raise DataError(
            f"{dataset.source}: has only the class '{dataset.classes[0]}'; two are needed"
        )
    if missing:
        # They keep their places, so that a class's number does not depend on the split.
        logging.getLogger("hsb").warning(
            "No training image has these classes, so they will not be found: %s", ", ".join(missing)
        )
    return found
