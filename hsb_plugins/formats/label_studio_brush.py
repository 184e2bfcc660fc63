"""Label Studio's painted regions, which cover the whole image."""

import base64
import io
from pathlib import Path

import numpy as np

from hsb_core.toolkit import Array
from hsb_core.toolkit.formats import opened


def decode_brush(packed: bytes, height: int, width: int) -> Array:
    """Height x width booleans, from the packed bits of an RGBA picture.

    The header gives the number of values, the bits in a value, and four widths for a run's length.
    Each run says whether it repeats one value, which width its length has, and that length.
    """
    bits, position = f"{int.from_bytes(packed):0{8 * len(packed)}b}", 0

    def take(count: int) -> int:
        nonlocal position
        position += count
        if position > len(bits):
            raise ValueError("its runs end too soon")
        return int(bits[position - count : position], 2)

    total, value_bits = take(32), take(5) + 1
    length_bits = [take(4) + 1 for _ in range(4)]
    if total != 4 * height * width or value_bits > 8:
        raise ValueError(f"its runs are not those of a {width} x {height} image")
    values, filled = np.zeros(total, np.uint8), 0
    while filled < total:
        repeats, length = take(1), take(length_bits[take(2)]) + 1
        run = [take(value_bits) for _ in range(1 if repeats else length)]
        values[filled : filled + length] = run
        filled += length
    return _painted(values[3::4].reshape(height, width))


def decode_bitmask(address: str, file: Path) -> Array:
    """Height x width booleans, from a data URL of a PNG that is transparent where not painted."""
    with opened(file, io.BytesIO(base64.b64decode(address.rpartition(",")[2]))) as picture:
        band = "A" if picture.has_transparency_data else "L"
        return _painted(np.asarray(picture.convert("RGBA").convert("LA").getchannel(band)))


def _painted(opacity: Array) -> Array:
    return opacity > opacity.max() // 2  # A stroke's edge is smoothed.
