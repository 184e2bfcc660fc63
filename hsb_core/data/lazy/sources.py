"""Finds the source that reads a file, and keeps the last few files open."""

import os
from collections.abc import Iterator
from functools import cache, lru_cache
from pathlib import Path, PurePath
from threading import Lock, local

from hsb_core.data.decoding import container_of, decoding
from hsb_core.data.lazy.stored import Stored
from hsb_core.errors import DataError, PluginError
from hsb_core.plugins import registry
from hsb_core.plugins.parts import Part

PICTURE, TIFF = "picture", "tiff"
_opening, _thread = Lock(), local()


def _claims() -> Iterator[tuple[str, str]]:
    """Each suffix with its source's name. Built-ins come first, so others load only if need be."""
    for plugin in registry.all_plugins():
        for name, component in plugin.offers("source").items():
            suffixes = getattr(component, "suffixes", ())
            for suffix in [suffixes] if isinstance(suffixes, str) else suffixes:
                yield str(suffix).lower(), name


def claim_on(path: PurePath) -> tuple[str, str] | None:
    """The file's suffix, perhaps a double one such as .nii.gz, and the source that reads it."""
    name = path.name.lower()
    return next((claim for claim in _claims() if name.endswith(claim[0])), None)


@cache
def _part(name: str, component: type) -> Part:
    try:
        return Part.parse("source", name)
    except ValueError as problem:
        raise PluginError(f"source '{name}' cannot be used: {problem}") from None


def source_named(name: str) -> Part:
    return _part(name, registry.find("source", name).component)


def source_of(path: Path) -> Part:
    """By its suffix; but ordinary images are often misnamed, so those go by their contents."""
    claim = claim_on(path) if path.suffix else None
    if claim and claim[1] not in (PICTURE, TIFF):
        return source_named(claim[1])
    return source_named(TIFF if container_of(path) == "TIFF" else PICTURE)


def file_state(path: Path) -> list[int]:
    """It changes when the file does, or any file within a folder such as a Zarr."""
    files = [Path(root, name) for root, _, names in os.walk(path) for name in names] or [path]
    states = [file.stat() for file in files]
    return [sum(each.st_size for each in states), max(each.st_mtime_ns for each in states)]


def stored_in(source: Part, path: Path) -> Stored:
    with decoding(path):
        state = path.stat()
    # A forked process must not share its parent's place in a file.
    key = source, path, (state.st_ino, state.st_size, state.st_mtime_ns, os.getpid())
    if not hasattr(_thread, "opened"):  # Or many threads would push out each other's files.
        _thread.opened = lru_cache(3)(_opened_once)
    return _thread.opened(*key)


def _opened_once(source: Part, path: Path, state: tuple[int, ...]) -> Stored:
    with _opening:
        return _opened(source, path, state)


@lru_cache(4)
def _opened(source: Part, path: Path, state: tuple[int, ...]) -> Stored:
    with decoding(path):  # Libraries raise errors of every type on damaged files.
        stored = source.instance.open(path)
    if not isinstance(stored, Stored):
        raise source.fault(f"returned {type(stored).__name__} from open; return a Stored")
    if len(stored.axes) != len(stored.array.shape) or not {*stored.axes} <= {*"TZYXCQ"}:
        raise DataError(
            f"{path}: has the shape {stored.array.shape}, which does not fit its axes {stored.axes}"
        )
    return stored
