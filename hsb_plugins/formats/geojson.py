"""QuPath's GeoJSON, in pixels: one file for each image, named after it."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, NamedTuple

from hsb_core.toolkit.formats import (
    FOREGROUND,
    Colour,
    Dataset,
    Entry,
    Shape,
    Source,
    class_name,
    drawn_dataset,
    parsing,
    points,
    stated_colour,
)

_PEN = 3
_DETECTIONS = ("cell", "detection", "tile", "PathCellObject", "PathDetectionObject")


class _Feature(NamedTuple):
    label: str | None
    colour: Colour | None
    is_detection: bool
    geometry: dict[str, Any]


@dataclass(frozen=True)
class GeoJson:
    """QuPath's GeoJSON: a file for each image, named after it."""

    def read(self, source: Source) -> Dataset | None:
        documents = source.documents(".geojson", ".json")
        if not any(map(_has_features, documents.values())):
            return None
        features: dict[Path, list[_Feature]] = {}
        for file, document in documents.items():
            # For an image with no objects, QuPath writes an empty list.
            if _has_features(document) or (document == [] and source.index.matches(_image(file))):
                with parsing(file, "GeoJSON"):
                    features[file] = [*map(_feature, _members(document))]
        every = [each for some in features.values() for each in some if not _is_region(each)]
        has_classes = any(each.label for each in every)
        has_detections = any(each.is_detection for each in every)
        entries = []
        for file, some in features.items():
            shapes: list[Shape] = []
            areas: list[Shape] = []
            for number, each in enumerate(some, 1):
                where = f"{file}, object {number}"
                if _is_region(each):
                    source.leave_out("objects of a starred class, which outline an area", where)
                    with parsing(where, "GeoJSON"):
                        areas += _shapes_on_plane(each, where) if each.label == "Region*" else []
                elif has_classes and not each.label:
                    source.leave_out("objects that have no class", where)
                elif has_detections and not (each.label or each.is_detection):
                    source.leave_out("areas with no class, in which objects were detected", where)
                    with parsing(where, "GeoJSON"):
                        areas += _shapes_on_plane(each, where)
                else:
                    with parsing(where, "GeoJSON"):
                        shapes += _shapes_on_plane(each, where)
            entries.append(
                Entry(file, source.index.find(_image(file), str(file)), shapes, areas=areas)
            )
        colours = {each.label: each.colour for each in every if each.label and each.colour}
        return drawn_dataset(source, "GeoJSON", entries, colours=colours)


def _image(file: Path) -> str:
    return file.with_suffix("").as_posix()


def _members(document: Any) -> list[Any]:
    return document.get("features", [document]) if isinstance(document, dict) else document


def _has_features(document: Any) -> bool:
    first = document[0] if isinstance(document, list) and document else document
    return isinstance(first, dict) and first.get("type") in ("Feature", "FeatureCollection")


def _is_region(feature: _Feature) -> bool:
    label = feature.label or ""
    return label.endswith("*") and not label.startswith("Ignore")


def _feature(given: dict[str, Any]) -> _Feature:
    properties = given.get("properties") or {}
    label, colour = properties.get("classification"), None
    if isinstance(label, dict):
        colour = stated_colour(label.get("color"))
        if isinstance(packed := label.get("colorRGB"), int):
            colour = stated_colour((packed & 0xFFFFFF).to_bytes(3))
        label = label.get("name") or ": ".join(label["names"])
    # Each release of QuPath has kept the kind of object in another place.
    kind = properties.get("objectType") or properties.get("object_type") or given.get("id")
    name = class_name(label) if label else None
    return _Feature(name, colour, kind in _DETECTIONS, given["geometry"])


def _shapes_on_plane(feature: _Feature, name: str) -> list[Shape]:
    """QuPath leaves out the plane of a shape on the first one."""
    stated = feature.geometry.get("plane") or {}
    plane = int(stated.get("t", 0)), int(stated.get("z", 0))
    shapes = _shapes(feature.label or FOREGROUND, feature.geometry)
    return [replace(shape, plane=plane, name=name) for shape in shapes]


def _shapes(label: str, geometry: dict[str, Any]) -> Iterator[Shape]:
    kind = geometry["type"]
    if kind == "GeometryCollection":
        for member in geometry["geometries"]:
            yield from _shapes(label, member)
        return
    members = geometry["coordinates"] if kind.startswith("Multi") else [geometry["coordinates"]]
    if not (members and all(members)):
        raise ValueError(f"a {kind} is empty")
    if kind.endswith("Polygon"):
        yield Shape(label, "polygons", [[points(ring) for ring in part] for part in members])
    elif kind.endswith(("LineString", "Point")):
        yield Shape(
            label,
            "dots" if kind.endswith("Point") else "line",
            [[points(m)] for m in members],
            _PEN,
        )
    else:
        raise ValueError(f"the geometry '{kind}' is unknown")
