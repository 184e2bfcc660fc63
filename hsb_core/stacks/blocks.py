"""The pieces in which an image is worked on."""

from itertools import product
from typing import Any, NamedTuple

import numpy as np

from hsb_core.arrays import Array
from hsb_core.data.lazy.image import LazyImage, Region, spans
from hsb_core.imaging.places import grown, within

_WHOLE_PLANE = 4096 * 4096
TILE = 2048


class Block(NamedTuple):
    """Some planes of one frame, or one tile of them. It indexes a workspace's arrays."""

    frame: int
    planes: slice
    rows: slice
    columns: slice

    @property
    def shape(self) -> tuple[int, ...]:
        return tuple(span.stop - span.start for span in self[1:])

    @property
    def region(self) -> Region:
        return Region(*self)

    def grown(self, image: LazyImage, margin: int, planes: int = 0) -> Block:
        return Block(self.frame, *grown(self[1:], (planes, margin, margin), image.shape[1:]))

    def within(self, outer: Block) -> tuple[slice, ...]:
        """Its planes, rows and columns, counted from those of a block around it."""
        return within(self[1:], outer[1:])


def is_tiled(image: LazyImage) -> bool:
    return image.is_large or image.height * image.width > _WHOLE_PLANE


def blocks(image: LazyImage, planes: int, side: int | None = None) -> list[Block]:
    """In order of frame, depth, row and column. Without a `side`, only large planes are cut."""
    side = side or (TILE if is_tiled(image) else max(image.shape))
    places = spans(image.planes, planes), spans(image.height, side), spans(image.width, side)
    return [Block(*place) for place in product(range(image.frames), *places)]


def put(array: Any, block: Block, values: Array) -> None:
    """Into one of a workspace's arrays, which are zero where nothing is put."""
    if values.any():
        array[tuple(block)] = values.reshape(*block.shape, -1)


def mirrored(places: Array, length: int) -> Array:
    """Beyond its first and last planes, a stack is continued by its mirror image."""
    return np.abs(length - 1 - np.abs(length - 1 - np.abs(places))).clip(0, length - 1)
