"""Makes a data set of what a format has read: shapes for each image, or a mask for each."""

import os
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from hsb_core.data.dataset import Dataset
from hsb_core.data.images import UNREAD_SUFFIXES, ImageSource, files_in, image_suffix
from hsb_core.data.legend import Legend
from hsb_core.data.locating import name_in, read_lists, splits_by_folder
from hsb_core.data.mask_files import Colour, palette_colours
from hsb_core.data.masks import Mask
from hsb_core.data.sample import BACKGROUND, IGNORE, Sample
from hsb_core.data.settings import legend_for
from hsb_core.data.shapes import Drawing, Shape, class_name
from hsb_core.data.source import Source, normal_path
from hsb_core.errors import DataError

_SPECIAL_LABELS = {BACKGROUND: 0, "_background_": 0, "__ignore__": IGNORE, "Ignore*": IGNORE}
_UNLISTED = "images that no split lists"

Splits = Mapping[str, list[Path]]
"""The images that a format's own files list as "train", "val" and "test"."""


@dataclass(frozen=True)
class Entry:
    """One image's shapes, from bottom to top, and the annotation `file` that they came from."""

    file: Path
    image: ImageSource
    shapes: list[Shape]
    size: tuple[int, int] | None = None
    """The height and width that the annotation states."""
    relative: bool = False
    """Coordinates are shares of the image's width and height."""
    split: str | None = None
    """The split that the file's or the subset's name suggests."""
    small_on_top: bool = False
    """The order of the shapes means nothing."""
    areas: Sequence[Shape] = ()
    """The only parts of a large image that were labelled, where the annotation outlines them."""


def stated_size(height: str | float | None, width: str | float | None) -> tuple[int, int] | None:
    """An annotation's height and width, or None where it leaves them empty or 0."""
    size = int(float(height or 0)), int(float(width or 0))
    return size if min(size) > 0 else None


def stated_colour(given: Any) -> Colour | None:
    """From "#rrggbb" or [r, g, b]. None for anything else, since colours are only for display."""
    try:
        values = bytes.fromhex(given.lstrip("#")) if isinstance(given, str) else bytes(given[:3])
        return values[0], values[1], values[2]
    except TypeError, ValueError, LookupError:
        return None


def drawn_dataset(
    source: Source,
    format: str,
    entries: list[Entry],
    classes: Iterable[str] = (),
    *,
    colours: Mapping[str, Colour | None] | None = None,
    images: Path | None = None,
    lists: Path | None = None,
    splits: Splits | None = None,
) -> Dataset:
    """A data set of shapes. Whatever no shape covers is background.

    `classes` are the tool's own, in order; others that shapes use follow alphabetically. `images`
    is the folder of the images, and `lists` that of train.txt and its like, if not the source's.
    """
    used = sorted({shape.label for entry in entries for shape in entry.shapes})
    listed = dict.fromkeys([*map(class_name, classes), *used])
    names = [BACKGROUND, *(name for name in listed if name not in _SPECIAL_LABELS)]
    numbers = {name: number for number, name in enumerate(names)} | _SPECIAL_LABELS
    paths = [_absolute(e.image if isinstance(e.image, Path) else e.file) for e in entries]
    common = _common_folder(paths)
    samples: dict[Path, Sample] = {}
    suggested: dict[str, list[Sample]] = {}
    for path, entry in zip(paths, entries):
        if path in samples:
            raise DataError(
                f"{entry.image}: is annotated twice, in {samples[path].annotation} and in "
                f"{entry.file}"
            )
        name = f"{entry.file} ({path.name})"
        drawing = Drawing(
            name, entry.shapes, numbers, entry.size, entry.relative, entry.small_on_top, entry.areas
        )
        samples[path] = Sample(name_in(common, path), entry.image, drawing)
        if entry.split:
            suggested.setdefault(entry.split, []).append(samples[path])
    ordered = [samples[path] for path in sorted(samples)]
    if len(ordered) in map(len, suggested.values()):  # One file states no split.
        suggested = {}
    why = _UNLISTED if splits else "images that have no annotation"
    unlabelled = _account_for_images(source, samples, why, images and _absolute(images))
    chosen = _splits(ordered, lists or source.folder, unlabelled, common, splits, suggested)
    known = {name: colour for name, colour in (colours or {}).items() if colour and name in names}
    return Dataset(
        str(source.path), format, names, ordered, chosen, colours=known, left_out=source.left_out
    )


def mask_dataset(
    source: Source,
    format: str,
    masks: Mapping[Path, Path | None],
    legend: Legend | None = None,
    *,
    images: Path | None = None,
    lists: Path | None = None,
    splits: Splits | None = None,
    objects: Mapping[Path, Path] | None = None,
) -> Dataset:
    """A data set of each image's mask file. An image with None for its mask is all background.

    dataset.yaml overrules `legend`, and without either the masks' meaning is inferred. Samples are
    named from the folder `images`. `lists` is as in `drawn_dataset`. `objects` gives, for some
    of the mask files, a second mask in which each object has its own value.
    """
    pairs = [(image, mask) for image, mask in masks.items() if mask]
    if not pairs:
        raise DataError(f"{source.folder}: has no image with a mask")
    stated, (legend, is_named) = legend, legend_for(source.folder, pairs, legend)
    common = _absolute(images) if images else _common_folder([*map(_absolute, masks)])
    samples = {
        _absolute(image): Sample(
            name_in(common, _absolute(image)),
            image,
            Mask(str(mask), mask, legend, (objects or {}).get(mask))
            if mask
            else Drawing(str(image), [], {}, None),
        )
        for image, mask in sorted(masks.items())
    }
    why = f"{_UNLISTED}, or that have no mask" if splits else "images that have no mask"
    unlabelled = _account_for_images(source, samples, why, common, [m for _, m in pairs])
    ordered = [*samples.values()]
    colours = (stated.colours() if stated else {}) | legend.colours(palette_colours(pairs[0][1]))
    return Dataset(
        str(source.folder),
        format,
        legend.classes,
        ordered,
        _splits(ordered, lists or source.folder, unlabelled, common, splits, {}),
        insists=is_named,
        colours={name: colours[name] for name in legend.classes if name in colours},
        left_out=source.left_out,
    )


def _absolute(path: Path) -> Path:
    return normal_path(path.absolute())


def _common_folder(paths: list[Path]) -> Path:
    return Path(os.path.commonpath({path.parent for path in paths})) if paths else Path()


def _account_for_images(
    source: Source,
    samples: Mapping[Path, Sample],
    why: str,
    folder: Path | None = None,
    masks: Iterable[Path] = (),
) -> list[Path]:
    """Report the images beside or below the samples that are not among them, and return them."""
    is_folder = source.path == source.folder
    folders = {path.parent for path in samples}
    roots = [folder] if folder else [_absolute(source.folder)] if is_folder else []
    roots += [each for each in folders if not any(map(each.is_relative_to, roots))]
    files = (path for root in roots for path in files_in(root, None))
    found = {path for path in files if path.suffix.lower() in UNREAD_SUFFIXES or image_suffix(path)}
    others = sorted(found - samples.keys() - {*map(_absolute, masks)})
    told = {_absolute(Path(each)) for some in source.left_out.values() for each in some}
    here = _absolute(source.folder)
    for path in (path for path in others if path not in told):
        is_read = image_suffix(path)
        shown = source.folder / path.relative_to(here) if path.is_relative_to(here) else path
        source.leave_out(why if is_read else "images of a kind that hsb does not read", shown)
    return [path for path in others if image_suffix(path)]


def _splits(
    samples: list[Sample],
    lists: Path,
    unlabelled: list[Path],
    common: Path,
    stated: Splits | None,
    suggested: dict[str, list[Sample]],
) -> dict[str, list[Sample]]:
    """The format's own splits, or else text lists, files named for a split, or folders so named."""
    by_image = {sample.image: sample for sample in samples if isinstance(sample.image, Path)}
    own = {name: [by_image[path] for path in paths] for name, paths in (stated or {}).items()}
    if own.get("test") or (own and not (lists / "test.txt").is_file()):
        return own
    beside = (path.relative_to(common) for path in unlabelled if path.is_relative_to(common))
    names = {sample.name for sample in samples}  # A namesake of a sample would only confuse.
    others = [path for path in beside if name_in(Path(), path) not in names]
    return read_lists(lists, samples, others) or suggested or splits_by_folder(samples)
