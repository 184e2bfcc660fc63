"""What an output is given and must offer, and the engine's guarded way of calling one."""

import json
import re
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, BinaryIO, NamedTuple, Protocol, Self

import numpy as np

from hsb_core.arrays import Array
from hsb_core.data.lazy.image import LazyImage
from hsb_core.errors import HsbError, PluginError, located
from hsb_core.outputs.findings import Row
from hsb_core.outputs.identities import ImageId
from hsb_core.outputs.tables import write_csv
from hsb_core.plugins.parts import Part, explain_invalid

EDITED, EARLIER = "edited", "earlier"
"""The folders for replaced results that are still worth keeping."""
DETAILS = ("labels", "objects", "probabilities")
"""What a stack's results must be good for. Each takes more room than the one before."""
_RASTERS: dict[str | None, str] = dict(zip(("labels", "instances", "probabilities"), DETAILS))
is_plain_name = re.compile(r"\w[\w.-]*").fullmatch


@dataclass(frozen=True)
class Result:
    """One image, and what the model found in it."""

    prediction: Any
    """As `model.predict` returns it: a mask, or boxes."""
    image: Any
    """Height x width x channels, read-only, in the file's own numeric type.

    An output that has `from_stacks` may instead get a `LazyImage`, with a stack's prediction.
    """

    @property
    def is_stack(self) -> bool:
        """Whether it is of a stack, a time series or an image too large for memory."""
        return isinstance(self.image, LazyImage)

    def sections(self) -> Iterator[Section]:
        """Each object's pixels, plane by plane, for any kind of image."""
        if self.is_stack:
            return self.prediction.sections()
        return (
            Section(it.number, it.label, 0, 0, it.box[:2], 1, it.pixels, it.confidence)
            for it in self.prediction.objects
        )


class Section(NamedTuple):
    """What one object of a stack or a large image has in one plane."""

    number: int
    label: int
    frame: int
    plane: int
    corner: tuple[int, int]
    """The x and y at which `pixels` begin."""
    step: int
    """The side of each of `pixels`. It is 1 but for an object that spans over 36 megapixels."""
    pixels: Array
    confidence: float


@dataclass(frozen=True)
class Entry:
    """One image's part of a table."""

    file: Path
    stem: str
    shape: tuple[int, int]
    image_id: ImageId
    rows: list[Row]


@dataclass(frozen=True)
class Batch:
    """All that a table covers. A loop over it reads one image's `Entry` at a time."""

    classes: list[str]
    category_ids: dict[int, int]
    """COCO's id for each position in `classes`. A background may have none."""
    entries: Callable[[], Iterator[Entry]]

    def __iter__(self) -> Iterator[Entry]:
        return self.entries()


class FileOutput(Protocol):
    """A file for each image: DIR/NAME/STEM, and then the `suffix`.

    Any output may also have `takes`, which holds "masks" (the default), "boxes" or both, and
    `includes`, the names of outputs that come with it.

    A stack is given to it plane by plane, unless it has `from_stacks`. That says what it reads of
    a whole stack's prediction: "labels", "objects" or "probabilities". Or it may have `raster`,
    which names a map, such as "instances", that is to be saved in the stack's own format.
    """

    suffix: str

    def write(self, result: Result, file: BinaryIO) -> None: ...


class TableOutput(Protocol):
    """Rows for each image, gathered in DIR/NAME.csv after the columns `image` and `stem`.

    It may also have `columns`, which even an empty table shows; `table`, another name for the
    file; and `gather(batch, file)`, which writes the table in another format.
    """

    def rows(self, result: Result) -> Iterable[Row]: ...


@dataclass(frozen=True)
class Output:
    """A component, and where its results go."""

    part: Part
    suffix: str | None
    table: str | None

    @classmethod
    def named(cls, spec: Any) -> Self:
        try:
            part = Part.parse("output", spec)
        except ValueError as problem:
            path, message = explain_invalid(problem)
            raise PluginError(": ".join((*path, message))) from None
        suffix = getattr(part.instance, "suffix", None) if part.has("write") else None
        table = getattr(part.instance, "table", f"{part.name}.csv") if part.has("rows") else None
        if not is_plain_name(part.name) or part.name in (EDITED, EARLIER):
            raise part.fault("has a name that cannot be its folder's; rename it")
        if part.has("write") and not (str(suffix).startswith(".") and is_plain_name(f"a{suffix}")):
            raise part.fault('needs a suffix for its files, such as `suffix = ".txt"`')
        if part.has("rows") and not (isinstance(table, str) and is_plain_name(table)):
            raise part.fault(f"has the table {table!r}; give a file's name, with no folder")
        output = cls(part, suffix, table)
        if output.raster not in (None, *_RASTERS) or output.from_stacks not in (None, *DETAILS):
            raise part.fault(
                f"may have one of {[*_RASTERS]} as its raster, and of {[*DETAILS]} as from_stacks"
            )
        return output

    @property
    def name(self) -> str:
        return self.part.name

    @property
    def version(self) -> str:
        """Equal for outputs of one name that write the same."""
        return f"{getattr(self.part.instance, 'revision', 1)} {self.part.parameters}"

    def listed(self, attribute: str, default: Sequence[str] = ()) -> Sequence[str]:
        given = getattr(self.part.instance, attribute, default)
        return [given] if isinstance(given, str) else given

    @property
    def takes(self) -> Sequence[str]:
        return self.listed("takes", ["masks"])

    @property
    def raster(self) -> str | None:
        return getattr(self.part.instance, "raster", None)

    @property
    def from_stacks(self) -> str | None:
        """None if it must be given each plane as an image of its own."""
        return _RASTERS.get(self.raster) or getattr(self.part.instance, "from_stacks", None)

    def write(self, result: Result, file: BinaryIO) -> None:
        self.part.write("write", result, file)

    def rows(self, result: Result) -> list[Row]:
        """As plain data, which is how a record keeps them."""
        given = self.part.call("rows", result)
        try:  # The body of a generator runs only now.
            rows = json.loads(json.dumps([*given], default=_plain))
        except HsbError, MemoryError:
            raise
        except Exception as problem:
            raise self.part.fault(f"failed in rows: {located(problem)}") from problem
        if not all(isinstance(row, dict) for row in rows):
            raise self.part.fault("must return from rows a dict for each row")
        return rows

    def gather(self, batch: Batch, file: BinaryIO) -> None:
        if self.part.has("gather"):
            return self.part.write("gather", batch, file)
        columns = dict.fromkeys(["image", "stem", *self.listed("columns")])
        for entry in batch:
            columns |= {key: None for row in entry.rows for key in row}
        named = ((entry, {"image": str(entry.file), "stem": entry.stem}) for entry in batch)
        write_csv(file, [*columns], (row | names for entry, names in named for row in entry.rows))


def _plain(value: Any) -> Any:
    if isinstance(value, np.generic | np.ndarray):
        return value.tolist()
    raise TypeError(f"a row holds numbers, text, lists and dicts, not {type(value).__name__}")


def chosen_outputs(specs: Iterable[Any], finds: str) -> list[Output]:
    """These outputs and those that they include, for a model that `finds` masks or boxes."""
    chosen: dict[str, Output] = {}
    pending = [*specs]
    while pending:
        output = Output.named(pending.pop(0))
        if finds not in output.takes:
            raise HsbError(f"this model has no output '{output.name}', since it finds {finds}")
        if output.name in chosen:
            continue
        if output.table and output.table in (other.table for other in chosen.values()):
            raise output.part.fault(f"writes {output.table}, as another of the outputs does")
        chosen[output.name] = output
        pending += output.listed("includes")
    return [*chosen.values()]
