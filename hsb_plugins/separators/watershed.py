"""Cuts a mask into fragments."""

import numpy as np

from hsb_core.toolkit import Array, kernel


def basins(elevation: Array, mask: Array) -> Array:
    """Height x width: for each pixel of the mask, the hollow that it drains to, counted from 1."""
    # A damaged network can give NaN, which has no lowest neighbour.
    heights = np.where(mask, np.nan_to_num(elevation.astype(np.float32)), np.inf)
    heights = np.pad(heights, 1, constant_values=np.inf)
    return _drain(heights.ravel(), heights.shape[1]).reshape(heights.shape)[1:-1, 1:-1].copy()


@kernel
def _drain(heights: Array, width: int) -> Array:
    """Each pixel drains to its lowest neighbour, and on a level to the first in reading order."""
    below, numbers = np.empty(len(heights), np.int32), np.zeros(len(heights), np.int32)
    count = 0
    for pixel in range(len(heights)):
        if heights[pixel] < np.inf:
            lowest = pixel - width - 1
            for row in range(pixel - width, pixel + width + 1, width):
                for other in range(row - 1, row + 2):
                    lowest = other if heights[other] < heights[lowest] else lowest
            below[pixel] = lowest
            if lowest == pixel:
                count += 1
                numbers[pixel] = count
    for pixel in range(len(heights)):
        if heights[pixel] < np.inf:
            end = at = pixel
            while not numbers[end]:
                end = below[end]
            while at != end:
                numbers[at], at = numbers[end], below[at]
    return numbers
