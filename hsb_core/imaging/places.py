"""Parts of an image or of a stack, as a slice for each axis."""

from collections.abc import Sequence
from typing import cast

Place = tuple[slice, slice]
"""Rows and columns."""


def grown[Spans: tuple[slice, ...]](
    spans: Spans, margins: Sequence[int], shape: Sequence[int]
) -> Spans:
    """With a margin on both sides along each axis, as far as the image goes."""
    wider = tuple(
        slice(max(span.start - margin, 0), min(span.stop + margin, length))
        for span, margin, length in zip(spans, margins, shape, strict=True)
    )
    return cast(Spans, wider)


def within(inner: Sequence[slice], outer: Sequence[slice]) -> tuple[slice, ...]:
    """The inner part, counted from the outer one's corner."""
    pairs = zip(inner, outer, strict=True)
    return tuple(slice(own.start - its.start, own.stop - its.start) for own, its in pairs)
