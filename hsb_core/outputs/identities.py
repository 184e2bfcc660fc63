"""The ids that a COCO ground truth gives its images, kept without their names or folders."""

import hashlib
import json
import unicodedata
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from itertools import count
from typing import NamedTuple, Self

import numpy as np

from hsb_core.arrays import Array
from hsb_core.data.dataset import Dataset, first_object
from hsb_core.errors import DataError

ImageId = int | str


def _endings(path: str) -> Iterator[int]:
    """Digests of a path's name, of its name with its folder, and so on."""
    parts = [part for part in path.replace("\\", "/").split("/") if part not in ("", ".")]
    for start in reversed(range(len(parts))):
        ending = unicodedata.normalize("NFC", "/".join(parts[start:]))
        yield int.from_bytes(hashlib.sha256(ending.encode(errors="replace")).digest()[:8])


@dataclass(frozen=True, eq=False)
class ImageIds:
    endings: Array
    """A digest for each ending of a `file_name` that belongs to one image alone."""
    ids: list[str]
    """That image's id, as JSON."""

    def __post_init__(self) -> None:
        if self.endings.shape != (len(self.ids),) or not all(
            isinstance(json.loads(each), int | float | str) for each in self.ids
        ):
            raise ValueError("its image ids do not match their names")

    @classmethod
    def of(cls, ids: Mapping[str, ImageId]) -> Self | None:
        endings = {name: [*_endings(name)] for name in ids}
        uses = Counter(ending for own in endings.values() for ending in own)
        table = {
            ending: json.dumps(ids[name])
            for name, own in endings.items()
            for ending in own
            if uses[ending] == 1 or ending == own[-1]
        }
        return cls(np.array([*table], np.uint64), [*table.values()]) if table else None

    def matches(self, paths: Sequence[str]) -> dict[int, ImageId]:
        """Ids by position in `paths`. Of namesakes, the one with most folders in common wins."""
        table = dict(zip(self.endings.tolist(), map(json.loads, self.ids)))
        claims = [
            (length, at, table[ending])
            for at, path in enumerate(paths)
            for length, ending in enumerate(_endings(path))
            if ending in table
        ]
        longest = {at: (length, at, own) for length, at, own in claims}
        winners = {own: at for _, at, own in sorted(longest.values())}
        return {at: own for own, at in winners.items()}


class CocoIds(NamedTuple):
    """What COCO outputs call a model's classes, and the images that it is given."""

    categories: list[int]
    """For each class. Without them, a class's id is its position."""
    images: ImageIds | None

    @classmethod
    def of(cls, dataset: Dataset, classes: list[str]) -> CocoIds:
        given = dataset.category_ids
        for name in (name for name in classes[first_object(classes) :] if name not in given):
            raise DataError(f"{dataset.source}: has no category '{name}', which the model finds")
        return cls([given.get(name, 0) for name in classes], ImageIds.of(dataset.image_ids))

    def by_position(self, classes: list[str]) -> dict[int, int]:
        """The categories' ids. A ground truth has none for a background."""
        first = first_object(classes) if self.images else 0
        ids = enumerate(self.categories or range(len(classes)))
        return {at: own for at, own in ids if at >= first}


def image_ids(paths: Sequence[str], known: ImageIds | None) -> list[ImageId]:
    """The ground truth's ids. Other images count on from its last, or from 1 if it has none."""
    matched = known.matches(paths) if known else {}
    taken = map(json.loads, known.ids if known and matched else [])
    fresh = count(1 + max((int(each) for each in taken if not isinstance(each, str)), default=0))
    return [matched[at] if at in matched else next(fresh) for at in range(len(paths))]
