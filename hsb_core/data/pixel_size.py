"""How large a pixel is in the world."""

import math
import re
from dataclasses import dataclass
from typing import Self

from hsb_core.errors import DataError

_METRES = {"nm": 1e-9, "µm": 1e-6, "mm": 1e-3, "cm": 1e-2, "m": 1.0}
_SPELLINGS = {
    r"nm|nanomet(er|re)s?": ("nm", 1),
    r"(u|µ|μ|\\u00b5)m|microns?|micromet(er|re)s?": ("µm", 1),
    r"mm|millimet(er|re)s?": ("mm", 1),
    r"cm|centimet(er|re)s?": ("cm", 1),
    r"m|met(er|re)s?": ("m", 1),
    r"å|angstroms?": ("nm", 0.1),
    r"km|kilomet(er|re)s?": ("m", 1000),
    r"in|inch(es)?": ("mm", 25.4),
    r"ft|foot|feet": ("m", 0.3048),
}
"""For each way of writing a unit, one of ours and how many of those it is."""
_NUMBER = r"(?:\d+\.?\d*|\.\d+)(?:e[+-]?\d+)?"

Length = tuple[float | None, str | None]
"""A number and its unit, as a file states them."""


@dataclass(frozen=True)
class PixelSize:
    height: float
    width: float
    unit: str
    depth: float | None = None
    """From one plane of a Z stack to the next."""

    @property
    def metres(self) -> float:
        """The side of a square of its area; NaN if its unit is not a known length."""
        return math.sqrt(self.height * self.width) * _METRES.get(self.unit, math.nan)

    def __str__(self) -> str:
        sides = (f"{side:g}" for side in (self.width, self.height, self.depth) if side)
        return f"{' x '.join(sides)} {self.unit}"

    @classmethod
    def stated(cls, height: Length, width: Length, depth: Length = (None, None)) -> Self | None:
        """None unless the height and the width are real lengths."""
        across, down, deep = map(_known_length, (width, height, depth), strict=False)
        if not (across and down):
            return None

        def converted(length: tuple[float, str]) -> float:
            # Files keep single precision or fractions, so 0.65 comes back as 0.64999998.
            return float(f"{length[0] * _METRES[length[1]] / _METRES[across[1]]:.6g}")

        return cls(converted(down), converted(across), across[1], deep and converted(deep))

    @classmethod
    def parse(cls, given: PixelSize | str | None) -> PixelSize | None:
        """From what a user writes: one side, or the width, the height and perhaps the depth.

        >>> print(PixelSize.parse("0.65 um"), "and", PixelSize.parse("4 x 4 x 50 nm"))
        0.65 x 0.65 µm and 4 x 4 x 50 nm
        """
        if given is None or isinstance(given, PixelSize):
            return given
        pattern = rf"({_NUMBER})(?:[x×]({_NUMBER}))?(?:[x×]({_NUMBER}))?(\D+)"
        if match := re.fullmatch(pattern, "".join(str(given).lower().split())):
            width, height, depth, unit = match.groups()
            sides = (height or width, width, depth)
            size = cls.stated(*((float(side or 0), unit) for side in sides))
            if size and bool(size.depth) == bool(depth):
                return size
        raise DataError(
            f"{given!r:.60} is not a pixel size. Write it as '0.65 um', or as width x height x "
            "depth, such as '0.65 x 0.65 x 2 um'. The units are nm, um, mm, cm and m"
        )

    def completed_by(self, other: PixelSize | None) -> PixelSize:
        """With the other's depth, if it has none of its own."""
        if self.depth or not (other and other.depth):
            return self
        own = (self.height, self.unit), (self.width, self.unit)
        return self.stated(*own, (other.depth, other.unit)) or self


def _known_length(length: Length) -> tuple[float, str] | None:
    value, unit = length
    if value and math.isfinite(value):
        for pattern, (ours, factor) in _SPELLINGS.items():
            if re.fullmatch(pattern, str(unit).strip().lower()):
                return abs(value) * factor, ours
    return None
