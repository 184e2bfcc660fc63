"""Where one image's results are gathered: in memory, or in a folder that outlives a kill."""

import shutil
import tempfile
import weakref
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path
from pickle import PicklingError
from typing import Any, Never, Self

import numpy as np

from hsb_core.arrays import State
from hsb_core.execution.files import atomic_write, writing
from hsb_core.execution.workers import map_images, map_threads

CHUNK = 512


class _Lease:
    """Removes a folder once nothing holds this. Zarr would then read its arrays as zeros."""

    def __init__(self, folder: str) -> None:
        weakref.finalize(self, shutil.rmtree, folder, True)

    def __reduce__(self) -> Never:
        raise PicklingError("a large image's results are in a temporary folder; save them instead")


@dataclass(frozen=True, eq=False)
class Workspace:
    folder: Path | None = None
    is_shared: bool = False
    """A cluster's workers see the folder too, so the work may go to them."""
    lease: _Lease | None = None

    @classmethod
    def temporary(cls) -> Self:
        """A folder that is removed once nothing uses it."""
        folder = tempfile.mkdtemp(prefix="hsb-")
        return cls(Path(folder), lease=_Lease(folder))

    def array(
        self, name: str, shape: Sequence[int], dtype: Any, chunks: Sequence[int] = (1, CHUNK, CHUNK)
    ) -> Any:
        """Frames x planes x height x width x channels: zeros, or what an earlier run left.

        `chunks` are planes, rows and columns. Chunks that hold only zeros take no room.
        """
        if self.folder is None:
            return np.zeros(shape, dtype)
        import zarr

        store = zarr.storage.LocalStore(self.folder / f"{name}.zarr")
        vars(store)["lease"] = self.lease  # The array may outlive this workspace.
        with writing(self.folder):
            return zarr.open_array(
                store,
                mode="a",
                shape=shape,
                chunks=(1, *map(min, chunks, shape[1:], strict=False), shape[-1]),
                dtype=dtype,
                fill_value=0,
            )

    def run[Task, Done](
        self,
        name: str,
        label: str,
        tasks: Sequence[Task],
        compute: Callable[[Task], Done],
        store: Callable[[Task, Done, list[State]], State],
    ) -> list[State]:
        """Do the tasks that an earlier run has not, and return every task's summary.

        Workers only `compute`. This process does each `store`, in order, and gives it the summaries
        so far. A task counts as done once its summary is on disk, so a kill loses only a few.
        """
        summaries: list[State] = []
        if self.folder is None:
            for task, done in zip(tasks, map_threads(compute, tasks, label)):
                summaries.append(store(task, done, summaries))
            return summaries
        while (path := self.folder / name / f"{len(summaries)}.npz").is_file():
            with np.load(path) as saved:
                summaries.append(dict(saved))
        rest = tasks[len(summaries) :]
        spread = map_images if self.is_shared else map_threads
        for task, done in zip(rest, spread(compute, rest, label)):
            with writing(self.folder):
                summary = store(task, done, summaries)
            with atomic_write(self.folder / name / f"{len(summaries)}.npz") as file:
                np.savez(file, allow_pickle=False, **summary)
            summaries.append(summary)
        return summaries
