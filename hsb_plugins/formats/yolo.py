"""YOLO, as Darknet or Ultralytics lays it out: for each image, a text file of shapes or a mask."""

from dataclasses import dataclass
from pathlib import Path
from typing import ClassVar

from hsb_core.toolkit.formats import (
    BACKGROUND,
    IGNORE,
    SUFFIXES,
    DataError,
    Dataset,
    Entry,
    Legend,
    NameIndex,
    Shape,
    Source,
    Value,
    child,
    drawn_dataset,
    files_in,
    listed_legend,
    mask_dataset,
    parsing,
    points,
    read_lines,
    rectangle,
)
from hsb_plugins.formats.native import pair_masks
from hsb_plugins.formats.yolo_settings import Settings, listed_images, read_settings

Row = tuple[str, list[float]]
"""Where a line is, and its numbers."""


@dataclass(frozen=True)
class Yolo:
    """YOLO's text files of boxes or polygons, with data.yaml, obj.names or classes.txt."""

    def read(self, source: Source) -> Dataset | None:
        files = source.files(".names", ".txt", ".yaml", ".yml")
        if settings := _best(source, files):
            return (_read_masks if "masks_dir" in settings.document else _read_shapes)(
                source, settings
            )
        if any(file.suffix == ".txt" and "labels" in file.parts[-3:] for file in files):
            return _read_shapes(source, Settings(source.path))
        return None


@dataclass(frozen=True)
class YoloMasks:
    """Ultralytics' semantic segmentation: folders of masks, whose classes data.yaml names."""

    priority: ClassVar[int] = 3  # Its folders look like the native ones.

    def read(self, source: Source) -> Dataset | None:
        files = [file for file in source.files(".yaml", ".yml") if file.parent == source.folder]
        settings = _best(source, files)
        only_masks = child(source.folder, "masks") and not child(source.folder, "labels")
        if settings and settings.places and ("masks_dir" in settings.document or only_masks):
            return _read_masks(source, settings)
        return None


def _best(source: Source, files: list[Path]) -> Settings | None:
    found = [*filter(None, map(read_settings, files))]
    found.sort(key=lambda each: (not each.places, len(each.file.parts), -len(each.places)))
    source.leave_out("further YOLO settings", *(each.file for each in found[1:] if each.places))
    return next(iter(found), None)


def _beside(folder: Path, name: str) -> Path | None:
    """The folder's twin, with `name` in place of the last images/ in its path."""
    for parent in (folder, *folder.parents):
        if parent.name.lower() in ("images", "jpegimages"):
            twin = child(parent.parent, name) or parent.parent / name
            return twin / folder.relative_to(parent)
    return None


def _read_masks(source: Source, settings: Settings) -> Dataset:
    splits = listed_images(source, settings)
    images = {image for some in splits.values() for image in some}
    masks: dict[Path, Path] = {}
    for folder in sorted({image.parent for image in images}):
        twin = _beside(folder, str(settings.document.get("masks_dir", "masks")))
        if twin and twin.is_dir():
            masks |= {i: m for i, m in pair_masks(source, folder, twin).items() if i in images}
    names = settings.names or []
    if len(names) == 1 or (len(names) == 2 and "label_mapping" not in settings.document):
        legend = listed_legend([BACKGROUND, *names][-2:], [*masks.items()])
    else:
        legend = Legend.named(dict(enumerate(names)))
        with parsing(f"{settings.file}, label_mapping", "YOLO"):
            numbers = {"ignore_label": IGNORE} | {str(v): n for v, n in legend.labels.items()}
            mapping = settings.document.get("label_mapping", {})
            mapped: dict[Value, int] = {int(old): numbers[new] for old, new in mapping.items()}
        legend = Legend(legend.classes, legend.labels | mapped)
    kept = {name: [image for image in some if image in masks] for name, some in splits.items()}
    return mask_dataset(source, "YOLO", masks, legend, splits=kept)


def _read_shapes(source: Source, settings: Settings) -> Dataset:
    splits = listed_images(source, settings)
    if splits:
        files = _listed_label_files([image for some in splits.values() for image in some])
        for name in [name for name, some in splits.items() if files.keys().isdisjoint(some)]:
            source.leave_out("images of a split that has no label files", *splits.pop(name))
        images = [image for some in splits.values() for image in some]
    else:
        files = _label_files(source)
        labelled = {image.parent for image in files}  # A folder without any is not labelled.
        images = [image for image in source.images if image.parent in labelled]
    rows = {image: _rows(file) for image, file in files.items()}
    if "kpt_shape" in settings.document or _have_key_points(rows):
        with_points = (where for some in rows.values() for where, row in some if len(row) > 5)
        source.leave_out("key points, whose boxes are used", *with_points)
        rows = {image: [(where, row[:5]) for where, row in some] for image, some in rows.items()}
    entries = []
    for image in images:  # One without a file shows no object.
        shapes = [_shape(row, settings.names) for row in rows.get(image, [])]
        file = files.get(image, source.path)
        entries.append(Entry(file, image, shapes, relative=True, small_on_top=True))
    return drawn_dataset(source, "YOLO", entries, settings.names or [], splits=splits)


def _listed_label_files(images: list[Path]) -> dict[Path, Path]:
    """Each image's text file: in its folder's twin, beside it, or in a labels/ next to it."""
    by_folder: dict[Path, list[Path]] = {}
    for image in images:
        by_folder.setdefault(image.parent, []).append(image)
    found: dict[Path, Path] = {}
    strays, known = set(), set()
    for folder, own in by_folder.items():
        twin = _beside(folder, "labels")
        index = NameIndex((path.name, path) for path in folder.iterdir() if _is_image(path))
        for place in (twin, folder, folder.parent / "labels", folder.parent.parent / "labels"):
            texts = [*place.glob("[!.]*.txt", case_sensitive=False)] if place else []
            matched = {image: file for file in texts for image in index.matches(file.stem)}
            if place == twin:
                strays |= {file for file in texts if file.name.lower() != "classes.txt"}
            if matched:
                known |= {*matched.values()}
                found |= {image: matched[image] for image in own if image in matched}
                break
    for file in sorted(strays - known):
        raise DataError(f"{file}: there is no image '{file.stem}' for it")
    return found


def _is_image(path: Path) -> bool:
    return path.suffix.lower() in SUFFIXES


def _label_files(source: Source) -> dict[Path, Path]:
    """Where nothing lists the images, each text file looks for its own."""

    def is_data(path: Path) -> bool:  # YOLO writes its own predictions into runs/.
        return not path.is_relative_to(source.folder / "runs")

    def without_kind(path: Path) -> str:
        return "/".join(part for part in path.parts if part.lower() not in ("images", "labels"))

    index = NameIndex((without_kind(path), path) for path in filter(is_data, source.images))
    found = {}
    for file in filter(is_data, files_in(source.folder, {".txt"})):
        name = without_kind(file.with_suffix(""))
        is_label = "labels" in file.parts[-3:-1] and file.name.lower() != "classes.txt"
        if is_label or index.matches(name):
            found[index.find(name, str(file))] = file
    return found


def _rows(file: Path) -> list[Row]:
    rows = []
    for number, line in read_lines(file):
        with parsing(where := f"{file}, line {number}", "YOLO"):
            rows.append((where, [*map(float, line.split())]))
    return rows


def _have_key_points(rows: dict[Path, list[Row]]) -> bool:
    """Whether boxes are followed by x, y and a visibility of 0, 1 or 2, as no polygon could be."""
    tails = [row[5:] for some in rows.values() for _, row in some if len(row) > 5]
    could_be = all(len(tail) % 3 == 0 and {*tail[2::3]} <= {0, 1, 2} for tail in tails)
    return could_be and any(len(tail) % 2 or 2 in tail[2::3] for tail in tails)


def _shape(row: Row, names: list[str] | None) -> Shape:
    where, (number, *values) = row
    with parsing(where, "YOLO"):
        if number % 1 or number < 0 or (names is not None and number >= len(names)):
            raise ValueError(f"there is no class {number:g}")
        label = names[int(number)] if names else f"class_{number:g}"
        if len(values) < 4 or len(values) % 2 or max(map(abs, values)) >= 2:
            raise ValueError("expected a box or a polygon, as shares of the image's size")
        if len(values) > 4:
            return Shape(label, "polygons", [[points(values)]])
        centre, size = points(values)
        return Shape(label, "box", [[rectangle([centre - size / 2, centre + size / 2])]])
