"""Annotations that are pictures."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from hsb_core.arrays import Array
from hsb_core.data.legend import Legend, Seen, infer_legend
from hsb_core.data.mask_files import Value, read_mask, split_values
from hsb_core.data.sample import IGNORE
from hsb_core.execution.workers import map_threads


@dataclass(frozen=True, eq=False)
class Mask:
    name: str
    source: Path | Array
    legend: Legend

    def __str__(self) -> str:
        return self.name

    def labels(self, shape: tuple[int, int]) -> Array:
        source = self.source
        raw = read_mask(source) if isinstance(source, Path) else split_values(source, self.name)
        return self.legend.apply(raw, self.name)

    def boxes(self, shape: tuple[int, int]) -> None:
        return None


def seen_in(paths: Sequence[Path]) -> Iterator[Seen]:
    """Reads them only as far as it is asked."""
    yield from map_threads(lambda path: Seen.of(read_mask(path)), paths, "Reading masks")


def numbered_legend(classes: Sequence[str]) -> Legend:
    """A class's value is its position, and 255 is unlabelled."""
    return Legend(list(classes), {at: at for at in (IGNORE, *range(len(classes)))})


def listed_legend(classes: Sequence[str], masks: Iterable[Seen]) -> Legend:
    """`numbered_legend`; but where two classes' masks hold only 0 and 255, 255 is the second."""
    values: set[Value] = set()
    for mask in masks if len(classes) == 2 else []:
        values.update(mask.readings.get("number", []))
        if 1 in values:
            break
    if values == {0, 255}:
        return Legend(list(classes), {0: 0, 255: 1})
    return numbered_legend(classes)


def arrays_as_masks(
    arrays: Sequence[Array], classes: Sequence[str] | None
) -> tuple[list[str], list[Mask]]:
    named = {f"mask {at}": np.asarray(array) for at, array in enumerate(arrays)}
    # An array's integer type says nothing about instances.
    seen = [
        Seen.of(split_values(array, name))._replace(deep=False) for name, array in named.items()
    ]
    legend = listed_legend(classes, seen) if classes else infer_legend(seen, "arrays")
    return legend.classes, [Mask(name, array, legend) for name, array in named.items()]
