"""Writes that leave either the old file or the whole new one."""

import os
import uuid
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import BinaryIO

from hsb_core.errors import HsbError


@contextmanager
def atomic_write(path: Path, durable: bool = False) -> Iterator[BinaryIO]:
    """Write `path` through a hidden file beside it. `durable` also survives a power cut."""
    draft = path.with_name(f".hsb-{uuid.uuid4().hex}.part")
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        try:
            with draft.open("wb") as file:
                yield file
                if durable:
                    file.flush()
                    os.fsync(file.fileno())
            draft.replace(path)
        except BaseException:
            draft.unlink(missing_ok=True)
            raise
    except OSError as problem:
        raise HsbError(f"{path}: cannot be written: {problem.strerror or problem}") from None


def check_writable(path: Path) -> None:
    """Fail before the work, not after it."""
    folder = next(each for each in path.absolute().parents if each.exists())
    if path.is_dir() or not (folder.is_dir() and os.access(folder, os.W_OK)):
        cause = "it is a folder" if path.is_dir() else f"{folder} is not a writable folder"
        raise HsbError(f"{path}: cannot be written: {cause}")


def remove_drafts(folder: Path) -> None:
    """Clear away what a killed process was writing."""
    for draft in folder.glob(".hsb-*.part"):
        draft.unlink(missing_ok=True)


def write_text(path: Path, text: str) -> None:
    with atomic_write(path) as file:
        file.write(text.encode(errors="backslashreplace"))
