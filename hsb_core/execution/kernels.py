"""The one way that hot loops are compiled."""

import logging
from collections.abc import Callable
from contextlib import suppress
from typing import Any

import numba
import numpy as np
from numba.core import event
from numba.core.caching import FunctionCache
from numba.core.runtime import rtsys

# Once glibc has freed a block this large, it reuses smaller ones. Otherwise it hands each image's
# scratch arrays back to the system, and page faults take a third of the time.
np.empty(31 * 2**20, np.uint8)


def kernel(function: Callable[..., Any]) -> Callable[..., Any]:
    """Compile a serial loop on first use, without the GIL, and cache it on disk where possible.

    Indices are not checked, so the caller checks them. Keep a kernel's callees in its own file:
    the cache does not notice edits elsewhere. Reductions such as `array.max()` make numba import
    scipy, which slows the start of every command.
    """
    options = {"nogil": True, "error_model": "numpy", "fastmath": {"contract", "nsz"}}
    compiled = numba.njit(**options)(function)
    with suppress(RuntimeError):  # No cache folder is writable.
        compiled._cache = _Cache(function)
    return compiled


class _Cache(FunctionCache):
    """numba's cache, which would load all of its compiler first: a quarter of a short command."""

    def load_overload(self, signature: Any, context: Any) -> Any:
        rtsys.initialize(context)
        with self._guard_against_spurious_io_errors():
            return self._load_overload(signature, context)


class _CompileNotice(event.Listener):
    given = False

    def on_start(self, _: event.Event) -> None:
        if not self.given:
            self.given = True
            logging.getLogger("hsb").info(
                "Compiling kernels for this machine; each is compiled only once."
            )

    def on_end(self, _: event.Event) -> None:
        pass


event.register("numba:compile", _CompileNotice())
