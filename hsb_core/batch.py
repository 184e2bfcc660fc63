"""Predicts a batch of files into a folder."""

import json
import logging
import math
from collections.abc import Sequence
from contextlib import ExitStack, suppress
from dataclasses import dataclass, field, replace
from itertools import chain
from pathlib import Path
from pkgutil import resolve_name
from typing import Any, Self

from hsb_core.data.decoding import Decoded
from hsb_core.data.lazy.axes import checked_axes
from hsb_core.data.lazy.image import LazyImage
from hsb_core.data.lazy.sources import file_state
from hsb_core.data.pixel_size import PixelSize
from hsb_core.errors import DataError, HsbError
from hsb_core.execution.files import locked, remove, write_text, writing
from hsb_core.execution.progress import track
from hsb_core.execution.workers import map_batch, map_images
from hsb_core.model import Model
from hsb_core.outputs.drafting import Drafting
from hsb_core.outputs.folder import ResultsFolder
from hsb_core.outputs.identities import CocoIds
from hsb_core.outputs.inputs import gather_images, output_stems
from hsb_core.outputs.protocol import Output
from hsb_core.outputs.records import PLACED, Drafts, Record, unfinished_path
from hsb_core.pipelines import pipeline_of
from hsb_core.plugins import registry

_LONG = 8_000_000  # Pixels.


@dataclass
class BatchResult:
    written: list[Path] = field(default_factory=list)
    kept: list[Path] = field(default_factory=list)
    """Inputs whose results an earlier run had finished."""
    failed: dict[Path, str] = field(default_factory=dict)


@dataclass(frozen=True)
class Options:
    """Whatever changes the results, besides the model."""

    axes: str | None
    pixel_size: PixelSize | None
    finding: dict[str, Any]
    """Those that only some pipelines take."""

    @classmethod
    def checked(
        cls, model: Model, axes: str | None, pixel_size: PixelSize | str | None, **finding: Any
    ) -> Self:
        """From the options of `predict`, where None is not given."""
        pipeline = pipeline_of(model.recipe)
        given = {name: value for name, value in finding.items() if value is not None}
        for name in given.keys() - {*pipeline.options}:
            raise HsbError(f"--{name} is not for this model, which finds {pipeline.finds}")
        return cls(axes and checked_axes(axes), PixelSize.parse(pixel_size), given)

    def recorded(self) -> dict[str, Any]:
        stated = {"axes": self.axes, "pixel_size": self.pixel_size}
        return self.finding | {name: repr(value) for name, value in stated.items() if value}


class _Long:
    """Stands for an image that one worker should not do alone."""


@dataclass(frozen=True)
class _Job:
    model: Model
    digest: str
    options: Options
    folder: Path
    outputs: Sequence[Output]
    resume: bool
    tracker: Any
    """For a video, what finds each frame's objects from those of the frames before; or None."""
    takes_long: bool = False
    """It spreads the parts of large stacks over the workers. Otherwise it passes those up."""

    def __call__(self, task: tuple[Path, str]) -> Drafts | _Long | str | None:
        """The image's new files; None if its earlier ones are kept; or its error, as a value."""
        file, stem = task
        origin: list[Any] = [self.digest, self.options.recorded(), str(file)]
        with suppress(OSError):
            origin += file_state(file)
        earlier = record = Record.read(self.folder, stem)
        if record.origin != origin:
            record = Record(str(file.resolve()), origin=origin)
        elif self.resume and self._is_complete(record, stem):
            return None
        try:
            image = self.model.opened(file, self.options.axes, self.options.pixel_size)
            drafting = Drafting(self.folder, stem, self.outputs, record, earlier)
            if isinstance(image, Decoded):
                return drafting.of_image(file, image, self._find(image, str(file)))
            is_long = math.prod(image.shape) > _LONG
            if is_long and not self.takes_long:
                return _Long()
            detail = drafting.detail_for(image)
            unfinished = self._unfinished(stem, origin) if is_long else None
            return drafting.of_stack(self._find_in_stack(image, unfinished, detail))
        except DataError as problem:
            return str(problem)
        except MemoryError:
            return f"{file}: there is not enough memory for it"

    def _find(self, image: Decoded, name: str) -> Any:
        if self.tracker:
            return self.tracker.find(image.pixels, name)
        return self.model.find_in(image, name, **self.options.finding)

    def _find_in_stack(self, image: LazyImage, unfinished: Path | None, detail: str) -> Any:
        from hsb_core.stacks.workspace import Workspace  # Ordinary images need none of `stacks`.

        workspace = Workspace(unfinished, is_shared=True)
        return self.model.find_in_stack(
            image, **self.options.finding, workspace=workspace, detail=detail
        )

    def _is_complete(self, record: Record, stem: str) -> bool:
        files = record.files(self.folder, stem)
        return all(
            record.versions.get(each.name) == each.version
            and all(files[n].exists() for n in (each.name, each.name + PLACED) if n in files)
            for each in self.outputs
        )

    def _unfinished(self, stem: str, origin: list[Any]) -> Path:
        """The folder for an image's parts. It is emptied, unless the same work is resumed."""
        folder, text = unfinished_path(self.folder, stem), json.dumps(origin)
        note = folder / "origin.json"
        if self.resume and note.is_file() and note.read_text("utf-8") == text:
            logging.getLogger("hsb").info("Resuming %s", origin[2])
        else:
            with writing(folder):
                note.unlink(missing_ok=True)
                remove(folder)
            write_text(note, text)
        return folder


def _tracker(model: Model, options: Options) -> Any:
    name, interval = pipeline_of(model.recipe).tracker, options.finding.get("video")
    return resolve_name(name)(model, interval) if name and interval is not None else None


def _suits_processes(model: Model, outputs: Sequence[Output]) -> bool:
    """Others have only installed plugins, and a copy of a network in each would fill the memory."""
    parts = [*model.recipe.parts().values(), *(output.part for output in outputs)]
    return not (registry.has_local_plugins() or any(part.has("needs") for part in parts))


def predict_batch(
    model: Model,
    options: Options,
    paths: Sequence[Path],
    out: Path,
    outputs: Sequence[Output],
    resume: bool,
    ids: CocoIds,
) -> BatchResult:
    files = gather_images(paths, ResultsFolder(out).own_folders(outputs))
    job = _Job(
        model, model.digest(), options, out.absolute(), outputs, resume, _tracker(model, options)
    )
    result = BatchResult()
    with locked(out), ExitStack() as stack:
        folder = ResultsFolder(out)  # Another run may have changed it while this one waited.
        stems = dict(zip(files, output_stems(files, lambda stem: Record.read(out, stem).input)))
        folder.claim(stems, outputs)
        stack.callback(folder.remove_drafts)
        tasks = [(file.absolute(), stem) for file, stem in stems.items()]
        if job.tracker:
            outcomes = track(map(job, tasks), "Predicting", len(tasks))
        else:
            spread = map_batch if _suits_processes(model, outputs) else map_images
            outcomes = spread(job, tasks, "Predicting")
        stack.callback(outcomes.close)  # type: ignore[attr-defined]
        long: list[tuple[Path, str]] = []
        whole = replace(job, takes_long=True)
        later = (((file, stem), whole((file.absolute(), stem))) for file, stem in long)
        for (file, stem), outcome in chain(zip(stems.items(), outcomes), later):
            if isinstance(outcome, _Long):
                long.append((file, stem))
            elif outcome is None:
                result.kept.append(file)
            elif isinstance(outcome, str):
                result.failed[file] = outcome
                logging.getLogger("hsb").error("%s", outcome)
            else:
                outcome.publish(out, stem)
                if long:
                    remove(unfinished_path(out, stem))
                result.written.append(file)
                if outcome.caution:
                    logging.getLogger("hsb").warning("%s %s", file, outcome.caution)
        folder.write_tables(outputs, job.digest, model.classes, ids)
    return result
