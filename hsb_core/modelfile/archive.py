"""Writes and reads the zip, and checks that this installation has what the model needs."""

import json
import math
import zipfile
import zlib
from contextlib import suppress
from pathlib import Path
from tokenize import TokenError
from typing import Any

import numpy as np
from numpy.lib import format as npy
from pydantic import BaseModel, Field

from hsb_core.arrays import Array, State
from hsb_core.errors import ModelError, PluginError, RecipeError
from hsb_core.execution.files import atomic_write, check_writable
from hsb_core.modelfile.migrations import MIGRATIONS
from hsb_core.plugins import registry
from hsb_core.recipes.loading import load_recipe
from hsb_core.recipes.schema import Recipe

FORMAT = 2
MAX_MANIFEST_BYTES = 2**20
MAX_ARRAY_BYTES = 2**30
MAX_ARRAYS = 10_000
_MANIFEST = "manifest.json"
_DAMAGE = (
    zipfile.BadZipFile,
    zlib.error,
    TokenError,
    EOFError,
    KeyError,
    OSError,
    RuntimeError,
    SyntaxError,
    TypeError,
    ValueError,
)


class Requirement(BaseModel):
    kind: str
    name: str
    revision: str
    install: str


class Manifest(BaseModel):
    format: int
    classes: list[str] = Field(min_length=1, max_length=255)
    recipe: dict[str, Any]
    components: list[Requirement]
    arrays: list[str] = Field(max_length=MAX_ARRAYS)
    arrays_with_nan: list[str] = []
    """In any other array, NaN is damage."""


def _revision(offer: registry.Offer) -> str:
    return str(getattr(offer.component, "revision", 1))


def is_model_file(path: Path) -> bool:
    """By its name, which a damaged one still has, or else by its contents."""
    if path.suffix == ".hsb":
        return True
    with suppress(*_DAMAGE), zipfile.ZipFile(path) as archive:
        names = archive.namelist()
        return _MANIFEST in names and any(name.endswith("/window.npy") for name in names)
    return False


def check_model_path(path: Path) -> None:
    """Refuse a place that cannot be written, or that holds some other file."""
    check_writable(path)
    if path.is_file() and path.stat().st_size and not is_model_file(path):
        raise ModelError(f"{path}: exists and is not a model, so it is not replaced")


def write_model(path: Path, recipe: Recipe, classes: list[str], arrays: State) -> None:
    check_model_path(path)
    if sum(array.nbytes for array in arrays.values()) > MAX_ARRAY_BYTES:
        raise ModelError(f"{path}: the model is larger than the limit of 1 GB")
    offers = {(part.kind, part.name): part.offer for part in recipe.parts().values()}
    needs = [
        Requirement(kind=kind, name=name, revision=_revision(it), install=it.plugin.install_hint)
        for (kind, name), it in offers.items()
    ]
    manifest = Manifest(
        format=FORMAT,
        classes=classes,
        recipe=recipe.resolved(),
        components=needs,
        arrays=[*arrays],
        arrays_with_nan=_with_nan(arrays),
    )
    # A bare ZipInfo has a fixed date, so that equal models are equal files.
    with atomic_write(path, durable=True) as file, zipfile.ZipFile(file, "w") as archive:
        archive.writestr(zipfile.ZipInfo(_MANIFEST), manifest.model_dump_json(indent=1))
        for name, array in arrays.items():
            with archive.open(zipfile.ZipInfo(f"{name}.npy"), "w") as member:
                npy.write_array(member, array, version=(1, 0), allow_pickle=False)


def read_contents(path: Path) -> tuple[Manifest, State]:
    """The manifest and the arrays, brought up to date. This needs none of the model's plugins."""
    if not path.is_file():
        raise ModelError(f"{path}: no such model file")
    try:
        with zipfile.ZipFile(path) as archive:
            if archive.getinfo(_MANIFEST).file_size > MAX_MANIFEST_BYTES:
                raise ModelError(f"{path}: its manifest is larger than the limit of 1 MB")
            with archive.open(_MANIFEST) as member:
                plain = json.loads(member.read(MAX_MANIFEST_BYTES))
            if plain["format"] not in (*MIGRATIONS, FORMAT):
                raise ModelError(
                    f"{path}: has format {plain['format']!s:.20}, and this hsb reads formats up to "
                    f"{FORMAT}; upgrade hsb"
                )
            manifest = Manifest.model_validate(plain)
            members = [archive.getinfo(f"{name}.npy") for name in manifest.arrays]
            if sum(member.file_size for member in members) > MAX_ARRAY_BYTES:
                raise ModelError(f"{path}: its arrays are larger than the limit of 1 GB")
            arrays = {name: _read_array(archive, at) for name, at in zip(manifest.arrays, members)}
        for older in range(manifest.format, FORMAT):
            MIGRATIONS[older](plain, arrays)
        manifest = Manifest.model_validate(plain)
        if spoilt := sorted({*_with_nan(arrays)} - {*manifest.arrays_with_nan}):
            raise ValueError(f"{spoilt[0]} has values that are not numbers")
    except (*_DAMAGE, AttributeError) as problem:
        cause = str(problem).partition("\n")[0]
        raise ModelError(f"{path}: is truncated, damaged or not an hsb model ({cause})") from None
    return manifest, arrays


def _with_nan(arrays: State) -> list[str]:
    return [
        name for name, each in arrays.items() if each.dtype.kind == "f" and np.isnan(each).any()
    ]


def _read_array(archive: zipfile.ZipFile, info: zipfile.ZipInfo) -> Array:
    with archive.open(info) as member:
        npy.read_magic(member)
        shape, _, dtype = npy.read_array_header_1_0(member)
        # The header alone decides how much numpy allocates.
        if math.prod(shape) * dtype.itemsize != info.file_size - member.tell():
            raise ValueError(f"{info.filename} is not the size that it claims")
        if dtype.kind not in "biufU" or max(shape, default=0) > MAX_ARRAY_BYTES:
            raise ValueError(f"{info.filename} is not a plain array")
        member.seek(0)
        return npy.read_array(member, allow_pickle=False)


def read_model(path: Path) -> tuple[Recipe, list[str], State]:
    manifest, arrays = read_contents(path)
    for need in manifest.components:
        who = f"{path}: needs the {need.kind} '{need.name}'"
        try:
            found = _revision(registry.find(need.kind, need.name))
        except PluginError as problem:
            raise ModelError(f"{who}; {need.install}.\nHere, {problem}") from None
        if found != need.revision:
            raise ModelError(
                f"{who} at revision {need.revision}, and this one is revision {found}; "
                f"train again, or go back to that revision and {need.install}"
            )
    try:
        if "extends" in manifest.recipe:  # A model must not make us read other files.
            raise RecipeError("its recipe is not whole")
        return load_recipe(manifest.recipe), manifest.classes, arrays
    except (RecipeError, RecursionError) as problem:
        raise ModelError(f"{path}: {problem}") from None
