"""A data set: classes, samples and splits, whatever format they came from."""

import hashlib
import logging
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from typing import Self

import numpy as np

from hsb_core.arrays import Array
from hsb_core.data.images import ImageSource
from hsb_core.data.sample import IGNORE, MAX_CLASSES, Sample
from hsb_core.errors import DataError, suggest

BACKGROUND = "background"
TEST_SHARE = 0.2


@dataclass(frozen=True, eq=False)
class Dataset:
    source: str
    format: str
    classes: list[str]
    samples: list[Sample] = field(repr=False)
    splits: dict[str, list[Sample]] = field(default_factory=dict, repr=False)
    category_ids: dict[str, int] = field(default_factory=dict, repr=False)
    """COCO's ids for the classes, where the source gave them."""
    insists: bool = False
    """The user named the classes, so one with no examples is an error."""
    is_seeded: bool = False
    """It has no lists, so its split was drawn."""

    def __post_init__(self) -> None:
        if not self.samples:
            raise DataError(f"{self.source}: has no labelled images")
        if len(self.classes) > MAX_CLASSES:
            raise DataError(f"{self.source}: has more than the limit of {MAX_CLASSES} classes")

    @classmethod
    def from_arrays(
        cls,
        images: Sequence[ImageSource],
        masks: Sequence[Array],
        classes: Sequence[str] | None = None,
    ) -> Self:
        """Data in memory. A mask holds positions in `classes`, and 255 where unlabelled."""
        from hsb_core.data.masks import arrays_as_masks

        if len(images) != len(masks):
            raise DataError(f"there are {len(images)} images but {len(masks)} masks")
        names, annotations = arrays_as_masks(masks, classes)
        samples = [Sample(f"image {at}", *pair) for at, pair in enumerate(zip(images, annotations))]
        return cls("arrays", "arrays", names, samples, {"train": samples})

    def split(self, name: str) -> list[Sample]:
        if name == "all":
            return self.samples
        if not self.splits.get(name):
            known = [*(key for key, samples in self.splits.items() if samples), "all"]
            raise DataError(
                f"{self.source}: has no images in a split '{name}'. {suggest(name, known)}"
            )
        return self.splits[name]

    def training(self) -> list[Sample]:
        """The train and val lists, in the order of their names."""
        chosen = {*self.splits.get("train", []), *self.splits.get("val", [])}
        if not chosen:
            raise DataError(f"{self.source}: has no training images")
        return sorted(chosen, key=lambda sample: (sample.name, str(sample)))

    def completed(self, seed: int) -> Self:
        """With a train split, and a test split if there are images for one, and no overlap."""
        splits = dict(self.splits)
        learning = {*splits.get("train", []), *splits.get("val", [])}
        tested = {s for name, some in splits.items() if name.startswith("test") for s in some}
        if both := sorted(map(str, learning & tested)):
            raise DataError(
                f"{both[0]}: is listed for both training and testing, as are {len(both) - 1} others"
            )
        rest = [s for s in self.samples if s not in learning and s not in tested]
        if "train" not in splits and not tested:
            splits["train"], splits["test"] = _seeded_split(rest, seed)
            return replace(self, splits=splits, is_seeded=True)
        elif "train" not in splits:
            splits["train"] = rest
        elif not tested:
            splits["test"] = rest
        return replace(self, splits=splits)

    def with_test_split(self, seed: int) -> Self:
        """If every image is listed for training, hold out the val list, or else a seeded share."""
        if self.splits.get("test"):
            return self
        train, val = self.splits.get("train", []), self.splits.get("val", [])
        if not (train and val and {*train}.isdisjoint(val)):
            train, val = _seeded_split(self.training(), seed)
        return replace(self, splits=self.splits | {"train": train, "val": [], "test": val})

    def keeping(self, names: Sequence[str]) -> Self:
        """Only these classes, in this order after a background that takes all the others."""
        kept = [name for name in dict.fromkeys(names) if name != BACKGROUND]
        return replace(self.numbered_as([BACKGROUND, *kept], strict=True), insists=True)

    def numbered_as(self, classes: list[str], strict: bool = False) -> Self:
        """With labels that are positions in `classes`; others become background, or ignored."""
        if classes == self.classes:
            return self
        # Spelt in another case, a class is still the same one.
        spellings = {name.casefold(): name for name in classes if name not in self.classes}
        own = [n if n in classes else spellings.get(n.casefold(), n) for n in self.classes]
        unknown = [name for name in classes[first_object(classes) :] if name not in own]
        # A few test images may lack some of a model's classes, but not all of them.
        if strict or len(unknown) == len(classes) - first_object(classes):
            for name in unknown:
                raise DataError(
                    f"{self.source}: has no class '{name}'. {suggest(name, self.classes)}"
                )
        if unknown and (
            extra := [name for name in own[first_object(own) :] if name not in classes]
        ):
            logging.getLogger("hsb").warning(
                "%s has no class '%s', and the model no '%s'. If they are the same, rename it.",
                self.source,
                unknown[0],
                extra[0],
            )
        others = 0 if first_object(classes) else IGNORE
        table = np.full(256, IGNORE, np.uint8)
        table[: len(own)] = [classes.index(name) if name in classes else others for name in own]
        new = {
            old: replace(old, renumber=table if old.renumber is None else table[old.renumber])
            for old in self.samples
        }
        splits = {name: [new[old] for old in some] for name, some in self.splits.items()}
        return replace(self, classes=classes, samples=[*new.values()], splits=splits)


def first_object(classes: list[str]) -> int:
    """1 if class 0 is a background, as the first of two always is; otherwise 0."""
    return int(len(classes) == 2 or classes[0] == BACKGROUND)


def shuffled(samples: list[Sample], seed: int) -> list[Sample]:
    """Ordered by a hash of their names, so that adding an image moves few others."""

    def rank(sample: Sample) -> bytes:
        return hashlib.sha256(f"{seed}/{sample.name}".encode(errors="replace")).digest()

    return sorted(samples, key=rank)


def _seeded_split(samples: list[Sample], seed: int) -> tuple[list[Sample], list[Sample]]:
    tested = set(shuffled(samples, seed)[: int(TEST_SHARE * len(samples))])
    return [s for s in samples if s not in tested], [s for s in samples if s in tested]
