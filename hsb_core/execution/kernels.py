"""The one way that hot loops are compiled."""

import logging
from collections.abc import Callable
from typing import Any

import numba
import numpy as np
from numba.core import event

# Once glibc has freed a block this large, it reuses smaller ones. Otherwise it hands each image's
# scratch arrays back to the system, and page faults take a third of the time.
np.empty(31 * 2**20, np.uint8)


def kernel(function: Callable[..., Any]) -> Callable[..., Any]:
    """Compile a serial loop on first use, without the GIL, and cache it on disk where possible.

    Indices are not checked, so the caller checks them. Keep a kernel's callees in its own file:
    the cache does not notice edits elsewhere.
    """
    options = {"nogil": True, "error_model": "numpy", "fastmath": {"contract", "nsz"}}
    try:
        return numba.njit(cache=True, **options)(function)
    except RuntimeError:  # No cache folder is writable.
        return numba.njit(**options)(function)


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
