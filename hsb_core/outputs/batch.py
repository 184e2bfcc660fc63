"""Predicts a batch of files into a folder."""

import logging
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from hsb_core.data.images import read_image
from hsb_core.errors import DataError, HsbError, suggest
from hsb_core.execution.progress import track
from hsb_core.execution.workers import map_images
from hsb_core.model import Model
from hsb_core.outputs.inputs import gather_images, output_stems
from hsb_core.outputs.records import EDITED, RECORDS, Record, make_room
from hsb_core.outputs.tables import TABLES, open_tables
from hsb_core.outputs.writing import FILE_SUFFIXES, WRITERS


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

    def __call__(
        self, task: tuple[Path, str], find: Callable[..., Any] | None = None
    ) -> tuple[Record, bool] | str:
        """The image's record, and whether it was kept from before; or its error, as a value."""
        (file, stem), folder = task, self.folder
        origin: list[Any] = [self.digest, self.options, str(file)]
        with suppress(OSError):
            state = file.stat()
            origin += [state.st_size, state.st_mtime_ns]
        record = Record.read(folder, stem)
        is_current = record.origin == origin
        if self.resume and is_current and set(self.outputs) <= set(record.outputs):
            files = record.files(folder, stem)
            if all(files[kind].is_file() for kind in self.outputs if kind in files):
                return record, True
        try:
            image = read_image(file)
            found = (find or self.model.find)(image, str(file), **self.options)
            record.clear(folder, stem, self.outputs if is_current else FILE_SUFFIXES)
            outputs = sorted({*record.outputs, *self.outputs})
            record = Record(str(file.resolve()), outputs, checksums=record.checksums)
            record.save(folder, stem)
            write = WRITERS[self.model.recipe.pipeline].write
            record.rows = write(self.model, image, found, folder, stem, self.outputs)
        except DataError as problem:
            return str(problem)
        except MemoryError:
            return f"{file}: there is not enough memory for it"
        record.origin, record.shape = origin, image.shape[:2]
        record.add_checksums(folder, stem)
        record.save(folder, stem)
        return record, False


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
    writer = WRITERS[pipeline]
    outputs = (*(outputs or writer.usual), *writer.always)
    for kind in outputs:
        if kind not in writer.possible:
            raise HsbError(f"this model has no output '{kind}'. {suggest(kind, writer.possible)}")
    if (video and pipeline != "windows") or (scale and pipeline != "regions"):
        raise HsbError("--video is for window detectors, and --scale for models that draw masks")
    ours = (folder / RECORDS).is_dir()
    files = gather_images(paths, [folder / kind for kind in (*FILE_SUFFIXES, EDITED) if ours])
    stems = dict(zip(files, output_stems(files, lambda stem: Record.read(folder, stem).input)))
    options = {"scale": scale} if scale else {}
    job = _Job(model, f"{model.digest()}/{video}", folder.absolute(), outputs, resume, options)
    tables = [name for name, kind in TABLES.items() if kind in outputs]
    make_room(job.folder, stems, outputs, tables, job.digest)

    tasks = [(file.absolute(), stem) for file, stem in stems.items()]
    outcomes: Iterator[tuple[Record, bool] | str]
    if video:
        from hsb_core.windows.video import Tracker

        tracker = Tracker(model, video)  # type: ignore[arg-type]
        outcomes = track((job(task, tracker.find) for task in tasks), "Predicting", len(tasks))
    else:
        outcomes = map_images(job, tasks, "Predicting")
    result = BatchResult()
    with open_tables(folder, tables, model.classes) as add_image:
        for number, ((file, stem), outcome) in enumerate(zip(stems.items(), outcomes), 1):
            if isinstance(outcome, str):
                result.failed[file] = outcome
                logging.getLogger("hsb").error("%s", outcome)
                continue
            record, kept = outcome
            (result.kept if kept else result.written).append(file)
            add_image(number, file, stem, record.shape, record.rows)
    return result
