"""Records under DIR/.hsb. They say which files are ours to replace, and what `resume` may keep."""

import json
import logging
import zlib
from collections.abc import Collection
from contextlib import suppress
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path
from typing import Any, Self

from hsb_core.data.images import stem_of
from hsb_core.errors import DataError, PluginError
from hsb_core.execution.files import RECORDS, put_in_place, remove, write_text, writing
from hsb_core.outputs.findings import Row
from hsb_core.outputs.protocol import EDITED, Output, is_plain_name

PLACED = "+placed"
"""After an output's name, it stands for the GeoTIFF that a map gets beside the usual file."""


@dataclass
class Record:
    """What was written for one image. The mappings are by the outputs' names."""

    input: str | None = None
    outputs: list[str] = field(default_factory=list)
    origin: list[Any] | None = None
    """The model, the options and the input's state; None while the files are being replaced."""
    versions: dict[str, str] = field(default_factory=dict)
    suffixes: dict[str, str] = field(default_factory=dict)
    checksums: dict[str, int | None] = field(default_factory=dict)
    shape: tuple[int, int] = (0, 0)
    rows: dict[str, list[Row]] = field(default_factory=dict)

    @classmethod
    def read(cls, folder: Path, stem: str) -> Self:
        with suppress(OSError, ValueError, TypeError):
            return cls(**json.loads(record_path(folder, stem).read_bytes()))
        return cls()

    def text(self) -> str:
        return json.dumps(vars(self))

    def files(self, folder: Path, stem: str) -> dict[str, Path]:
        suffixes = {name: self.suffixes.get(name) or _own_suffix(name) for name in self.outputs}
        return {
            name: output_path(folder, name, stem, suffix)
            for name, suffix in suffixes.items()
            if suffix
            and all(is_plain_name(name.removesuffix(PLACED) + end) for end in ("", suffix))
        }


def _own_suffix(name: str) -> str | None:
    with suppress(PluginError):
        return Output.named(name).suffix
    return None


@dataclass(frozen=True)
class Drafts:
    """One image's new files, which are whole but hidden.

    Workers make these, and only the process that holds the folder's lock puts them in place. So
    a cluster's worker that outlives its run, or repeats another's task, replaces nothing.
    """

    files: dict[str, Path]
    suffixes: dict[str, str]
    record: Path
    input: str
    kept: Collection[str]
    """The earlier outputs that are still right, and that were not made again."""
    caution: str | None = None

    def publish(self, folder: Path, stem: str) -> None:
        earlier = Record.read(folder, stem)
        old = {n: path for n, path in earlier.files(folder, stem).items() if n not in self.kept}
        for name, path in old.items():
            keep_if_edited(path, earlier.checksums.pop(name, None), folder)
        new = {name: output_path(folder, name, stem, self.suffixes[name]) for name in self.files}
        # Claim the files first, so that they are known to be ours even after a kill.
        claim = Record(
            self.input,
            sorted({*earlier.outputs, *new}),
            suffixes=earlier.suffixes | self.suffixes,
            checksums=earlier.checksums,
        )
        write_text(record_path(folder, stem), claim.text())
        for name, path in new.items():
            with writing(path):
                put_in_place(self.files[name], path)
        for path in {*old.values()} - {*new.values()}:
            remove(path)
        self.record.replace(record_path(folder, stem))


def output_path(folder: Path, name: str, stem: str, suffix: str) -> Path:
    return folder / name.removesuffix(PLACED) / f"{stem}{suffix}"


def record_path(folder: Path, stem: str) -> Path:
    return folder / f"{RECORDS}/images/{stem}.json"


def unfinished_path(folder: Path, stem: str) -> Path:
    return folder / f"{RECORDS}/unfinished/{stem}.parts"


def foreign_file_error(path: Path) -> DataError:
    return DataError(
        f"{path}: was not written by hsb predict, and would be overwritten; choose another -o"
    )


def checksum(path: Path) -> int:
    """Of a file, or of all the files in a folder."""
    total = 0
    for each in sorted(filter(Path.is_file, path.rglob("*"))) if path.is_dir() else [path]:
        with each.open("rb") as file:
            for block in iter(partial(file.read, 2**20), b""):
                total = zlib.crc32(block, total)
    return total


def keep_if_edited(path: Path, written: int | None, folder: Path) -> None:
    if written is not None and path.exists() and checksum(path) != written:
        set_aside(path, folder / EDITED, "was edited")


def set_aside(path: Path, folder: Path, why: str) -> None:
    folder.mkdir(exist_ok=True)
    stem = stem_of(path)
    kept = folder / f"{stem}-{checksum(path):08x}{path.name.removeprefix(stem)}"
    put_in_place(path, kept)
    logging.getLogger("hsb").warning("%s %s, so it is kept as %s", path, why, kept)
