"""Predicts a batch of files into a folder."""

import logging
from collections.abc import Callable, Sequence
from contextlib import ExitStack, suppress
from dataclasses import dataclass, field
from pathlib import Path
from typing import TYPE_CHECKING, Any

from hsb_core.arrays import Array, read_only
from hsb_core.errors import DataError
from hsb_core.execution.files import locked, new_draft, writing
from hsb_core.execution.progress import track
from hsb_core.execution.workers import map_images
from hsb_core.outputs.folder import ResultsFolder
from hsb_core.outputs.inputs import gather_images, output_stems
from hsb_core.outputs.protocol import Output, Result
from hsb_core.outputs.records import Drafts, Record, checksum, output_path, record_path

if TYPE_CHECKING:
    from hsb_core.model import Model


@dataclass
class BatchResult:
    written: list[Path] = field(default_factory=list)
    kept: list[Path] = field(default_factory=list)
    """Inputs whose results an earlier run had finished."""
    failed: dict[Path, str] = field(default_factory=dict)


@dataclass(frozen=True)
class Finder:
    """How a batch's images are predicted."""

    find: Callable[[Array, str], Any]
    options: dict[str, Any]
    """Whatever changes the results, besides the model."""
    in_order: bool = False
    """Each image depends on those before it."""


@dataclass(frozen=True)
class _Job:
    model: Model
    digest: str
    finder: Finder
    folder: Path
    outputs: Sequence[Output]
    resume: bool

    def __call__(self, task: tuple[Path, str]) -> Drafts | str | None:
        """The image's new files; None if its earlier ones are kept; or its error, as a value."""
        file, stem = task
        origin: list[Any] = [self.digest, self.finder.options, str(file)]
        with suppress(OSError):
            state = file.stat()
            origin += [state.st_size, state.st_mtime_ns]
        record = Record.read(self.folder, stem)
        if record.origin != origin:
            record = Record(str(file.resolve()), origin=origin)
        elif self.resume and self._is_complete(record, stem):
            return None
        try:
            image = self.model.normalisation.read(file)
            result = Result(self.finder.find(image, str(file)), read_only(image))
            return self._drafts(result, record, stem)
        except DataError as problem:
            return str(problem)
        except MemoryError:
            return f"{file}: there is not enough memory for it"

    def _is_complete(self, record: Record, stem: str) -> bool:
        files = record.files(self.folder, stem)
        return all(
            record.versions.get(each.name) == each.version
            and (each.name not in files or files[each.name].is_file())
            for each in self.outputs
        )

    def _drafts(self, result: Result, record: Record, stem: str) -> Drafts:
        kept, files = {*record.outputs} - {each.name for each in self.outputs}, {}
        for output in self.outputs:
            name = output.name
            record.versions[name] = output.version
            if output.table:
                record.rows[name] = output.rows(result)
            if output.suffix:
                with writing(output_path(self.folder, name, stem, output.suffix)):
                    files[name] = new_draft(self.folder / name)
                    with files[name].open("wb") as file:
                        output.write(result, file)
                record.suffixes[name], record.checksums[name] = output.suffix, checksum(files[name])
        record.outputs, record.shape = sorted(record.suffixes), result.prediction.shape
        with writing(path := record_path(self.folder, stem)):
            draft = new_draft(path.parent)
            draft.write_text(record.text(), "utf-8")
        return Drafts(
            files, record.suffixes, draft, str(record.input), kept, result.prediction.caution
        )


def predict_batch(
    model: Model,
    finder: Finder,
    paths: Sequence[Path],
    out: Path,
    outputs: Sequence[Output],
    resume: bool,
    ids: Model,
) -> BatchResult:
    """COCO outputs take their ids from `ids`."""
    files = gather_images(paths, ResultsFolder(out).own_folders(outputs))
    job = _Job(model, model.digest(), finder, out.absolute(), outputs, resume)
    result = BatchResult()
    with locked(out), ExitStack() as stack:
        folder = ResultsFolder(out)  # Another run may have changed it while this one waited.
        stems = dict(zip(files, output_stems(files, lambda stem: Record.read(out, stem).input)))
        folder.claim(stems, outputs)
        stack.callback(folder.remove_drafts)
        tasks = [(file.absolute(), stem) for file, stem in stems.items()]
        if finder.in_order:
            outcomes = track(map(job, tasks), "Predicting", len(tasks))
        else:
            outcomes = map_images(job, tasks, "Predicting")
        stack.callback(outcomes.close)  # type: ignore[attr-defined]
        for (file, stem), outcome in zip(stems.items(), outcomes):
            if outcome is None:
                result.kept.append(file)
            elif isinstance(outcome, str):
                result.failed[file] = outcome
                logging.getLogger("hsb").error("%s", outcome)
            else:
                outcome.publish(out, stem)
                result.written.append(file)
                if outcome.caution:
                    logging.getLogger("hsb").warning("%s %s", file, outcome.caution)
        folder.write_tables(outputs, job.digest, model.classes, ids.categories, ids.image_ids)
    return result
