from dataclasses import dataclass

from hsb_core.toolkit import Array


@dataclass(frozen=True)
class LabelImages:
    """Segments that another tool made: a picture for each image, with a value for each segment.

    label_folder: where they are, each with its image's stem and size.
    """

    label_folder: str = "segments"

    def segment(self, image: Array, labels: Array) -> Array:
        return labels
