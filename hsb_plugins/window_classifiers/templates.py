"""Rectangles within a window, as top, left, bottom, right, in cells."""

from itertools import product

import numpy as np

from hsb_core.toolkit import Array


def survey_templates(rows: int, columns: int) -> Array:
    """The survey does not give its 30 shapes. These are the window's 4 x 5 tiles, with five along
    its longer side; their 4 rows and 5 columns; and the whole.
    """

    def spans(cells: int, parts: int) -> list[tuple[int, int]]:
        cuts = np.linspace(0, cells, parts + 1).round().astype(int)
        starts = np.minimum(cuts[:-1], cells - 1)
        return [*zip(starts, np.maximum(cuts[1:], starts + 1)), (0, cells)]

    tiles = product(spans(rows, 4 + (rows > columns)), spans(columns, 5 - (rows > columns)))
    return np.array([(top, left, bottom, right) for (top, bottom), (left, right) in tiles])


def cell_templates(rows: int, columns: int) -> Array:
    """Every cell, and every block of 2 x 2."""
    return np.array(
        [
            (top, left, top + side, left + side)
            for side in (1, 2)
            for top, left in product(range(rows - side + 1), range(columns - side + 1))
        ]
    )
