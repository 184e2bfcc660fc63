"""A stack or a large image as one picture."""

import math

from PIL import Image, ImageDraw

from hsb_core.arrays import Array
from hsb_core.data.lazy.image import LazyImage
from hsb_core.model import Model
from hsb_core.outputs.pictures import displayable, overlay

_PANELS = 12
_OVERVIEW, _PANEL, _SMALLEST = 4096, 768, 256
_GAP, _CAPTION = 4, 20


def montage(
    model: Model, image: LazyImage, labels: LazyImage, exposure: float, owners: Array | None = None
) -> Image.Image:
    """Up to twelve planes or frames, spread evenly, with their classes drawn.

    With the class of each object as `owners`, `labels` numbers the objects.
    """
    total = image.frames * image.planes
    if min(image.frames, image.planes) > 1:  # Each row is a frame.
        places = [(t, z) for t in _spread(image.frames, 3) for z in _spread(image.planes, 4)]
        across = len(_spread(image.planes, 4))
    else:
        places = [divmod(at, image.planes) for at in _spread(total, _PANELS)]
        across = min(4, math.ceil(math.sqrt(len(places))))
    side = _PANEL if image.is_stack else _OVERVIEW
    repeats = max(1, _SMALLEST // max(image.height, image.width))

    def panel(frame: int, plane: int) -> Image.Image:
        pixels, classes = (
            each.overview(side, frame, plane).repeat(repeats, 0).repeat(repeats, 1)
            for each in (image, labels)
        )
        pixels = displayable(model.normalisation, pixels, exposure)
        return overlay(
            model.normalisation, pixels, classes[..., 0], model.classes, model.palette, owners
        )

    panels = [panel(*place) for place in places]
    if not image.is_stack:
        return panels[0]
    width, height = panels[0].width + _GAP, panels[0].height + _CAPTION
    sheet = Image.new("RGB", (across * width - _GAP, -(-len(panels) // across) * height), "white")
    for at, (picture, (frame, plane)) in enumerate(zip(panels, places)):
        left, top = at % across * width, at // across * height
        caption = image.place_name(frame, plane)
        ImageDraw.Draw(sheet).text((left + 2, top + 3), caption, "black", font_size=13)
        sheet.paste(picture, (left, top + _CAPTION))
    return sheet


def _spread(count: int, most: int) -> list[int]:
    kept = min(count, most)
    return [(2 * at + 1) * count // (2 * kept) for at in range(kept)]
