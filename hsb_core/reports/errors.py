"""What the pictures of errors share. Colour-blind readers can tell their colours apart."""

from PIL import Image

from hsb_core.arrays import Array
from hsb_core.model import Model
from hsb_core.outputs.pictures import thumbnail

MISSED, FALSE, CONFUSED, RIGHT = (0, 170, 255), (255, 110, 0), (245, 235, 60), (255, 255, 255)
MERGE = (255, 60, 200)
SIDE = 1280


def backdrop(model: Model, image: Array) -> Image.Image:
    """The image in muted grey, so that errors are its only colours."""
    picture = thumbnail(model.normalisation, image, None, model.classes, SIDE)
    return picture.convert("L").point(lambda value: 40 + value * 0.6).convert("RGB")
