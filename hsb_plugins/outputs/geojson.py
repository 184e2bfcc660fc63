"""Objects as QuPath imports them."""

import json
from dataclasses import dataclass
from typing import BinaryIO

import numpy as np

from hsb_core.toolkit.outputs import Result, Row, Section


@dataclass(frozen=True)
class GeoJson:
    """The objects' outlines and holes as GeoJSON, in pixels, for QuPath."""

    suffix = ".geojson"
    from_stacks = "objects"

    def write(self, result: Result, file: BinaryIO) -> None:
        file.write(b'{"type": "FeatureCollection", "features": [')
        for at, section in enumerate(result.sections()):
            feature = _feature(section, result.prediction.classes[section.label])
            if result.is_stack:
                feature["geometry"]["plane"] = {"c": -1, "z": section.plane, "t": section.frame}
                feature["properties"]["measurements"]["object"] = section.number
            file.write((", " * (at > 0) + json.dumps(feature)).encode())
        file.write(b"]}")


def _feature(found: Section, name: str) -> Row:
    from contourpy import contour_generator

    contours = contour_generator(z=np.pad(found.pixels, 1), fill_type="OuterOffset")
    corner = np.array(found.corner) - 0.5 * found.step
    area = int(np.count_nonzero(found.pixels)) * found.step**2
    polygons = [
        [
            (ring * found.step + corner).round(2).tolist()
            for ring in np.split(outline, offsets[1:-1])
        ]
        for outline, offsets in zip(*contours.filled(0.499, 2))
    ]
    return {
        "type": "Feature",
        "geometry": {"type": "MultiPolygon", "coordinates": polygons},
        "properties": {
            "objectType": "annotation",
            "classification": {"name": name},
            "measurements": {"area": area, "confidence": round(found.confidence, 4)},
        },
    }
