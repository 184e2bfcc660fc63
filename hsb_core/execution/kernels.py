"""The one way that hot loops are compiled."""

import logging
from collections.abc import Callable
from contextlib import suppress
from functools import cache
from typing import Any

import numba
from numba.core.caching import FunctionCache
from numba.core.runtime import rtsys

from hsb_core.execution.interrupts import has_compiled


def kernel(function: Callable[..., Any]) -> Callable[..., Any]:
    """Compile a serial loop on first use, without the GIL, and cache it on disk where possible.

    Indices are not checked, so the caller checks them. Keep a loop's callees in its own file:
    the cache does not notice edits elsewhere. Reductions such as `array.max()` make numba import
    scipy, which slows the start of every command. A loop that may leave an element as it was, such
    as `a[i] = min(a[i], b)`, gets masked stores, which are several times as slow on AMD processors.
    """
    options = {"nogil": True, "error_model": "numpy", "fastmath": {"contract", "nsz"}}
    loop = numba.njit(**options)(function)
    with suppress(RuntimeError):  # No cache folder is writable.
        loop._cache = _Cache(function)
    return loop


class _Cache(FunctionCache):
    """numba's cache, which would load all of its compiler first: a quarter of a short command."""

    def load_overload(self, signature: Any, context: Any) -> Any:
        rtsys.initialize(context)
        with self._guard_against_spurious_io_errors():
            if (loaded := self._load_overload(signature, context)) is not None:
                return loaded
        _announce_compilation()
        return None


@cache
def _announce_compilation() -> None:
    has_compiled.set()
    logging.getLogger("hsb").info("Compiling for this machine, which is needed only once.")
