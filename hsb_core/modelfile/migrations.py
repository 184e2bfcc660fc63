"""Each function turns one format's manifest and arrays into the next's, in place."""

import re
from collections.abc import Callable
from typing import Any

import numpy as np

from hsb_core.arrays import State

Plain = dict[str, Any]


def _from_1(manifest: Plain, arrays: State) -> None:
    _rename(arrays, "^intake/", "normalisation/")
    for name in [name for name in arrays if name.endswith("/classifier/edges")]:
        _join_boosters(arrays, name.removesuffix("edges"))
    _migrate_pixel_passes(arrays)
    _migrate_detectors(arrays)
    for name in [name for name in arrays if name.endswith("/classifier/landmarks")]:
        arrays[name.removesuffix("landmarks") + "range"] = np.array(
            [[-np.inf], [np.inf]], np.float32
        )
    # A plugin's arrays may hold NaN on purpose; the engine's never did.
    manifest["arrays_with_nan"] = [
        name for name in arrays if re.search("^components/|/state/|/classifier/learner_", name)
    ]

    recipe = manifest["recipe"]
    stages = [*recipe.get("stages", {}).values(), recipe.get("pixels") or {}]
    manifest["components"] += [
        {"kind": "classifier", "name": name, "revision": "1", "install": "install hsb 0.2.0"}
        for name in ("boost", "kernel")
        if any(stage.get(name) for stage in stages)
    ]
    for label, descriptor in recipe["descriptors"].items():
        if descriptor["name"] == "deep":  # It took ImageNet's values for every network.
            state = f"components/descriptors.{label}"
            arrays[f"{state}/mean"] = np.array([0.485, 0.456, 0.406], np.float32)
            arrays[f"{state}/deviation"] = np.array([0.229, 0.224, 0.225], np.float32)


def _rename(arrays: State, pattern: str, replacement: str) -> None:
    """The order stays, since it is the order of stages and passes."""
    renamed = {re.sub(pattern, replacement, name): array for name, array in arrays.items()}
    arrays.clear()
    arrays |= renamed


def _join_boosters(arrays: State, classifier: str) -> None:
    """Each fold had a booster of its own. Now their rounds lie end to end."""
    parts: dict[str, list[Any]] = {}
    for name in [name for name in arrays if name.startswith(f"{classifier}folds/")]:
        key = name.removeprefix(classifier).split("/", 2)[2].replace("learners/", "learner_")
        parts.setdefault(key, []).append(arrays.pop(name))
    arrays[f"{classifier}bias"] = np.stack(parts.pop("bias"))
    arrays[f"{classifier}rounds"] = np.array([len(votes) for votes in parts["votes"]])
    arrays |= {classifier + key: np.concatenate(folds) for key, folds in parts.items()}


def _migrate_pixel_passes(arrays: State) -> None:
    for name in [name for name in arrays if re.fullmatch(r"pixels/\d+/blend", name)]:
        own = name.removesuffix("blend")
        _rename(arrays, f"^{own}blend", f"{own}cue_weights")
        if f"{own}classifier/edges" in arrays:
            _rename(arrays, f"^{own}(?=classifier|names|widths|calibration)", f"{own}fit/")
        else:
            _rename(arrays, f"^{own}calibration", f"{own}cue_calibration")
            del arrays[f"{own}names"], arrays[f"{own}widths"]


def _migrate_detectors(arrays: State) -> None:
    for name in [name for name in arrays if re.fullmatch(r"detectors/\d+/size", name)]:
        window = name.removesuffix("size") + "window"
        arrays[f"{window}/height"], arrays[f"{window}/width"] = map(np.asarray, arrays.pop(name))
    _rename(arrays, r"^(detectors/\d+)/cells", r"\1/window/cells")
    if "gist/lines" in arrays:
        _rename(arrays, "^gist/kernel/", "gist/fit/classifier/")
        arrays["gist/fit/names"] = np.array(["gist"])
        arrays["gist/fit/widths"] = np.array([len(arrays["gist/fit/classifier/mean"])])


MIGRATIONS: dict[int, Callable[[Plain, State], None]] = {1: _from_1}
"""By the format that each reads."""
