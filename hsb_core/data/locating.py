"""Matches the names in lists, annotations and mask folders to image files."""

import re
import unicodedata
from collections.abc import Iterable
from difflib import get_close_matches
from pathlib import Path, PurePosixPath

from hsb_core.data.images import image_suffix, stem_of
from hsb_core.data.sample import Sample
from hsb_core.errors import DataError

MAX_ANNOTATION_BYTES = 2**30
_SPLIT_NAMES = {"validation": "val", "valid": "val", "training": "train", "testing": "test"}


def read_bytes(path: Path) -> bytes:
    try:
        if path.stat().st_size > MAX_ANNOTATION_BYTES:
            raise DataError(f"{path}: larger than the limit of 1 GB")
        return path.read_bytes()
    except OSError as problem:
        raise DataError(f"{path}: {problem.strerror}") from None


def read_lines(path: Path) -> list[tuple[int, str]]:
    """The lines that are not blank, trimmed, with their numbers."""
    try:
        lines = read_bytes(path).decode("utf-8-sig").splitlines()
    except UnicodeDecodeError:
        raise DataError(f"{path}: not UTF-8 text; save it as UTF-8") from None
    return [(number, line.strip()) for number, line in enumerate(lines, 1) if line.strip()]


def child(folder: Path, *names: str) -> Path | None:
    """The first of these entries that the folder has, in any letter case."""
    entries = (
        {entry.name.lower(): entry for entry in sorted(folder.iterdir())} if folder.is_dir() else {}
    )
    return next((entries[name.lower()] for name in names if name.lower() in entries), None)


def name_in(folder: Path, path: Path) -> str:
    """The path from the folder, without its suffix."""
    return path.relative_to(folder).with_name(stem_of(path)).as_posix()


def _parts(name: str) -> tuple[str, ...]:
    return PurePosixPath(unicodedata.normalize("NFC", name).replace("\\", "/")).parts


class NameIndex[Item]:
    """Finds an item by a path as some other machine wrote it: the longest shared ending wins."""

    def __init__(self, named: Iterable[tuple[str, Item]]) -> None:
        self._by_stem: dict[str, list[tuple[tuple[str, ...], Item]]] = {}
        for name, item in named:
            parts = _parts(name)
            self._by_stem.setdefault(_stem(parts[-1]).casefold(), []).append((parts, item))

    def matches(self, name: str) -> list[Item]:
        wanted = _parts(name) or ("",)
        candidates = self._by_stem.get(_stem(wanted[-1]).casefold(), [])

        def likeness(parts: tuple[str, ...]) -> tuple[int, bool, bool, bool]:
            pairs = zip(reversed(parts[:-1]), reversed(wanted[:-1]))
            shared = next(
                (n for n, (a, b) in enumerate(pairs) if a != b), min(len(parts), len(wanted)) - 1
            )
            same_stem = _stem(parts[-1]) == _stem(wanted[-1])
            return shared, shared == len(parts) - 1, same_stem, parts[-1] == wanted[-1]

        best = max((likeness(parts) for parts, _ in candidates), default=None)
        return [item for parts, item in candidates if likeness(parts) == best]

    def find(self, name: str, where: str) -> Item:
        found = self.matches(name)
        if not found:
            raise DataError(f"{where}: there is no image '{name:.200}'. {self.hint(name)}".strip())
        if len(found) > 1:
            raise DataError(f"{where}: '{name}' could be {found[0]} or {found[1]}; rename one")
        return found[0]

    def hint(self, name: str) -> str:
        nearest = get_close_matches(_stem(PurePosixPath(name).name).casefold(), self._by_stem, n=1)
        return f"The nearest name is '{self._by_stem[nearest[0]][0][0][-1]}'." if nearest else ""


def _stem(name: str) -> str:
    return name.removesuffix(image_suffix(PurePosixPath(name)) or "").removesuffix(".ome")


def split_name(name: str) -> str | None:
    """The split that a list, folder or annotation file of this name holds, if any."""
    words = [_SPLIT_NAMES.get(word, word) for word in re.findall("[a-z]+", name.lower())]
    return next((word for word in words if word in ("train", "val", "test")), None)


def read_list[Item](path: Path, index: NameIndex[Item]) -> list[Item]:
    """The items that a text file names, one on each line."""
    listed = (
        index.find(line.strip('"'), f"{path}, line {number}")
        for number, line in read_lines(path)
        if not line.startswith("#") or index.matches(line)
    )
    return list(dict.fromkeys(listed))


def read_lists(
    folder: Path, samples: list[Sample], unlabelled: Iterable[Path] = ()
) -> dict[str, list[Sample]]:
    """The splits in a folder's train.txt, val.txt, test.txt, and test_NAME.txt files.

    The lists may also name `unlabelled` images, relative to the same folder as the samples.
    """
    labelled = ((sample.name + _suffix(Path(str(sample))), sample) for sample in samples)
    index = NameIndex[Sample | Path]([*labelled, *((p.as_posix(), p) for p in unlabelled)])
    splits = {}
    for path in sorted(folder.iterdir()):
        name = _SPLIT_NAMES.get(path.stem.lower(), path.stem.lower())
        if path.suffix.lower() == ".txt" and re.fullmatch("train|val|test([_-].+)?", name):
            splits[name] = [each for each in read_list(path, index) if isinstance(each, Sample)]
    return splits


def _suffix(path: Path) -> str:
    return image_suffix(path) or path.suffix


def splits_by_folder(samples: list[Sample]) -> dict[str, list[Sample]]:
    """The splits of images in folders named train, val and test; any others are for training."""
    splits: dict[str, list[Sample]] = {}
    for sample in samples:
        folders = (re.sub(r"\d+$", "", part.lower()) for part in sample.name.split("/")[:-1])
        names = (_SPLIT_NAMES.get(folder, folder) for folder in folders)
        splits.setdefault(next((n for n in names if n in ("train", "val", "test")), ""), []).append(
            sample
        )
    others = splits.pop("", [])
    return splits | {"train": splits.get("train", []) + others} if splits else {}
