"""NIfTI, as MRI and CT are published."""

import math
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cache
from itertools import product
from pathlib import Path

import numpy as np

from hsb_core.toolkit import Array
from hsb_core.toolkit.sources import LazyArray, LazyImage, PixelSize, Region, Stored

_READ_WHOLE = 2**28  # A compressed file can only be read from its start.
_SECONDS = {"sec": 1, "msec": 1e-3, "usec": 1e-6}


@dataclass(frozen=True)
class Nifti:
    """NIfTI volumes and their time series. Results have the input's position and orientation."""

    suffixes = (".nii", ".nii.gz")

    def open(self, path: Path) -> Stored:
        import nibabel

        volume = nibabel.load(path, mmap=False, keep_file_open=True)
        proxy, header = volume.dataobj, volume.header
        is_scaled = (proxy.slope, proxy.inter) != (1, 0)
        dtype = np.dtype(np.float32 if is_scaled else proxy.dtype)
        is_small = math.prod(proxy.shape) * dtype.itemsize <= _READ_WHOLE
        values = cache(lambda: np.asarray(proxy, dtype) if is_small else proxy)

        def read(index: tuple[slice, ...]) -> Array:
            return np.asarray(values()[index], dtype)

        axes = "XYZTC".ljust(proxy.ndim, "Q")[: proxy.ndim]
        steps = dict(zip(axes, map(float, header.get_zooms(), strict=False)))
        length, time = header.get_xyzt_units()
        # Viewers take an unstated unit for millimetres; but steps of 1 are then only a default.
        if length == "unknown" and any(steps.get(axis, 1) != 1 for axis in "XYZ"):
            length = "mm"
        return Stored(
            LazyArray(proxy.shape, dtype, read),
            axes,
            PixelSize.stated(*((steps.get(axis), length) for axis in "YXZ")),
            _SECONDS.get(time, 0) * steps.get("T", 0) or None,
            header=header,
        )

    def write(self, path: Path, result: LazyImage) -> None:
        from nibabel.openers import Opener

        header = result.stored().header.copy()
        lengths = dict(zip("TZYXC", (*result.shape, result.channels)))
        axes = result.axes + "C" * (result.channels > 1)
        header.extensions.clear()
        header.set_data_shape([lengths[axis] for axis in axes])
        header.set_data_dtype(result.dtype)
        header.set_slope_inter(1, 0)
        header.set_intent("label" if result.dtype.kind == "u" else "none")
        header["cal_min"] = header["cal_max"] = header["vox_offset"] = 0
        with Opener(str(path), "wb") as file:
            header.write_to(file)
            for block in _in_file_order(result, axes):
                file.write(block.astype(header.get_data_dtype()).tobytes("F"))


def _in_file_order(result: LazyImage, axes: str) -> Iterator[Array]:
    """The first axis changes fastest. Planes come one by one, unless the user renamed the axes."""
    if axes.rstrip("C") in ("XY", "XYZ", "XYT", "XYZT"):
        for channel, region in product(range(result.channels), result.regions()):
            yield result.values(region)[..., channel].T
        return
    whole = np.stack([result.values(Region(t, slice(None))) for t in range(result.frames)])
    order = [*map("TZYXC".index, axes)]
    yield whole.transpose(order + [at for at in range(5) if at not in order])
