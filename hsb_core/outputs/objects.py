"""The connected objects of a mask, and their measurements."""

from collections.abc import Iterator

import numpy as np

from hsb_core.arrays import Array
from hsb_core.outputs.findings import Found

CERTAIN = 65535
"""A probability of 1, in a map of confidence."""


def connected_objects(labels: Array, classes: range) -> Array:
    """Each pixel's object, from 1. Pixels of one class that touch, at a corner too, are one."""
    from scipy import ndimage

    instances, total = np.zeros(labels.shape, np.int32), 0
    for label in classes:
        if (own := labels == label).any():
            numbers, count = ndimage.label(own, np.ones((3, 3)))
            np.add(numbers, total, out=instances, where=own)
            total += count
    return instances


def measure_objects(instances: Array, labels: Array, confidence: Array) -> Iterator[Found]:
    """All three are height x width, and `confidence` runs from 0 to `CERTAIN`."""
    from scipy import ndimage

    boxes = ndimage.find_objects(instances)
    sums, classes = np.zeros((4, len(boxes) + 1)), np.zeros(len(boxes) + 1, np.uint8)
    # Bands bound the memory, and are long enough to be worth a pass over every object's sums.
    step = max(2**20, len(boxes)) // instances.shape[1] + 1
    for top in range(0, len(instances), step):
        band = slice(top, top + step)
        inside = instances[band] > 0
        (y, x), numbers = np.nonzero(inside), instances[band][inside].astype(np.intp)
        classes[numbers] = labels[band][inside]
        for total, weights in zip(sums, (None, x, y + top, confidence[band][inside])):
            total += np.bincount(numbers, weights, len(total))
    measured = zip(boxes, classes[1:].tolist(), sums.T[1:].tolist())
    for number, ((rows, columns), label, (area, across, down, sure)) in enumerate(measured, 1):
        box = (columns.start, rows.start, columns.stop - columns.start, rows.stop - rows.start)
        centroid = (across / area, down / area)
        yield Found(number, label, box, int(area), centroid, sure / area / CERTAIN, instances)
