"""PASCAL VOC: class masks, or boxes in one XML file for each image."""

import re
from dataclasses import dataclass
from itertools import count, takewhile
from pathlib import Path
from typing import ClassVar
from xml.etree.ElementTree import Element

from hsb_core.toolkit.formats import (
    BACKGROUND,
    IGNORE,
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
    mask_dataset,
    parsing,
    points,
    read_document,
    read_lines,
    read_list,
    rectangle,
    rotated,
    stated_size,
)
from hsb_plugins.formats.native import label_colour, names_folder, pair_masks

_CLASSES = (
    "background aeroplane bicycle bird boat bottle bus car cat chair cow diningtable dog horse "
    "motorbike person pottedplant sheep sofa train tvmonitor"
)


@dataclass(frozen=True)
class VocFolder:
    """PASCAL VOC's folders: JPEGImages/, with SegmentationClass/ or Annotations/."""

    priority: ClassVar[int] = 2

    def read(self, source: Source) -> Dataset | None:
        root = source.folder
        images, annotations = child(root, "JPEGImages"), child(root, "Annotations")
        if not (images and names_folder(source)):
            return None
        mask_folder = child(root, "SegmentationClass")
        files = files_in(annotations, {".xml"}) if annotations else []
        lists, stated = child(root, "ImageSets") or root, _stated_legend(root)
        index = NameIndex((path.as_posix(), path) for path in files_in(images))
        if mask_folder and files_in(mask_folder) and not (source.boxes and files):
            masks = pair_masks(source, images, mask_folder)
            legend = stated or _challenge_legend([*masks.values()])
            lists = child(lists, "Segmentation") or root
            blank = dict.fromkeys(_empty_frames(root, lists, index, {*masks}, files))
            objects = _object_masks(root, mask_folder)
            return mask_dataset(
                source, "VOC", blank | masks, legend, images=images, lists=lists, objects=objects
            )
        if not files:
            return None
        entries = [_entry(file, read_document(file), index) for file in files]
        lists = child(lists, "Main") or root
        empty = _empty_frames(root, lists, index, {entry.image for entry in entries}, [])
        entries += [Entry(lists, image, []) for image in empty]
        classes, colours = (stated.classes, stated.colours()) if stated else ([], {})
        return drawn_dataset(
            source, "VOC", entries, classes, colours=colours, images=images, lists=lists
        )


@dataclass(frozen=True)
class VocXml:
    """PASCAL VOC's boxes: an XML file for each image, as LabelImg writes them."""

    def read(self, source: Source) -> Dataset | None:
        entries = [
            _entry(file, root, source.index)
            for file, root in source.documents(".xml").items()
            if root.tag == "annotation"
        ]
        return drawn_dataset(source, "VOC", entries) if entries else None


def _object_masks(root: Path, class_folder: Path) -> dict[Path, Path]:
    folder = child(root, "SegmentationObject")
    return {class_folder / f.relative_to(folder): f for f in files_in(folder)} if folder else {}


def _empty_frames(
    root: Path, lists: Path, index: NameIndex[Path], annotated: set[object], box_files: list[Path]
) -> list[Path]:
    """CVAT, known by its labelmap.txt, lists a frame with no objects but writes no file for it."""
    if lists == root or not child(root, "labelmap.txt"):
        return []
    # A file such as cat_train.txt only says which images show a class.
    files = [file for file in files_in(lists, {".txt"}) if not _has_flags(file)]
    listed = {image for file in files for image in read_list(file, index)} - annotated
    stems = {image.stem for image in listed}
    boxed = {f.stem for f in box_files if f.stem in stems and read_document(f).findall("object")}
    return sorted(image for image in listed if image.stem not in boxed)


def _has_flags(file: Path) -> bool:
    return "_" in file.stem and all(re.search(r"\s(-?1|0)$", line) for _, line in read_lines(file))


def _stated_legend(root: Path) -> Legend | None:
    """From CVAT's labelmap.txt, or the class_names.txt that LabelMe's converter writes."""
    if names := child(root, "class_names.txt"):
        return Legend.numbered(
            [line.replace("_background_", BACKGROUND) for _, line in read_lines(names)]
        )
    if not (file := child(root, "labelmap.txt")):
        return None
    colours: dict[str, Value] = {}
    for number, line in read_lines(file):
        if not line.startswith("#"):
            with parsing(f"{file}, line {number}", "as `name:r,g,b::`"):
                name, colour = line.rsplit(":", 3)[:2]
                red, green, blue = (
                    map(int, colour.split(",")) if colour else label_colour(len(colours))
                )
                colours[name] = (red, green, blue)
    ignored: dict[Value, str | None] = {label_colour(IGNORE): None}
    by_colour = {colour: name for name, colour in colours.items()}
    return Legend.named(ignored | dict(enumerate(colours)) | by_colour)


def _challenge_legend(masks: list[Path]) -> Legend | None:
    """The challenge's own classes, if the files are named as its are, such as 2007_000032."""
    if not masks or not all(
        re.search(r"/20[01]\d_\d{6}\.png$|/VOC20\d\d/", m.absolute().as_posix()) for m in masks
    ):
        return None
    legend = Legend.numbered(_CLASSES.split())
    return Legend(
        legend.classes, legend.labels | {label_colour(n): n for n in (*range(21), IGNORE)}
    )


def _entry(file: Path, root: Element, index: NameIndex[Path]) -> Entry:
    with parsing(file, "VOC"):
        own = file.with_suffix("").as_posix()
        # People rename images and their XML together, and the name inside goes stale.
        name = own if index.matches(own) else root.findtext("filename") or own
        size = stated_size(root.findtext("size/height"), root.findtext("size/width"))
        shapes = [_shape(each) for each in root.iterfind("object")]
        return Entry(file, index.find(name, str(file)), shapes, size)


def _shape(element: Element) -> Shape:
    def text(path: str) -> str:
        if not (found := (element.findtext(path) or "").strip()):
            raise KeyError(path)
        return found

    corners = [float(text(f"bndbox/{side}")) for side in ("xmin", "ymin", "xmax", "ymax")]
    difficult = (element.findtext("difficult") or "").strip().lower() in ("1", "true")
    numbers = takewhile(lambda n: element.find(f"polygon/x{n}") is not None, count(1))
    if outline := [[text(f"polygon/x{n}"), text(f"polygon/y{n}")] for n in numbers]:  # Roboflow's.
        return Shape(text("name"), "polygons", [[points(outline)]], crowd=difficult)
    # CVAT gives the box before it was turned.
    degrees = float(element.findtext("attributes/attribute[name='rotation']/value") or 0)
    return Shape(text("name"), "box", [[rotated(rectangle(corners), degrees)]], crowd=difficult)
