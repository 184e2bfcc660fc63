"""Predicts only some planes or tiles of an image, such as those that have labels."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from functools import partial
from itertools import groupby

import numpy as np

from hsb_core.arrays import Array
from hsb_core.data.lazy.image import LazyImage, Region
from hsb_core.data.lazy.stored import LazyArray
from hsb_core.stacks import fusion
from hsb_core.stacks.blocks import Block
from hsb_core.stacks.prediction import StackPrediction
from hsb_core.stacks.streaming import Streamer

_SIDE_REACH = 256  # Planes on each side that the side views are shown.


def excerpts(
    streamer: Streamer, regions: Sequence[Region]
) -> Iterator[tuple[Region, StackPrediction, Region]]:
    """Each region, with a prediction of its surroundings and its place in that."""
    reach = _SIDE_REACH if streamer.sides else fusion.REACH if streamer.stacking else 0

    def column(region: Region) -> tuple[int, ...]:
        frame, _, rows, columns = region
        return frame, rows.start, rows.stop, columns.start, columns.stop

    for _, same in groupby(sorted(regions, key=column), column):
        own = [*same]
        planes = np.array([region.plane for region in own])
        for run in np.split(
            np.arange(len(own)), np.flatnonzero(np.diff(planes) > 2 * reach + 1) + 1
        ):
            frame, first, rows, columns = own[run[0]]
            inner = Block(frame, slice(first, own[run[-1]].plane + 1), rows, columns)
            outer = inner.grown(streamer.image, streamer.finder.margin, reach)
            found = StackPrediction(replace(streamer, image=_cropped(streamer.image, outer)))
            for at in run:
                yield (
                    own[at],
                    found,
                    Region(0, own[at].plane - outer.planes.start, *inner.within(outer)[1:]),
                )


def in_frames(streamer: Streamer, frames: list[int]) -> StackPrediction:
    """A prediction of only these frames, which it counts from 0."""
    image = streamer.image
    if len(frames) < image.frames:
        shape = (len(frames), *image.shape[1:])
        image = _read_by(partial(_read_frames, image, frames), image, "TZYXC", shape)
    return StackPrediction(replace(streamer, image=image))


def _cropped(image: LazyImage, block: Block) -> LazyImage:
    return _read_by(partial(_read_within, image, block), image, "ZYXC", block.shape)


def _read_by(
    read: Callable[[tuple[slice, ...]], Array], image: LazyImage, axes: str, size: tuple[int, ...]
) -> LazyImage:
    """An image of the same kind, with other pixels. `size` is without the channels."""
    shape = (*size, image.channels + image.has_alpha)
    array = LazyArray(shape, image.dtype, read)
    stored = replace(image.stored(), array=array, axes=axes, levels=())
    return replace(image, stored=lambda: stored, stored_axes=axes, stored_shape=shape)


def _read_frames(image: LazyImage, frames: list[int], index: tuple[slice, ...]) -> Array:
    return np.array([image.values(Region(frame, *index[1:4])) for frame in frames[index[0]]])


def _read_within(image: LazyImage, block: Block, index: tuple[slice, ...]) -> Array:
    places = (range(span.start, span.stop)[own] for span, own in zip(block[1:], index))
    return image.values(Region(block.frame, *(slice(at.start, at.stop, at.step) for at in places)))
