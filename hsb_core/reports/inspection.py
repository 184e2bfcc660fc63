"""What was understood of a data set or a model file."""

import math
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
from PIL import Image, ImageDraw

from hsb_core.arrays import evenly
from hsb_core.data import Dataset, Sample
from hsb_core.data.lazy.samples import StackSample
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
    if "stacking/axes" in arrays:
        sides = {name.split("/")[2] for name in arrays if name.startswith("stacking/sides/")}
        facts["stacks"] = {
            "axes": arrays["stacking/axes"].tolist(),
            "planes_across": ["Z", *sorted(sides, reverse=True)],
            "reads_neighbours": "stacking/fusion/widths" in arrays,
        }
    stated = manifest.model_dump(exclude={"arrays", "arrays_with_nan"})
    return {"model": str(path)} | stated | {"learned": facts}


def inspect_dataset(dataset: Dataset, sheet: Path | None) -> dict[str, Any]:
    found = survey(dataset.samples, len(dataset.classes))
    counts, areas = found.pixels.copy(), found.shapes[:, :2].prod(1)
    extents = [f"{width} x {height}" for height, width, _ in found.shapes]
    stacks = {at: each for at, each in enumerate(dataset.samples) if isinstance(each, StackSample)}
    for at, sample in stacks.items():  # The survey saw only the part of each that is shown.
        counts[at] = sum(each.counts[: len(dataset.classes)] for each in sample.labelled)
        areas[at], extents[at] = math.prod(sample.stack.shape), sample.stack.extent
    pixels = counts.sum(0)
    if sheet:
        _write_sheet(
            dataset, None if len(stacks) == len(areas) else fit_normalisation(found), sheet
        )
    return {
        "dataset": dataset.source,
        "format": dataset.format,
        "images": len(dataset.samples),
        "splits": {name: len(samples) for name, samples in dataset.splits.items()},
        "smallest": extents[areas.argmin()],
        "largest": extents[areas.argmax()],
        "channels": np.unique(found.shapes[:, 2]).tolist(),
        "types": np.unique(found.types).tolist(),
        **_geometry(dataset, [*stacks.values()]),
        "ignored_share": round(float(1 - pixels.sum() / areas.sum()), 6),
        "objects": "as the labels number them" if _has_identities(dataset) else "connected areas",
        "classes": dataset.classes,
        "pixel_shares": dict(zip(dataset.classes, (pixels / max(pixels.sum(), 1)).tolist())),
        "images_with": dict(zip(dataset.classes, (counts > 0).sum(0).tolist())),
        "colours": {name: f"#{bytes(colour).hex()}" for name, colour in dataset.colours.items()},
        "left_out": dataset.left_out,
    }


def _has_identities(dataset: Dataset) -> bool:
    some = (dataset.samples[at] for at in evenly(len(dataset.samples), 8))
    return any(sample.identities_for(sample.decode()) is not None for sample in some)


def _geometry(dataset: Dataset, stacks: list[StackSample]) -> dict[str, Any]:
    sizes = {each.stack.pixel_size for each in stacks} or {dataset.samples[0].decode().pixel_size}
    facts: dict[str, Any] = {}
    if sizes != {None}:
        facts["pixel_size"] = sorted(str(size or "not stated") for size in sizes)[:5]
    if stacks:
        labelled = sum(len({each.region[:2] for each in stack.labelled}) for stack in stacks)
        planes = sum(each.stack.frames * each.stack.planes for each in stacks)
        facts["axes"] = sorted({each.stack.axes for each in stacks})
        facts |= {"planes": planes, "labelled_planes": labelled}
    return facts


def _shown(sample: Sample) -> list[Sample]:
    """A stack is shown by each of its labelled planes or tiles."""
    if not (isinstance(sample, StackSample) and sample.labelled):
        return [sample]
    return [replace(sample, kept=slice(at, at + 1)) for at in range(len(sample.lazy.labelled))]


def _write_sheet(dataset: Dataset, normalisation: Normalisation | None, path: Path) -> None:
    """Without a `normalisation`, each picture has its own contrast."""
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
    every = [shown for sample in dataset.samples for shown in _shown(sample)]
    samples = [every[at] for at in evenly(len(every), _SHEET_IMAGES)]
    columns = min(len(samples), _SHEET_COLUMNS)
    sheet = Image.new("RGB", (columns * _CELL, -(-len(samples) // columns) * _CELL), "white")

    def draw(sample: Sample) -> Image.Image:
        colours = palette(dataset.classes, dataset.colours)
        own = normalisation or fit_normalisation(survey([sample], len(dataset.classes)))
        return thumbnail(own, *sample.read(), dataset.classes, _CELL - 20, colours)

    for at, (sample, picture) in enumerate(zip(samples, map_threads(draw, samples))):
        left, top = at % columns * _CELL + 10, at // columns * _CELL
        ImageDraw.Draw(sheet).text((left, top + 4), " ".join(sample.caption.split())[-40:], "black")
        sheet.paste(picture, (left, top + 18))
    with atomic_write(path) as file:
        sheet.save(file, kind)
