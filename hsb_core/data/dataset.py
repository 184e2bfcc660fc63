"""A data set: classes, samples and splits, whatever format they came from."""

import hashlib
import logging
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from itertools import chain, repeat
from typing import Self

import numpy as np

from hsb_core.arrays import Array
from hsb_core.data.groups import grouped
from hsb_core.data.images import ImageSource
from hsb_core.data.in_memory import array_annotations, with_identities
from hsb_core.data.lazy.recognising import as_stack
from hsb_core.data.lazy.samples import as_stack_sample
from hsb_core.data.mask_files import Colour
from hsb_core.data.pixel_size import PixelSize
from hsb_core.data.sample import BACKGROUND, FOREGROUND, IGNORE, MAX_CLASSES, Sample
from hsb_core.errors import DataError, suggest

TEST_SHARE = 0.2
_UNLISTED = "images that no list names"
_UNNAMED = [BACKGROUND, FOREGROUND]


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
    """Its test split was drawn by `with_test_split`, and not listed."""
    colours: dict[str, Colour] = field(default_factory=dict, repr=False)
    """Red, green and blue from 0 to 255, for each class that the data set gives a colour."""
    image_ids: dict[str, int | str] = field(default_factory=dict, repr=False)
    """COCO's id for each `file_name`, as the annotation files give them."""
    left_out: dict[str, list[str]] = field(default_factory=dict, repr=False)
    """For each reason, such as "images that have no mask", the files or shapes not used."""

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
        *,
        boxes: bool = False,
        objects: Sequence[Array | None] | None = None,
        axes: str | None = None,
    ) -> Self:
        """Data in memory. A mask is height x width: positions in `classes`, 255 if unlabelled.

        With `boxes`, each image may instead have N x 4 numbers (x, y, width and height), or
        N x 5 with the position in `classes` last. With two classes, a mask may instead give each
        object its own number. With more, `objects` holds such a numbering for each mask.
        `axes`, such as "ZYX", says that the images are stacks; their masks then are too.
        """
        pairs = zip(images, chain(masks, repeat(None)))
        images = [as_stack(image, mask, axes) or image for image, mask in pairs]
        names, annotations = array_annotations(images, masks, classes, boxes)
        if objects is not None:
            annotations = with_identities(annotations, objects)
        samples = [Sample(f"image {at}", *pair) for at, pair in enumerate(zip(images, annotations))]
        samples = [as_stack_sample(sample) for sample in samples]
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

    @cached_property
    def near_copies(self) -> list[list[Sample]]:
        """The training images, in the groups that must be held out together."""
        return grouped(self.training())

    def completed(self) -> Self:
        """With a place for the images that no list names, and none in both training and testing."""
        splits = dict(self.splits)
        learning = {*splits.get("train", []), *splits.get("val", [])}
        tested = {s for name, some in splits.items() if name.startswith("test") for s in some}
        if both := sorted(map(str, learning & tested)):
            raise DataError(
                f"{both[0]}: is listed for both training and testing, as are {len(both) - 1} others"
            )
        rest = [s for s in self.samples if s not in learning and s not in tested]
        if "train" in splits and not splits.get("test") and rest:
            splits["test"] = rest
        elif "train" in splits:  # A stated list says what to learn from, and is never extended.
            unlisted = {_UNLISTED: [*map(str, rest)]} if rest else {}
            return replace(self, left_out=self.left_out | unlisted)
        else:
            splits["train"] = rest
        return replace(self, splits=splits)

    def with_test_split(self, seed: int) -> Self:
        """If no image is listed for testing, hold out the val list, or else a seeded fifth."""
        if self.splits.get("test"):
            return self
        train, test = self.splits.get("train", []), self.splits.get("val", [])
        is_drawn = not (train and test and {*train}.isdisjoint(test))
        if is_drawn:
            learning = {*self.training()}
            train, test = _seeded_split([s for s in self.samples if s in learning], seed)
        splits = self.splits | {"train": train, "val": [], "test": test}
        return replace(self, splits=splits, is_seeded=is_drawn and bool(test))

    def keeping(self, names: Sequence[str]) -> Self:
        """Only these classes, in this order after a background that takes all the others."""
        kept = [name for name in dict.fromkeys(names) if name != BACKGROUND]
        return replace(self.numbered_as([BACKGROUND, *kept], strict=True), insists=True)

    def numbered_as(self, classes: list[str], strict: bool = False) -> Self:
        """With labels that are positions in `classes`; others become background, or ignored."""
        if classes == self.classes:
            return self
        own = self._names_among(classes, strict)
        unknown = [name for name in classes[first_object(classes) :] if name not in own]
        if strict and unknown:
            choices = suggest(unknown[0], [name for name in self.classes if name != BACKGROUND])
            raise DataError(f"{self.source}: has no class '{unknown[0]}'. {choices}")
        # A few test images may lack some of a model's classes, but not all of them.
        if unknown and len(unknown) == len(classes) - first_object(classes):
            raise self._unmatched(classes)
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
        renamed = dict(zip(self.classes, own))
        colours = {renamed[n]: c for n, c in self.colours.items() if renamed[n] in classes}
        ids = {renamed.get(name, name): number for name, number in self.category_ids.items()}
        return replace(self.with_samples(new), classes=classes, colours=colours, category_ids=ids)

    def with_samples(self, replacements: dict[Sample, Sample]) -> Self:
        """With some samples replaced, in the splits too."""

        def renewed(samples: list[Sample]) -> list[Sample]:
            return [replacements.get(sample, sample) for sample in samples]

        splits = {name: renewed(samples) for name, samples in self.splits.items()}
        return replace(self, samples=renewed(self.samples), splits=splits)

    def with_pixel_size(self, size: PixelSize | None) -> Self:
        sized = {old: replace(old, pixel_size=size) for old in self.samples if size}
        return self.with_samples(sized) if sized else self

    def _names_among(self, classes: list[str], strict: bool) -> list[str]:
        """Its own classes, under the names that `classes` has for them."""
        both_have_two = len(classes) == len(self.classes) == 2
        if both_have_two and not strict and _UNNAMED in (classes, self.classes):
            return classes
        # Spelt in another case, a class is still the same one.
        spellings = {name.casefold(): name for name in classes if name not in self.classes}
        return [n if n in classes else spellings.get(n.casefold(), n) for n in self.classes]

    def _unmatched(self, classes: list[str]) -> DataError:
        remedy = "Give its classes the model's names, in its annotations or in dataset.yaml"
        if self.format == "arrays":
            remedy = "Pass the model's names for them, as in `(images, masks, class names)`"
        if classes == _UNNAMED:
            remedy = (
                "Say which one the model finds: score it on "
                "`hsb_core.open_dataset(DATASET, classes=[NAME])`, or train it with that name"
            )
        return DataError(
            f"{self.source}: its classes ({', '.join(self.classes)}) cannot be matched to the "
            f"model's ({', '.join(classes)}). {remedy}"
        )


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
