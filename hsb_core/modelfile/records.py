"""The one place where typed state becomes named arrays, and back.

A record is a frozen dataclass. A field `b` of a field `a` is the array `a/b`; entries of lists and
mappings are named by their positions and keys. None, and empty collections, store nothing.
"""

import dataclasses
from collections.abc import Iterator
from types import NoneType
from typing import Any, get_args, get_origin, get_type_hints

import numpy as np

from hsb_core.arrays import Array, State

_SCALARS = {bool: "b", int: "iu", float: "iuf", str: "U"}
"""The kinds of array that each type is read from."""


def to_arrays(value: Any, name: str = "") -> Iterator[tuple[str, Array]]:
    if dataclasses.is_dataclass(value):
        value = {field.name: getattr(value, field.name) for field in dataclasses.fields(value)}
    elif isinstance(value, list) and all(map(dataclasses.is_dataclass, value)):
        value = {str(at): item for at, item in enumerate(value)}
    if isinstance(value, dict):
        for key, item in value.items():
            yield from to_arrays(item, f"{name}/{key}" if name else key)
    elif value is not None:
        yield name, np.asarray(value)


def from_arrays[Record](
    record: type[Record], arrays: State, name: str = "", **given: Any
) -> Record:
    """The record that is stored under `name`. Raises ValueError if the arrays do not make one."""
    hints = get_type_hints(record)
    for field in dataclasses.fields(record):  # type: ignore[arg-type]
        own = f"{name}/{field.name}" if name else field.name
        is_optional = (field.default, field.default_factory).count(dataclasses.MISSING) < 2
        if field.name not in given and (not is_optional or own in arrays or _below(arrays, own)):
            given[field.name] = _read(hints[field.name], arrays, own)
    return record(**given)


def _read(hint: Any, arrays: State, name: str) -> Any:
    origin, arguments = get_origin(hint), get_args(hint)
    if NoneType in arguments:
        is_stored = name in arrays or _below(arrays, name)
        return _read(arguments[0], arrays, name) if is_stored else None
    if hint == State:
        return _below(arrays, name)
    if isinstance(hint, type) and dataclasses.is_dataclass(hint):
        return from_arrays(hint, arrays, name)
    if origin is dict or (origin is list and arguments[0] not in _SCALARS):
        keys = dict.fromkeys(key.partition("/")[0] for key in _below(arrays, name))
        entries = {key: _read(arguments[-1], arrays, f"{name}/{key}") for key in keys}
        return entries if origin is dict else [*entries.values()]
    if origin is list:
        return _array(arrays, name, _SCALARS[arguments[0]], 1).tolist() if name in arrays else []
    if origin is tuple:
        values = _array(arrays, name, _SCALARS[arguments[0]], 1).tolist()
        if len(values) != len(arguments):
            raise ValueError(f"{name} does not have {len(arguments)} values")
        return tuple(values)
    if hint in _SCALARS:
        return hint(_array(arrays, name, _SCALARS[hint], 0))
    return _array(arrays, name, "biuf")


def _array(arrays: State, name: str, kinds: str, dimensions: int | None = None) -> Array:
    if name not in arrays:
        raise ValueError(f"{name} is missing")
    array = arrays[name]
    if array.dtype.kind not in kinds or dimensions not in (None, array.ndim):
        raise ValueError(f"{name} is an array of the wrong kind")
    if array.dtype.kind == "f" and not np.isfinite(array).all():
        raise ValueError(f"{name} has values that are not finite")
    return array


def _below(arrays: State, name: str) -> State:
    prefix = f"{name}/"
    return {
        key.removeprefix(prefix): each for key, each in arrays.items() if key.startswith(prefix)
    }
