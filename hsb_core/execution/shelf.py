"""A list that keeps training's memory bounded."""

import pickle
from collections.abc import Sequence
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any, Protocol, Self, TypeVar

from hsb_core.execution.files import atomic_write

MEMORY_BUDGET = 1200 * 2**20


class _Sized(Protocol):
    @property
    def nbytes(self) -> int: ...


Item = TypeVar("Item", bound=_Sized)


class Shelf(Sequence[Item]):
    """Items past the budget wait in a private temporary folder; store one again to change it."""

    def __init__(self) -> None:
        self._items: list[Item | None] = []
        self._held = 0
        self._folder = TemporaryDirectory(prefix="hsb-")

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self._folder.cleanup()

    def __len__(self) -> int:
        return len(self._items)

    def __getitem__(self, index: Any) -> Any:
        return self._items[index] or pickle.loads(self._path(index).read_bytes())

    def __setitem__(self, index: int, item: Item) -> None:
        if self._items[index] is not None:
            self._items[index] = item
            return
        with atomic_write(self._path(index)) as file:
            pickle.dump(item, file, pickle.HIGHEST_PROTOCOL)

    def append(self, item: Item) -> None:
        self._held += item.nbytes
        self._items.append(item if self._held <= MEMORY_BUDGET else None)
        self[len(self) - 1] = item

    def _path(self, index: int) -> Path:
        return Path(self._folder.name, str(index))
