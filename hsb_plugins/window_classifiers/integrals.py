"""Integral images, from which any rectangle's sum takes four values."""

import numpy as np

from hsb_core.toolkit import Array, kernel, read_only


def integrate(planes: Array) -> Array:
    """Each plane's sums above and to the left, in double precision, after a border of zeros."""
    return _integrate(read_only(np.ascontiguousarray(planes, np.float32)))


@kernel
def _integrate(planes: Array) -> Array:
    count, height, width = planes.shape
    sums = np.zeros((count, height + 1, width + 1))
    for plane in range(count):
        for y in range(height):
            running, above, own = 0.0, sums[plane, y], sums[plane, y + 1]
            for x in range(width):
                running += planes[plane, y, x]
                own[x + 1] = above[x + 1] + running
    return sums
