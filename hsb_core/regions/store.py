"""Holds the training examples in bounded memory."""

import pickle
from collections.abc import Sequence
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any, Self

import numpy as np

from hsb_core.arrays import Array, evenly
from hsb_core.execution.files import atomic_write
from hsb_core.regions.examples import Example

MEMORY_BUDGET = 1600 * 2**20


class ExampleStore(Sequence[Example]):
    """Examples past the budget are written, once, to a private temporary folder."""

    def __init__(self) -> None:
        self.origins: dict[int, tuple[int, tuple[slice, slice]]] = {}
        """The `origin` of each example that is not a changed copy."""
        self.class_pixels: Array = np.zeros(1)
        self._held: list[Example | None] = []
        self._bytes = 0
        self.areas: list[int] = []
        self.classes_in: list[Array] = []
        self._folder = TemporaryDirectory(prefix="hsb-")

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self._folder.cleanup()

    def __len__(self) -> int:
        return len(self._held)

    def __getitem__(self, index: Any) -> Any:
        return self._held[index] or pickle.loads(self._path(index).read_bytes())

    def append(self, example: Example) -> None:
        self.origins |= {len(self): example.origin} if example.origin else {}
        self.class_pixels = self.class_pixels + example.counts[-1]
        self.areas.append(example.labels.size)
        self.classes_in.append(example.counts[-1] > 0)
        self._bytes += example.nbytes
        if self._bytes > MEMORY_BUDGET:
            with atomic_write(self._path(len(self))) as file:
                pickle.dump(example, file, pickle.HIGHEST_PROTOCOL)
        self._held.append(example if self._bytes <= MEMORY_BUDGET else None)

    @property
    def originals(self) -> list[int]:
        return [*self.origins]

    def some_originals(self, most: int) -> list[int]:
        originals = self.originals
        return [originals[at] for at in evenly(len(originals), most)]

    def _path(self, index: int) -> Path:
        return Path(self._folder.name, str(index))
