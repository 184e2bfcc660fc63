"""What a format must keep to. Every format is offered every data set, so it must know its own."""

from collections.abc import Iterator
from pathlib import Path
from tempfile import TemporaryDirectory

from PIL import Image

from hsb_core.data.recognition import priority_of, read_as
from hsb_core.data.source import Source
from hsb_core.errors import HsbError
from hsb_core.plugins.parts import Part

_UNRELATED: dict[str, dict[str, str | None]] = {
    "an empty folder": {},
    "a folder of images": {"photos/a.png": None, "b.png": None},
    "a folder of unrelated files": {
        "a.png": None,
        "settings.json": '{"version": 1}',
        "list.json": "[1, 2]",
        "nothing.json": "null",
        "notes.xml": "<notes/>",
        "notes.txt": "Taken on Monday.",
        "table.csv": "day,weather\nMonday,dry",
        "options.yaml": "- one\n- two",
    },
}
"""Each file's text, or None for an image."""


def format_faults(part: Part) -> list[str]:
    """The faults that show on files which are in no format; each says what to fix."""
    try:
        priority_of(part)
    except HsbError as problem:
        return [str(problem)]
    faults: list[str] = []
    for what, files in _UNRELATED.items():
        with TemporaryDirectory() as folder:
            faults += _faults(part, what, _filled(Path(folder), files))
    return faults


def _filled(folder: Path, files: dict[str, str | None]) -> Path:
    for name, text in files.items():
        (folder / name).parent.mkdir(exist_ok=True)
        if text is None:
            Image.new("RGB", (8, 6)).save(folder / name)
        else:
            (folder / name).write_text(text, "utf-8")
    return folder


def _contents(folder: Path) -> dict[Path, bytes]:
    return {path: path.read_bytes() for path in sorted(folder.rglob("*")) if path.is_file()}


def _faults(part: Part, what: str, folder: Path) -> Iterator[str]:
    before = _contents(folder)
    for path in (folder, *before):
        name = what if path == folder else f"the unrelated file {path.name}"
        try:
            if read_as(part, Source.at(path)) is not None:
                yield f"takes {name} for a data set; return None for what is not in its format"
                break
        except HsbError as problem:
            yield f"on {name}, {problem}; return None for what is not in its format"
            break
    if _contents(folder) != before:
        yield "changes the files that it is given; only read them"
