"""Folders of images beside folders of masks: the native format, and MSRC as published."""

import logging
import re
from pathlib import Path

from hsb_core.data.dataset import Dataset
from hsb_core.data.images import files_in
from hsb_core.data.legend import Legend
from hsb_core.data.locating import (
    NameIndex,
    child,
    name_in,
    read_lists,
    split_name,
    splits_by_folder,
)
from hsb_core.data.mask_files import Value
from hsb_core.data.masks import Mask
from hsb_core.data.sample import IGNORE, Sample
from hsb_core.data.settings import legend_for
from hsb_core.errors import DataError

_MASK_SUFFIX = re.compile(r"[_\-. ](masks?|gt|labels?|seg|segmentation)$", re.IGNORECASE)
# In the order of the standard label palette; the 21-class task leaves out the unnamed ones.
_MSRC = (
    "- building grass tree cow - sheep sky - aeroplane water face car bicycle flower sign bird "
    "book chair road cat dog body boat"
)
_MSRC_ENTRIES = [*range(19), *range(21, 26)]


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


def _image_names(mask: str) -> tuple[str, ...]:
    # The last is the Cell Tracking Challenge's naming.
    return mask, _MASK_SUFFIX.sub("", mask), re.sub(r"man_seg(\d+)$", r"t\1", mask)


def pair_masks(images: Path, masks: Path, every_image: bool = True) -> dict[Path, Path]:
    """The mask of each image, by stem, with or without a suffix such as `_mask`."""
    pictures, labels = files_in(images), files_in(masks)
    if images == masks:
        labels = [path for path in labels if _MASK_SUFFIX.search(path.stem)]
        pictures = sorted({*pictures} - {*labels})
    index = NameIndex((path.relative_to(images).as_posix(), path) for path in pictures)
    pairs: dict[Path, Path] = {}
    strays = []
    for mask in labels:
        found = next(filter(index.matches, _image_names(name_in(masks, mask))), None)
        if found is None:
            strays.append(mask)
        elif pairs.setdefault(image := index.find(found, str(mask)), mask) != mask:
            raise DataError(f"{image}: has two masks, {pairs[image]} and {mask}; remove one")
    if every_image and (bare := [path for path in pictures if path not in pairs]):
        nearest = NameIndex((path.name, path) for path in strays).hint(bare[0].name)
        others = f" ({len(bare) - 1} other images have none either)" * (len(bare) > 1)
        raise DataError(f"{bare[0]}: has no mask in {masks}{others}. {nearest}".strip())
    if strays:
        logging.getLogger("hsb").warning(
            "%d masks have no image, such as %s", len(strays), strays[0]
        )
    return dict(sorted(pairs.items()))


def mask_dataset(
    root: Path,
    format: str,
    images: Path,
    pairs: dict[Path, Path],
    lists: Path | None,
    default: Legend | None,
) -> Dataset:
    if not pairs:
        raise DataError(f"{images}: has no images")
    legend, named = legend_for(root, [*pairs.values()], default)
    samples = [
        Sample(name_in(images, image), image, Mask(str(mask), mask, legend))
        for image, mask in pairs.items()
    ]
    splits = read_lists(lists, samples) or splits_by_folder(samples)
    return Dataset(str(root), format, legend.classes, samples, splits, insists=named)


def _folders(root: Path) -> tuple[Path, Path] | None:
    images, masks = child(root, "images", "img"), child(root, "masks", "GroundTruth", "gt")
    return (images, masks) if images and masks else None


def read_paired(root: Path) -> Dataset | None:
    if not (folders := _folders(root)):
        inside = sorted(root.iterdir())
        splits = map(_folders, inside if any(split_name(each.name) for each in inside) else [])
        pairs = {i: m for each in splits if each for i, m in pair_masks(*each).items()}
        return mask_dataset(root, "native", root, pairs, root, None) if pairs else None
    pairs = pair_masks(*folders)
    if folders[1].name == "GroundTruth" and all(
        re.fullmatch(r"\d+_\d+_s_GT", m.stem) for m in pairs.values()
    ):
        return mask_dataset(root, "MSRC", folders[0], pairs, root, _msrc_legend())
    return mask_dataset(root, "native", folders[0], pairs, root, None)


def read_side_by_side(root: Path) -> Dataset | None:
    """Each mask beside its image, as Roboflow and Cellpose leave them."""
    if not any(_MASK_SUFFIX.search(path.stem) for path in files_in(root)):
        return None
    return mask_dataset(root, "native", root, pair_masks(root, root), root, None)
