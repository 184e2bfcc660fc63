"""What was understood of a data set or a model file."""

from pathlib import Path
from typing import Any

import numpy as np
from PIL import Image, ImageDraw

from hsb_core.arrays import evenly
from hsb_core.data import Dataset, Sample
from hsb_core.data.normalisation import Normalisation, fit_normalisation
from hsb_core.data.survey import survey
from hsb_core.errors import HsbError
from hsb_core.execution.files import atomic_write
from hsb_core.execution.workers import map_threads
from hsb_core.modelfile.archive import read_contents
from hsb_core.outputs.pictures import palette, thumbnail

_SHEET_IMAGES, _SHEET_COLUMNS, _CELL = 48, 6, 260


def inspect_model(path: Path) -> dict[str, Any]:
    manifest, arrays = read_contents(path)
    facts: dict[str, dict[str, Any]] = {}
    for name, array in arrays.items():
        if name.startswith(("normalisation/", "scale/", "hierarchy/state/")) and array.size < 20:
            facts.setdefault(name.partition("/")[0], {})[name.rpartition("/")[2]] = array.tolist()
    stated = manifest.model_dump(exclude={"arrays", "arrays_with_nan"})
    return {"model": str(path)} | stated | {"learned": facts}


def inspect_dataset(dataset: Dataset, sheet: Path | None) -> dict[str, Any]:
    found = survey(dataset.samples, len(dataset.classes))
    pixels, areas = found.pixels.sum(0), found.shapes[:, :2].prod(1)
    if sheet:
        _write_sheet(dataset, fit_normalisation(found), sheet)
    return {
        "dataset": dataset.source,
        "format": dataset.format,
        "images": len(dataset.samples),
        "splits": {name: len(samples) for name, samples in dataset.splits.items()},
        "smallest": "{1} x {0}".format(*found.shapes[areas.argmin()]),
        "largest": "{1} x {0}".format(*found.shapes[areas.argmax()]),
        "channels": np.unique(found.shapes[:, 2]).tolist(),
        "types": np.unique(found.types).tolist(),
        "ignored_share": round(float(1 - pixels.sum() / areas.sum()), 6),
        "classes": dataset.classes,
        "pixel_shares": dict(zip(dataset.classes, (pixels / max(pixels.sum(), 1)).tolist())),
        "images_with": dict(zip(dataset.classes, (found.pixels > 0).sum(0).tolist())),
        "colours": {name: f"#{bytes(colour).hex()}" for name, colour in dataset.colours.items()},
        "left_out": dataset.left_out,
    }


def _write_sheet(dataset: Dataset, normalisation: Normalisation, path: Path) -> None:
    kind = Image.registered_extensions().get(path.suffix.lower())
    if kind not in ("PNG", "JPEG"):
        raise HsbError(f"{path}: a contact sheet is a .png or a .jpg")
    files = (name for sample in dataset.samples for name in (sample, sample.annotation))
    if path.exists() and any(Path(str(file)).resolve() == path.resolve() for file in files):
        raise HsbError(f"{path}: is part of the data set, and would be overwritten")
    # These formats take every image in a labelled folder for one of their own.
    folders = {Path(str(sample)).parent for sample in dataset.samples}
    if dataset.format in ("native", "YOLO") and path.resolve().parent in map(Path.resolve, folders):
        raise HsbError(f"{path}: would become one of the data set's images; save it elsewhere")
    samples = [dataset.samples[at] for at in evenly(len(dataset.samples), _SHEET_IMAGES)]
    columns = min(len(samples), _SHEET_COLUMNS)
    sheet = Image.new("RGB", (columns * _CELL, -(-len(samples) // columns) * _CELL), "white")

    def draw(sample: Sample) -> Image.Image:
        colours = palette(dataset.classes, dataset.colours)
        return thumbnail(normalisation, *sample.read(), dataset.classes, _CELL - 20, colours)

    for at, (sample, picture) in enumerate(zip(samples, map_threads(draw, samples))):
        left, top = at % columns * _CELL + 10, at // columns * _CELL
        ImageDraw.Draw(sheet).text((left, top + 4), " ".join(sample.name.split())[-40:], "black")
        sheet.paste(picture, (left, top + 18))
    with atomic_write(path) as file:
        sheet.save(file, kind)
