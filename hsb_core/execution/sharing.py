"""While recipes are compared, work with the same inputs is done once."""

import hashlib
from collections.abc import Callable, Hashable, Iterable, Iterator
from contextlib import contextmanager
from typing import Any, TypeVar

import numpy as np

from hsb_core.arrays import Array

Result = TypeVar("Result")
_BUDGET = 2**30


class _Store(dict[Hashable, Any]):
    size = 0


_stores: list[_Store] = []


def work_sharer() -> Callable[[], Any]:
    """Makes contexts that all share one store of results."""
    store = _Store()

    @contextmanager
    def sharing() -> Iterator[None]:
        _stores.append(store)
        try:
            yield
        finally:
            _stores.pop()

    return sharing


def fingerprint(arrays: Iterable[Array]) -> bytes:
    digest = hashlib.sha1()
    for array in arrays:
        digest.update(repr(array.shape).encode())
        digest.update(np.ascontiguousarray(array).data)
    return digest.digest()


def shared[Result](key: Callable[[], Hashable], compute: Callable[[], Result]) -> Result:
    """`compute()`, or its earlier result: an array, list or dict that must not be changed."""
    if not _stores:
        return compute()
    store, name = _stores[-1], key()
    if name in store:
        return store[name]
    result: Any = compute()
    if store.size < _BUDGET:
        arrays = (
            result.values()
            if isinstance(result, dict)
            else result
            if isinstance(result, list)
            else [result]
        )
        store.size += sum(array.nbytes for array in arrays)
        store[name] = result
    return result
