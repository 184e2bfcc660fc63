"""Objects as ImageJ's ROI Manager opens them."""

import zipfile
from dataclasses import dataclass
from typing import Any, BinaryIO

import numpy as np

from hsb_core.toolkit import Array
from hsb_core.toolkit.outputs import Result, Section

_MOVE, _LINE, _CLOSE = 0, 1, 4  # The steps of a Java path.
_MAX_POLYGON = 32_000  # ImageJ keeps a polygon's coordinates and their count in 16 bits.


@dataclass(frozen=True)
class Rois:
    """A RoiSet.zip for ImageJ and Fiji, with an outline that is named by each object's number."""

    suffix = ".RoiSet.zip"
    from_stacks = "objects"

    def write(self, result: Result, file: BinaryIO) -> None:
        with zipfile.ZipFile(file, "w") as archive:
            for found in result.sections():
                roi = _roi(found, f"{found.number} {result.prediction.classes[found.label]}")
                name = str(found.number)
                if result.is_stack and result.image.is_stack:
                    _place(roi, found, result.image)
                    name += f"-{found.plane}" * (result.image.planes > 1)
                archive.writestr(zipfile.ZipInfo(f"{name}.roi"), roi.tobytes())


def _place(roi: Any, found: Section, image: Any) -> None:
    """ImageJ counts from 1, and has one position for a stack but three for a hyperstack."""
    if image.channels == 1 and min(image.frames, image.planes) == 1:
        roi.position = found.frame + found.plane + 1
    else:
        roi.z_position, roi.t_position = found.plane + 1, found.frame + 1


def _roi(found: Section, name: str) -> Any:
    from roifile import ROI_TYPE, ImagejRoi

    (left, top), (height, width) = found.corner, (found.step * n for n in found.pixels.shape)
    rings = [ring * found.step for ring in _rings(found.pixels)]
    roi = ImagejRoi(name=name, left=left, top=top, right=left + width, bottom=top + height)
    if len(rings) == 1 and max(len(rings[0]), roi.right, roi.bottom) < _MAX_POLYGON:
        roi.roitype, roi.n_coordinates = ROI_TYPE.TRACED, len(rings[0])
        roi.integer_coordinates = rings[0]
    else:
        path = np.concatenate([_path(ring + np.array([left, top])) for ring in rings])
        roi.roitype, roi.shape_roi_size, roi.multi_coordinates = ROI_TYPE.RECT, len(path), path
        roi.left = roi.top = roi.right = roi.bottom = 0  # ImageJ takes a path's bounds from itself.
    return roi


def _rings(pixels: Array) -> list[Array]:
    """Outlines and holes along the pixels' edges, so that ImageJ measures just these pixels."""
    from contourpy import contour_generator

    rings = []
    for line in contour_generator(z=np.pad(pixels, 1), line_type="Separate").lines(0.499):
        # Each step of a contour crosses the square around one corner of a pixel.
        corners = ((np.asarray(line)[1:] + np.asarray(line)[:-1]) // 2).astype(np.int32)
        turns = (np.roll(corners, 1, 0) != np.roll(corners, -1, 0)).all(1)
        rings.append(corners[turns])
    return rings


def _path(ring: Array) -> Array:
    steps = np.where(np.arange(len(ring)), _LINE, _MOVE)
    return np.append(np.column_stack([steps, ring]), _CLOSE).astype(np.float32)
