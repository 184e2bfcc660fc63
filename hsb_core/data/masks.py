"""Annotations that are pictures."""

from collections.abc import Iterable, Sequence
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


def legend_of_files(paths: Sequence[Path], where: str, ignore: Iterable[Value] = ()) -> Legend:
    seen = map_threads(lambda path: Seen.of(read_mask(path)), paths, "Reading masks")
    return infer_legend(seen, where, ignore)


def numbered_legend(classes: Sequence[str]) -> Legend:
    """A class's value is its position, and 255 is unlabelled."""
    return Legend(list(classes), {at: at for at in (IGNORE, *range(len(classes)))})


def arrays_as_masks(
    arrays: Sequence[Array], classes: Sequence[str] | None
) -> tuple[list[str], list[Mask]]:
    named = {f"mask {at}": np.asarray(array) for at, array in enumerate(arrays)}
    # An array's integer type says nothing about instances.
    seen = [
        Seen.of(split_values(array, name))._replace(deep=False) for name, array in named.items()
    ]
    legend = numbered_legend(classes) if classes else infer_legend(seen, "arrays")
    if (
        classes
        and len(classes) == 2
        and {n for s in seen for n in s.readings.get("number", [])} == {0, 255}
    ):
        legend = Legend(list(classes), {0: 0, 255: 1})
    return legend.classes, [Mask(name, array, legend) for name, array in named.items()]
