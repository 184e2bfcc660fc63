"""Progress bars, shown only while the command line has a display open."""

import sys
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from typing import TYPE_CHECKING, TypeVar

if TYPE_CHECKING:
    from rich.progress import Progress

Item = TypeVar("Item")
_displays: list[Progress] = []


@contextmanager
def showing_progress() -> Iterator[None]:
    if not sys.stderr.isatty():
        yield
        return
    from rich.console import Console
    from rich.progress import Progress

    display = Progress(console=Console(stderr=True), transient=True, redirect_stdout=False)
    with showing_on(display), display:
        yield


@contextmanager
def showing_on(display: Progress) -> Iterator[None]:
    _displays.append(display)
    try:
        yield
    finally:
        _displays.pop()


def track[Item](items: Iterable[Item], label: str | None, total: int) -> Iterator[Item]:
    if not (label and _displays):
        yield from items
        return
    from rich.markup import escape

    display = _displays[-1]
    task = display.add_task(escape(label), total=total)
    try:
        for item in items:
            yield item
            display.advance(task)
    finally:
        display.remove_task(task)
