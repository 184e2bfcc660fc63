"""Writes that leave either the old file or the whole new one."""

import logging
import os
import shutil
import uuid
from collections.abc import Callable, Iterator, Mapping
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import BinaryIO

from hsb_core.errors import HsbError

RECORDS = ".hsb"
"""The hidden folder, within a folder of results, for its lock and its records."""


@contextmanager
def writing(path: Path) -> Iterator[None]:
    """Report the system's refusal as an error about `path`."""
    try:
        yield
    except OSError as problem:
        raise HsbError(f"{path}: cannot be written: {problem.strerror or problem}") from None


def new_draft(folder: Path, suffix: str = "") -> Path:
    """A hidden name for a file that is not whole yet."""
    folder.mkdir(parents=True, exist_ok=True)
    return folder / f".hsb-{uuid.uuid4().hex}.part{suffix}"


@contextmanager
def atomic_write(path: Path, durable: bool = False) -> Iterator[BinaryIO]:
    """Write `path` through a hidden file beside it. `durable` also survives a power cut."""
    with writing(path):
        draft = new_draft(path.parent)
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


def check_writable(path: Path) -> None:
    """Fail before the work, not after it."""
    folder = next(each for each in path.absolute().parents if each.exists())
    if path.is_dir() or not (folder.is_dir() and os.access(folder, os.W_OK)):
        cause = "it is a folder" if path.is_dir() else f"{folder} is not a writable folder"
        raise HsbError(f"{path}: cannot be written: {cause}")


def remove_drafts(folder: Path) -> None:
    """Clear away what a killed process was writing."""
    for draft in folder.glob(".hsb-*.part*"):
        remove(draft)


def remove(path: Path) -> None:
    """A file, or a result that is a folder, as a Zarr is. It need not exist."""
    if path.is_dir() and not path.is_symlink():
        shutil.rmtree(path)
    else:
        path.unlink(missing_ok=True)


def put_in_place(draft: Path, path: Path) -> None:
    """Either may be a folder, which cannot be replaced in one step."""
    if (draft.is_dir() or path.is_dir()) and path.exists():
        old = path.replace(new_draft(path.parent))
        draft.replace(path)
        remove(old)
    else:
        draft.replace(path)


def write_text(path: Path, text: str) -> None:
    with atomic_write(path) as file:
        file.write(text.encode(errors="backslashreplace"))


@contextmanager
def locked(folder: Path) -> Iterator[None]:
    """Wait for any other run that writes here. The system frees the lock of a killed process."""
    from filelock import FileLock, Timeout

    lock = FileLock(folder / RECORDS / "lock")
    with ExitStack() as stack:
        with writing(folder):
            (folder / RECORDS).mkdir(parents=True, exist_ok=True)
            try:
                stack.enter_context(lock.acquire(blocking=False))
            except Timeout:
                logging.getLogger("hsb").info("Waiting for another run that writes to %s", folder)
                stack.enter_context(lock.acquire())
        stack.callback(remove_drafts, folder / RECORDS)
        yield


def replace_together(
    folder: Path,
    contents: Mapping[str, str | Callable[[Path], object]],
    stale: Callable[[Path], list[Path]] | None = None,
) -> None:
    """Replace files that describe each other, but only once all the new ones are whole.

    Each is given as its text, or as a function that saves it. `stale` lists the files in the folder
    that belong to such a set; those that the new one lacks are removed.
    """
    with locked(folder):
        drafts = {}
        for name, content in contents.items():
            check_writable(path := folder / name)
            with writing(path):
                drafts[path] = draft = new_draft(folder / RECORDS)
                if isinstance(content, str):
                    draft.write_bytes(content.encode(errors="backslashreplace"))
                else:
                    content(draft)
                path.parent.mkdir(exist_ok=True)
        for path, draft in drafts.items():
            with writing(path):
                draft.replace(path)
        for path in {*(stale(folder) if stale else ())} - drafts.keys():
            path.unlink()
