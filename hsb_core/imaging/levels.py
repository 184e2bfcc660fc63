"""An image's segmentations, and pooling over all of their segments at once."""

from collections.abc import Sequence
from functools import cached_property
from itertools import pairwise, starmap
from typing import Any

import numpy as np

from hsb_core.arrays import Array, read_only
from hsb_core.execution.sharing import fingerprint
from hsb_core.imaging import pooling

_Covers = dict[tuple[int, ...], tuple[Array, Array, Array]]


class Levels(Sequence[Array]):
    """A sequence of label maps, finest first, each numbered from 0. The last is the whole image.

    Arrays with a row for each segment list level 0's segments, then level 1's, and so on. Pixels
    are visited once, into *atoms*: the pieces that no level divides. Segments are sums of atoms.
    """

    def __init__(self, maps: Sequence[Array], shape: tuple[int, ...]) -> None:
        atoms, rows = np.zeros(shape, np.int32), np.zeros((1, 1), np.int32)
        for level in maps:
            if level.shape != atoms.shape:
                raise ValueError(f"a level of shape {level.shape} does not suit {shape}")
            labels, largest = _small_numbers(level)
            atoms, old, new = pooling.refine(atoms, rows.shape[1], labels, largest)
            rows = pooling.add_level(rows, old, new, largest)
        sums = np.ascontiguousarray(pooling.coordinate_sums(atoms, rows.shape[1]).T)
        self._arrange(atoms, rows, sums, {})

    def _arrange(self, atoms: Array, rows: Array, atom_sums: Array, covers: _Covers) -> None:
        self.shape: tuple[int, ...] = atoms.shape
        self.starts: Array = np.array([*rows.min(1).tolist(), rows[-1, 0] + 1])
        self.sizes: Array = self.starts[1:] - self.starts[:-1]
        """The number of segments in each level."""
        self.total = int(self.starts[-1])
        """The number of segments in all levels."""
        self._spans = [*starmap(slice, pairwise(self.starts.tolist()))]
        self._atoms, self._rows, self._atom_sums, self._covers = atoms, rows, atom_sums, covers
        self._enclosing: dict[int, Array] = {}

    def coarser(self, first: int) -> Levels:
        """The levels from `first` on. They share these atoms, and the grids laid over them."""
        first = range(len(self))[first]
        if not first:
            return self
        rows = self._rows[first:] - np.int32(self.starts[first])
        levels = object.__new__(Levels)
        levels._arrange(self._atoms, rows, self._atom_sums, self._covers)
        return levels

    def __len__(self) -> int:
        return len(self.sizes)

    def __getitem__(self, level: Any) -> Any:
        if isinstance(level, slice):
            return [self[each] for each in range(len(self))[level]]
        level = range(len(self))[level]
        return read_only(self.paint(np.arange(self.sizes[level], dtype=np.int32), level))

    def __getstate__(self) -> dict[str, Any]:
        return self.__dict__ | {"_covers": {}}

    @cached_property
    def identity(self) -> bytes:
        """Equal for equal segmentations."""
        return fingerprint([self._atoms, self._rows])

    def release(self) -> None:
        """Free the large tables that pooling built."""
        small = self._atoms.size // 2
        self._covers = {grid: each for grid, each in self._covers.items() if len(each[0]) < small}

    def span(self, level: int) -> slice:
        """The rows of one level's segments."""
        return self._spans[level % len(self._spans)]

    def paint(self, values: Array, level: int = 0) -> Array:
        """One level's values (its segments x ...) at each pixel: ... x height x width."""
        by_atom = values.transpose(*range(1, values.ndim), 0).take(self._numbers(level), axis=-1)
        return by_atom.take(self._atoms, axis=-1, mode="clip")

    def _numbers(self, level: int) -> Array:
        """Each atom's segment, counted within the level."""
        start = self.span(level).start
        return self._rows[level] - np.int32(start) if start else self._rows[level]

    @property
    def _atom_areas(self) -> Array:
        return self._atom_sums[0]

    @cached_property
    def areas(self) -> Array:
        """Each segment's number of pixels."""
        return read_only(self._from_atoms(self._atom_areas[:, None])[:, 0])

    def _from_atoms(self, sums: Array) -> Array:
        return pooling.add_rows(self._rows, np.ascontiguousarray(sums, np.float64), self.total)

    def spread(self, values: Array, level: int) -> Array:
        """One level's values (its segments x columns), averaged over every segment."""
        own = self._numbers(level)
        values = _checked(values, self.sizes[level])
        return pooling.weighted_means(self._rows, own, self._atom_areas, values, self.total)

    def overlaps(self, grid: tuple[int, ...], level: int) -> tuple[Array, Array, Array]:
        """Lay a grid over a level: for each overlap, the flat cell, the segment, and its pixels."""
        cells, atoms, counts = self._cover(grid)
        return cells, self._numbers(level).take(atoms), counts

    def _cover(self, grid: tuple[int, ...]) -> tuple[Array, Array, Array]:
        if min(grid) < 1:
            raise ValueError(f"a grid of shape {grid} is empty")
        if grid not in self._covers:
            self._covers[grid] = pooling.overlaps(self._atoms, len(self._atom_areas), *grid)
        return self._covers[grid]

    def rasterise(self, values: Array, level: int, grid: tuple[int, int]) -> Array:
        """One level's values (its segments x columns), averaged by cell: columns x grid."""
        cells, rows, counts = self.overlaps(grid, level)
        values, areas = _checked(values, self.sizes[level]), counts.astype(np.float64)
        means = pooling.weighted_means(cells[None], rows, areas, values, grid[0] * grid[1])
        return means.T.reshape(-1, *grid)

    def moments(self, planes: Array) -> tuple[Array, Array]:
        """The mean and standard deviation of each plane in each segment.

        Planes (count x height x width) may be coarser than the image; they are stretched over it.
        """
        planes = read_only(np.asarray(planes, np.float32))
        sums = pooling.sum_powers(planes, *self._cover(planes.shape[1:]), len(self._atom_areas))
        return pooling.means_and_deviations(self._from_atoms(sums), self.areas)

    def counts(self, codes: Array, bins: int) -> Array:
        """Pixels with each code, for each plane of integer codes: segments x (planes * bins).

        Codes outside 0 to `bins - 1` are not counted. Planes may be coarser than the image.
        """
        planes = codes.reshape(-1, *codes.shape[-2:])
        flat = read_only(np.ascontiguousarray(planes, np.int32).reshape(len(planes), -1))
        cover, atoms = self._cover(planes.shape[1:]), len(self._atom_areas)
        if len(cover[0]) * len(self) < atoms * bins:  # A histogram for each atom would cost more.
            sums = pooling.count_codes(flat, bins, *cover, self._rows, self.total)
        else:
            each = np.arange(atoms, dtype=np.int32)[None]
            sums = self._from_atoms(pooling.count_codes(flat, bins, *cover, each, atoms))
        return sums.astype(np.float32)

    def histograms(self, codes: Array, bins: int) -> Array:
        """`counts`, as shares of each segment's area. Every code must have a bin."""
        if codes.dtype.kind not in "biu" or codes.min() < 0 or codes.max() >= bins:
            raise ValueError(f"codes must be integers from 0 to {bins - 1}")
        return self.counts(codes, bins) / self.areas[:, None].astype(np.float32)

    @cached_property
    def geometry(self) -> Array:
        """Each segment's mean row, mean column, their variances, and their covariance."""
        sums = self._from_atoms(self._atom_sums[1:].T)
        moments = sums / self.areas[:, None]
        moments[:, 2:4] -= np.square(moments[:, :2])
        moments[:, 4] -= moments[:, 0] * moments[:, 1]
        return read_only(moments)

    def enclosing(self, level: int) -> Array:
        """For every segment, the row of the one in `level` that it overlaps most; ties go low."""
        level = range(len(self))[level]
        if level not in self._enclosing:
            found = pooling.largest_overlap(self._rows, self._atom_areas, level, self.total)
            self._enclosing[level] = read_only(found)
        return self._enclosing[level]

    @cached_property
    def parents(self) -> Array:
        """The row of each segment's parent in the next level; -1 for the whole image."""
        above = [self.enclosing(level + 1)[self.span(level)] for level in range(len(self) - 1)]
        return read_only(np.concatenate([*above, [-1]]))

    @cached_property
    def borders(self) -> tuple[Array, Array, Array]:
        """Touching segments of one level: the lower row, the higher row, the border's length."""
        pairs = pooling.touching_atoms(self._atoms)
        *pairs, lengths = pooling.tally_pairs(*pairs, np.ones(len(pairs[0])), len(self._atom_areas))
        first, second = (self._rows.take(atoms, 1).ravel() for atoms in pairs)
        first, second, lengths = pooling.tally_pairs(
            first, second, lengths[None].repeat(len(self), 0).ravel(), self.total
        )
        return read_only(first), read_only(second), read_only(lengths)

    def around(self, values: Array) -> Array:
        """The mean of each segment's neighbours' values, by border length; its own if alone."""
        return pooling.weighted_means(*self._links, _checked(values, self.total), self.total)

    @cached_property
    def _links(self) -> tuple[Array, Array, Array]:
        """The borders in both directions, and a faint link from each segment to itself."""
        first, second, lengths = self.borders
        own = np.arange(self.total, dtype=np.int32)
        weights = np.concatenate([lengths, lengths, np.full(self.total, 1e-6)])
        return (
            np.concatenate([first, second, own])[None],
            np.concatenate([second, first, own]),
            weights,
        )


def _small_numbers(labels: Array) -> tuple[Array, int]:
    """Labels that can index a table, and the largest."""
    largest = int(labels.max())
    if labels.min() < 0 or largest >= labels.size:
        values, numbers = np.unique(labels, return_inverse=True)
        labels, largest = numbers.reshape(labels.shape), len(values) - 1
    return read_only(np.ascontiguousarray(labels, np.int32)), largest


def _checked(values: Array, count: int) -> Array:
    if values.ndim != 2 or len(values) != count:
        raise ValueError(
            f"expected a row of values for each of {count} segments, not {values.shape}"
        )
    return read_only(np.ascontiguousarray(values, np.float32))
