"""Near copies, such as planes, video frames or exposures of one part, belong together.

A model that is scored on a near copy of an image that it learned from looks better than it is.
"""

from collections.abc import Sequence

import numpy as np
from PIL import Image

from hsb_core.arrays import Array
from hsb_core.data.sample import IGNORE, Sample
from hsb_core.execution.workers import map_images

_SIDE = 48
_ALIKE = 0.45  # The correlation that both the images and their labels must reach.
_ALIKE_IF_EMPTY = 0.9  # The images', where one shows no object.
_BLOCK, _REACH = 1024, 5120  # An image is compared with about this many others, in name order.


def _smoothing(sigma: float) -> Array:
    weights = np.exp(-0.5 * np.square(np.subtract.outer(*[np.arange(_SIDE)] * 2) / sigma))
    return (weights / weights.sum(1, keepdims=True)).astype(np.float32)


_FINE, _COARSE = _smoothing(0.7), _smoothing(2.5)


def layout_of(image: Array, labels: Array) -> Array:
    """2 x values: thumbnails of the image's and the labels' detail, each of length 1 or 0."""
    step = max(1, min(labels.shape) // (4 * _SIDE))
    labels = labels[::step, ::step]
    planes = image[::step, ::step, image.shape[2] // 2], labels * (labels != IGNORE)
    return np.array([*map(_detail, planes)], np.float16)


def _detail(plane: Array) -> Array:
    picture = Image.fromarray(np.nan_to_num(plane.astype(np.float32)).clip(-1e9, 1e9))
    small = np.asarray(picture.resize((_SIDE, _SIDE), Image.Resampling.BOX))
    small = small - small[0, 0]  # So that a flat plane gives exactly zero.
    detail = (_FINE @ small @ _FINE.T - _COARSE @ small @ _COARSE.T).ravel()
    detail /= np.sqrt(np.abs(detail) + np.abs(detail).mean() + 1e-9)  # No one edge may dominate.
    return detail / (np.linalg.norm(detail) + 1e-9)


def link_groups(samples: Sequence[Sample], shapes: Array, layouts: Array) -> Array:
    """A group for each sample, numbered from 0 in order of their first members."""
    roots = np.arange(len(samples))

    def join(members: Array) -> None:
        roots[np.isin(roots, roots[members])] = roots[members].min()

    stated = np.array([sample.group or "" for sample in samples])
    for name in {*stated.tolist()} - {""}:
        join(np.flatnonzero(stated == name))
    sizes, is_empty = np.log(shapes[:, :2]), ~layouts[:, 1].any(1)
    is_part = np.array([sample.is_part for sample in samples])
    for start in range(0, len(samples), _BLOCK):
        rows, others = slice(start, start + _BLOCK), slice(start, start + _REACH)
        images, labels = (
            layouts[rows, kind].astype(np.float32) @ layouts[others, kind].astype(np.float32).T
            for kind in (0, 1)
        )
        alike = np.minimum(images, labels) > _ALIKE
        alike |= (images > _ALIKE_IF_EMPTY) & (is_empty[rows, None] | is_empty[others])
        # Planes of different stacks may well look alike, as slices through two heads do.
        alike &= ~(is_part[rows, None] & is_part[others])
        for row in np.flatnonzero(np.triu(alike, 1).any(1)):
            found = start + np.flatnonzero(alike[row])
            join(found[np.abs(sizes[found] - sizes[start + row]).max(1) < 0.15])
    return np.unique(roots, return_inverse=True)[1]


def _read_layout(sample: Sample) -> tuple[tuple[int, ...], Array]:
    image, labels = sample.read()
    return labels.shape, layout_of(image, labels)


def grouped(samples: list[Sample]) -> list[list[Sample]]:
    """The samples group by group, in their order. This reads every image."""
    ordered = sorted(samples, key=lambda sample: sample.name)
    shapes, layouts = map(np.array, zip(*map_images(_read_layout, ordered, "Finding near copies")))
    numbers = dict(zip(ordered, link_groups(ordered, shapes, layouts).tolist()))
    groups: dict[int, list[Sample]] = {}
    for sample in samples:
        groups.setdefault(numbers[sample], []).append(sample)
    return [*groups.values()]
