"""The charts and pictures of a report on masks."""

from typing import Any

import numpy as np
from PIL import Image

from hsb_core.arrays import Array, evenly
from hsb_core.data import IGNORE, Sample
from hsb_core.data.dataset import first_object
from hsb_core.data.lazy.samples import StackSample
from hsb_core.data.normalisation import UNCHANGED
from hsb_core.evaluation.objects import true_instances
from hsb_core.evaluation.stacks import shown_prediction
from hsb_core.imaging.shrinking import shrink_labels
from hsb_core.model import Model
from hsb_core.objects.instances import Instances
from hsb_core.objects.overlaps import UNMATCHED, Overlaps
from hsb_core.outputs.pictures import overlay, thumbnail
from hsb_core.reports.charts import Chart, curve_charts
from hsb_core.reports.errors import CONFUSED, FALSE, MERGE, MISSED, RIGHT, SIDE, backdrop

_MAX_DOTS = 1000
_OBJECT_LEGEND = {
    "matched": RIGHT,
    "merged with another": MERGE,
    "split": CONFUSED,
    "false": FALSE,
    "missed": MISSED,
}
"""In the order of `overlaps.verdicts`, and then a true object without a match."""


class MaskIllustration:
    score, title = "iou", "IoU"

    def __init__(self, figures: dict[str, Any]) -> None:
        self.figures, classes = figures, figures["classes"]
        self.is_object = np.arange(256) > 0
        legend = {
            "missed: an object's pixel was taken for the background": MISSED,
            "false: a background pixel was taken for an object": FALSE,
        }
        if not first_object(classes):  # Then pixels can be missed or false only for one class.
            name = figures["weakest_class"] or classes[0]
            self.is_object = np.arange(256) == classes.index(name)
            legend = {f"missed {name}": MISSED, f"false {name}": FALSE}
        if len(classes) > 2:
            legend[
                "two other classes were confused"
                if self.is_object.sum() == 1
                else "one class of object was taken for another"
            ] = CONFUSED
        self.legends = {"Errors": legend}
        if "object_counts" in figures:
            self.legends["Objects"] = _OBJECT_LEGEND

    def charts(self) -> list[Chart]:
        curves = {
            f"{moment} inference": finest[moment]["pixel_curve"]
            for finest in self.figures["levels"][:1]
            for moment in ("before", "after")
        }
        return self._counts() + curve_charts(curves | {"final": self.figures["curve"]}, "pixel")

    def _counts(self) -> list[Chart]:
        counted = (each for each in self.figures["per_image"] if "true_objects" in each)
        if not (
            pairs := sorted({(each["true_objects"], each["found_objects"]) for each in counted})
        ):
            return []
        true, found = zip(*(pairs[at] for at in evenly(len(pairs), _MAX_DOTS)))
        ideal = [0, max(*true, *found)]
        lines = {"ideal": (ideal, ideal), "an image": (true, found)}
        return [Chart("Counts", "True objects", "Found objects", lines, dots=True)]  # type: ignore[arg-type]

    def pictures(self, model: Model, sample: Sample) -> list[Image.Image]:
        decoded = sample.decode()
        image, truth = decoded.pixels, sample.labels_for(decoded)
        if isinstance(sample, StackSample):
            image, prediction = shown_prediction(model, sample)  # type: ignore[arg-type]
        else:
            prediction = model.find_in(decoded, str(sample))
        found, grey = prediction.separated, backdrop(model, image)
        true = true_instances(model.classes, truth, sample.identities_for(decoded))
        # The unlabelled pixels are drawn as one more object, in their own colour.
        shown = (
            np.where(truth == IGNORE, len(true) + 1, true.pixels),
            np.append(true.labels, IGNORE),
        )
        pictures = [
            thumbnail(
                model.normalisation, image, pixels, model.classes, SIDE // 2, model.palette, labels
            )
            for pixels, labels in (shown, (found.pixels, found.labels))
        ]
        pictures.append(self._errors(grey, truth, prediction.labels))
        if "Objects" in self.legends:
            pictures.append(_object_errors(grey, found, true, truth != IGNORE))
        return pictures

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


def _object_errors(
    picture: Image.Image, found: Instances, true: Instances, is_labelled: Array
) -> Image.Image:
    """The found objects in the colours of their verdicts, and the missed ones where none lies."""
    own, theirs = Overlaps.of(found, true, is_labelled).verdicts()
    own_pixels, true_pixels = (shrink_labels(e.pixels, picture.size[::-1]) for e in (found, true))
    is_missed = np.append(False, theirs == UNMATCHED)[true_pixels] & (own_pixels == 0)
    pixels = np.where(is_missed, true_pixels + len(found), own_pixels)
    kinds = np.append(own, np.full(len(true), UNMATCHED + 1))
    colours = np.array([*_OBJECT_LEGEND.values()], np.uint8)
    return overlay(UNCHANGED, np.asarray(picture), pixels, [""], colours, kinds)
