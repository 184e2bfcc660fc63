from dataclasses import dataclass
from typing import Annotated, ClassVar

import numpy as np
from pydantic import Field

from hsb_core.toolkit import Array


@dataclass(frozen=True)
class Grid:
    """Equal rectangles, whatever the image shows (thesis §4.3.1).

    size: the side of a cell, in pixels.
    """

    size: Annotated[float, Field(ge=1)] = 16
    granularity: ClassVar[str] = "size"

    def segment(self, image: Array) -> Array:
        rows, columns = (np.arange(n) * max(1, round(n / self.size)) // n for n in image.shape[:2])
        return (rows[:, None] * (columns[-1] + 1) + columns).astype(np.int32)
