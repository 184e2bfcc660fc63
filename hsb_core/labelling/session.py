"""A model that follows the brush."""

from collections import OrderedDict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import replace
from functools import cached_property, partial
from numbers import Integral
from pathlib import Path
from typing import Any

import numpy as np

from hsb_core.arrays import Array
from hsb_core.data import IGNORE, Sample
from hsb_core.data.images import ImageSource, name_of
from hsb_core.data.sample import MAX_CLASSES
from hsb_core.errors import DataError, HsbError, RecipeError
from hsb_core.execution.workers import workers
from hsb_core.labelling.ranking import usefulness
from hsb_core.outputs.findings import Display
from hsb_core.recipes.loading import RecipeSource, load_recipe
from hsb_core.recipes.regions import RegionRecipe
from hsb_core.regions.model import RegionModel
from hsb_core.regions.prediction import Bands, Prediction, enlarged
from hsb_core.regions.strokes.features import Summary
from hsb_core.regions.strokes.images import Unlabelled, WorkingImage, taught, untaught_model
from hsb_core.regions.strokes.lessons import Lesson

MEMORY_BUDGET = 1600 * 2**20


class Session:
    """Images, their labels so far, and a model that is refitted whenever those change.

    Each image's features are kept, so only the classifiers learn again. The result depends on the
    labels alone, and not on the order in which they were painted. Use it from one thread at a time.

    >>> session = Session(["a.png", "b.png"], classes=["background", "cell"])  # doctest: +SKIP
    >>> session.paint(0, strokes)  # doctest: +SKIP
    >>> session.predict(1).labels  # doctest: +SKIP
    """

    def __init__(
        self,
        images: Iterable[ImageSource],
        classes: Sequence[str],
        *,
        recipe: RecipeSource = "default",
        overrides: Mapping[str, Any] | None = None,
    ) -> None:
        loaded = recipe_for_strokes(recipe, overrides)
        assert loaded.strokes
        if isinstance(images, str | Path):
            raise HsbError(f"{images}: give a list of images, as paths or arrays")
        self._recipe, self._settings = loaded, loaded.strokes
        self._images: list[ImageSource] = []
        self._labels: dict[int, Array] = {}
        self._lessons: dict[int, dict[int, Lesson]] = {}
        self._summaries: dict[int, Summary] = {}
        self._working: OrderedDict[int, tuple[WorkingImage, Display]] = OrderedDict()
        self._model: RegionModel | None = None
        self.classes = classes
        for image in images:
            self.add(image)
        if not self._images:
            raise DataError("a session needs at least one image")

    def __len__(self) -> int:
        return len(self._images)

    @property
    def classes(self) -> list[str]:
        """They may be renamed or added to. Of two, the first is the background."""
        return [*self._classes]

    @classes.setter
    def classes(self, names: Sequence[str]) -> None:
        is_text = not isinstance(names, str) and all(isinstance(name, str) for name in names)
        if not (is_text and 2 <= len({*names}) == len(names) <= MAX_CLASSES):
            raise DataError(f"give a list of 2 to {MAX_CLASSES} different names for the classes")
        for index, labels in self._labels.items():
            _check_values(labels, len(names), self._name(index))
        self._classes: list[str] = [*names]
        self._lessons, self._model = {}, None

    def add(self, image: ImageSource) -> int:
        """Add an image, and return its position."""
        self._images.append(image.copy() if isinstance(image, np.ndarray) else image)
        return len(self) - 1

    def paint(self, index: int, labels: Array) -> None:
        """Replace all of an image's labels: height x width class positions, 255 if unlabelled."""
        index, labels = self._position(index), np.asarray(labels)
        with workers():
            shape = self._opened(index)[0].decoded.pixels.shape[:2]
        if labels.shape != shape or labels.dtype.kind not in "biu":
            raise DataError(
                f"{self._name(index)}: its labels must be whole numbers in the shape {shape}, not "
                f"{labels.dtype} {labels.shape}"
            )
        _check_values(labels, len(self._classes), self._name(index))
        self.clear(index)
        if labels.min() != IGNORE:
            self._labels[index] = labels.astype(np.uint8)

    def clear(self, index: int) -> None:
        """Remove all of an image's labels."""
        self._labels.pop(index := self._position(index), None)
        self._lessons.pop(index, None)
        self._model = None

    def predict(self, image: int | ImageSource) -> Prediction:
        """For the image at a position, whose painted pixels keep their labels; or for a new one."""
        if not isinstance(image, Integral):
            return self.model.predict(image)  # type: ignore[arg-type]
        index = self._position(image)
        with workers():
            model, (working, display) = self.model, self._opened(index)
            assert model.strokes
            found = working.classify(model.strokes, self._lessons.get(index))
        bands = enlarged(found, working.decoded.pixels.shape[:2])
        if index in self._labels:
            bands = partial(_overruled, bands, self._labels[index])
        prediction = model.prediction(working.decoded, working.name, working.adapted, bands)
        prediction.display = replace(display, palette=model.palette)
        return prediction

    def segments(self, index: int) -> Array:
        """Levels x rows x columns of segment numbers, finest first. A photo's may be shrunk."""
        with workers():
            return self._opened(self._position(index))[0].segments()

    def suggest(self, among: Iterable[int] | None = None) -> list[int]:
        """The positions of the unlabelled images, with the one that would help most first."""
        every = range(len(self)) if among is None else map(self._position, among)
        candidates = [index for index in every if index not in self._labels]
        with workers():
            fit = self.model.strokes
            assert fit
            known = [each.summary for own in self._lessons.values() for each in own.values()]
            scores = usefulness(self._settings, fit, known, [*map(self.prepare, candidates)])
        return [candidates[at] for at in np.argsort(-scores, kind="stable")]

    def prepare(self, index: int) -> Summary:
        """Work out now what `suggest` needs of an image. This alone may run on a second thread."""
        if (index := self._position(index)) not in self._summaries:
            with workers():
                kept = self._working.get(index)
                working = kept[0] if kept else self._read(index)
                self._summaries[index] = working.features(len(working.tiles) // 2).summary
        return self._summaries[index]

    @property
    def model(self) -> RegionModel:
        """The model of the labels so far. It can be saved, and used like any other."""
        if self._model is None:
            with workers():
                self._model = taught(self._untaught, self.classes, self._all_lessons())
        return self._model

    @cached_property
    def _untaught(self) -> RegionModel:
        samples = [
            Sample(self._name(at), Path(image) if isinstance(image, str) else image, Unlabelled())
            for at, image in enumerate(self._images)
        ]
        return untaught_model(self._recipe, self.classes, samples)

    def _all_lessons(self) -> list[Lesson]:
        for index in sorted(self._labels.keys() - self._lessons.keys()):
            working = self._opened(index)[0]
            self._lessons[index] = working.lessons(self._labels[index], len(self._classes))
        return [each for at in sorted(self._lessons) for each in self._lessons[at].values()]

    def _opened(self, index: int) -> tuple[WorkingImage, Display]:
        """Those that were used longest ago make way, once memory runs short."""
        if index not in self._working:
            working = self._read(index)
            self._working[index] = (
                working,
                self._untaught.display(working.name).showing(working.decoded.pixels),
            )
        self._working.move_to_end(index)
        while sum(each.nbytes for each, _ in [*self._working.values()][:-1]) > MEMORY_BUDGET:
            self._working.popitem(last=False)
        return self._working[index]

    def _read(self, index: int) -> WorkingImage:
        normalisation, name = self._untaught.normalisation, self._name(index)
        decoded = normalisation.decode(self._images[index])
        normalisation.check(decoded.pixels, name)
        return WorkingImage(self._untaught, decoded, name)

    def _position(self, index: Any) -> int:
        if not (isinstance(index, Integral) and -len(self) <= int(index) < len(self)):
            raise HsbError(f"there is no image {index!r:.40}; the last is {len(self) - 1}")
        return int(index) % len(self)

    def _name(self, index: int) -> str:
        image = self._images[index]
        return f"image {index}" if isinstance(image, np.ndarray) else name_of(image)


def recipe_for_strokes(
    source: RecipeSource, overrides: Mapping[str, Any] | None = None
) -> RegionRecipe:
    recipe = load_recipe(source, overrides)
    if not (isinstance(recipe, RegionRecipe) and recipe.strokes):
        raise RecipeError("labelling needs a recipe with the key `strokes`, such as `default`")
    return recipe


def _check_values(labels: Array, classes: int, name: str) -> None:
    if (is_wrong := (labels < 0) | ((labels >= classes) & (labels != IGNORE))).any():
        raise DataError(
            f"{name}: has the label {labels[is_wrong][0]}, but the classes are 0 to {classes - 1}, "
            f"and {IGNORE} is unlabelled"
        )


def _overruled(bands: Bands, labels: Array) -> Iterator[Array]:
    top = 0
    for band in bands():
        own = labels[top : (top := top + band.shape[1])]
        is_painted = own != IGNORE
        for label, plane in enumerate(band):
            plane[is_painted] = own[is_painted] == label
        yield band
