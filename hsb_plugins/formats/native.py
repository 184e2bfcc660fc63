"""Images with a mask each: the native folders, MSRC as published, and Roboflow's export."""

import csv
import re
from dataclasses import dataclass
from pathlib import Path
from typing import ClassVar

from hsb_core.toolkit.formats import (
    IGNORE,
    DataError,
    Dataset,
    Legend,
    NameIndex,
    Source,
    Value,
    child,
    class_name,
    files_in,
    mask_dataset,
    name_in,
    opened,
    parsing,
    read_lines,
    split_name,
)
from hsb_plugins.formats.label_studio import BRUSH_FILE

_MASK_SUFFIX = re.compile(r"[_\-. ](cp_masks|masks?|gt|labels?|seg|segmentation)$", re.IGNORECASE)
# In the order of the standard label palette; the 21-class task leaves out the unnamed ones.
_MSRC = (
    "- building grass tree cow - sheep sky - aeroplane water face car bicycle flower sign bird "
    "book chair road cat dog body boat"
)
_MSRC_ENTRIES = [*range(19), *range(21, 26)]


@dataclass(frozen=True)
class MaskFolders:
    """The folders images/ and masks/, perhaps inside train/, val/ and test/."""

    priority: ClassVar[int] = 1

    def read(self, source: Source) -> Dataset | None:
        root = source.folder
        if not names_folder(source) or (source.boxes and child(root, "annotations.json")):
            return None
        if folders := _folders(root):
            masks = pair_masks(source, *folders)
            if folders[1].name == "GroundTruth" and all(
                re.fullmatch(r"\d+_\d+_s_GT", mask.stem) for mask in masks.values()
            ):
                return mask_dataset(source, "MSRC", masks, _msrc_legend(), images=folders[0])
        else:
            inside = sorted(root.iterdir())
            splits = map(_folders, inside if any(split_name(each.name) for each in inside) else [])
            masks = {i: m for each in splits if each for i, m in pair_masks(source, *each).items()}
        return _native(source, masks, folders[0] if folders else root) if masks else None


@dataclass(frozen=True)
class SideBySide:
    """Each mask beside its image, with an ending such as _mask, as from Roboflow and Cellpose."""

    priority: ClassVar[int] = -1

    def read(self, source: Source) -> Dataset | None:
        root = source.folder
        if names_folder(source) and any(_MASK_SUFFIX.search(_stem(p)) for p in files_in(root)):
            return _native(source, pair_masks(source, root, root), root)
        return None


def names_folder(source: Source) -> bool:
    """Whether the user named a folder, or a file that only describes its folder."""
    return source.path.is_dir() or source.path.name in ("dataset.yaml", "labelmap.txt")


def _folders(root: Path) -> tuple[Path, Path] | None:
    images, masks = child(root, "images", "img"), child(root, "masks", "GroundTruth", "gt")
    if images and masks and not all(BRUSH_FILE.match(path.name) for path in files_in(masks)):
        return images, masks
    return None


def _native(source: Source, masks: dict[Path, Path], images: Path) -> Dataset:
    """With the classes of Roboflow's _classes.csv, which each split's folder has."""
    names: dict[Value, str | None] = {}
    for file in (file for file in source.files(".csv") if file.name == "_classes.csv"):
        for number, line in read_lines(file)[1:]:
            with parsing(f"{file}, line {number}", "as `pixel value, class`"):
                value, name, *_ = next(csv.reader([line], skipinitialspace=True))
                if names.setdefault(int(value), class_name(name)) != class_name(name):
                    raise ValueError(f"another split calls {value} '{names[int(value)]}'")
    legend = Legend.named(names) if names else None
    objects = _object_masks(source.folder, masks)
    return mask_dataset(source, "native", masks, legend, images=images, objects=objects)


def _object_masks(root: Path, masks: dict[Path, Path]) -> dict[Path, Path]:
    """For masks/NAME, the file instances/NAME that numbers its objects, as `predict` writes."""
    folder, beside = child(root, "instances"), child(root, "masks")
    if not (folder and beside):
        return {}
    files = {name_in(folder, file): file for file in files_in(folder)}
    names = {mask: name_in(beside, mask) for mask in masks.values() if mask.is_relative_to(beside)}
    return {mask: files[name] for mask, name in names.items() if name in files}


def pair_masks(source: Source, images: Path, masks: Path) -> dict[Path, Path]:
    """The mask of each image that has one, by stem, with or without a suffix such as `_mask`."""
    pictures, labels = files_in(images), files_in(masks)
    if images == masks:
        labels = [path for path in labels if _MASK_SUFFIX.search(_stem(path))]
        pictures = sorted({*pictures} - {*labels})
    index = NameIndex((path.relative_to(images).as_posix(), path) for path in pictures)
    pairs: dict[Path, Path] = {}
    strays = []
    for mask in labels:
        found = next(filter(index.matches, _image_names(name_in(masks, mask))), None)
        if found is None:
            strays.append(mask)
        elif pairs.setdefault(image := index.find(found, str(mask)), mask) != mask:
            if _is_map_copy(pairs[image], mask):
                continue
            raise DataError(f"{image}: has two masks, {pairs[image]} and {mask}; remove one")
    # Images without masks are normal while labelling, but as many stray masks are misnamed.
    bare = [path for path in pictures if path not in pairs]
    if bare and strays and (len(bare) <= len(strays) or not pairs):
        nearest = NameIndex((path.name, path) for path in strays).hint(bare[0].name)
        if nearest or not pairs:
            hint = nearest or f"Masks such as {strays[0].name} have no image of that name."
            raise DataError(f"{bare[0]}: has no mask in {masks}. {hint}")
    source.leave_out("masks that have no image", *strays)
    return pairs


def _is_map_copy(first: Path, second: Path) -> bool:
    """`predict` writes a map's mask twice. Until one is edited, either will do."""
    if (first.suffix, second) != (".png", first.with_suffix(".tif")):
        return False
    with opened(first) as usual, opened(second) as placed:
        return (usual.size, usual.tobytes()) == (placed.size, placed.tobytes())


def _stem(path: Path) -> str:
    return name_in(path.parent, path).removesuffix(".ome")


def _image_names(mask: str) -> tuple[str, ...]:
    # The last is the Cell Tracking Challenge's naming.
    return (
        mask,
        _MASK_SUFFIX.sub("", mask.removesuffix(".ome")),
        re.sub(r"man_seg(\d+)$", r"t\1", mask),
    )


def label_colour(index: int) -> tuple[int, int, int]:
    """The palette of PASCAL VOC and MSRC: an index's bits, dealt to red, green and blue."""
    red, green, blue = (
        sum((index >> (3 * place + channel) & 1) << (7 - place) for place in range(3))
        for channel in range(3)
    )
    return red, green, blue


def _msrc_legend() -> Legend:
    names = _MSRC.split()
    classes = [name for name in names if name != "-"]
    labels: dict[Value, int] = {
        label_colour(entry): classes.index(name) if name in classes else IGNORE
        for entry, name in zip(_MSRC_ENTRIES, names)
    }
    return Legend(classes, labels)
