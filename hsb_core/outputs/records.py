"""Records under DIR/.hsb. They say which files are ours to replace, and what `resume` may keep."""

import json
import logging
import zlib
from collections.abc import Collection
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, Self

from hsb_core.errors import HsbError
from hsb_core.execution.files import remove_drafts, write_text
from hsb_core.outputs.tables import TABLES, Row
from hsb_core.outputs.writing import FILE_SUFFIXES, output_path

RECORDS = ".hsb"
EDITED = "edited"
_EDITABLE = ("masks", "overlays", "geojson")


@dataclass
class Record:
    """What was written for one image. It is saved before its files, and again after."""

    input: str | None = None
    outputs: list[str] = field(default_factory=list)
    origin: list[Any] | None = None
    """The model, the options and the input's state; None until the files are whole."""
    checksums: dict[str, int | None] = field(default_factory=dict)
    shape: tuple[int, int] = (0, 0)
    rows: dict[str, list[Row]] = field(default_factory=dict)

    @classmethod
    def read(cls, folder: Path, stem: str) -> Self:
        with suppress(OSError, ValueError, TypeError):
            return cls(**json.loads(_record_path(folder, stem).read_bytes()))
        return cls()

    def save(self, folder: Path, stem: str) -> None:
        write_text(_record_path(folder, stem), json.dumps(vars(self)))

    def files(self, folder: Path, stem: str) -> dict[str, Path]:
        kinds = (kind for kind in self.outputs if kind in FILE_SUFFIXES)
        return {kind: output_path(folder, kind, stem) for kind in kinds}

    def clear(self, folder: Path, stem: str, kinds: Collection[str]) -> None:
        """Remove these files; one that someone has corrected since is set aside instead."""
        for kind, path in self.files(folder, stem).items():
            if kind in kinds:
                written = self.checksums.pop(kind, None)
                if written is not None and _checksum(path) not in (written, None):
                    _set_aside(path, folder / EDITED)
                path.unlink(missing_ok=True)
        self.outputs = [kind for kind in self.files(folder, stem) if kind not in kinds]

    def add_checksums(self, folder: Path, stem: str) -> None:
        for kind, path in self.files(folder, stem).items():
            if kind in _EDITABLE and kind not in self.checksums:
                self.checksums[kind] = _checksum(path)


def _record_path(folder: Path, stem: str) -> Path:
    return folder / f"{RECORDS}/images/{stem}.json"


def _checksum(path: Path) -> int | None:
    return zlib.crc32(path.read_bytes()) if path.is_file() else None


def _set_aside(path: Path, folder: Path) -> None:
    folder.mkdir(exist_ok=True)
    kept = path.replace(folder / f"{path.stem}-{_checksum(path):08x}{path.suffix}")
    logging.getLogger("hsb").warning("%s was edited, so it is kept as %s", path, kept)


def make_room(
    folder: Path, stems: dict[Path, str], outputs: Collection[str], tables: list[str], digest: str
) -> None:
    """Refuse to replace an input, or a file that is not ours; drop another model's tables."""
    inputs = {file.resolve() for file in stems}
    batch_path, earlier = folder / RECORDS / "batch.json", {}
    with suppress(OSError, ValueError):
        earlier = json.loads(batch_path.read_bytes())
    foreign = [folder / name for name in tables if name not in earlier.get("tables", [])]
    for stem in stems.values():
        for kind in FILE_SUFFIXES:
            if not (path := output_path(folder, kind, stem)).exists():
                continue
            ours = kind in Record.read(folder, stem).outputs
            if (ours or kind in outputs) and path.resolve() in inputs:
                raise HsbError(f"{path}: is an input, and would be overwritten; choose another -o")
            if kind in outputs and not ours:
                foreign.append(path)
    for path in foreign:
        if path.exists():
            raise HsbError(
                f"{path}: was not written by hsb predict, and would be overwritten; choose "
                "another -o"
            )
    still_there = TABLES.keys() & set(earlier.get("tables", []))
    while still_there and earlier.get("model") != digest:
        (folder / still_there.pop()).unlink(missing_ok=True)
    for place in ("", RECORDS, f"{RECORDS}/images", *FILE_SUFFIXES):
        remove_drafts(folder / place)
    write_text(batch_path, json.dumps({"model": digest, "tables": sorted({*tables, *still_there})}))
