"""Keeps a `Session` in step with a folder's saved labels, and ranks its images in idle moments."""

import time
from collections.abc import Iterator
from contextlib import suppress
from threading import Event, Lock, Thread
from typing import NamedTuple

import numpy as np

from hsb_core.arrays import Array, evenly
from hsb_core.data import IGNORE
from hsb_core.data.dataset import first_object
from hsb_core.data.lazy.opening import is_streamed
from hsb_core.data.lazy.samples import StackSample
from hsb_core.data.page.sheets import Paintable
from hsb_core.errors import HsbError
from hsb_core.execution.workers import workers
from hsb_core.labelling.folder import Folder, Sheet
from hsb_core.labelling.session import Session
from hsb_core.recipes.regions import RegionRecipe
from hsb_core.regions.prediction import Prediction
from hsb_core.regions.strokes.objects import marked_objects

_RESUMED_SHEETS = 16
_SURVEYED_SHEETS = 8
_RANKED_SHEETS = 120
_SUGGESTIONS = 3
_IDLE_SECONDS = 0.7


class Counted(NamedTuple):
    marks: Array
    """Height x width: the marked object that each pixel belongs to, or 0."""
    counts: list[int]
    """The objects of each class, marked or not."""


class Assistant:
    def __init__(self, folder: Folder, recipe: RegionRecipe) -> None:
        self.folder, self.recipe = folder, recipe
        self.suggested: list[Sheet] = []
        self.unreadable: set[Paintable] = set()
        self._session: Session | None = None
        self._positions: dict[Sheet, int] = {}
        self._taught: dict[Sheet, int | None] = {}
        """Each sheet that the session learns from, with the revision that it has seen."""
        self._latest: tuple[Sheet, Prediction] | None = None
        self._lock, self._closed, self._last_asked = Lock(), Event(), 0.0

    def close(self) -> None:
        self._closed.set()

    def predict(self, sheet: Sheet) -> Prediction | None:
        """None until two classes have been painted. The sheet's features are ready either way."""
        with self._lock:
            session = self._in_step(sheet)
            prediction = session.predict(self._position(sheet))
            self._latest, self._last_asked = (sheet, prediction), time.monotonic()
            return prediction if np.count_nonzero(session.model.prior) > 1 else None

    def segments(self, sheet: Sheet) -> Array:
        with self._lock:
            return self._in_step(sheet).segments(self._position(sheet))

    def count(self, sheet: Sheet) -> Counted:
        """The objects in the sheet's latest prediction, which its marks divide."""
        latest, painting = self._latest, self.folder.painting(sheet)
        prediction = latest[1] if latest and latest[0] == sheet else self.predict(sheet)
        classes = [*self.folder.classes()]
        labels = painting.labels
        if prediction:
            labels = np.where(labels == IGNORE, prediction.labels, labels)
        spread, counts = np.zeros(labels.shape, np.uint16), [0] * len(classes)
        for label in range(first_object(classes), len(classes)):
            if (mask := labels == label).any():
                marks = painting.objects * (painting.labels == label)
                objects, is_marked = marked_objects(mask.view(np.uint8), marks)
                numbers = np.zeros(len(is_marked), np.uint16)
                numbers[is_marked] = np.unique(marks[marks > 0])
                spread += numbers[objects]
                counts[label] = len(is_marked) - 1
        return Counted(spread, counts)

    def _in_step(self, shown: Sheet) -> Session:
        self._last_asked = time.monotonic()
        session, painted = self._session or self._start(shown), self.folder.painted
        if session.classes != (classes := [*self.folder.classes()]):
            session.classes = classes
        fresh = [sheet for sheet, revision in painted.items() if revision]
        is_labelled = shown in painted or shown.image.original
        for sheet in dict.fromkeys([*self._taught, *fresh, *[shown] * bool(is_labelled)]):
            if self._taught.get(sheet, -1) != painted.get(sheet):
                try:
                    labels = self.folder.painting(sheet).labels
                    session.paint(self._position(sheet), labels)
                except HsbError:  # One bad image must not stop the others; it tells when shown.
                    if sheet == shown:
                        raise
                self._taught[sheet] = painted.get(sheet)
        return session

    def _start(self, first: Sheet) -> Session:
        """The first image that is shown decides which others are of its kind."""

        def kind(sheet: Sheet) -> tuple[object, ...]:
            return (
                sheet.image.layout.dtype,
                max(sheet.image.layout.channels, 3),
                sheet.image.layout.channels == 2,
            )

        spread = [sheet for sheet in self._spread(_SURVEYED_SHEETS) if kind(sheet) == kind(first)]
        sheets = [*dict.fromkeys([first, *spread])]
        recipe = self.recipe
        if recipe.scale == "auto" and first.corner and is_streamed(first.image.open()):
            # As in training, a plane or a tile is never a photo.
            recipe = recipe.model_copy(update={"scale": "native"})
        session = Session(map(Sheet.lazy, sheets), [*self.folder.classes()], recipe=recipe)
        try:
            session.prepare(0)
        except HsbError:  # A stack may be damaged in one plane only.
            sheets, session = [first], Session([first.lazy()], session.classes, recipe=recipe)
            session.prepare(0)
        self._session, self._positions = session, {sheet: at for at, sheet in enumerate(sheets)}
        self._taught = dict.fromkeys(self._resumed(), -1)
        Thread(target=self._keep_ranking, args=[session], daemon=True).start()
        return session

    def _position(self, sheet: Sheet) -> int:
        assert self._session
        if sheet not in self._positions:
            self._positions[sheet] = self._session.add(sheet.lazy())
        return self._positions[sheet]

    def _resumed(self) -> list[Sheet]:
        """Some of the sheets that were labelled before: the page's own first."""
        own, original = [*self.folder.painted], self.folder.original
        sheets = [own[at] for at in evenly(len(own), _RESUMED_SHEETS)]
        learned = {*original.splits.get("train", [])} if original else ()
        images = [image for image in self.folder.images.values() if image.original in learned]
        for image in (images[at] for at in evenly(len(images), max(8 - len(sheets), 0))):
            with suppress(HsbError):
                region = image.original.shown if isinstance(image.original, StackSample) else None
                place = (
                    (*region[:2], region.rows.start, region.columns.start) if region else [0] * 4
                )
                sheets.append(Sheet(image, image.layout.corner(*place)))  # type: ignore[arg-type]
        return sheets

    def _spread(self, count: int, images: list[Paintable] | None = None) -> Iterator[Sheet]:
        """About this many sheets, from all over the folder."""
        images = [*self.folder.images.values()] if images is None else images
        random = np.random.default_rng(0)
        for image in (images[at] for at in evenly(len(images), count)):
            try:
                layout = image.layout
            except HsbError:
                self.unreadable = self.unreadable | {image}
                continue
            sizes = layout.frames, layout.planes, layout.height, layout.width
            places = random.integers(sizes, size=(min(-(-count // len(images)), 24), 4)).tolist()
            yield from dict.fromkeys(Sheet(image, layout.corner(*place)) for place in places)

    def _keep_ranking(self, session: Session) -> None:
        """It works on one core, and only while nobody waits for a prediction."""
        bare = [image for image in self.folder.images.values() if not image.original]
        waiting, ready, ranked = self._spread(_RANKED_SHEETS, bare), list[Sheet](), None
        pause = 0.0
        while not self._closed.wait(pause):
            pause = 0.2
            if time.monotonic() - self._last_asked < _IDLE_SECONDS:
                continue
            with workers(1), suppress(HsbError):
                if sheet := next(waiting, None):
                    with self._lock:
                        position, pause = self._position(sheet), 0.0
                    session.prepare(position)
                    ready.append(sheet)
                state = self.folder.revision, len(ready) // 10 if sheet else -1
                if state != ranked and ready:
                    ranked = state
                    self._rank(session, ready)

    def _rank(self, session: Session, ready: list[Sheet]) -> None:
        with self._lock:
            bare = {
                self._positions[each]: each for each in ready if each not in self.folder.painted
            }
            self.suggested = [bare[at] for at in session.suggest(bare)[:_SUGGESTIONS]]
