"""YOLO, as Darknet or Ultralytics lays it out: a text file of boxes or polygons for each image."""

from pathlib import Path

from hsb_core.data.dataset import Dataset
from hsb_core.data.formats.drawn import Entry, ImageFinder, assemble, parsing
from hsb_core.data.images import files_in
from hsb_core.data.locating import NameIndex, read_lines
from hsb_core.data.shapes import Shape, points, rectangle
from hsb_core.errors import DataError
from hsb_core.yamltext import read_yaml


def class_names(file: Path) -> list[str] | None:
    """The classes that a file lists, if it is such a file."""
    if file.suffix == ".names" or file.name.lower() == "classes.txt":
        return [line for _, line in read_lines(file)]
    if file.suffix.lower() not in (".yaml", ".yml"):
        return None
    document = read_yaml(file, DataError)[0]
    if not isinstance(document, dict) or "names" not in document:
        return None
    with parsing(file, "YOLO"):
        names = document["names"]
        return [str(names[str(at) if isinstance(names, dict) else at]) for at in range(len(names))]


def _without_kind(path: Path) -> str:
    return "/".join(part for part in path.parts if part.lower() not in ("images", "labels"))


def read_yolo(source: Path, documents: dict[Path, list[str]], finder: ImageFinder) -> Dataset:
    names = next(iter(documents.values()), None)
    index = NameIndex((_without_kind(path), path) for path in finder.pictures)
    entries = {}
    for file in files_in(finder.folder, {".txt"}):
        name = _without_kind(file.with_suffix(""))
        if index.matches(name) or ("labels" in file.parts[-3:-1] and file not in documents):
            image = index.find(name, str(file))
            shapes = [_shape(line, names, f"{file}, line {n}") for n, line in read_lines(file)]
            entries[image] = Entry(file, image, shapes, relative=True)
    # In YOLO, an image without a file shows no object; a folder without any is not labelled.
    labelled = {image.parent for image in entries}
    for image in finder.pictures:
        if image.parent in labelled:
            entries.setdefault(image, Entry(source, image, [], relative=True))
    return assemble(source, "YOLO", [*entries.values()], names or [])


def _shape(line: str, names: list[str] | None, where: str) -> Shape:
    with parsing(where, "YOLO"):
        number, *values = map(float, line.split())
        if number % 1 or number < 0 or (names is not None and number >= len(names)):
            raise ValueError(f"there is no class {number:g}")
        label = names[int(number)] if names else f"class_{number:g}"
        if len(values) < 4 or len(values) % 2 or max(map(abs, values)) > 2:
            raise ValueError("expected a box or a polygon, as shares of the image's size")
        if len(values) > 4:
            return Shape(label, "polygons", [[points(values)]])
        centre, size = points(values)
        return Shape(label, "box", [[rectangle([centre - size / 2, centre + size / 2])]])
