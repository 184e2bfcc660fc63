"""Predicts a batch of files into a folder.

After an image's files are whole, a record of them is written under DIR/.hsb. The records say which
files are ours to replace, and let `resume` keep exactly those that this model made from this input.
"""

import json
import logging
import zlib
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, suppress
from dataclasses import dataclass, field
from itertools import count
from pathlib import Path
from typing import Any

from hsb_core.data.intake import open_image
from hsb_core.errors import DataError, HsbError, suggest
from hsb_core.execution.files import remove_drafts, write_text
from hsb_core.execution.progress import track
from hsb_core.execution.workers import map_images
from hsb_core.model import Model
from hsb_core.outputs.inputs import gather_images, output_stems
from hsb_core.outputs.tables import IMAGE_COLUMNS, OBJECT_COLUMNS, Row, csv_table, json_list
from hsb_core.outputs.writing import FILE_SUFFIXES, output_path, write_boxes, write_masks

OUTPUTS = {
    "regions": ("masks", "overlays", "probabilities", "objects", "coco", "geojson"),
    "windows": ("overlays", "objects"),
}
_TABLES = {
    "objects.csv": "objects",
    "images.csv": "objects",
    "objects.json": "coco",
    "detections.json": "",
}
_EDITABLE = ("masks", "overlays", "geojson")
_RECORDS = ".hsb"


@dataclass
class BatchResult:
    written: list[Path] = field(default_factory=list)
    kept: list[Path] = field(default_factory=list)
    """Inputs whose results an earlier run had finished."""
    failed: dict[Path, str] = field(default_factory=dict)


@dataclass(frozen=True)
class _Job:
    model: Model
    digest: str
    folder: Path
    outputs: tuple[str, ...]
    resume: bool
    options: dict[str, Any]

    def __call__(self, task: tuple[Path, str], predict: Callable[..., Any] | None = None) -> Row:
        """The image's record, or its error: a failed image is a value."""
        file, stem = task
        origin: list[Any] = [self.digest, self.options, str(file)]
        with suppress(OSError):
            origin += [file.stat().st_size, file.stat().st_mtime_ns]
        earlier = _read_record(_record_path(self.folder, stem))
        paths = {kind: output_path(self.folder, kind, stem) for kind in FILE_SUFFIXES}
        if earlier.get("origin") == origin:
            whole = all(paths[kind].is_file() for kind in self.outputs if kind in paths)
            if self.resume and whole and set(self.outputs) <= set(earlier["outputs"]):
                return earlier | {"kept": True}
        for kind, written in earlier.get("checksums", {}).items():
            if kind in paths and _checksum(paths[kind]) not in (written, None):
                _set_aside(paths[kind], self.folder / "edited")
        if earlier.get("origin") != origin:
            for kind in paths.keys() & set(earlier.get("outputs", [])):
                paths[kind].unlink(missing_ok=True)
        still_there = earlier["outputs"] if earlier.get("origin") == origin else []
        claimed: Row = {
            "outputs": sorted({*self.outputs, *(kind for kind in still_there if kind in paths)})
        }
        claimed["input"] = str(file.resolve())
        write_text(_record_path(self.folder, stem), json.dumps(claimed))
        try:
            with self.model.guarded():
                image = open_image(self.model.learned["intake"], file)
            found = (predict or self.model.predict)(image, name=file.stem, **self.options)
            write = write_masks if self.model.recipe.pipeline == "regions" else write_boxes
            rows = write(self.model, image, found, self.folder, stem, self.outputs)
        except DataError as problem:
            return {"error": str(problem)}
        except MemoryError:
            return {"error": f"{file}: there is not enough memory for it"}
        record = claimed | {"origin": origin, "shape": image.shape[:2], "rows": rows}
        record["checksums"] = {
            kind: _checksum(paths[kind]) for kind in _EDITABLE if kind in record["outputs"]
        }
        write_text(_record_path(self.folder, stem), json.dumps(record))
        return record


def _checksum(path: Path) -> int | None:
    return zlib.crc32(path.read_bytes()) if path.is_file() else None


def _set_aside(path: Path, folder: Path) -> None:
    """Someone has corrected this file since we wrote it."""
    folder.mkdir(exist_ok=True)
    kept = path.replace(folder / f"{path.stem}-{_checksum(path):08x}{path.suffix}")
    logging.getLogger("hsb").warning("%s was edited, so it is kept as %s", path, kept)


def _record_path(folder: Path, stem: str) -> Path:
    return folder / _RECORDS / "images" / f"{stem}.json"


def _read_record(path: Path) -> Row:
    with suppress(OSError, ValueError):
        return json.loads(path.read_bytes())
    return {}


def predict_batch(
    model: Model,
    paths: Sequence[Path],
    folder: Path,
    outputs: Sequence[str] | None = None,
    resume: bool = False,
    scale: str | None = None,
    video: int | None = None,
) -> BatchResult:
    pipeline = model.recipe.pipeline
    possible = OUTPUTS[pipeline]
    outputs = tuple(outputs or (kind for kind in ("masks", "overlays") if kind in possible))
    for kind in outputs:
        if kind not in possible:
            raise HsbError(f"this model has no output '{kind}'. {suggest(kind, possible)}")
    if (video and pipeline != "windows") or (scale and pipeline != "regions"):
        raise HsbError("--video is for window detectors, and --scale for models that draw masks")
    ours = (folder / _RECORDS).is_dir()
    files = gather_images(paths, [folder / kind for kind in (*FILE_SUFFIXES, "edited") if ours])
    stems = output_stems(files, lambda stem: _read_record(_record_path(folder, stem)).get("input"))
    options = {"scale": scale} if scale else {}
    job = _Job(model, f"{model.digest()}/{video}", folder.absolute(), outputs, resume, options)
    tables = [
        name
        for name, kind in _TABLES.items()
        if kind in outputs or (not kind and pipeline == "windows")
    ]
    _make_room(job, files, stems, tables)

    tasks = [(file.absolute(), stem) for file, stem in zip(files, stems)]
    records: Iterator[Row]
    if video:
        from hsb_core.windows.video import Tracker

        tracker = Tracker(model, video)  # type: ignore[arg-type]
        records = track((job(task, tracker.predict) for task in tasks), "Predicting", len(tasks))
    else:
        records = map_images(job, tasks, "Predicting")
    return _gather(model, folder, tables, zip(files, stems, records))


def _make_room(job: _Job, files: list[Path], stems: list[str], tables: list[str]) -> None:
    """Refuse to replace an input, or a file that is not ours; drop another model's tables."""
    inputs = {file.resolve() for file in files}
    batch_path = job.folder / _RECORDS / "batch.json"
    earlier = _read_record(batch_path)
    foreign = [job.folder / name for name in tables if name not in earlier.get("tables", [])]
    for stem in stems:
        for kind in FILE_SUFFIXES:
            if not (path := output_path(job.folder, kind, stem)).exists():
                continue
            ours = kind in _read_record(_record_path(job.folder, stem)).get("outputs", [])
            if (ours or kind in job.outputs) and path.resolve() in inputs:
                raise HsbError(f"{path}: is an input, and would be overwritten; choose another -o")
            if kind in job.outputs and not ours:
                foreign.append(path)
    for path in foreign:
        if path.exists():
            raise HsbError(
                f"{path}: was not written by hsb predict, and would be overwritten; choose "
                "another -o"
            )
    still_there = _TABLES.keys() & set(earlier.get("tables", []))
    while still_there and earlier.get("model") != job.digest:
        (job.folder / still_there.pop()).unlink(missing_ok=True)
    for place in ("", _RECORDS, f"{_RECORDS}/images", *FILE_SUFFIXES):
        remove_drafts(job.folder / place)
    write_text(
        batch_path, json.dumps({"model": job.digest, "tables": sorted({*tables, *still_there})})
    )


def _gather(
    model: Model, folder: Path, tables: list[str], done: Iterator[tuple[Path, str, Row]]
) -> BatchResult:
    result = BatchResult()
    images: list[Row] = []
    categories = [{"id": number, "name": name} for number, name in enumerate(model.classes)]
    openers: dict[str, Callable[[Path], Any]] = {
        "objects.csv": lambda path: csv_table(path, OBJECT_COLUMNS),
        "images.csv": lambda path: csv_table(path, IMAGE_COLUMNS),
        "detections.json": json_list,
        "objects.json": lambda path: json_list(
            path,
            '{"annotations": [',
            lambda: f'], "images": {json.dumps(images)}, "categories": {json.dumps(categories)}}}',
        ),
    }
    annotation_ids = count(1)
    with ExitStack() as stack:
        writers = {name: stack.enter_context(openers[name](folder / name)) for name in tables}
        for number, (file, stem, record) in enumerate(done, 1):
            if "error" in record:
                result.failed[file] = record["error"]
                logging.getLogger("hsb").error("%s", record["error"])
                continue
            (result.kept if record.get("kept") else result.written).append(file)
            rows, (height, width) = record["rows"], record["shape"]
            name = file.name if stem == file.stem else file.as_posix()
            images.append({"id": number, "file_name": name, "height": height, "width": width})
            for table, write in writers.items():
                if table == "objects.json":
                    extended = (
                        {"id": next(annotation_ids), "image_id": number} | row
                        for row in rows["coco"]
                    )
                elif table == "detections.json":
                    extended = (
                        {"image_id": number, "file_name": name} | row for row in rows["detections"]
                    )
                else:
                    extended = (
                        {"image": str(file), "stem": stem} | row for row in rows[Path(table).stem]
                    )
                for row in extended:
                    write(row)
    return result
