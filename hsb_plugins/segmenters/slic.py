"""SLIC, with scikit-image's seeds, search windows and limits on size, so that the two agree."""

from dataclasses import dataclass
from typing import Annotated, ClassVar

import numpy as np
from pydantic import Field

from hsb_core.toolkit import Array, as_image, component, kernel, to_planes

_ROUNDS = 10


@dataclass(frozen=True)
class Slic:
    """k-means in colour and position (Achanta and others 2012): compact segments of even size.

    size: the spacing of the seeds, in pixels.
    compactness: larger values give squarer segments.
    """

    size: Annotated[float, Field(ge=1)] = 16
    compactness: Annotated[float, Field(gt=0)] = 10
    granularity: ClassVar[str] = "size"

    def segment(self, image: Array) -> Array:
        colours = _colours(as_image(image)) * np.float32(100 / self.compactness)
        shape = colours.shape[1:]
        area = shape[0] * shape[1]
        seeds, steps = _seeds(shape, max(1, round(area / self.size**2)))
        centres = np.pad(seeds, ((0, 0), (0, len(colours)))).astype(np.float32)
        clusters = _cluster(colours, centres, steps)
        return _connected(clusters, int(0.5 * area / len(seeds)), int(3 * area / len(seeds)))


def _colours(image: Array) -> Array:
    """Planes, with the image's range stretched from 0 to 1; RGB becomes Lab over 100."""
    image = (image - image.min()) / (np.ptp(image) or np.float32(1))
    if image.shape[2] != 3:
        return to_planes(image)
    lab = to_planes(component("preprocessor", "lab").process(image))
    return lab - np.array([0, 0.5, 0.5], np.float32)[:, None, None]


def _seeds(shape: tuple[int, ...], count: int) -> tuple[Array, tuple[int, int]]:
    """About `count` rows and columns on a grid, and its steps down and across."""
    spacing = (shape[0] * shape[1] / count) ** 0.5
    spacings = [spacing, spacing]
    if min(shape) < spacing:  # A strip has one row of seeds.
        spacings = [min(shape), max(shape) / count][:: 1 if shape[0] <= shape[1] else -1]
    down, across = (max(1, round(each)) for each in spacings)
    grid = np.mgrid[spacings[0] // 2 : shape[0] : down, spacings[1] // 2 : shape[1] : across]
    return grid.reshape(2, -1).T, (down, across)


@kernel
def _cluster(colours: Array, centres: Array, steps: tuple[int, int]) -> Array:
    """Each pixel's centre. A centre is a row, a column and a colour."""
    channels, height, width = colours.shape
    owners, least = np.zeros((height, width), np.int32), np.empty((height, width), np.float32)
    weight = np.float32(1 / max(steps) ** 2)
    sideways, distances = np.empty(width, np.float32), np.empty(width, np.float32)
    for _ in range(_ROUNDS):
        least[:] = np.inf
        for number in range(len(centres)):
            centre = centres[number]
            if centre[0] < 0:
                continue
            left = int(max(centre[1] - 2 * steps[1], 0))
            length = int(min(centre[1] + 2 * steps[1] + 1, width)) - left
            for x in range(length):
                sideways[x] = (centre[1] - np.float32(left + x)) ** 2 * weight
            top = int(max(centre[0] - 2 * steps[0], 0))
            for y in range(top, int(min(centre[0] + 2 * steps[0] + 1, height))):
                down = (centre[0] - np.float32(y)) ** 2 * weight
                for x in range(length):
                    distances[x] = down + sideways[x]
                for channel in range(channels):
                    line, value = colours[channel, y, left:], centre[2 + channel]
                    for x in range(length):
                        distances[x] += (line[x] - value) ** 2
                best, held = least[y, left:], owners[y, left:]
                for x in range(length):
                    held[x] = np.int32(number) if distances[x] < best[x] else held[x]
                    best[x] = min(distances[x], best[x])
        _move_centres(colours, owners, centres)
    return owners


@kernel
def _move_centres(colours: Array, owners: Array, centres: Array) -> None:
    """To the mean of their pixels. One that has none leaves the image."""
    sums, counts = np.zeros(centres.shape), np.zeros(len(centres))
    for y in range(owners.shape[0]):
        for x in range(owners.shape[1]):
            owner = np.uint64(owners[y, x])
            counts[owner] += 1
            sums[owner, 0] += y
            sums[owner, 1] += x
            for channel in range(len(colours)):
                sums[owner, 2 + channel] += colours[channel, y, x]
    for number in range(len(centres)):
        for at in range(centres.shape[1]):
            centres[number, at] = sums[number, at] / counts[number] if counts[number] else -1


@kernel
def _connected(clusters: Array, fewest: int, most: int) -> Array:
    """Connected pieces of at most `most` pixels. One of under `fewest` joins an earlier one."""
    height, width = clusters.shape
    segments, queue = np.full((height, width), -1, np.int32), np.empty((most, 2), np.int32)
    count = 0
    for top in range(height):
        for left in range(width):
            if segments[top, left] >= 0:
                continue
            segments[top, left], queue[0, 0], queue[0, 1] = count, top, left
            size, visited, neighbour = 1, 0, count
            while visited < size < most:
                for down, across in ((0, 1), (0, -1), (1, 0), (-1, 0)):
                    y, x = queue[visited, 0] + down, queue[visited, 1] + across
                    if not (0 <= y < height and 0 <= x < width and size < most):
                        continue
                    if segments[y, x] < 0 and clusters[y, x] == clusters[top, left]:
                        segments[y, x], queue[size, 0], queue[size, 1] = count, y, x
                        size += 1
                    elif 0 <= segments[y, x] != count:
                        neighbour = segments[y, x]
                visited += 1
            if size >= fewest:
                count += 1
                continue
            for at in range(size):
                segments[queue[at, 0], queue[at, 1]] = neighbour
    return segments
