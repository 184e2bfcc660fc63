"""Samples that are stacks or large images, and the planes and tiles that are cut from them."""

from dataclasses import dataclass, fields, replace
from functools import cached_property
from pathlib import Path

import numpy as np

from hsb_core.arrays import Array
from hsb_core.data.decoding import Decoded
from hsb_core.data.lazy.axes import HOW_TO_STATE
from hsb_core.data.lazy.drawn import DrawnLabels
from hsb_core.data.lazy.image import ALL, LazyImage, Region
from hsb_core.data.lazy.labels import Labelled, LazyLabels, tile_side
from hsb_core.data.lazy.opening import is_streamed, open_image
from hsb_core.data.lazy.painted import PaintedLabels, open_mask
from hsb_core.data.lazy.recognising import as_stack
from hsb_core.data.masks import Mask
from hsb_core.data.sample import IGNORE, Sample
from hsb_core.data.shapes import Drawing
from hsb_core.errors import DataError


@dataclass(frozen=True, eq=False, kw_only=True)
class StackSample(Sample):
    """A stack, a time series or a large image. Read as a `Sample`, it gives the part to show."""

    lazy: LazyLabels
    kept: slice = ALL
    """Of its labelled planes or tiles, where the others are held out."""

    @cached_property
    def stack(self) -> LazyImage:
        return open_image(self.lazy.image, pixel_size=self.pixel_size)

    @cached_property
    def labelled(self) -> list[Labelled]:
        if self.renumber is None:
            return self.lazy.labelled[self.kept]
        found = []
        for region, own in self.lazy.labelled[self.kept]:
            counts = np.bincount(self.renumber, own, 256).astype(np.int64)
            counts[IGNORE] = 0
            found += [Labelled(region, counts)] * bool(counts.any())
        return found

    @cached_property
    def shown(self) -> Region:
        """The plane or tile with the most classes, and then with the most of its rarer ones."""

        def interest(each: Labelled) -> tuple[int, int]:
            return int(np.count_nonzero(each.counts)), int(each.counts.sum() - each.counts.max())

        first = Region(
            0, 0, slice(0, min(self.stack.height, 1024)), slice(0, min(self.stack.width, 1024))
        )
        return max(self.labelled, key=interest).region if self.labelled else first

    @property
    def caption(self) -> str:
        frame, plane, rows, columns = self.shown
        tile = f"x {columns.start}, y {rows.start}" * bool(tile_side(self.stack))
        return ", ".join(filter(None, [self.name, self.stack.place_name(frame, plane), tile]))

    def labels_in(self, region: Region) -> Array:
        labels = self.lazy.labels(region)
        return labels if self.renumber is None else self.renumber[labels]

    def decode(self) -> Decoded:
        return self.stack.decoded(self.shown)

    def labels_for(self, decoded: Decoded) -> Array:
        labels = self.labels_in(self.shown)
        return labels if self.labelled else np.full_like(labels, IGNORE)

    def identities_for(self, decoded: Decoded) -> Array | None:
        return self.lazy.identities(self.shown)


def stacks_among(samples: list[Sample], axes: str | None) -> dict[Sample, Sample]:
    """A replacement for each sample that cannot be read as an ordinary image."""
    found = {}
    for sample in samples:
        mask = sample.annotation.source if isinstance(sample.annotation, Mask) else None
        if isinstance(sample.image, Path) and (stack := as_stack(sample.image, mask, axes)):
            found[sample] = as_stack_sample(replace(sample, image=stack))
    return found


def as_stack_sample(sample: Sample) -> Sample:
    """The sample itself, unless its image is a lazy one that is done piece by piece."""
    image, annotation = sample.image, sample.annotation
    if not (isinstance(image, LazyImage) and is_streamed(image)):
        return sample
    if not image.source:
        image = replace(image, name=sample.name)
    lazy: LazyLabels
    if isinstance(annotation, Drawing):
        lazy = DrawnLabels(image, annotation)
    elif isinstance(annotation, Mask):
        masks = (annotation.source, annotation.identities)
        mask, objects = (None if each is None else _like(image, each, annotation) for each in masks)
        assert mask
        lazy = PaintedLabels(image, mask, annotation.legend, objects)
    else:
        raise DataError(f"{annotation}: cannot label {image}, which is a stack or very large")
    given = {each.name: getattr(sample, each.name) for each in fields(Sample)}
    return StackSample(**given, lazy=lazy)


def _like(image: LazyImage, mask: Path | Array, annotation: Mask) -> LazyImage:
    opened = open_mask(mask, image)
    if opened is None and image.is_stack:
        raise DataError(
            f"{annotation}: is one plane, but {image} is a stack ({image.extent}). Give it a mask "
            "of the same shape, with 255 in the planes that are not labelled. If its pages are "
            f"channels, give the axes CYX {HOW_TO_STATE}"
        )
    opened = opened or open_image(mask)
    return opened if opened.source else replace(opened, name=annotation.name)
