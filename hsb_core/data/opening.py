"""Recognises a data set's format, and opens it."""

from collections.abc import Sequence
from pathlib import Path

from hsb_core.data.dataset import Dataset
from hsb_core.data.formats.paired import read_paired
from hsb_core.errors import DataError

DatasetSource = str | Path | Dataset | tuple[Sequence[object], Sequence[object]]


def open_dataset(source: DatasetSource, classes: Sequence[str] | None = None, seed: int = 0) -> Dataset:
    """Open a folder, an annotation file, or a pair of lists: images and masks.

    `classes` keeps those classes after a background. `seed` fixes the split if none is listed.
    """
    if isinstance(source, tuple):
        source = Dataset.from_arrays(*source)  # type: ignore[arg-type]
    dataset = source if isinstance(source, Dataset) else _read(Path(source))
    if isinstance(classes, str):
        classes = [name.strip() for name in classes.split(",")]
    return (dataset.keeping(classes) if classes else dataset).completed(seed)


def _read(path: Path) -> Dataset:
    if not path.exists():
        raise DataError(f"{path}: no such folder or file")
    if dataset := read_paired(path):
        return dataset
    raise DataError(f"{path}: not a data set; expected the folders images/ and masks/")
