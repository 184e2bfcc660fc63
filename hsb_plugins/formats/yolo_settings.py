"""Ultralytics' data.yaml, or Darknet's list of names: the classes, and each split's images."""

import os
from dataclasses import dataclass, field
from pathlib import Path, PureWindowsPath
from typing import Any

from hsb_core.toolkit.formats import (
    SUFFIXES,
    DataError,
    NameIndex,
    Source,
    class_name,
    files_in,
    normal_path,
    parsing,
    read_lines,
    read_list,
    read_yaml,
    split_name,
)

_NOTHING: tuple[object, ...] = ("", "null", "~", [])
_MAX_CLASSES = 255


@dataclass(frozen=True)
class Settings:
    file: Path
    names: list[str] | None = None
    document: dict[str, Any] = field(default_factory=dict)
    places: dict[str, list[str]] = field(default_factory=dict)
    """For each split: folders of images, images, or text files that list them."""

    def roots(self) -> list[Path]:
        """Where the places may start from, the stated `path` first."""
        folder = self.file.parent
        if not (stated := str(self.document.get("path", "")).replace("\\", "/")):
            return [folder]
        # Ultralytics starts a relative path from the working folder, or its own datasets/.
        bases = [folder, folder / "..", folder / "datasets", folder / "../datasets"]
        guesses = [*(base / stated for base in bases), folder, *_endings(folder, stated)]
        return [normal_path(each) for each in [*guesses, Path(stated)] if _exists(each)]


def read_settings(file: Path) -> Settings | None:
    """What a data.yaml or a list of names says, if the file is one."""
    if file.suffix == ".names" or file.name.lower() == "classes.txt":
        return Settings(file, [class_name(line) for _, line in read_lines(file)])
    if file.suffix.lower() not in (".yaml", ".yml"):
        return None
    given = read_yaml(file, DataError)[0]
    document = (
        {k: v for k, v in given.items() if v not in _NOTHING} if isinstance(given, dict) else {}
    )
    keys = {"train": "train", "val": "val", "validation": "val", "valid": "val", "test": "test"}
    places = {
        split: [*map(str, document[key] if isinstance(document[key], list) else [document[key]])]
        for key, split in keys.items()
        if key in document
    }
    if "names" not in document and not ("nc" in document and places):
        return None
    with parsing(file, "YOLO"):
        return Settings(file, _names(document), document, places)


def _names(document: dict[str, Any]) -> list[str]:
    if (given := document.get("names")) is None:
        if not 0 < (count := int(document["nc"])) <= _MAX_CLASSES:
            raise ValueError(f"nc must be from 1 to {_MAX_CLASSES}")
        return [f"class_{at}" for at in range(count)]
    if isinstance(given, str):
        raise ValueError("names must be a list, such as [cat, dog]")
    return [
        class_name(given[str(at) if isinstance(given, dict) else at]) for at in range(len(given))
    ]


def listed_images(source: Source, settings: Settings) -> dict[str, list[Path]]:
    """Each split's images. An image is in one split: val gives way to train and to test."""
    splits: dict[Path, str] = {}
    for split, places in settings.places.items():
        for place in places:
            images = _images_at(source, settings, place)
            if not images and split == "train":
                raise DataError(f"{settings.file}: there are no images at 'train: {place:.200}'")
            if not images:  # Roboflow names all three, whichever it has exported.
                source.leave_out("splits that have no images", f"{split}: {place}")
            for image in images:
                if splits.get(image) == "train" and split == "test":
                    raise DataError(f"{image}: is listed for both training and testing")
                if splits.get(image) != "train":
                    splits[image] = split
    return {
        name: [i for i in splits if splits[i] == name] for name in dict.fromkeys(splits.values())
    }


def _exists(path: Path) -> bool:
    return os.path.exists(path)  # noqa: PTH110  (it never raises)


def _endings(root: Path, place: str) -> list[Path]:
    """A path may be another machine's; its endings, longest first, as they would be here."""
    given = PureWindowsPath(place)
    parts = [part for part in given.parts if part not in ("..", given.anchor)]
    # A bare images/ would stand in for any missing split's folder.
    is_split = len(parts) > 1 and parts[-1].lower() == "images" and split_name(parts[-2])
    return [root.joinpath(*parts[at:]) for at in range(len(parts) - bool(is_split))]


def _images_at(source: Source, settings: Settings, place: str) -> list[Path]:
    roots = settings.roots()
    guesses = [(root, root / place.replace("\\", "/")) for root in roots]
    guesses += [(root, ending) for root in roots for ending in _endings(root, place)]
    for root, guess in guesses:
        if _exists(path := normal_path(guess)):
            if path.is_dir():
                return files_in(path)
            return [path] if path.suffix.lower() in SUFFIXES else _listed_in(source, path, root)
    return []


def _listed_in(source: Source, file: Path, root: Path) -> list[Path]:
    exact = [source.image_at(line, file) for _, line in read_lines(file)]
    if all(exact):
        return [*filter(None, exact)]
    return read_list(file, NameIndex((path.as_posix(), path) for path in files_in(root)))
