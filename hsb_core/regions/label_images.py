"""Segments that another tool made: the engine reads them, so that the component need not."""

from functools import lru_cache
from pathlib import Path

import numpy as np

from hsb_core.arrays import Array
from hsb_core.data.images import UNNAMED, files_in
from hsb_core.data.locating import NameIndex
from hsb_core.data.mask_files import read_mask
from hsb_core.errors import DataError
from hsb_core.plugins.parts import Part
from hsb_core.recipes.regions import RegionRecipe

Given = dict[Part, Array]


@lru_cache(16)
def _index(folder: Path, changed: int) -> NameIndex[Path]:
    return NameIndex((path.as_posix(), path) for path in files_in(folder))


def given_segments(recipe: RegionRecipe, name: str, shape: tuple[int, ...]) -> Given:
    """The label image of this name, for each segmenter that has a `label_folder`."""
    given = {}
    for part in (part for part in recipe.levels if part.has("label_folder")):
        folder = Path(part.instance.label_folder).absolute()
        if name == UNNAMED or not folder.is_dir():
            raise part.fault(
                f"needs the folder {folder}, and images that are files or have a `name`"
            )
        file = _index(folder, folder.stat().st_mtime_ns).find(name, str(folder))
        given[part] = read_mask(file).entries.astype(np.int32)
        if given[part].shape != shape:
            raise DataError(f"{file}: is not the size of its image, {shape[1]} x {shape[0]}")
    return given
