"""Ctrl-C, kept away from the places where numba cannot pass it on."""

import signal
import sys
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from traceback import walk_stack
from types import FrameType

# Compiled code calls into these, and takes an exception from them for a fault of its own.
_CALLBACKS = ("numba.core.serialize", "llvmlite.")


def _interrupt(frame: FrameType | None, *_: object) -> None:
    """Raise now, or else look again at each call and return. Raising removes the profiler."""
    modules = (each.f_globals.get("__name__", "") for each, _line in walk_stack(frame))
    if not any(module.startswith(_CALLBACKS) for module in modules):
        raise KeyboardInterrupt
    sys.setprofile(_interrupt)


@contextmanager
def clean_interrupts() -> Iterator[None]:
    """A program's own handler is left alone."""
    is_main = threading.current_thread() is threading.main_thread()
    if not is_main or signal.getsignal(signal.SIGINT) is not signal.default_int_handler:
        yield
        return
    signal.signal(signal.SIGINT, lambda _, frame: _interrupt(frame))
    try:
        yield
    finally:
        signal.signal(signal.SIGINT, signal.default_int_handler)
