import csv
from dataclasses import dataclass

from hsb_core.toolkit import formats, hookimpl


@dataclass(frozen=True)
class Circles:
    """A file circles.csv, with a row for each object: image, class, x, y and radius."""

    def read(self, source: formats.Source) -> formats.Dataset | None:
        file = next((each for each in source.files(".csv") if each.name == "circles.csv"), None)
        if file is None:
            return None
        shapes: dict[str, list[formats.Shape]] = {}
        with formats.parsing(file, "circles.csv"):
            for row in csv.DictReader(line for _, line in formats.read_lines(file)):
                outline = formats.ellipse([row["x"], row["y"]], [row["radius"]] * 2)
                circle = formats.Shape(row["class"], "polygons", [[outline]])
                shapes.setdefault(row["image"], []).append(circle)
        entries = [formats.Entry(file, source.find_image(n, file), shapes[n]) for n in shapes]
        return formats.drawn_dataset(source, "circles", entries)


@hookimpl
def hsb_formats() -> dict[str, type]:
    return {"circles": Circles}
