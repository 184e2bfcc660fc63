"""Find by experiment where in the image each of a network's outputs belongs.

Architectures differ in their stride, their extra tokens and their order of axes, and their
configurations do not state these reliably.
"""

from collections.abc import Callable
from dataclasses import dataclass, replace

import numpy as np

from hsb_core.toolkit import Array

type Forward = Callable[[Array], Array]
"""Maps normalised pixels, 3 x height x width, to a network's last hidden state for them."""

_LARGEST_CELL = 64
_ROWS, _COLUMNS = 7, 9
_PLACES = [(1, 1), (1, 4), (1, 7), (3, 2), (3, 6), (5, 1), (5, 4), (5, 7)]


class NoGridError(Exception):
    """A network's output cannot be laid over its input. The message says why."""


@dataclass(frozen=True)
class Grid:
    """How a network's output lies over its input.

    cell: the side, in input pixels, of the square that one feature vector describes.
    extra: the number of class and register tokens that come before the cells.
    shift: the pixels by which the input moves up and left, to centre each vector on its cell.
    """

    cell: int
    extra: int = 0
    shift: int = 0

    def features(self, forward: Forward, pixels: Array) -> Array:
        """Features x rows x columns, for pixels whose sides are multiples of `cell`."""
        height, width = pixels.shape[1:]
        rows, columns = height // self.cell, width // self.cell
        if self.shift:
            pixels = pixels.take(np.arange(height) + self.shift, axis=1, mode="clip")
            pixels = pixels.take(np.arange(width) + self.shift, axis=2, mode="clip")
        output = forward(pixels)
        if output.ndim == 2 and len(output) == self.extra + rows * columns:
            return output[self.extra :].T.reshape(-1, rows, columns)
        if output.shape[1:] == (rows, columns):
            return output
        raise NoGridError("its output does not have one feature vector for each part of the image")


def find_grid(forward: Forward, patch: int | None) -> Grid:
    """The grid of a network whose first layer cuts patches of side `patch`, if it cuts any."""
    grid = _fitting_grid(forward, patch or 1)
    changes = _changes(forward, grid)
    if patch is None:
        # Padded convolutions centre a vector on a corner of its cell, which is half a cell off.
        shifted = replace(grid, shift=int(np.sign(_drift(changes))) * (grid.cell // 2))
        shifted_changes = _changes(forward, shifted)
        if abs(_drift(shifted_changes)) < abs(_drift(changes)):
            grid, changes = shifted, shifted_changes
    # Each place is compared with itself, as some cells of a trained network react to everything.
    strongest = np.array([changes[:, row, column].argmax() for row, column in _PLACES])
    if np.mean(strongest == np.arange(len(_PLACES))) < 0.75:
        raise NoGridError("its features do not follow the positions of things in the image")
    return grid


def _fitting_grid(forward: Forward, cell: int) -> Grid:
    """Try `cell`, then twice that and so on, until the output has the right size for two inputs."""
    while True:
        try:
            output = forward(_noise(_ROWS, _COLUMNS, cell))
            grid = Grid(cell, max(0, len(output) - _ROWS * _COLUMNS) if output.ndim == 2 else 0)
            for rows, columns in (_ROWS, _COLUMNS), (_COLUMNS + 1, _ROWS - 1):
                grid.features(forward, _noise(rows, columns, cell))
            return grid
        except NoGridError:
            cell *= 2
            if cell > _LARGEST_CELL:
                raise


def _changes(forward: Forward, grid: Grid) -> Array:
    """Places x rows x columns: the squared change of the features when one place is repainted."""
    pixels = _noise(_ROWS, _COLUMNS, grid.cell)
    before = grid.features(forward, pixels)
    if not np.isfinite(before).all():
        raise NoGridError("its features are not finite numbers")
    changes = []
    for row, column in _PLACES:
        repainted = pixels.copy()
        top, left = row * grid.cell, column * grid.cell
        repainted[:, top : top + grid.cell, left : left + grid.cell] += [[[2]], [[-2]], [[1]]]
        changes.append(np.square(grid.features(forward, repainted) - before, dtype=float).sum(0))
    if np.abs(grid.features(forward, pixels) - before).max() > 1e-4 * np.abs(before).max():
        raise NoGridError("it gives different features each time that it sees the same image")
    return np.array(changes)


def _drift(changes: Array) -> float:
    """How far below and to the right of a repainted place the features change, in cells."""
    around = sum(
        change[row - 1 : row + 2, column - 1 : column + 2]
        for change, (row, column) in zip(changes, _PLACES)
    )
    if not np.any(around):
        raise NoGridError("its features do not depend on the image")
    return float(np.average(np.indices((3, 3)).mean(0) - 1, weights=around))


def _noise(rows: int, columns: int, cell: int) -> Array:
    shape = (3, rows * cell, columns * cell)
    return 0.3 * np.random.default_rng(0).standard_normal(shape, np.float32)
