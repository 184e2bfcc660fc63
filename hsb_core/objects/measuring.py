"""The columns of objects.csv, with the values that scikit-image's `regionprops` gives."""

import numpy as np

from hsb_core.arrays import Array
from hsb_core.data.pixel_size import PixelSize
from hsb_core.execution.kernels import kernel
from hsb_core.objects.instances import Instances

Columns = dict[str, Array]

# Benkrid and Crookes's length for a pixel of an outline. Its index counts the outline's pixels
# beside it, and then those at its corners.
_STEPS = np.zeros((5, 5))
_STEPS[2:4, 0:3], _STEPS[[0, 1], [2, 3]], _STEPS[1, 1:3] = 1, 2**0.5, (1 + 2**0.5) / 2


def shapes(found: Instances, pixel_size: PixelSize | None) -> Columns:
    """In pixels, and with a pixel size in its units too."""
    moments, (perimeters, across, down) = second_moments(found), _outlines(found)
    major, minor = _axes(moments)
    x, y, width, height = found.boxes.T
    columns = {
        "perimeter": perimeters.round(2),
        "major_axis": major.round(2),
        "minor_axis": minor.round(2),
        "eccentricity": _eccentricity(moments, pixel_size).round(4),
        "solidity": (found.areas / _convex_areas(found)).round(4),
        "touches_border": (np.minimum(x, y) == 0)
        | (x + width == found.shape[1])
        | (y + height == found.shape[0]),
    }
    if pixel_size is None:
        return columns
    wide, high = pixel_size.width, pixel_size.height
    major, minor = _axes(_stretched(moments, pixel_size))
    physical = {
        "physical_area": found.areas * wide * high,
        "physical_perimeter": perimeters * (across * wide + down * high) / (across + down),
        "physical_major_axis": major,
        "physical_minor_axis": minor,
    }
    unit = np.full(len(found), pixel_size.unit)
    return columns | {"unit": unit} | {name: rounded(each) for name, each in physical.items()}


def intensities(found: Instances, image: Array) -> Columns:
    """Of the values as they are stored. Channels are numbered from 1."""
    totals, least, most = (found.reduced(how, image) for how in (np.add, np.minimum, np.maximum))
    return intensity_columns(found.areas, totals, least, most)


def intensity_columns(areas: Array, totals: Array, least: Array, most: Array) -> Columns:
    """The last three are objects x channels."""
    measures = {"mean": totals / areas[:, None], "total": totals, "min": least, "max": most}
    return {
        f"{name}_{channel + 1}": rounded(values[:, channel])
        for channel in range(totals.shape[1])
        for name, values in measures.items()
    }


def rounded(values: Array) -> Array:
    """To seven significant digits, since the values may be of any size."""
    return (
        values
        if values.dtype.kind == "i"
        else np.array([f"{v:.7g}" for v in values.tolist()], float)
    )


def second_moments(found: Instances) -> Array:
    """3 x objects: the variances of x and of y, and their covariance."""
    positions, rows, lefts, lengths, _ = found.runs
    centres = found.centroids[found.numbers[positions] - 1]
    x, y = lefts + (lengths - 1) / 2 - centres[:, 0], rows - centres[:, 1]
    products = np.column_stack([x * x + (lengths**2 - 1) / 12, y * y, x * y])
    return found.total(products * lengths[:, None]).T / found.areas


def _stretched(moments: Array, size: PixelSize) -> Array:
    return moments * np.array([[size.width**2], [size.height**2], [size.width * size.height]])


def _axes(moments: Array) -> tuple[Array, Array]:
    """The lengths of the axes of the ellipse with the same moments."""
    xx, yy, xy = moments
    mean, gap = (xx + yy) / 2, np.hypot((xx - yy) / 2, xy)
    return 4 * np.sqrt(mean + gap), 4 * np.sqrt((mean - gap).clip(0))


def _eccentricity(moments: Array, size: PixelSize | None) -> Array:
    major, minor = _axes(_stretched(moments, size) if size else moments)
    return np.sqrt(major**2 - minor**2) / np.where(major, major, 1)


def _outlines(found: Instances) -> Array:
    """3 x objects: the perimeter, and how many pixel edges run across and down."""
    return _trace(np.pad(found.pixels, 2), len(found), _STEPS)[:, 1:]


@kernel
def _trace(numbers: Array, count: int, steps: Array) -> Array:
    sums, outline = np.zeros((3, count + 1)), np.zeros(numbers.shape, np.bool_)
    for y in range(1, len(numbers) - 1):
        for x in range(1, numbers.shape[1] - 1):
            own = numbers[y, x]
            if own:
                across = (numbers[y - 1, x] != own) + (numbers[y + 1, x] != own)
                down = (numbers[y, x - 1] != own) + (numbers[y, x + 1] != own)
                if across + down:
                    outline[y, x] = True
                    sums[1, own] += across
                    sums[2, own] += down
    for y in range(1, len(numbers) - 1):
        for x in range(1, numbers.shape[1] - 1):
            if outline[y, x]:
                own, beside, corners = numbers[y, x], 0, 0
                for row in range(y - 1, y + 2):
                    for column in range(x - 1, x + 2):
                        if outline[row, column] and numbers[row, column] == own:
                            beside += abs(row - y) + abs(column - x) == 1
                            corners += abs(row - y) + abs(column - x) == 2
                sums[0, own] += steps[beside, corners]
    return sums


def _convex_areas(found: Instances) -> Array:
    """The pixels whose centres lie in the hull of the midpoints of each object's pixel edges."""
    _, rows, lefts, lengths, firsts = found.runs
    ends = np.append(firsts, len(rows))
    sides = (_hull_side(rows, each, ends) for each in (lefts, 1 - lefts - lengths))
    return found.boxes[:, 3] - sum(sides)


@kernel
def _hull_side(rows: Array, lefts: Array, ends: Array) -> Array:
    """For each object, the sum over its rows of the first column inside the hull."""
    sums = np.zeros(len(ends) - 1, np.int64)
    for number in range(len(sums)):
        top = rows[ends[number]]
        # In half pixels, in which the midpoints are whole. Centres are at the odd heights.
        count = 2 * (rows[ends[number + 1] - 1] - top) + 3
        least, chain, kept = np.full(count, 2**40), np.empty(count, np.int64), 0
        for run in range(ends[number], ends[number + 1]):
            for step in range(3):
                at = 2 * (rows[run] - top) + step
                least[at] = min(least[at], 2 * lefts[run] - (step == 1))
        for at in range(count):
            while kept > 1:
                a, b = chain[kept - 2], chain[kept - 1]
                if (least[b] - least[a]) * (at - a) < (least[at] - least[a]) * (b - a):
                    break
                kept -= 1
            chain[kept] = at
            kept += 1
        for link in range(kept - 1):
            a, b = chain[link], chain[link + 1]
            for at in range(a | 1, b, 2):
                sums[number] -= -(least[a] * (b - at) + least[b] * (at - a)) // (2 * (b - a))
    return sums
