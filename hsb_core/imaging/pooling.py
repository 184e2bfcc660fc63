"""The loops behind `Levels`. An atom is a piece of the image that no level divides."""

import numpy as np

from hsb_core.arrays import Array
from hsb_core.execution.kernels import kernel


@kernel
def refine(atoms: Array, count: int, labels: Array, largest: int) -> tuple[Array, Array, Array]:
    """Number the distinct (atom, label) pairs; also give each pair's atom and label."""
    flat_atoms, flat_labels = atoms.reshape(-1), labels.reshape(-1)
    refined = np.empty(atoms.size, np.int32)
    old, new = np.empty(atoms.size, np.int32), np.empty(atoms.size, np.int32)
    # Pairs are chained by whichever side has more values, which keeps the chains short.
    most = largest + 1
    keys = flat_atoms if count > most else flat_labels
    latest, earlier = np.full(max(count, most), -1, np.int32), np.empty(atoms.size, np.int32)
    found = 0
    for pixel in range(atoms.size):
        atom, label, key = flat_atoms[pixel], flat_labels[pixel], np.uint32(keys[pixel])
        pair = latest[key]
        while pair >= 0 and (old[pair] != atom or new[pair] != label):
            pair = earlier[pair]
        if pair < 0:
            pair, found = found, found + 1
            old[pair], new[pair], earlier[pair], latest[key] = atom, label, latest[key], pair
        refined[pixel] = pair
    return refined.reshape(atoms.shape), old[:found], new[:found]


@kernel
def add_level(rows: Array, old: Array, labels: Array, largest: int) -> Array:
    """The refined atoms' rows in each level, with a new one before the whole image."""
    ranks = np.zeros(largest + 1, np.int32)
    for label in labels:
        ranks[label] = 1
    row = rows[-1, 0]
    for label in range(len(ranks)):
        row, ranks[label] = row + ranks[label], row
    added = np.empty((len(rows) + 1, len(old)), np.int32)
    for atom in range(len(old)):
        for level in range(len(rows) - 1):
            added[level, atom] = rows[level, old[atom]]
        added[-2, atom], added[-1, atom] = ranks[labels[atom]], row
    return added


@kernel
def overlaps(atoms: Array, count: int, rows: int, columns: int) -> tuple[Array, Array, Array]:
    height, width = atoms.shape
    cells, members = np.empty(atoms.size, np.int32), np.empty(atoms.size, np.int32)
    counts = np.empty(atoms.size, np.float32)
    if rows == height and columns == width:
        flat = atoms.reshape(-1)
        for pixel in range(atoms.size):
            cells[pixel], members[pixel], counts[pixel] = pixel, flat[pixel], 1
        return cells, members, counts
    edges = np.empty(columns + 1, np.uint32)
    for column in range(columns + 1):
        edges[column] = (2 * column * width + columns - 1) // (2 * columns)
    entry_of = np.full(count, -1, np.int32)
    used = 0
    for row in range(rows):
        top = (2 * row * height + rows - 1) // (2 * rows)
        bottom = (2 * (row + 1) * height + rows - 1) // (2 * rows)
        for column in range(columns):
            first = used
            for y in range(np.uint64(top), np.uint64(bottom)):
                for x in range(edges[column], edges[column + 1]):
                    atom = np.uint32(atoms[y, x])
                    if entry_of[atom] < first:
                        entry_of[atom], new = used, np.uint64(used)
                        cells[new], members[new], counts[new] = row * columns + column, atom, 0
                        used += 1
                    counts[np.uint32(entry_of[atom])] += 1
    return cells[:used].copy(), members[:used].copy(), counts[:used].copy()


@kernel
def sum_powers(planes: Array, cells: Array, atoms: Array, counts: Array, total: int) -> Array:
    """Cells must ascend. Each row of them is turned, so that a cell's values lie together."""
    width, _, columns = planes.shape
    sums, turned = np.zeros((total, 2 * width)), np.empty((columns, width), np.float32)
    start = -columns
    for entry in range(len(cells)):
        if cells[entry] >= start + columns:
            row = cells[entry] // columns
            start = row * columns
            for plane in range(width):
                for column in range(columns):
                    turned[column, plane] = planes[plane, row, column]
        cell, atom = np.uint32(cells[entry] - start), np.uint32(atoms[entry])
        count = np.float64(counts[entry])
        for plane in range(width):
            value = np.float64(turned[cell, plane])
            sums[atom, plane] += count * value
            sums[atom, np.uint32(width + plane)] += count * value * value
    return sums


@kernel
def means_and_deviations(sums: Array, areas: Array) -> tuple[Array, Array]:
    width = sums.shape[1] // 2
    out = np.empty((2, len(sums), width), np.float32)
    for row in range(len(sums)):
        for plane in range(width):
            mean, square = sums[row, plane] / areas[row], sums[row, width + plane] / areas[row]
            out[0, row, plane], out[1, row, plane] = mean, np.sqrt(max(square - mean * mean, 0))
    return out[0], out[1]


@kernel
def count_codes(
    codes: Array, bins: int, cells: Array, atoms: Array, counts: Array, targets: Array, total: int
) -> Array:
    """An atom's pixels count towards its target, in each row of `targets`."""
    sums = np.zeros((total, len(codes) * bins))
    for level in range(len(targets)):
        for entry in range(len(cells)):
            cell, count = np.uint32(cells[entry]), counts[entry]
            target = np.uint32(targets[level, np.uint32(atoms[entry])])
            for plane in range(len(codes)):
                code = codes[plane, cell]
                if 0 <= code < bins:
                    sums[target, np.uint64(plane * bins + code)] += count
    return sums


@kernel
def add_rows(targets: Array, values: Array, total: int) -> Array:
    sums = np.zeros((total, values.shape[1]))
    for level in range(len(targets)):
        for source in range(len(values)):
            target = np.uint32(targets[level, source])
            for column in range(values.shape[1]):
                sums[target, column] += values[source, column]
    return sums


@kernel
def coordinate_sums(atoms: Array, count: int) -> Array:
    """Each atom's sums of 1, y, x, y², x² and xy, added up by runs along each row."""
    sums = np.zeros((count, 6))
    for y in range(atoms.shape[0]):
        row, start = atoms[y], 0
        for stop in range(1, len(row) + 1):
            if stop < len(row) and row[np.uint64(stop)] == row[np.uint64(start)]:
                continue
            atom, length, middle = np.uint32(row[start]), stop - start, (start + stop - 1) / 2
            sums[atom, 0] += length
            sums[atom, 1] += length * y
            sums[atom, 2] += length * middle
            sums[atom, 3] += length * y * y
            sums[atom, 4] += length * (middle * middle + (length * length - 1) / 12)
            sums[atom, 5] += length * middle * y
            start = stop
    return sums


@kernel
def largest_overlap(rows: Array, areas: Array, level: int, total: int) -> Array:
    latest, earlier = np.full(total, -1, np.int32), np.empty(len(areas), np.int32)
    for atom in range(len(areas)):
        earlier[atom], latest[rows[level, atom]] = latest[rows[level, atom]], atom
    best, most, shared = np.zeros(total, np.int64), np.zeros(total), np.zeros(total)
    for candidate in range(total):
        for tallying in (True, False):
            atom = latest[candidate]
            while atom >= 0:
                for other in range(len(rows)):
                    segment = rows[other, atom]
                    if tallying:
                        shared[segment] += areas[atom]
                        continue
                    if shared[segment] > most[segment]:
                        best[segment], most[segment] = candidate, shared[segment]
                    shared[segment] = 0
                atom = earlier[atom]
    return best


@kernel
def touching_atoms(atoms: Array) -> tuple[Array, Array]:
    height, width = atoms.shape
    first, second = np.empty(2 * atoms.size + 1, np.int32), np.empty(2 * atoms.size + 1, np.int32)
    used = np.uint64(0)
    for y in range(height):
        row, below = atoms[y], atoms[min(y + 1, height - 1)]
        for x in range(width):
            own = row[x]
            for other in (row[np.uint64(min(x + 1, width - 1))], below[x]):
                first[used], second[used] = own, other
                used += np.uint64(own != other)
    return first[:used], second[:used]


@kernel
def tally_pairs(
    first: Array, second: Array, weights: Array, count: int
) -> tuple[Array, Array, Array]:
    """Each pair of different numbers once, with its total weight; the lower numbers ascend."""
    latest, earlier = np.full(count, -1, np.int32), np.empty(len(first), np.int32)
    for at in range(len(first)):
        if first[at] != second[at]:
            low = np.uint32(min(first[at], second[at]))
            earlier[at], latest[low] = latest[low], at
    lower, higher = np.empty(len(first), np.int32), np.empty(len(first), np.int32)
    totals, entry_of = np.empty(len(first)), np.full(count, -1, np.int32)
    used = 0
    for own in range(count):
        start, link = used, latest[own]
        while link >= 0:
            pair = np.uint32(link)
            other = np.uint32(max(first[pair], second[pair]))
            if entry_of[other] < start:
                lower[used], higher[used], totals[used], entry_of[other] = own, other, 0, used
                used += 1
            totals[np.uint32(entry_of[other])] += weights[pair]
            link = earlier[pair]
    return lower[:used].copy(), higher[:used].copy(), totals[:used].copy()


@kernel
def weighted_means(
    targets: Array, sources: Array, weights: Array, values: Array, total: int
) -> Array:
    """Each link carries a row of values to its target, in each row of `targets`."""
    sums, totals = np.zeros((total, values.shape[1]), np.float32), np.zeros(total, np.float32)
    for level in range(len(targets)):
        for link in range(len(sources)):
            target, source = np.uint32(targets[level, link]), np.uint32(sources[link])
            weight = np.float32(weights[link])
            totals[target] += weight
            for column in range(values.shape[1]):
                sums[target, column] += weight * values[source, column]
    for row in range(total):
        for column in range(values.shape[1]):
            sums[row, column] /= max(totals[row], np.float32(1e-30))
    return sums
