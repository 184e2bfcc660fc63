"""Ctrl-C, kept away from the places where numba cannot pass it on."""

import os
import signal
import sys
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from traceback import walk_stack
from types import FrameType

# Compiled code calls into these, and takes an exception from them for a fault of its own.
_CALLBACKS = ("numba.core.serialize", "llvmlite.")
_GRACE = 0.5  # Seconds.
has_compiled = threading.Event()


def _interrupt(frame: FrameType | None, *_: object) -> None:
    """Raise now, or else look again at each call and return. Raising removes the profiler."""
    modules = (each.f_globals.get("__name__", "") for each, _line in walk_stack(frame))
    if not any(module.startswith(_CALLBACKS) for module in modules):
        raise KeyboardInterrupt
    sys.setprofile(_interrupt)


def _exit() -> None:
    if os.isatty(2):
        os.write(2, b"\x1b[?25h\n")  # A progress bar has hidden the cursor.
    os._exit(128 + signal.SIGINT)


@contextmanager
def clean_interrupts(may_exit: bool = False) -> Iterator[None]:
    """A program's own handler is left alone.

    A thread that is compiling cannot be stopped, so a command `may_exit` without waiting for it.
    """

    def handle(_: int, frame: FrameType | None) -> None:
        if may_exit and has_compiled.is_set():
            timer = threading.Timer(_GRACE, _exit)
            timer.daemon = True
            timer.start()
        _interrupt(frame)

    is_main = threading.current_thread() is threading.main_thread()
    if not is_main or signal.getsignal(signal.SIGINT) is not signal.default_int_handler:
        yield
        return
    signal.signal(signal.SIGINT, handle)
    try:
        yield
    finally:
        signal.signal(signal.SIGINT, signal.default_int_handler)
