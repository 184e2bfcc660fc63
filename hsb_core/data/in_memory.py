"""Masks and boxes that are given as arrays."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace
from typing import Any

import numpy as np

from hsb_core.arrays import Array
from hsb_core.data.images import ImageSource
from hsb_core.data.lazy.image import LazyImage
from hsb_core.data.lazy.painted import open_mask
from hsb_core.data.legend import Legend, UnclearMasks
from hsb_core.data.mask_files import split_values
from hsb_core.data.masks import Mask, are_object_ids, guess_legend, listed_legend
from hsb_core.data.sample import BACKGROUND, FOREGROUND, MAX_CLASSES, Annotation
from hsb_core.data.shapes import Drawing, Shape, class_name, rectangle
from hsb_core.errors import DataError

Annotated = tuple[list[str], Sequence[Annotation]]
"""The classes, and each image's annotation."""


def array_annotations(
    images: Sequence[ImageSource], given: Sequence[Any], classes: Sequence[str] | None, boxes: bool
) -> Annotated:
    if len(images) != len(given):
        kind = "masks or arrays of boxes" if boxes else "masks"
        raise DataError(f"there are {len(images)} images but {len(given)} {kind}")
    try:
        arrays = [np.asarray(each) for each in given]
    except ValueError:
        raise DataError("the rows of a mask, or of an image's boxes, differ in length") from None
    if boxes and any(map(_is_boxes, images, arrays, strict=False)):
        return _from_boxes(arrays, classes)
    return _from_masks(images, arrays, classes)


def with_identities(masks: Sequence[Annotation], objects: Sequence[Array | None]) -> list[Mask]:
    if len(objects) != len(masks) or not all(isinstance(mask, Mask) for mask in masks):
        raise DataError("`objects` needs one array of object numbers, or None, for each mask")
    return [replace(mask, identities=own) for mask, own in zip(masks, objects)]  # type: ignore[type-var,misc]


def _is_boxes(image: ImageSource, array: Array) -> bool:
    is_mask = array.shape == getattr(image, "shape", ())[:2]
    return not is_mask and (array.ndim < 2 or array.shape[1] <= 6)


def _from_masks(
    images: Sequence[ImageSource], arrays: list[Array], classes: Sequence[str] | None
) -> Annotated:
    named = {f"mask {at}": array for at, array in enumerate(arrays)}
    # An array's integer type says nothing about instances.
    raws = [
        (isinstance(image, LazyImage) and open_mask(array, image))
        or replace(split_values(array, name), deep=False)
        for image, (name, array) in zip(images, named.items())
    ]
    pairs = [*zip(images, raws)]
    with _advice_for_arrays():
        if classes and len(classes) == 2 and are_object_ids(pairs):
            legend = Legend(list(classes), {0: 0}, instances=True)
        else:
            legend = listed_legend(classes, pairs) if classes else guess_legend(pairs, "arrays")
        numbered = Legend.numbered(legend.classes)
        masks = [
            Mask(name, named[name], legend)
            if isinstance(raw, LazyImage)
            else Mask(
                name, legend.apply(raw, name), numbered, raw.entries if legend.instances else None
            )
            for name, raw in zip(named, raws)
        ]
    return legend.classes, masks


@contextmanager
def _advice_for_arrays() -> Iterator[None]:
    try:
        yield
    except UnclearMasks as problem:
        raise DataError(
            f"{problem.args[0]}. Pass `(images, masks, class names)`, where each pixel of a mask "
            "is a position in the names (0, 1, ...), or 255 if it is unlabelled"
        ) from None


def _from_boxes(arrays: list[Array], classes: Sequence[str] | None) -> Annotated:
    tables = [_box_table(f"the boxes of image {at}", each) for at, each in enumerate(arrays)]
    used = sorted({int(row[4]) for table in tables for row in table if len(row) == 5})
    if classes:
        names = dict(enumerate(map(class_name, classes)))
    else:
        names = {n: f"class_{n}" if len(used) > 1 else FOREGROUND for n in used or [0]}
    objects = [name for name in dict.fromkeys(names.values()) if name != BACKGROUND]
    numbers = {name: at for at, name in enumerate([BACKGROUND, *objects])}

    def shape(row: Array, where: str) -> Shape:
        if len(row) == 4 and len(objects) != 1:
            raise DataError(f"{where}: add a fifth column, with each box's position in the classes")
        name = objects[0] if len(row) == 4 else names.get(int(row[4]), BACKGROUND)
        if name == BACKGROUND:
            choices = ", ".join(f"{n} is {each}" for n, each in names.items())
            raise DataError(f"{where}: {row[4]:g} is not the class of an object ({choices})")
        return Shape(name, "box", [[rectangle([row[:2], row[:2] + row[2:4]])]])

    wheres = [f"the boxes of image {at}" for at in range(len(tables))]
    return [*numbers], [
        Drawing(where, [shape(row, where) for row in table], numbers, None)
        for where, table in zip(wheres, tables)
    ]


def _box_table(where: str, array: Array) -> Array:
    if not array.size:
        return np.zeros((0, 4))
    if array.ndim != 2 or array.shape[1] not in (4, 5) or array.dtype.kind not in "iuf":
        raise DataError(
            f"{where}: expected N x 4 numbers (x, y, width, height), or N x 5 with the class's "
            f"position last, not {array.dtype} {array.shape}"
        )
    table = array.astype(np.float64)
    if not ((np.abs(table) < 100_000).all() and (table[:, 2:4] > 0).all()):
        raise DataError(f"{where}: each needs a place in the image, and a width and height above 0")
    if not np.isin(table[:, 4:], range(MAX_CLASSES)).all():
        raise DataError(f"{where}: the fifth column must hold class positions (0, 1, ...)")
    return table
