"""All of the engine that an image source may use. The built-in sources use nothing else."""

from hsb_core.data.decoding import is_alpha
from hsb_core.data.images import SUFFIXES, TIFF_SUFFIXES, decode
from hsb_core.data.lazy.image import LazyImage, Region, spans
from hsb_core.data.lazy.stored import ImageReader, LazyArray, Stored
from hsb_core.data.pixel_size import PixelSize
from hsb_core.data.tiff import no_data_of, open_tiff, tiff_pixel_size
from hsb_core.errors import DataError

__all__ = [
    "SUFFIXES",
    "TIFF_SUFFIXES",
    "DataError",
    "ImageReader",
    "LazyArray",
    "LazyImage",
    "PixelSize",
    "Region",
    "Stored",
    "decode",
    "is_alpha",
    "no_data_of",
    "open_tiff",
    "spans",
    "tiff_pixel_size",
]
