"""How images lie against their labels, where the files leave that open.

A mask may be for a rotated photo as it is shown or as it is stored, and a TIFF with unnamed axes
may have its channels first or last. Where both ways fit in size, the labels show which is meant.
"""

from contextlib import suppress
from dataclasses import replace
from pathlib import Path

import numpy as np
from PIL import ExifTags

from hsb_core.arrays import Array
from hsb_core.data.decoding import container_of, opened
from hsb_core.data.sample import IGNORE, Sample
from hsb_core.data.tiff import tiff_layout
from hsb_core.errors import DataError
from hsb_core.execution.workers import map_threads

_SIDE = 256
_BETTER_FOR_ALL, _BETTER_FOR_ONE = 1.5, 2.5
"""How many times better a fit must be, for the whole data set and for one image against it."""


def aligned(samples: list[Sample]) -> dict[Sample, Sample]:
    """A replacement for each sample that could be read in two ways."""
    headers = {sample: _header(sample) for sample in samples}
    cubes = [sample for sample, (_, either_axis) in headers.items() if either_axis]
    turned = [s for s, (orientation, either) in headers.items() if orientation > 1 and not either]
    return _channel_axes(cubes) | _label_orientations(turned)


def _header(sample: Sample) -> tuple[int, bool]:
    with suppress(DataError):  # A bad file is reported when it is read.
        if isinstance(path := sample.image, Path):
            if container_of(path) == "TIFF":
                return tiff_layout(path)
            with opened(path) as picture:
                if "exif" in picture.info:  # Without it, Pillow would decode a whole PNG to look.
                    return int(picture.getexif().get(ExifTags.Base.Orientation, 1)), False
    return 1, False


def _channel_axes(samples: list[Sample]) -> dict[Sample, Sample]:
    ways = [[replace(sample, channel_axis=axis) for axis in (0, 2)] for sample in samples]
    fits = _fits(ways)[..., 0]
    usual = fits.sum(0).argmax()
    return {
        sample: pair[usual if fit[usual] >= 0 else 1 - usual]
        for sample, pair, fit in zip(samples, ways, fits)
    }


def _label_orientations(samples: list[Sample]) -> dict[Sample, Sample]:
    ways = [[sample, replace(sample, labelled_as_stored=True)] for sample in samples]
    fits = _fits(ways)
    open_to_doubt = (fits >= 0).all((1, 2))
    shown, stored = fits[open_to_doubt].sum(0)
    usually_stored = _is_better(stored, shown, _BETTER_FOR_ALL)

    def is_stored(shown: Array, stored: Array) -> bool:
        # One tool labelled them all, unless an image says plainly otherwise.
        if usually_stored:
            return not _is_better(shown, stored, _BETTER_FOR_ONE)
        return _is_better(stored, shown, _BETTER_FOR_ONE)

    return {
        sample: pair[1]
        for sample, pair, fit, doubtful in zip(samples, ways, fits, open_to_doubt)
        if doubtful and is_stored(*fit)
    }


def _is_better(fit: Array, other: Array, factor: float) -> bool:
    """Better by both measures, so that uneven lighting alone cannot turn a mask."""
    return bool((fit > other).all() and fit.prod() > factor**2 * other.prod())


def _fits(ways: list[list[Sample]]) -> Array:
    """Samples x ways x measures."""
    return np.reshape([*map_threads(lambda pair: [*map(_fit, pair)], ways)], (-1, 2, 2))


def _fit(sample: Sample) -> tuple[float, float]:
    """Both measures are -1 if the sample cannot be read in this way."""
    try:
        return label_fit(*sample.read())
    except DataError:
        return -1, -1


def label_fit(image: Array, labels: Array) -> tuple[float, float]:
    """The most variance that the labels explain in a channel, and the contrast at their borders."""
    step = max(labels.shape) // _SIDE + 1
    image, labels = np.nan_to_num(image[::step, ::step].astype(float)), labels[::step, ::step]
    known = labels != IGNORE
    if not known.any():
        return 0, 0
    values, classes = image[known] - image[known].mean(0), labels[known]
    between = sum(
        np.square(values[classes == label].sum(0)) / np.count_nonzero(classes == label)
        for label in np.unique(classes)
    )
    explained = np.max(between / np.maximum(np.square(values).sum(0), 1e-30))
    steps = np.abs(np.diff(image, axis=1)).sum(2)
    border = (labels[:, 1:] != labels[:, :-1]) & known[:, 1:] & known[:, :-1]
    return explained, steps[border].mean() / max(steps.mean(), 1e-30) if border.any() else 0
