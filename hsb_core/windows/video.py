"""Frames in order: rescan only near earlier detections and changes, and in full at intervals."""

import numpy as np
from scipy import ndimage

from hsb_core.arrays import Array
from hsb_core.windows.detections import NOTHING, BoxPrediction, Detections, suppress
from hsb_core.windows.finding import detect
from hsb_core.windows.model import WindowModel

_BLOCK = 8
_CHANGE = 0.04
_WORTH_FOLLOWING = 0.1


class Tracker:
    def __init__(self, model: WindowModel, interval: int) -> None:
        self.model, self.interval = model, interval
        self.scanned_share = 1.0
        """Of the last frame."""
        self._frames = 0
        self._reference = np.zeros(0)
        self._shifts = np.zeros(0)
        self._earlier = NOTHING

    def find(self, raw: Array, name: str) -> BoxPrediction:
        model = self.model
        with model.working_on(raw, name):
            frame = model.normalisation.apply(raw)
            due = self._frames % self.interval == 0 or frame.shape != self._reference.shape
            places = [] if due else self._places(frame)
            self.scanned_share = sum(frame[place].size for place in places) / frame.size
            if due or self.scanned_share > 0.7:
                pyramid = model.pyramid(raw)
                self._reference, self.scanned_share = frame, 1.0
                self._shifts = model.shifts(pyramid)
                found = detect(pyramid, model.detectors, self._shifts)
            else:
                parts = [self._rescan(raw, frame, place) for place in places]
                found = suppress(Detections.joined(parts), model.recipe.suppression)
        self._frames, self._earlier = self._frames + 1, found
        return model.prediction(found, raw, name)

    def _rescan(self, raw: Array, frame: Array, place: tuple[slice, slice]) -> Detections:
        # Each area is compared with its last scan, so that a slow change is noticed too.
        self._reference[place] = frame[place]
        found = detect(self.model.pyramid(raw[place]), self.model.detectors, self._shifts)
        return found._replace(boxes=found.boxes + np.array([place[1].start, place[0].start, 0, 0]))

    def _places(self, frame: Array) -> list[tuple[slice, slice]]:
        change = np.abs(frame - self._reference).mean(2)
        for axis in (0, 1):
            change = np.add.reduceat(change, np.arange(0, change.shape[axis], _BLOCK), axis)
        wanted = change > _CHANGE * _BLOCK**2
        for x, y, width, height in self._earlier.boxes[self._earlier.scores >= _WORTH_FOLLOWING]:
            left, top, right, bottom = (
                np.maximum([x, y, x + width, y + height], 0).astype(int) // _BLOCK
            )
            wanted[top : bottom + 1, left : right + 1] = True
        reach = int(max(d.narrowest for d in self.model.detectors) / 3 // _BLOCK) + 1
        areas = ndimage.label(ndimage.maximum_filter(wanted, 2 * reach + 1))[0]
        return [
            (
                slice(rows.start * _BLOCK, rows.stop * _BLOCK),
                slice(columns.start * _BLOCK, columns.stop * _BLOCK),
            )
            for rows, columns in ndimage.find_objects(areas)
        ]
