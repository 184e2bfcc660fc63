"""Lays the page's labels over whatever annotations a folder already had, as one data set."""

from collections.abc import Iterable
from dataclasses import dataclass, fields, replace
from pathlib import Path

import numpy as np

from hsb_core.arrays import Array
from hsb_core.data.assembly import stated_colour
from hsb_core.data.dataset import Dataset
from hsb_core.data.images import files_in, stem_of
from hsb_core.data.lazy.image import LazyImage, Region
from hsb_core.data.lazy.labels import LazyLabels
from hsb_core.data.lazy.samples import StackSample, as_stack
from hsb_core.data.locating import read_lists, splits_by_folder
from hsb_core.data.page.files import MAX_OBJECTS, Corner, PageFiles
from hsb_core.data.page.sheets import Paintable
from hsb_core.data.recognition import NotADataset, read_dataset
from hsb_core.data.sample import Sample
from hsb_core.data.settings import stated_geometry
from hsb_core.data.source import normal_path
from hsb_core.errors import DataError
from hsb_core.execution.files import RECORDS


def original_dataset(root: Path, boxes: bool = False, axes: str | None = None) -> Dataset | None:
    """The folder's own annotations, if it has any."""
    try:
        return read_dataset(root, boxes, axes).completed()
    except NotADataset:
        return None


def numbered_for_page(dataset: Dataset, files: PageFiles) -> Dataset:
    """The page's classes keep their values, even if the data set has gained others since."""
    return dataset.numbered_as([*dict.fromkeys([*files.classes(), *dataset.classes])])


def by_name(root: Path, samples: Iterable[Sample]) -> dict[str, Sample]:
    """Those whose images lie in the folder, by their paths from it."""
    here = normal_path(root.absolute())
    paths = {normal_path(Path(str(sample)).absolute()): sample for sample in samples}
    return {p.relative_to(here).as_posix(): s for p, s in paths.items() if p.is_relative_to(here)}


def images_in(root: Path, original: Dataset | None) -> list[Path]:
    """Without a data set's masks, and without the results that hsb has written there."""
    found = files_in(root)
    if original:
        bare = (some for why, some in original.left_out.items() if why.startswith("images"))
        named = [*map(str, original.samples), *(path for some in bare for path in some)]
        wanted = {normal_path(Path(path).absolute()) for path in named}
        return [path for path in found if normal_path(path.absolute()) in wanted]
    folders = {parent for path in found for parent in path.relative_to(root).parents[:-1]}
    results = {root / folder for folder in folders if (root / folder / RECORDS).is_dir()}
    return [path for path in found if results.isdisjoint(path.parents)]


def read_with_page_labels(root: Path, boxes: bool, axes: str | None) -> Dataset:
    files = PageFiles(root)
    original, saved = original_dataset(root, boxes, axes), files.saved()
    original = original and numbered_for_page(original, files)
    classes = original.classes if original else files.classes()
    known = by_name(root, original.samples if original else [])
    own_axes, pixel_size = stated_geometry(root)
    changed, added, strays = {}, [], []
    for name, corners in saved.items():
        image = Paintable(files, name, known.get(name), axes or own_axes)
        if not image.path.exists():
            strays.append(str(files.path(name, corners[0])))
        elif image.original:
            changed[image.original] = _sample(image, corners, len(classes))
        else:
            added.append(replace(_sample(image, corners, len(classes)), pixel_size=pixel_size))
    if not (original or added):
        raise DataError(f"{root}: nothing is labelled yet; paint some strokes with `hsb label`")
    dataset = (
        original.with_samples(changed) if original else Dataset(str(root), "native", classes, added)
    )
    painted = {str(sample) for sample in added}
    left_out = {why: [*{*some} - painted] for why, some in dataset.left_out.items()}
    colours = {name: stated_colour(code) for name, code in files.colours().items()}
    return replace(
        dataset,
        samples=[*dict.fromkeys([*dataset.samples, *added])],
        splits=_with_new(dataset.splits, root, images_in(root, original), added),
        insists=False,
        colours=dataset.colours | {n: c for n, c in colours.items() if c and n in classes},
        left_out={
            why: sorted(some)
            for why, some in (left_out | {"masks that have no image": strays}).items()
            if some
        },
    )


def _with_new(
    splits: dict[str, list[Sample]], root: Path, images: list[Path], added: list[Sample]
) -> dict[str, list[Sample]]:
    """Newly labelled images are for training, unless a list or a folder keeps them for testing."""
    own = {str(sample) for sample in added}
    others = [
        Path(p.relative_to(root).as_posix().removeprefix("images/"))
        for p in images
        if str(p) not in own
    ]
    listed = (read_lists(root, added, others) if added else {}) or splits_by_folder(added)
    tests = {name: some for name, some in listed.items() if name.startswith("test")}
    tested = {sample for some in tests.values() for sample in some}
    new = tests | {"train": [sample for sample in added if sample not in tested]}
    return splits | {name: [*splits.get(name, []), *some] for name, some in new.items()}


def _sample(image: Paintable, corners: list[Corner | None], classes: int) -> Sample:
    painted, original = _Painted(image, frozenset(corners), classes), image.original
    name = Path(image.name).with_name(stem_of(image.path)).as_posix().removeprefix("images/")
    base = original or Sample(name, image.path, painted)
    given = {each.name: getattr(base, each.name) for each in fields(Sample)}
    given |= {"annotation": painted, "renumber": None, "labelled_as_stored": False}
    if isinstance(original, StackSample):
        stack: LazyImage | None = original.stack
    elif original:
        stack = None
    else:  # Only a plain image was painted whole, but even that may be in a format for stacks.
        is_stack = corners != [None] and image.layout.frames * image.layout.planes > 1
        stack = image.open() if is_stack else as_stack(image.path, None, image.axes)
    if not stack:
        return Sample(**given)
    given["image"] = stack
    return StackSample(**given, lazy=_PaintedStack(stack, painted))


@dataclass(frozen=True, eq=False)
class _Painted:
    """An annotation that is pieced together from an image's sheets."""

    image: Paintable
    corners: frozenset[Corner | None]
    classes: int

    def __str__(self) -> str:
        return str(self.image.files.path(self.image.name, None))

    def labels(self, shape: tuple[int, int]) -> Array:
        return self.within(Region())[0]

    def objects(self, shape: tuple[int, int]) -> Array | None:
        return self.within(Region())[1]

    def boxes(self, shape: tuple[int, int]) -> None:
        return None

    def within(self, region: Region) -> tuple[Array, Array | None]:
        """Labels, and object numbers if there are any."""
        layout = self.image.layout
        labels, objects = self.image.original_painting(region)
        objects = objects.astype(np.int32)
        rows, columns = (
            np.arange(layout.height)[region.rows],
            np.arange(layout.width)[region.columns],
        )
        for count, corner in enumerate(sorted(self.corners), 1):  # type: ignore[type-var]
            frame, plane, down, across = layout.region(corner)
            y = np.flatnonzero((rows >= down.start) & (rows < down.stop))
            x = np.flatnonzero((columns >= across.start) & (columns < across.stop))
            if (frame, plane) == region[:2] and len(y) and len(x):
                sheet = self.image.painting(corner, self.classes)
                inside = np.ix_(rows[y] - down.start, columns[x] - across.start)
                own = sheet.objects[inside]
                labels[np.ix_(y, x)] = sheet.labels[inside]
                # Each sheet numbers its objects from 1.
                objects[np.ix_(y, x)] = own + (own > 0) * (count % 2**15 * MAX_OBJECTS)
        return labels, objects if objects.any() else None


@dataclass(frozen=True, eq=False)
class _PaintedStack(LazyLabels):
    image: LazyImage
    painted: _Painted

    def labels(self, region: Region) -> Array:
        return self.painted.within(region)[0]

    def identities(self, region: Region) -> Array | None:
        return self.painted.within(region)[1]

    def candidates(self) -> list[Region]:
        layout, original = self.painted.image.layout, self.painted.image.original
        before = original.labelled if isinstance(original, StackSample) else []
        places = ((*each.region[:2], each.region.rows, each.region.columns) for each in before)
        corners = {layout.corner(t, z, y.start, x.start) for t, z, y, x in places}  # type: ignore[arg-type]
        return [*map(layout.region, sorted(corners | self.painted.corners))]  # type: ignore[type-var]
