"""Writes one image's results as hidden drafts, for the batch to put in place."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from hsb_core.arrays import read_only
from hsb_core.data.decoding import Decoded
from hsb_core.data.lazy.image import LazyImage
from hsb_core.data.lazy.results import result_for_tiff, result_suffix, save, type_for_numbers
from hsb_core.data.lazy.sources import TIFF, source_of
from hsb_core.errors import DataError
from hsb_core.execution.files import new_draft, writing
from hsb_core.outputs.findings import Row
from hsb_core.outputs.protocol import DETAILS, Output, Result
from hsb_core.outputs.records import (
    PLACED,
    Drafts,
    Record,
    checksum,
    foreign_file_error,
    output_path,
    record_path,
)

_PLANES = ".planes"
"""The suffix of a folder that has a file for each plane."""


@dataclass(frozen=True)
class Drafting:
    folder: Path
    stem: str
    outputs: Sequence[Output]
    record: Record
    """It is filled in."""
    earlier: Record
    files: dict[str, Path] = field(default_factory=dict)

    def of_image(self, file: Path, image: Decoded, prediction: Any) -> Drafts:
        result = Result(prediction, read_only(image.pixels))
        for output in self.outputs:
            if output.table:
                self.record.rows[output.name] = output.rows(result)
            is_tiff = output.suffix == ".tif"
            is_placed = output.raster and (image.is_map or (is_tiff and image.pixel_size))
            if is_placed and source_of(file).name == TIFF:
                values, palette = getattr(prediction, str(output.raster)), None
                if output.raster == "instances":
                    values = values.astype(type_for_numbers(values.max()))
                elif output.raster == "labels":
                    palette = prediction.palette
                with self._draft(output.name + PLACED * (not is_tiff), ".tif") as path:
                    save(result_for_tiff(file, values, image.pixel_size, palette), path)
            if output.suffix and output.name not in self.files:
                self._write(output, result)
        return self._drafts(prediction.shape, prediction.caution)

    def detail_for(self, image: LazyImage) -> str:
        """What the outputs need of a stack. This refuses, before the work, what cannot be done."""
        for output in self.outputs:
            if not output.from_stacks and (image.is_large or output.part.has("gather")):
                raise DataError(
                    f"{image}: is {image.extent}, and the output '{output.name}' takes only "
                    "ordinary images. Use objects, instances or geojson"
                )
            if suffix := self._stack_suffix(output, image):
                self._check_is_ours(output.name, suffix)
        return max((each.from_stacks or DETAILS[-1] for each in self.outputs), key=DETAILS.index)

    def _stack_suffix(self, output: Output, image: LazyImage) -> str | None:
        if output.raster:
            return result_suffix(image)
        return output.suffix and (output.suffix if output.from_stacks else _PLANES)

    def of_stack(self, prediction: Any) -> Drafts:
        image: LazyImage = prediction.image
        result = Result(prediction, image)
        for output in self.outputs:
            if output.table:
                self.record.rows[output.name] = self._stack_rows(output, result)
            if output.raster:
                with self._draft(output.name, result_suffix(image)) as path:
                    save(prediction.raster(output.raster), path)
            elif output.suffix and output.from_stacks:
                self._write(output, result)
            elif output.suffix:
                with self._draft(output.name, _PLANES) as path:
                    path.mkdir()
                    for place, plane in _planes_of(prediction):
                        name = "-".join(f"{key}{at:04}" for key, at in place.items()) or "plane"
                        with (path / f"{name}{output.suffix}").open("wb") as file:
                            output.write(plane, file)
        return self._drafts((image.height, image.width), prediction.caution)

    def _stack_rows(self, output: Output, result: Result) -> list[Row]:
        if output.from_stacks:
            return output.rows(result)
        planes = _planes_of(result.prediction)
        return [place | row for place, plane in planes for row in output.rows(plane)]

    def _write(self, output: Output, result: Result) -> None:
        with self._draft(output.name, str(output.suffix)) as path, path.open("wb") as file:
            output.write(result, file)

    def _check_is_ours(self, name: str, suffix: str) -> None:
        path = output_path(self.folder, name, self.stem, suffix)
        if path.exists() and path not in self.earlier.files(self.folder, self.stem).values():
            raise foreign_file_error(path)

    @contextmanager
    def _draft(self, name: str, suffix: str) -> Iterator[Path]:
        self._check_is_ours(name, suffix)
        path = output_path(self.folder, name, self.stem, suffix)
        with writing(path):
            self.files[name] = new_draft(path.parent, suffix)
            yield self.files[name]
        self.record.suffixes[name] = suffix
        self.record.checksums[name] = checksum(self.files[name])

    def _drafts(self, shape: tuple[int, int], caution: str | None) -> Drafts:
        record = self.record
        kept = {*record.outputs} - self.files.keys()
        record.versions |= {each.name: each.version for each in self.outputs}
        record.outputs, record.shape = sorted(record.suffixes), shape
        with writing(path := record_path(self.folder, self.stem)):
            draft = new_draft(path.parent)
            draft.write_text(record.text(), "utf-8")
        return Drafts(self.files, record.suffixes, draft, str(record.input), kept, caution)


def _planes_of(prediction: Any) -> Iterator[tuple[Row, Result]]:
    image: LazyImage = prediction.image
    for region in image.regions():
        place = {"frame": region.frame} if image.frames > 1 else {}
        place |= {"plane": region.plane} if image.planes > 1 else {}
        part = prediction.part(region)
        yield place, Result(part, read_only(part.image))
