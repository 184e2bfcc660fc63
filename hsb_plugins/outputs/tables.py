"""The tables of objects and of images."""

from dataclasses import dataclass

from hsb_core.toolkit.outputs import Result, Row

_PLACE = ("centroid_x", "centroid_y", "x", "y", "width", "height")


@dataclass(frozen=True)
class Objects:
    """objects.csv, with each object's class, place, shape and brightness; and images.csv."""

    takes = ("masks", "boxes")
    from_stacks = "objects"
    includes = ("images",)
    columns = ("object", "class", "area", *_PLACE, "confidence")

    def rows(self, result: Result) -> list[Row]:
        return result.prediction.object_rows()


@dataclass(frozen=True)
class Images:
    """images.csv, with each class's share and count in each image, and how the image was taken."""

    takes = ("masks", "boxes")
    from_stacks = "objects"
    columns = (
        "class",
        "share",
        "presence",
        "count",
        "unfamiliar",
        "reason",
        "zoom",
        "exposure",
        "tiled",
    )

    def rows(self, result: Result) -> list[Row]:
        return result.prediction.image_rows()
