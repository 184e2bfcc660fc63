"""The connected objects in a prediction, as table rows, COCO annotations and GeoJSON."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np

from hsb_core.arrays import Array
from hsb_core.data.dataset import first_object
from hsb_core.execution.kernels import kernel
from hsb_core.regions.prediction import Prediction

Row = dict[str, Any]


@dataclass(frozen=True)
class Found:
    row: Row
    label: int
    pixels: Array
    """Within its box."""


def measure(prediction: Prediction) -> tuple[Array, list[Row]]:
    """Each pixel's probability of its own class; and each class's share and highest probability."""
    labels, count = prediction.labels, len(prediction.classes)
    confidence, peaks, areas = np.empty(labels.shape, np.uint16), np.zeros(count), np.zeros(count)
    for rows, band in prediction.placed_bands():
        confidence[rows] = np.take_along_axis(band, labels[None, rows], 0)[0] * 65535 + 0.5
        peaks = np.maximum(peaks, band.max(axis=(1, 2)))
        areas += np.bincount(labels[rows].ravel(), minlength=count)
    return confidence, [
        {"class": name, "share": round(area / labels.size, 6), "presence": round(peak, 4)}
        for name, area, peak in zip(prediction.classes, areas.tolist(), peaks.tolist())
    ]


def find_objects(prediction: Prediction, confidence: Array) -> Iterator[Found]:
    """Pixels of one class that touch, at a corner too, are one object."""
    from scipy import ndimage

    number = 0
    for label in range(first_object(prediction.classes), len(prediction.classes)):
        if not (own := prediction.labels == label).any():
            continue
        objects, count = ndimage.label(own, np.ones((3, 3)))
        del own
        sums = _sums(objects, count, confidence).tolist()
        for at, (rows, columns) in enumerate(ndimage.find_objects(objects), 1):
            area, y, x, sure = sums[at]
            row = {
                "object": (number := number + 1),
                "class": prediction.classes[label],
                "area": int(area),
                "centroid_x": round(x / area, 2),
                "centroid_y": round(y / area, 2),
                "x": columns.start,
                "y": rows.start,
                "width": columns.stop - columns.start,
                "height": rows.stop - rows.start,
                "confidence": round(sure / area / 65535, 4),
            }
            yield Found(row, label, objects[rows, columns] == at)


def coco_annotation(found: Found, shape: tuple[int, int]) -> Row:
    # Imported only for COCO, since it makes a free-threaded Python take the GIL again.
    from pycocotools import mask as coco

    row = found.row
    columns, rows = np.nonzero(np.diff(np.pad(found.pixels.T, ((0, 0), (1, 1))), axis=1))
    changes = (columns + row["x"]) * shape[0] + rows + row["y"]
    runs = np.diff(changes, prepend=0, append=shape[0] * shape[1]).tolist()
    encoded: Any = coco.frPyObjects({"size": [*shape], "counts": runs}, *shape)  # type: ignore[call-overload]
    return {
        "category_id": found.label,
        "segmentation": {"size": [*shape], "counts": encoded["counts"].decode()},
        "area": row["area"],
        "bbox": [row[key] for key in ("x", "y", "width", "height")],
        "iscrowd": 0,
        "score": row["confidence"],
    }


def geojson_feature(found: Found) -> Row:
    """As QuPath imports it: in pixels, with holes."""
    from contourpy import contour_generator

    row = found.row
    contours = contour_generator(z=np.pad(found.pixels, 1), fill_type="OuterOffset")
    corner = np.array([row["x"], row["y"]]) - 0.5
    polygons = [
        [(ring + corner).round(2).tolist() for ring in np.split(outline, offsets[1:-1])]
        for outline, offsets in zip(*contours.filled(0.499, 2))
    ]
    return {
        "type": "Feature",
        "geometry": {"type": "MultiPolygon", "coordinates": polygons},
        "properties": {
            "objectType": "annotation",
            "classification": {"name": row["class"]},
            "measurements": {key: row[key] for key in ("area", "confidence")},
        },
    }


@kernel
def _sums(objects: Array, count: int, confidence: Array) -> Array:
    sums = np.zeros((count + 1, 4))
    for y in range(objects.shape[0]):
        for x in range(objects.shape[1]):
            own = objects[y, x]
            if own > 0:
                sums[own, 0] += 1
                sums[own, 1] += y
                sums[own, 2] += x
                sums[own, 3] += confidence[y, x]
    return sums
