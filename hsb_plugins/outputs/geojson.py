"""Objects as QuPath imports them."""

import json
from dataclasses import dataclass
from typing import BinaryIO

import numpy as np

from hsb_core.toolkit.outputs import Found, Result, Row


@dataclass(frozen=True)
class GeoJson:
    """The objects' outlines and holes as GeoJSON, in pixels, for QuPath."""

    suffix = ".geojson"

    def write(self, result: Result, file: BinaryIO) -> None:
        prediction = result.prediction
        features = [_feature(each, prediction.classes[each.label]) for each in prediction.objects]
        file.write(json.dumps({"type": "FeatureCollection", "features": features}).encode())


def _feature(found: Found, name: str) -> Row:
    from contourpy import contour_generator

    contours = contour_generator(z=np.pad(np.asarray(found.pixels), 1), fill_type="OuterOffset")
    corner = np.array(found.box[:2]) - 0.5
    polygons = [
        [(ring + corner).round(2).tolist() for ring in np.split(outline, offsets[1:-1])]
        for outline, offsets in zip(*contours.filled(0.499, 2))
    ]
    return {
        "type": "Feature",
        "geometry": {"type": "MultiPolygon", "coordinates": polygons},
        "properties": {
            "objectType": "annotation",
            "classification": {"name": name},
            "measurements": {"area": found.area, "confidence": round(found.confidence, 4)},
        },
    }
