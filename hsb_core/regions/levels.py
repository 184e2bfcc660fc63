"""An image's segmentations, and pooling over all of their segments at once."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from hsb_core.arrays import Array, read_only
from hsb_core.execution.kernels import kernel
from hsb_core.execution.lazy import lazy
from hsb_core.execution.sharing import fingerprint


class Levels(Sequence[Array]):
    """A sequence of label maps, finest first, each numbered from 0. The last is the whole image.

    Arrays with a row for each segment list level 0's segments, then level 1's, and so on. Pixels
    are visited once, into *atoms*: the pieces that no level divides. Segments are sums of atoms.
    """

    def __init__(self, maps: Sequence[Array], shape: tuple[int, ...]) -> None:
        atoms, labels = np.zeros(shape, np.int32), np.zeros((1, 1), np.int32)
        for level in maps:
            if level.shape != atoms.shape:
                raise ValueError(f"a level of shape {level.shape} does not suit {shape}")
            atoms, old, new = _refine(atoms, labels.shape[1], _small_numbers(level))
            labels = np.vstack([labels[:-1, old], _ranks(new), labels[-1, old]])
        self.shape = shape
        self.sizes: Array = labels.max(1) + 1
        """The number of segments in each level."""
        self.starts: Array = np.append(0, np.cumsum(self.sizes))
        self.total = int(self.starts[-1])
        """The number of segments in all levels."""
        self._atoms = atoms
        self._rows = (labels + self.starts[:-1, None]).astype(np.int32)
        self._atom_sums = np.ascontiguousarray(_coordinate_sums(atoms, labels.shape[1]).T)
        self._covers: dict[tuple[int, ...], tuple[Array, Array, Array]] = {}

    def __len__(self) -> int:
        return len(self.sizes)

    def __getitem__(self, level: Any) -> Any:
        if isinstance(level, slice):
            return [self[each] for each in range(len(self))[level]]
        level = range(len(self))[level]
        return read_only(self.paint(np.arange(self.sizes[level], dtype=np.int32), level))

    def __getstate__(self) -> dict[str, Any]:
        return self.__dict__ | {"_covers": {}}

    @lazy
    def identity(self) -> bytes:
        """Equal for equal segmentations."""
        return fingerprint([self._atoms, self._rows])

    def release(self) -> None:
        """Free the large tables that pooling built."""
        small = self._atoms.size // 2
        self._covers = {grid: each for grid, each in self._covers.items() if len(each[0]) < small}

    def span(self, level: int) -> slice:
        """The rows of one level's segments."""
        level %= len(self)
        return slice(int(self.starts[level]), int(self.starts[level + 1]))

    def paint(self, values: Array, level: int = 0) -> Array:
        """One level's values (its segments x ...) at each pixel: ... x height x width."""
        by_atom = values[self._rows[level] - self.span(level).start]
        return np.moveaxis(by_atom, 0, -1).take(self._atoms, axis=-1, mode="clip")

    @property
    def _atom_areas(self) -> Array:
        return self._atom_sums[0]

    @lazy
    def areas(self) -> Array:
        """Each segment's number of pixels."""
        return read_only(self._from_atoms(self._atom_areas[:, None])[:, 0])

    def _from_atoms(self, sums: Array) -> Array:
        return _add_rows(self._rows, np.ascontiguousarray(sums, np.float64), self.total)

    def spread(self, values: Array, level: int) -> Array:
        """One level's values (its segments x columns), averaged over every segment."""
        by_atom = values[self._rows[level] - self.span(level).start] * self._atom_areas[:, None]
        return (self._from_atoms(by_atom) / self.areas[:, None]).astype(np.float32)

    def overlaps(self, grid: tuple[int, ...], level: int) -> tuple[Array, Array, Array]:
        """Lay a grid over a level: for each overlap, the flat cell, the segment, and its pixels."""
        cells, atoms, counts = self._cover(grid)
        return cells, self._rows[level][atoms] - np.int32(self.span(level).start), counts

    def _cover(self, grid: tuple[int, ...]) -> tuple[Array, Array, Array]:
        if min(grid) < 1:
            raise ValueError(f"a grid of shape {grid} is empty")
        if grid not in self._covers:
            self._covers[grid] = _overlaps(self._atoms, len(self._atom_areas), *grid)
        return self._covers[grid]

    def rasterise(self, values: Array, level: int, grid: tuple[int, int]) -> Array:
        """One level's values (its segments x columns), averaged by cell: columns x grid."""
        cells, rows, counts = self.overlaps(grid, level)
        weighted = np.hstack([values[rows], np.ones((len(rows), 1))]) * counts[:, None]
        sums = _add_rows(cells[None], weighted, grid[0] * grid[1]).T
        return (sums[:-1] / np.maximum(sums[-1], 1)).astype(np.float32).reshape(-1, *grid)

    def moments(self, planes: Array) -> tuple[Array, Array]:
        """The mean and standard deviation of each plane in each segment.

        Planes (count x height x width) may be coarser than the image; they are stretched over it.
        """
        flat = read_only(np.ascontiguousarray(planes, np.float32).reshape(len(planes), -1))
        sums = _sum_powers(flat, *self._cover(planes.shape[1:]), len(self._atom_areas))
        means, squares = np.hsplit(self._from_atoms(sums) / self.areas[:, None], 2)
        deviations = np.sqrt(np.maximum(squares - means * means, 0))
        return means.astype(np.float32), deviations.astype(np.float32)

    def counts(self, codes: Array, bins: int) -> Array:
        """Pixels with each code, for each plane of integer codes: segments x (planes * bins).

        Codes outside 0 to `bins - 1` are not counted. Planes may be coarser than the image.
        """
        planes = codes.reshape(-1, *codes.shape[-2:])
        flat = read_only(np.ascontiguousarray(planes, np.int32).reshape(len(planes), -1))
        sums = _count_codes(flat, bins, *self._cover(planes.shape[1:]), len(self._atom_areas))
        return self._from_atoms(sums).astype(np.float32)

    def histograms(self, codes: Array, bins: int) -> Array:
        """`counts`, as shares of each segment's area. Every code must have a bin."""
        if codes.dtype.kind not in "biu" or codes.min() < 0 or codes.max() >= bins:
            raise ValueError(f"codes must be integers from 0 to {bins - 1}")
        return self.counts(codes, bins) / self.areas[:, None].astype(np.float32)

    @lazy
    def geometry(self) -> Array:
        """Each segment's mean row, mean column, their variances, and their covariance."""
        sums = self._from_atoms(self._atom_sums[1:].T)
        y, x, yy, xx, xy = (sums / self.areas[:, None]).T
        return read_only(np.column_stack([y, x, yy - y * y, xx - x * x, xy - x * y]))

    def enclosing(self, level: int) -> Array:
        """For every segment, the row of the one in `level` that it overlaps most; ties go low."""
        return self._enclosing[level]

    @lazy
    def _enclosing(self) -> list[Array]:
        found = (
            _largest_overlap(self._rows, self._atom_areas, n, self.total) for n in range(len(self))
        )
        return [*map(read_only, found)]

    @lazy
    def parents(self) -> Array:
        """The row of each segment's parent in the next level; -1 for the whole image."""
        above = [self.enclosing(level + 1)[self.span(level)] for level in range(len(self) - 1)]
        return read_only(np.concatenate([*above, [-1]]))

    @lazy
    def borders(self) -> tuple[Array, Array, Array]:
        """Touching segments of one level: the lower row, the higher row, the border's length."""
        pairs = _touching_atoms(self._atoms)
        *pairs, lengths = _tally_pairs(*pairs, np.ones(len(pairs[0])), len(self._atom_areas))
        first, second = (self._rows[:, atoms].ravel() for atoms in pairs)
        first, second, lengths = _tally_pairs(
            first, second, np.tile(lengths, len(self)), self.total
        )
        return read_only(first), read_only(second), read_only(lengths)

    def around(self, values: Array) -> Array:
        """The mean of each segment's neighbours' values, by border length; its own if alone."""
        padded = np.hstack([values, np.ones((self.total, 1))]).astype(np.float32)
        sums = _sum_neighbours(*self.borders, padded)
        return sums[:, :-1] / sums[:, -1:]


def _ranks(labels: Array) -> Array:
    return np.unique(labels, return_inverse=True)[1].reshape(labels.shape).astype(np.int32)


def _small_numbers(labels: Array) -> Array:
    small = labels.min() >= 0 and labels.max() < labels.size
    return read_only(np.ascontiguousarray(labels, np.int32) if small else _ranks(labels))


@kernel
def _refine(atoms: Array, count: int, labels: Array) -> tuple[Array, Array, Array]:
    """Number the distinct (atom, label) pairs; also give each pair's atom and label."""
    flat_atoms, flat_labels = atoms.reshape(-1), labels.reshape(-1)
    refined = np.empty(atoms.size, np.int32)
    old, new = np.empty(atoms.size, np.int32), np.empty(atoms.size, np.int32)
    # Pairs are chained by whichever side has more values, which keeps the chains short.
    most = 0
    for pixel in range(atoms.size):
        most = max(most, flat_labels[pixel] + 1)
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
def _overlaps(atoms: Array, count: int, rows: int, columns: int) -> tuple[Array, Array, Array]:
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
            for y in range(top, bottom):
                for x in range(edges[column], edges[column + 1]):
                    atom = np.uint32(atoms[y, x])
                    if entry_of[atom] < first:
                        entry_of[atom] = used
                        cells[used], members[used], counts[used] = row * columns + column, atom, 0
                        used += 1
                    counts[np.uint32(entry_of[atom])] += 1
    return cells[:used].copy(), members[:used].copy(), counts[:used].copy()


@kernel
def _sum_powers(planes: Array, cells: Array, atoms: Array, counts: Array, total: int) -> Array:
    width = len(planes)
    sums = np.zeros((total, 2 * width))
    for entry in range(len(cells)):
        cell, own, count = np.uint32(cells[entry]), sums[atoms[entry]], np.float64(counts[entry])
        for plane in range(width):
            value = np.float64(planes[plane, cell])
            own[plane] += count * value
            own[width + plane] += count * value * value
    return sums


@kernel
def _count_codes(
    codes: Array, bins: int, cells: Array, atoms: Array, counts: Array, total: int
) -> Array:
    sums = np.zeros((total, len(codes) * bins))
    for entry in range(len(cells)):
        cell, atom, count = np.uint32(cells[entry]), np.uint32(atoms[entry]), counts[entry]
        for plane in range(len(codes)):
            code = codes[plane, cell]
            if 0 <= code < bins:
                sums[atom, np.uint64(plane * bins + code)] += count
    return sums


@kernel
def _add_rows(targets: Array, values: Array, total: int) -> Array:
    sums = np.zeros((total, values.shape[1]))
    for level in range(len(targets)):
        for source in range(len(values)):
            target = np.uint32(targets[level, source])
            for column in range(values.shape[1]):
                sums[target, column] += values[source, column]
    return sums


@kernel
def _coordinate_sums(atoms: Array, count: int) -> Array:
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
def _largest_overlap(rows: Array, areas: Array, level: int, total: int) -> Array:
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
def _touching_atoms(atoms: Array) -> tuple[Array, Array]:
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
def _tally_pairs(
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
def _sum_neighbours(first: Array, second: Array, lengths: Array, values: Array) -> Array:
    sums = np.empty(values.shape, np.float32)
    for segment in range(len(values)):
        for column in range(values.shape[1]):
            sums[segment, column] = values[segment, column] * np.float32(1e-6)
    for border in range(len(first)):
        a, b, length = first[border], second[border], np.float32(lengths[border])
        for column in range(values.shape[1]):
            sums[a, column] += length * values[b, column]
        for column in range(values.shape[1]):
            sums[b, column] += length * values[a, column]
    return sums
