"""Opens a data set, whatever its source."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

from hsb_core.data.dataset import BACKGROUND, Dataset, first_object
from hsb_core.data.images import PAGE_LABELS
from hsb_core.data.pixel_size import PixelSize
from hsb_core.errors import DataError

DatasetSource = str | Path | Dataset | tuple[Sequence[Any], ...]


def open_dataset(
    source: DatasetSource,
    classes: Sequence[str] | None = None,
    *,
    boxes: bool = False,
    axes: str | None = None,
    pixel_size: PixelSize | str | None = None,
) -> Dataset:
    """Open a folder, an annotation file, or lists in memory: `(images, masks[, class names])`.

    `classes` keeps those classes after a background. `boxes` prefers boxes where a folder has
    both them and masks, and lets the lists hold boxes (see `Dataset.from_arrays`). `axes`, such
    as "ZYX", and `pixel_size`, such as "0.65 um", overrule what the files say.
    """
    if isinstance(source, tuple):
        if len(source) not in (2, 3):
            raise DataError("expected (images, masks or boxes), and perhaps the class names")
        source = Dataset.from_arrays(*source, boxes=boxes, axes=axes)
    try:
        dataset = source if isinstance(source, Dataset) else _read(Path(source), boxes, axes)
    except OSError as problem:
        raise DataError(f"{problem.filename}: {problem.strerror}") from None
    if isinstance(classes, str):
        classes = [name.strip() for name in classes.split(",")]
    if classes:
        dataset = dataset.keeping(classes)
    elif boxes and not first_object(dataset.classes):  # Class 0 never has boxes.
        dataset = dataset.numbered_as([BACKGROUND, *dataset.classes])
    return dataset.with_pixel_size(PixelSize.parse(pixel_size)).completed()


def _read(path: Path, boxes: bool, axes: str | None) -> Dataset:
    from hsb_core.data.page.reading import read_with_page_labels  # Prediction needs no reader.
    from hsb_core.data.recognition import read_dataset

    root = path.parent if path.name == PAGE_LABELS else path
    if (root / PAGE_LABELS / "dataset.yaml").is_file():
        return read_with_page_labels(root, boxes, axes)
    return read_dataset(path, boxes, axes)
