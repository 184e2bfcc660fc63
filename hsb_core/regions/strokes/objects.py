"""The objects of a mask in which only some have been marked."""

import numpy as np

from hsb_core.arrays import Array
from hsb_core.imaging.components import connected_areas
from hsb_core.objects.areas import speck_area


def marked_objects(labels: Array, marks: Array | None) -> tuple[Array, Array]:
    """Height x width objects, numbered from 1; and for each number, whether it holds a mark.

    `labels` is 0 outside the objects. `marks` has a number for each marked object, and otherwise 0.
    A connected area with several marks is divided between them. An unmarked speck is no object.
    """
    areas = connected_areas(labels)
    sizes = np.bincount(areas.ravel())
    sizes[0] = 0
    marks = np.zeros_like(areas) if marks is None else np.where(labels > 0, marks, 0)
    has_mark = np.zeros(len(sizes), bool)
    has_mark[areas[marks > 0]] = True
    is_plain = ~has_mark & (sizes > speck_area(sizes))
    objects = (is_plain.cumsum(dtype=np.int32) * is_plain)[areas]
    plain, used = int(is_plain.sum()), np.unique(marks[marks > 0])
    if len(used):
        inside = has_mark[areas]
        objects[inside] = plain + 1 + used.searchsorted(_spread(marks, inside)[inside])
    return objects, np.arange(plain + len(used) + 1) > plain


def _spread(marks: Array, inside: Array) -> Array:
    """Each mark grows at the same pace, until they fill their areas."""
    from skimage.segmentation import watershed  # Late, since it is slow to import.

    if marks[inside].all():
        return marks
    return watershed(np.zeros(marks.shape, np.uint8), marks, connectivity=2, mask=inside)
