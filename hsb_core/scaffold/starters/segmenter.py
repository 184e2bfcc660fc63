from dataclasses import dataclass
from typing import Annotated, ClassVar

import numpy as np
from pydantic import Field

from hsb_core.toolkit import Array, blur, hookimpl, luminance


@dataclass(frozen=True)
class SplitCells:
    """Square cells, each split into its lighter and its darker pixels.

    size: the side of a cell, in pixels.
    """

    size: Annotated[float, Field(ge=2)] = 16
    granularity: ClassVar[str] = "size"  # What `hsb compare` tunes to match segment counts.

    def segment(self, image: Array) -> Array:
        rows, columns = (np.indices(image.shape[:2]) / self.size).astype(int)
        brightness = luminance(image)
        lighter = blur(brightness, 1) > blur(brightness, self.size / 2)
        return 2 * (rows * image.shape[1] + columns) + lighter


@hookimpl
def hsb_segmenters() -> dict[str, type]:
    return {"split-cells": SplitCells}
