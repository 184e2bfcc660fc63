"""A part is a component as a recipe names it: validated, and guarded when it is called."""

import dataclasses
import json
import math
import sys
from collections.abc import Iterable
from dataclasses import dataclass
from functools import cache, cached_property
from pathlib import Path
from typing import Any, get_type_hints

import numpy as np
import pydantic

from hsb_core.arrays import Array, State
from hsb_core.errors import HsbError, PluginError, located, suggest
from hsb_core.plugins import registry

PREPROCESSED_KINDS = ("segmenter", "descriptor")


class InvalidAt(ValueError):
    """What is wrong with the value of one key."""

    def __init__(self, key: str, cause: ValueError) -> None:
        super().__init__(str(cause))
        self.key, self.cause = key, cause


class UnknownKey(InvalidAt):
    def __init__(self, key: str, known: Iterable[str]) -> None:
        super().__init__(key, ValueError(f"unknown key. {suggest(key, known)}"))


def refuse_unknown_keys(given: Iterable[str], known: Iterable[str]) -> None:
    known = list(known)
    for key in given:
        if key not in known:
            raise UnknownKey(str(key), known)


@cache
def parameter_schema(component: type) -> type[pydantic.BaseModel]:
    """A component's typed fields, as a pydantic model."""
    hints = get_type_hints(component, include_extras=True)
    fields: dict[str, Any] = {}
    for field in dataclasses.fields(component):
        default = ... if field.default is dataclasses.MISSING else field.default
        if field.default_factory is not dataclasses.MISSING:
            default = field.default_factory()
        if field.init:
            fields[field.name] = (hints[field.name], default)
    config = pydantic.ConfigDict(extra="forbid", allow_inf_nan=False, protected_namespaces=())
    return pydantic.create_model(component.__name__, __config__=config, **fields)


@dataclass(frozen=True)
class Part:
    """Equal parts give equal results. It holds names only, so it travels to other processes."""

    kind: str
    name: str
    parameters: str
    """As JSON, defaults included."""
    preprocess: tuple[Part, ...] = ()

    @classmethod
    def parse(cls, kind: str, spec: Any) -> Part:
        """From a name, `{name: ..., parameter: ...}`, or a component class or instance."""
        if isinstance(spec, Part):
            return spec
        given = dict(spec) if isinstance(spec, dict) else {"name": spec}
        name = given.pop("name", None)
        if dataclasses.is_dataclass(name):
            if not isinstance(name, type):
                given = {
                    f.name: getattr(name, f.name) for f in dataclasses.fields(name) if f.init
                } | given
            name = _name_for(kind, name if isinstance(name, type) else type(name))
        if not isinstance(name, str):
            raise ValueError(f"give the name of a {kind}, or a mapping with the key 'name'")
        try:
            component = registry.find(kind, name).component
            schema = parameter_schema(component)
        except PluginError as problem:
            raise ValueError(str(problem)) from None
        except (NameError, pydantic.PydanticUserError) as problem:
            raise ValueError(f"the fields of {kind} '{name}' need plain types: {problem}") from None
        extra_keys = ["preprocess"] * (kind in PREPROCESSED_KINDS)
        refuse_unknown_keys(given, [*schema.model_fields, *extra_keys])
        chain = given.pop("preprocess", None) or []
        preprocess = [cls.parse("preprocessor", step) for step in _as_list(chain)]
        parameters = schema.model_validate(given)
        component(**dict(parameters))  # Its own checks, in __post_init__, raise ValueError.
        # Each step keeps the steps before it, since what it sees and learns depends on them.
        for at, step in enumerate(preprocess):
            preprocess[at] = dataclasses.replace(step, preprocess=tuple(preprocess[:at]))
        return cls(kind, name, parameters.model_dump_json(warnings=False), tuple(preprocess))

    def spec(self) -> dict[str, Any]:
        spec = {"name": self.name, **json.loads(self.parameters)}
        if self.preprocess and self.kind in PREPROCESSED_KINDS:
            spec["preprocess"] = [step.spec() for step in self.preprocess]
        return spec

    @cached_property
    def offer(self) -> registry.Offer:
        return registry.find(self.kind, self.name)

    @cached_property
    def instance(self) -> Any:
        component = self.offer.component
        return component(**dict(parameter_schema(component).model_validate_json(self.parameters)))

    def nested(self) -> dict[str, Part]:
        """The components that its parameters name, such as a booster's weak learner."""
        values = {
            each.name: getattr(self.instance, each.name, None)
            for each in dataclasses.fields(self.instance)
        }
        return {name: value for name, value in values.items() if isinstance(value, Part)}

    def __hash__(self) -> int:
        return hash(self.parameters)

    def __reduce__(self) -> tuple[Any, ...]:
        return Part, (self.kind, self.name, self.parameters, self.preprocess)

    def has(self, method: str) -> bool:
        return hasattr(self.instance, method)

    def fault(self, what: str) -> PluginError:
        return PluginError(f"{self.kind} '{self.name}' of plugin '{self.offer.plugin.name}' {what}")

    def call(self, method: str, *arguments: Any, state: State | None = None) -> Any:
        """Call a method, with the state last if there is one. Failures name the plugin."""
        if state is not None:
            arguments = (*arguments, state)
        bound = getattr(self.instance, method)
        try:
            return bound(*arguments)
        except HsbError, MemoryError:
            raise
        except Exception as problem:
            raise self.fault(f"failed in {method}: {located(problem)}") from problem

    def write(self, method: str, *arguments: Any) -> None:
        """Call a method that writes a file."""
        try:
            self.call(method, *arguments)
        except PluginError as problem:
            cause = problem.__cause__
            if isinstance(cause, OSError) and cause.errno and not cause.filename:
                raise cause from None  # A full disk is not the plugin's fault.
            raise

    def fit(self, *arguments: Any, method: str = "fit") -> State:
        state = self.call(method, *arguments)
        if isinstance(state, dict) and all(str(key).isidentifier() for key in state):
            arrays = {key: np.asarray(value) for key, value in state.items()}
            if all(array.dtype.kind in "biufU" for array in arrays.values()):
                return arrays
        raise self.fault(
            f"must return from {method} a dict of plain names and numeric or text arrays"
        )

    def checked(
        self, result: Any, shape: tuple[int | None, ...], dtype: type, order: Any = "C"
    ) -> Array:
        """What a method returned, as a finite array. None in `shape` is any size."""
        return self.finite(self.shaped(result, shape, dtype, order))

    def shaped(
        self, result: Any, shape: tuple[int | None, ...], dtype: type, order: Any = "C"
    ) -> Array:
        if not isinstance(result, np.ndarray) or result.dtype.kind not in "biuf":
            raise self.fault(f"returned {type(result).__name__}, not a numeric array")
        if result.ndim != len(shape) or any(
            size != (wanted or size) or not size for size, wanted in zip(result.shape, shape)
        ):
            expected = ", ".join(str(size or "any") for size in shape)
            raise self.fault(f"returned shape {result.shape}; expected ({expected})")
        if result.dtype.kind == "f" and issubclass(dtype, np.integer):
            raise self.fault(f"returned {result.dtype} values; expected integers")
        return np.asarray(result, dtype, order)

    def finite(self, array: Array) -> Array:
        # A dot product is the quickest pass over it, and any NaN or infinity spoils that.
        flat = array.ravel("K")
        if flat.dtype.kind == "f" and not (
            math.isfinite(np.vdot(flat, flat)) or np.isfinite(flat).all()
        ):
            raise self.fault("returned NaN or infinite values")
        return array


def _as_list(value: Any) -> list[Any]:
    return list(value) if isinstance(value, list | tuple) else [value]


def _name_for(kind: str, component: type) -> str:
    for plugin in registry.all_plugins():
        for name, offered in plugin.offers(kind).items():
            if offered is component:
                return name
    # Its own module may offer it, and then the command line can load the model with --plugin.
    module = sys.modules.get(component.__module__)
    file = Path(getattr(module, "__file__", None) or "").name
    own = registry.Plugin(file, f"pass --plugin {file}", lambda: module)
    if name := next((name for name, each in own.offers(kind).items() if each is component), ""):
        registry.add_plugin(component.__module__, own)
        return name
    registry.register(kind, component.__name__, component)
    return component.__name__


def explain_invalid(problem: ValueError) -> tuple[tuple[str, ...], str]:
    """The key path and a plain account of the first thing that failed validation."""
    if isinstance(problem, pydantic.ValidationError):
        first = problem.errors()[0]
        path = tuple(map(str, first["loc"]))
        if isinstance(cause := first.get("ctx", {}).get("error"), ValueError):
            rest, message = explain_invalid(cause)
            return (*path, *rest), message
        if first["type"] == "missing":
            return path, "this key is required"
        return path, f"{first['msg']}, not {first['input']!r:.60}"
    if isinstance(problem, InvalidAt):
        rest, message = explain_invalid(problem.cause)
        return (problem.key, *rest), message
    return (), str(problem)


def component(kind: str, name: str, /, **parameters: Any) -> Any:
    """Build one component by its registered name, with validated parameters.

    >>> component("segmenter", "grid", size=2).segment(np.zeros((2, 4)))
    array([[0, 0, 1, 1],
           [0, 0, 1, 1]], dtype=int32)
    """
    try:
        return Part.parse(kind, {**parameters, "name": name}).instance
    except ValueError as problem:
        path, message = explain_invalid(problem)
        raise PluginError(f"{'.'.join((name, *path))}: {message}") from None
