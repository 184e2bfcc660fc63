"""YOLO, as Darknet or Ultralytics lays it out: a text file of boxes or polygons for each image."""

import os
from dataclasses import dataclass, field
from pathlib import Path, PureWindowsPath

import numpy as np

from hsb_core.data.dataset import Dataset
from hsb_core.data.formats.drawn import Entry, ImageFinder, assemble, parsing
from hsb_core.data.images import files_in
from hsb_core.data.locating import NameIndex, read_lines, read_list
from hsb_core.data.shapes import Shape, class_name, points, rectangle
from hsb_core.errors import DataError
from hsb_core.yamltext import read_yaml


@dataclass(frozen=True)
class Settings:
    names: list[str] | None = None
    splits: dict[str, list[str]] = field(default_factory=dict)
    """For each split, folders of images or text files that list them."""
    has_key_points: bool = False


def read_settings(file: Path) -> Settings | None:
    """What a data.yaml or a list of names says, if the file is one."""
    if file.suffix == ".names" or file.name.lower() == "classes.txt":
        return Settings([class_name(line) for _, line in read_lines(file)])
    if file.suffix.lower() not in (".yaml", ".yml"):
        return None
    document = read_yaml(file, DataError)[0]
    if not isinstance(document, dict) or "names" not in document:
        return None
    with parsing(file, "YOLO"):
        given = document["names"]
        names = [
            class_name(given[str(at) if isinstance(given, dict) else at])
            for at in range(len(given))
        ]
        places = {split: document.get(split) for split in ("train", "val", "test")}
        splits = {split: [*map(str, np.atleast_1d(each))] for split, each in places.items() if each}
        return Settings(names, splits, "kpt_shape" in document)


def _without_kind(path: Path) -> str:
    return "/".join(part for part in path.parts if part.lower() not in ("images", "labels"))


def read_yolo(source: Path, documents: dict[Path, Settings], finder: ImageFinder) -> Dataset:
    settings = max(documents.values(), key=lambda each: len(each.splits), default=Settings())
    index = NameIndex((_without_kind(path), path) for path in finder.pictures)
    shapes = {}
    for file in files_in(finder.folder, {".txt"}):
        name = _without_kind(file.with_suffix(""))
        if index.matches(name) or ("labels" in file.parts[-3:-1] and file not in documents):
            own = [_shape(line, settings, f"{file}, line {n}") for n, line in read_lines(file)]
            shapes[index.find(name, str(file))] = file, own
    # In YOLO, an image without a file shows no object; a folder without any is not labelled.
    labelled, splits = {image.parent for image in shapes}, _splits(settings, finder)
    entries = [
        Entry(file, image, own, relative=True, split=splits.get(image))
        for image in finder.pictures
        if image.parent in labelled
        for file, own in [shapes.get(image, (source, []))]
    ]
    return assemble(source, "YOLO", entries, settings.names or [])


def _splits(settings: Settings, finder: ImageFinder) -> dict[Path, str]:
    splits: dict[Path, str] = {}
    for split, places in settings.splits.items():
        for place in places:
            parts = [part for part in PureWindowsPath(place).parts if part != ".."]
            # The path may be another machine's, so take the longest ending of it that is here.
            endings = (finder.folder.joinpath(*parts[at:]) for at in range(len(parts)))
            if not (found := next((each for each in endings if os.path.exists(each)), None)):  # noqa: PTH110  (it never raises)
                continue
            for image in files_in(found) if found.is_dir() else read_list(found, finder.index):
                if splits.setdefault(image, split) != split == "test":
                    raise DataError(f"{image}: is listed for both training and testing")
    return splits


def _shape(line: str, settings: Settings, where: str) -> Shape:
    names = settings.names
    with parsing(where, "YOLO"):
        number, *values = map(float, line.split())
        values = values[:4] if settings.has_key_points else values
        if number % 1 or number < 0 or (names is not None and number >= len(names)):
            raise ValueError(f"there is no class {number:g}")
        label = names[int(number)] if names else f"class_{number:g}"
        if len(values) < 4 or len(values) % 2 or max(map(abs, values)) > 2:
            raise ValueError("expected a box or a polygon, as shares of the image's size")
        if len(values) > 4:
            return Shape(label, "polygons", [[points(values)]])
        centre, size = points(values)
        return Shape(label, "box", [[rectangle([centre - size / 2, centre + size / 2])]])
