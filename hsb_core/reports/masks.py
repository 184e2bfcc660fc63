"""The charts and pictures of a report on masks."""

from typing import Any

import numpy as np
from PIL import Image

from hsb_core.arrays import Array
from hsb_core.data import IGNORE, Sample
from hsb_core.data.dataset import first_object
from hsb_core.imaging.shrinking import shrink_labels
from hsb_core.model import Model
from hsb_core.outputs.pictures import thumbnail
from hsb_core.reports.charts import Chart, curve_charts
from hsb_core.reports.errors import CONFUSED, FALSE, MISSED, SIDE, backdrop


class MaskIllustration:
    score, title = "iou", "IoU"

    def __init__(self, figures: dict[str, Any]) -> None:
        self.figures, classes = figures, figures["classes"]
        self.is_object = np.arange(256) > 0
        self.legend = {
            "missed: an object's pixel was taken for the background": MISSED,
            "false: a background pixel was taken for an object": FALSE,
        }
        if not first_object(classes):  # Then pixels can be missed or false only for one class.
            name = figures["weakest_class"] or classes[0]
            self.is_object = np.arange(256) == classes.index(name)
            self.legend = {f"missed {name}": MISSED, f"false {name}": FALSE}
        if len(classes) > 2:
            self.legend[
                "two other classes were confused"
                if self.is_object.sum() == 1
                else "one class of object was taken for another"
            ] = CONFUSED

    def charts(self) -> list[Chart]:
        curves = {
            f"{moment} inference": finest[moment]["pixel_curve"]
            for finest in self.figures["levels"][:1]
            for moment in ("before", "after")
        }
        return curve_charts(curves | {"final": self.figures["curve"]}, "pixel")

    def pictures(self, model: Model, sample: Sample) -> list[Image.Image]:
        image, truth = sample.read()
        found = model.find(image, str(sample)).labels
        sides = [
            thumbnail(model.normalisation, image, labels, model.classes, SIDE // 2, model.palette)
            for labels in (truth, found)
        ]
        return [*sides, self._errors(backdrop(model, image), truth, found)]

    def _errors(self, picture: Image.Image, truth: Array, found: Array) -> Image.Image:
        wrong = (truth != found) & (truth != IGNORE)
        there, claimed = self.is_object[truth], self.is_object[found]
        drawn = np.array(picture)
        drawn[shrink_labels(truth, picture.size[::-1]) == IGNORE] //= 3
        kinds = {CONFUSED: there == claimed, FALSE: claimed & ~there, MISSED: there & ~claimed}
        for colour, kind in kinds.items():
            # Any error within a shrunken pixel marks it, so that thin ones do not vanish.
            shares = Image.fromarray((wrong & kind).view(np.uint8) * np.uint8(255))
            drawn[np.asarray(shares.resize(picture.size, Image.Resampling.BOX)) > 0] = colour
        return Image.fromarray(drawn)
