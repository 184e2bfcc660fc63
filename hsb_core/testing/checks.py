"""What a component must keep to, whatever its kind. Each fault says what to fix."""

import copy
import io
import re
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from importlib.util import find_spec
from typing import Any

import numpy as np

from hsb_core.arrays import Array, State
from hsb_core.errors import HsbError, PluginError, suggest
from hsb_core.plugins import registry
from hsb_core.plugins.hooks import HOOKS
from hsb_core.plugins.parts import Part, explain_invalid
from hsb_core.testing.formats import format_faults
from hsb_core.testing.outputs import output_faults
from hsb_core.testing.sources import source_faults
from hsb_core.testing.trials import IMAGES, Trial, classifier_faults, trials_for


def check_component(kind: str, spec: Any) -> list[str]:
    """The faults of a component, given as a class or as in a recipe; each says what to fix."""
    try:
        part = Part.parse(kind, spec)
    except ValueError as problem:
        path, message = explain_invalid(problem)
        return [
            f"cannot be built ({': '.join((*path, message))}); give every field a valid default"
        ]
    faults = []
    if not part.offer.component.__dataclass_params__.frozen:  # type: ignore[attr-defined]
        faults.append(
            "is not frozen; use @dataclass(frozen=True), and return what it learns from fit"
        )
    granularity = getattr(part.instance, "granularity", ())
    if not all(map(part.has, [granularity] if isinstance(granularity, str) else granularity)):
        faults.append(f"has the granularity {granularity!r}; name one of its fields instead")
    if kind == "format":
        return faults + format_faults(part)
    if kind == "source":
        return faults + source_faults(part)
    if kind == "output":
        return faults + output_faults(part)
    for trial in trials_for(part):
        try:
            faults += _faults(trial)
            faults += classifier_faults(part) if kind == "classifier" else []
        except HsbError as problem:
            faults.append(f"{problem}, on an ordinary image (45 rows x 62 columns x 3 channels)")
    return list(dict.fromkeys(faults))


def _same(first: Any, second: Any) -> bool:
    if isinstance(first, dict):
        return first.keys() == second.keys() and all(
            _same(first[key], second[key]) for key in first
        )
    if isinstance(first, list | tuple):
        return all(map(_same, first, second, strict=False))
    return not isinstance(first, np.ndarray) or np.array_equal(
        first, second, first.dtype.kind == "f"
    )


def _saved(state: State) -> State:
    file = io.BytesIO()
    np.savez(file, *state.values())
    file.seek(0)
    return dict(zip(state, np.load(file, allow_pickle=False).values()))


def _faults(trial: Trial) -> Iterator[str]:
    image = IMAGES["ordinary"].copy()
    state = trial.fit(trial.part, image)
    kept = copy.deepcopy(state)

    def run(given: Array = image, part: Part = trial.part, own: State | None = state) -> Array:
        return trial.run(part, given, own)

    expected = run().copy()
    if not (_same(image, IMAGES["ordinary"]) and _same(state, kept)):
        yield "changes its input or its state; work on a copy"
        return
    if not _same([run(), run(own=trial.fit(trial.part, image))], [expected] * 2):
        yield (
            "gives another result each time; seed its random numbers, and keep nothing between "
            "calls"
        )
        return
    others = [image, *(np.roll(image, 7 * turn, axis=turn % 2) for turn in range(1, 4))]
    alone = [run(each).copy() for each in others]
    with ThreadPoolExecutor(4) as pool:
        if not _same(list(pool.map(run, others * 4)), alone * 4):
            yield "gives other results under threads; do not share buffers or globals between calls"
    fresh = copy.copy(trial.part)  # A copy builds its own instance, as loading a model does.
    if state is not None and not _agrees(lambda: run(part=fresh, own=_saved(state)), expected):
        yield (
            "gives another result once saved and loaded; keep all that it learns in what fit "
            "returns"
        )
    if not _agrees(lambda: run(np.asfortranarray(image)), expected):
        yield (
            "fails on a non-contiguous image; call numpy.ascontiguousarray before relying on layout"
        )
    for name, unusual in IMAGES.items():
        refitted = unusual.shape[2] != image.shape[2] or not trial.takes_images
        try:
            result = run(
                unusual.copy(), own=trial.fit(trial.part, unusual.copy()) if refitted else state
            )
        except HsbError as problem:
            yield f"on {name} input, {problem}; handle that case"
            continue
        if not refitted and trial.width(result) != trial.width(expected):
            yield (
                f"returns {trial.width(result)} values on {name} input, and "
                f"{trial.width(expected)} on another; keep the number fixed"
            )


def _agrees(compute: Callable[[], Array], expected: Array) -> bool:
    try:
        result = compute()
    except HsbError:
        return False
    return result.shape == expected.shape and np.allclose(result, expected, rtol=1e-3, atol=1e-4)


def check_plugin(package: str) -> dict[str, list[str]]:
    """The faults of each component of an installed package, or of a Python file."""

    def canonical(name: str | None) -> str:
        return re.sub(r"[-_.]+", "-", name or "").lower()

    if package.endswith(".py"):
        plugins = [registry.add_plugin_file(package)]
    else:
        plugins = [
            p
            for p in registry.all_plugins()
            if canonical(package) in map(canonical, (p.package, p.module))
        ]
    if not plugins:
        known = dict.fromkeys(plugin.package for plugin in registry.all_plugins() if plugin.package)
        raise PluginError(
            f"no installed package '{package}' has an 'hsb' entry point. {suggest(package, known)}"
        )
    results: dict[str, list[str]] = {}
    for plugin in plugins:
        for kind in HOOKS:
            for name, component in plugin.offers(kind).items():
                clash = registry.clash_of(registry.Offer(kind, name, component, plugin))
                if missing := _missing_extra(component):
                    results[f"{kind} {name} (not run: needs {missing})"] = []
                else:
                    results[f"{kind} {name}"] = [clash] if clash else check_component(kind, name)
        if plugin.problems:
            results[plugin.name] = list(dict.fromkeys(plugin.problems.values()))
    return results or {package: ["offers no components; return {name: class} from a hook"]}


def _missing_extra(component: type) -> str | None:
    return next((name for name in getattr(component, "needs", ()) if not find_spec(name)), None)


def assert_plugin_ok(package: str) -> None:
    faults = [f"{name} {fault}" for name, found in check_plugin(package).items() for fault in found]
    if faults:
        raise AssertionError("\n".join(faults))
