"""How large a pixel is in the world."""

import math
from dataclasses import dataclass

_METRES = {"nm": 1e-9, "µm": 1e-6, "mm": 1e-3, "cm": 1e-2, "m": 1.0}


@dataclass(frozen=True)
class PixelSize:
    height: float
    width: float
    unit: str

    @property
    def metres(self) -> float:
        """The side of a square of its area; NaN if its unit is not a known length."""
        return math.sqrt(self.height * self.width) * _METRES.get(self.unit, math.nan)
