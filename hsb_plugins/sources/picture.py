from dataclasses import dataclass
from pathlib import Path

from hsb_core.toolkit.sources import SUFFIXES, TIFF_SUFFIXES, Stored, decode


@dataclass(frozen=True)
class Picture:
    """Ordinary images, such as PNG and JPEG. They are read whole, and turned upright."""

    suffixes = tuple(sorted(SUFFIXES - TIFF_SUFFIXES))

    def open(self, path: Path) -> Stored:
        decoded = decode(path)
        return Stored(decoded.pixels, "YXC", decoded.pixel_size)
