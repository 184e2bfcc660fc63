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
_PLAINLY_BETTER = 1
"""The gain in the root of the fit that counts for one image alone. Several images need less."""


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
    fits = _fits(ways)
    usual = fits.sum(0).argmax()
    return {
        sample: pair[usual if fit[usual] >= 0 else 1 - usual]
        for sample, pair, fit in zip(samples, ways, fits)
    }


def _label_orientations(samples: list[Sample]) -> dict[Sample, Sample]:
    ways = [[sample, replace(sample, labelled_as_stored=True)] for sample in samples]
    fits = _fits(ways)
    doubtful = np.flatnonzero((fits >= 0).all(1))
    if not len(doubtful):
        return {}
    shown, stored = np.sqrt(fits[doubtful].clip(1)).T
    gains = stored - shown
    # One tool labelled them all, unless an image says plainly otherwise.
    usually_stored = gains.mean() > max(_PLAINLY_BETTER / np.sqrt(len(gains)), 0.15)
    is_stored = gains > (-_PLAINLY_BETTER if usually_stored else _PLAINLY_BETTER)
    return {samples[at]: ways[at][1] for at in doubtful[is_stored]}


def _fits(ways: list[list[Sample]]) -> Array:
    """Samples x ways: `label_fit`, or -1 where the sample cannot be read in that way."""

    def fit(sample: Sample) -> float:
        try:
            return label_fit(*sample.read())
        except DataError:
            return -1

    return np.reshape([*map_threads(lambda pair: [*map(fit, pair)], ways)], (-1, 2))


def label_fit(image: Array, labels: Array) -> float:
    """The contrast between neighbours of different classes, over that between any neighbours.

    It is about 1 where the labels are not the image's. The channel with the highest counts.
    """
    step = max(labels.shape) // _SIDE + 1
    image, labels = np.nan_to_num(image[::step, ::step].astype(float)), labels[::step, ::step]
    known = labels != IGNORE  # Strokes are neighbours across the unlabelled pixels between them.
    contrasts = np.abs(np.diff(image[known], axis=0))
    borders = labels[known][1:] != labels[known][:-1]
    if not borders.any():
        return 1
    return float(np.max(contrasts[borders].mean(0) / np.maximum(contrasts.mean(0), 1e-30)))
