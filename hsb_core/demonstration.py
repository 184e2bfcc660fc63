"""The demo: synthetic scenes, composed from the photos that scikit-image carries."""

import logging
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
from PIL import Image, ImageDraw, ImageEnhance, ImageOps

from hsb_core import api
from hsb_core.errors import HsbError
from hsb_core.execution.files import atomic_write, write_text
from hsb_core.execution.workers import map_threads, workers

CLASSES = ["background", "horse", "coffee"]
_NOTE = "# Synthetic scenes that `hsb demo` composed from scikit-image's sample photos.\n"


def _materials() -> dict[str, Any]:
    from skimage import data

    def tinted(grey: Any, dark: str, light: str) -> Image.Image:
        return ImageOps.colorize(Image.fromarray(grey), dark, light)

    outline = Image.new("L", (320, 300))
    ImageDraw.Draw(outline).ellipse((0, 0, 319, 299), 255)
    return {
        "grounds": [
            tinted(data.grass(), "#10280c", "#b6d67a"),
            tinted(data.gravel(), "#2c2620", "#ddd0b8"),
            tinted(data.brick(), "#401c14", "#e0b89c"),
        ],
        "sky": Image.fromarray(data.rocket()),
        "fur": Image.fromarray(data.chelsea()),
        "horse": Image.fromarray(~data.horse()).convert("L"),
        "coffee": (Image.fromarray(data.coffee()).crop((130, 10, 450, 310)), outline),
    }


def _scene(materials: dict[str, Any], index: int) -> tuple[Image.Image, Image.Image]:
    random = np.random.default_rng(index)
    size = (int(random.integers(270, 330)), int(random.integers(195, 225)))

    def cutting(photo: Image.Image, wanted: tuple[int, int]) -> Image.Image:
        width, height = (int(side * random.uniform(0.5, 0.8)) for side in photo.size)
        left, top = (
            int(random.integers(photo.width - width)),
            int(random.integers(photo.height - height)),
        )
        piece = photo.resize(wanted, box=(left, top, left + width, top + height))
        return ImageEnhance.Brightness(piece).enhance(random.uniform(0.8, 1.25))

    image, mask = cutting(materials["grounds"][index % 3], size), Image.new("L", size)
    image.paste(cutting(materials["sky"], (size[0], int(random.integers(40, 90)))))
    for label in (1, 2)[: 1 + (index % 4 > 0)]:
        paint, outline = materials["coffee"] if label == 2 else (None, materials["horse"])
        width = int(random.integers(120, 200) if label == 1 else random.integers(40, 70))
        outline = ImageOps.contain(outline, (width, width))
        if random.random() < 0.5:
            outline = ImageOps.mirror(outline)
        paint = paint.resize(outline.size) if paint else cutting(materials["fur"], outline.size)
        left, top = random.integers(np.subtract(size, outline.size)).tolist()
        place = (left, top)
        image.paste(paint, place, outline)
        mask.paste(label, place, outline.point(lambda value: 255 * (value > 127)))
    return image, mask


def write_scenes(folder: Path, count: int = 40) -> None:
    """A native data set of synthetic scenes; every fifth is for testing."""
    settings = folder / "dataset.yaml"
    if folder.exists() and not (
        settings.is_file() and settings.read_bytes().startswith(_NOTE.encode())
    ):
        raise HsbError(f"{folder}: exists, and is not the demo's; choose another -o")
    write_text(settings, f"{_NOTE}classes: [{', '.join(CLASSES)}]\n")
    names = [f"scene{index:02}" for index in range(count)]
    for name, (image, mask) in zip(names, map_threads(partial(_scene, _materials()), range(count))):
        with atomic_write(folder / "images" / f"{name}.jpg") as file:
            image.save(file, "JPEG", quality=92)
        with atomic_write(folder / "masks" / f"{name}.png") as file:
            mask.save(file, "PNG")
    write_text(folder / "test.txt", "".join(f"{name}\n" for name in names[4::5]))


def demo(out: str | Path = "demo-out", *, jobs: int | None = None) -> dict[str, Any]:
    """Train `default` on synthetic scenes; write the data, model, report and overlays to `out`."""
    out = Path(out)
    logging.getLogger("hsb").info(
        "The demo's scenes are synthetic, composed from scikit-image's photos."
    )
    if (out / "model.hsb").exists() and not (out / "scenes").exists():
        raise HsbError(
            f"{out / 'model.hsb'}: would be overwritten by the demo's; choose another -o"
        )
    with workers(jobs):
        write_scenes(out / "scenes")
        figures = api.run("default", out / "scenes", out)
        tested = api.open_dataset(out / "scenes").split("test")
        api.predict(out / "model.hsb", [str(sample) for sample in tested], out)
    return figures
