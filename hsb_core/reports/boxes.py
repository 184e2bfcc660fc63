"""The charts and pictures of a report on boxes."""

from typing import Any

import numpy as np
from PIL import Image

from hsb_core.arrays import Array
from hsb_core.data import Sample
from hsb_core.data.sample import Boxes
from hsb_core.model import Model
from hsb_core.outputs.pictures import draw_boxes, thumbnail
from hsb_core.reports.charts import Chart, curve_charts
from hsb_core.reports.errors import FALSE, MISSED, RIGHT, SIDE, backdrop
from hsb_core.windows.detections import Detections, ious
from hsb_core.windows.matching import HIT, MISS, match_boxes


class BoxIllustration:
    score, title = "f1", "F1"

    def __init__(self, figures: dict[str, Any]) -> None:
        self.figures = figures
        legend = {
            "missed: an object that was not found": MISSED,
            "false: a box that fits no object, or repeats one": FALSE,
            "right": RIGHT,
        }
        self.legends = {"Errors": legend}

    def charts(self) -> list[Chart]:
        patches = curve_charts({"patches": self.figures["patch_curve"]}, "patch")[:1]
        return patches + curve_charts({"detections": self.figures["curve"]}, "object")

    def pictures(self, model: Model, sample: Sample) -> list[Image.Image]:
        image, truth = sample.read_boxes()
        sure = model.find(image, str(sample)).confident()

        def drawn(
            picture: Image.Image, boxes: Array, kinds: Array, names: list[str], colours: Array
        ) -> Image.Image:
            scaled = boxes * picture.width / image.shape[1]
            draw_boxes(picture, zip(scaled, kinds, (names[kind] for kind in kinds)), colours)
            return picture

        plain = thumbnail(model.normalisation, image, None, model.classes, SIDE // 2)
        sides = [
            drawn(plain.copy(), boxes, labels, model.classes, model.palette)
            for boxes, labels in ((truth.corners, truth.labels), (sure.boxes, sure.labels))
        ]
        outcomes = match_boxes(sure, truth, self.figures["match"])[0]
        missed = missed_boxes(sure.take(outcomes == HIT), truth)
        groups = [sure.boxes[outcomes == HIT], sure.boxes[outcomes == MISS], missed]
        kinds = np.repeat(range(3), [*map(len, groups)])
        colours = np.array([RIGHT, FALSE, MISSED])
        errors = drawn(
            backdrop(model, image), np.vstack(groups), kinds, ["", "false", "missed"], colours
        )
        return [*sides, errors]


def missed_boxes(hits: Detections, truth: Boxes) -> Array:
    """The true boxes left once each hit, best first, has taken the one it overlaps most."""
    free = ~truth.crowds
    for fit, label in zip(ious(hits.boxes, truth.corners), hits.labels):
        free[(fit * free * (truth.labels == label)).argmax()] = False
    return truth.corners[free]
