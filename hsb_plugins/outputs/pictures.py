"""Outputs with a value for each pixel."""

from dataclasses import dataclass
from typing import BinaryIO

from numpy.lib import format as npy
from PIL import Image

from hsb_core.toolkit.outputs import Result

_JPEG_SIDE = 65_500


@dataclass(frozen=True)
class Masks:
    """A palette PNG at the input's size, in which a pixel is its class's position.

    A stack or a very large image gets a file of its own format, and a GeoTIFF gets both.
    """

    suffix = ".png"
    raster = "labels"

    def write(self, result: Result, file: BinaryIO) -> None:
        picture = Image.fromarray(result.prediction.labels)
        picture.putpalette(result.prediction.palette.tobytes())
        picture.save(file, "PNG", compress_level=2)


@dataclass(frozen=True)
class Instances:
    """A TIFF at the input's size, in which a pixel is its object's number in objects.csv, or 0."""

    suffix = ".tif"
    raster = "instances"

    def write(self, result: Result, file: BinaryIO) -> None:
        import tifffile

        instances = result.prediction.instances
        kind = "uint16" if instances.max() < 2**16 else "uint32"
        tifffile.imwrite(
            file, instances.astype(kind), compression="zlib", compressionargs={"level": 1}
        )


@dataclass(frozen=True)
class Overlays:
    """The image as a JPEG, with its classes or its boxes drawn. A stack shows some planes."""

    suffix = ".jpg"
    takes = ("masks", "boxes")
    from_stacks = "labels"

    def write(self, result: Result, file: BinaryIO) -> None:
        prediction = result.prediction
        picture = prediction.overlay() if result.is_stack else prediction.drawn_on(result.image)
        picture.thumbnail((_JPEG_SIDE, _JPEG_SIDE))
        picture.save(file, "JPEG", quality=88)


@dataclass(frozen=True)
class Probabilities:
    """A NumPy file of float32 probabilities, height x width x classes.

    A stack or a very large image gets a file of its own format, with a channel for each class.
    """

    suffix = ".npy"
    raster = "probabilities"

    def write(self, result: Result, file: BinaryIO) -> None:
        prediction = result.prediction
        shape = (*prediction.shape, len(prediction.classes))
        npy.write_array_header_1_0(file, {"descr": "<f4", "fortran_order": False, "shape": shape})
        for band in prediction.bands():
            file.write(band.transpose(1, 2, 0).astype("<f4").tobytes())
