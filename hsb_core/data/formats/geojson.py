"""QuPath's GeoJSON, in pixels: one file for each image, named after it."""

import logging
import re
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from hsb_core.data.dataset import Dataset
from hsb_core.data.formats.drawn import Entry, ImageFinder, assemble, parsing
from hsb_core.data.shapes import Shape, points

_PEN = 3


def _features(document: Any) -> list[Any]:
    if isinstance(document, dict):
        return document.get("features", [document])
    return document if isinstance(document, list) else []


def is_geojson(document: Any) -> bool:
    first = document[0] if isinstance(document, list) and document else document
    return isinstance(first, dict) and first.get("type") in ("Feature", "FeatureCollection")


def read_geojson(source: Path, documents: dict[Path, Any], finder: ImageFinder) -> Dataset:
    labelled = {}
    for file, document in documents.items():
        with parsing(file, "GeoJSON"):
            labelled[file] = [(_class_of(each), each["geometry"]) for each in _features(document)]
        # In QuPath, a star marks a class that only outlines an area to work in.
        labelled[file] = [
            pair for pair in labelled[file] if not re.fullmatch(r"(?!Ignore).*\*", pair[0] or "")
        ]
    labels = [label for features in labelled.values() for label, _ in features]
    if any(labels) and not all(labels):
        logging.getLogger("hsb").warning(
            "%s: %d objects have no class, and are left out", source, labels.count(None)
        )
    entries = []
    for file, features in labelled.items():
        with parsing(file, "GeoJSON"):
            kept = [
                (label or "foreground", shape)
                for label, shape in features
                if label or not any(labels)
            ]
            shapes = [shape for label, geometry in kept for shape in _shapes(label, geometry)]
        entries.append(
            Entry(file, finder.index.find(file.with_suffix("").as_posix(), str(file)), shapes)
        )
    return assemble(source, "GeoJSON", entries)


def _class_of(feature: dict[str, Any]) -> str | None:
    given = (feature.get("properties") or {}).get("classification")
    if isinstance(given, dict):
        given = given.get("name") or ": ".join(given["names"])
    return str(given) if given else None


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
