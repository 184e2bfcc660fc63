from dataclasses import dataclass
from pathlib import Path

import numpy as np

from hsb_core.toolkit import hookimpl, sources


@dataclass(frozen=True)
class NumpyStack:
    """Files named NAME.zyx.npy, which hold a NumPy array of planes x height x width."""

    suffixes = (".zyx.npy",)

    def open(self, path: Path) -> sources.Stored:
        # The file is mapped, so only the regions that are asked for are ever read.
        return sources.Stored(np.load(path, mmap_mode="r", allow_pickle=False), "ZYX")


@hookimpl
def hsb_sources() -> dict[str, type]:
    return {"numpy-stack": NumpyStack}
