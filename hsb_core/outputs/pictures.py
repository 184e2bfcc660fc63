"""Overlays, in a data set's own colours or in ones that colour-blind readers can tell apart."""

from collections.abc import Iterable, Mapping, Sequence
from functools import cache

import numpy as np
from PIL import Image, ImageDraw

from hsb_core.arrays import Array, read_only
from hsb_core.data.dataset import first_object
from hsb_core.data.normalisation import Normalisation
from hsb_core.data.sample import IGNORE
from hsb_core.execution.kernels import kernel
from hsb_core.imaging.shrinking import shrink_labels

# Okabe and Ito's colours, then Paul Tol's muted and light schemes.
_COLOURS = bytes.fromhex(
    "E69F00 56B4E9 009E73 F0E442 0072B2 D55E00 CC79A7 332288 88CCEE 117733 999933 DDCC77 "
    "CC6677 882255 AA4499 44BB99 EE8866 BBCC33 FFAABB 77AADD AAAA00 99DDFF"
)
_BAND_PIXELS = 2**20
_GREY, _DARK = 24, 40


def palette(classes: list[str], stated: Mapping[str, Sequence[int]] | None = None) -> Array:
    """256 x 3: the `stated` colours, where they would show on an overlay, and otherwise ours.

    Ours are black for a background, and white for unlabelled pixels.
    """
    first = first_object(classes)
    own = {at: tuple(stated[name]) for at, name in enumerate(classes) if stated and name in stated}
    # Greys alone are the levels of a mask, and would vanish on a grey image.
    if not any(np.ptp(colour) > _GREY for at, colour in own.items() if at >= first):
        return _palette(first)
    own = {at: c for at, c in own.items() if np.ptp(c) > _GREY or _DARK < max(c) < 255 - _DARK}
    ours = [*map(tuple, _palette(first).tolist())]
    spare = (colour for colour in ours[len(classes) :] if colour not in own.values())
    colours = _palette(first).copy()
    for at, colour in enumerate(ours[: len(classes)]):
        colours[at] = own.get(at) or (next(spare, colour) if colour in own.values() else colour)
    return read_only(colours)


@cache
def _palette(first: int) -> Array:
    colours = np.resize(np.frombuffer(_COLOURS, np.uint8).reshape(-1, 3), (256, 3))
    # Each time round, a shade darker, so that no two classes share a colour.
    colours = colours * (1 - np.arange(256) // (len(_COLOURS) // 3) * 0.06)[:, None]
    colours = np.vstack([np.zeros((first, 3)), colours])[:256].astype(np.uint8)
    colours[IGNORE] = 255
    return read_only(colours)


def displayable(normalisation: Normalisation, image: Array, exposure: float = 1.0) -> Array:
    """8-bit RGB, with the model's contrast. Of many channels, the first three are shown."""
    if image.dtype != np.uint8 or exposure != 1:
        image = (normalisation.scaled(image, 1 / exposure) * 255 + 0.5).astype(np.uint8)
    return (
        image if image.shape[2] == 3 else image[..., np.minimum(np.arange(3), image.shape[2] - 1)]
    )


def overlay(
    normalisation: Normalisation,
    image: Array,
    labels: Array | None,
    classes: list[str],
    colours: Array | None = None,
    object_labels: Array | None = None,
) -> Image.Image:
    """The image with each class tinted and outlined. `colours` is a `palette`.

    With the class of each object, `labels` numbers the objects from 1, and each has its outline.
    """
    colours = palette(classes) if colours is None else colours
    first, label_of = first_object(classes), np.arange(256)
    if object_labels is not None:
        first, label_of = 1, np.append(0, object_labels)
    height, width = image.shape[:2]
    if labels is not None and labels.shape != (height, width):
        raise ValueError("the labels are not the image's size")
    picture, step = Image.new("RGB", (width, height)), max(1, _BAND_PIXELS // width)
    for top in range(0, height, step):
        band = np.array(displayable(normalisation, image[top : top + step]), order="C")
        if labels is not None:
            around = np.arange(top - 1, top + len(band) + 1).clip(0, height - 1)
            _tint(
                band, labels.take(around, 0).astype(np.int32, copy=False), colours[label_of], first
            )
        picture.paste(Image.fromarray(band), (0, top))
    if labels is not None and len(classes) > 2:
        some = labels[:: height // 200 + 1, :: width // 200 + 1]
        shown = [n for n in np.unique(label_of[some[some >= first]]) if n < len(classes)]
        size = _text_size(picture)
        for line, number in enumerate(shown):
            _caption(picture, (2, 2 + line * (size + 3)), classes[number], colours[number])
    return picture


def thumbnail(
    normalisation: Normalisation,
    image: Array,
    labels: Array | None,
    classes: list[str],
    side: int,
    colours: Array | None = None,
    object_labels: Array | None = None,
) -> Image.Image:
    """An overlay that is about `side` pixels long, so that its outlines and names can be read."""
    factor = min(2.0, side / max(image.shape[:2]))
    size = (max(1, round(image.shape[1] * factor)), max(1, round(image.shape[0] * factor)))
    step = max(1, int(0.25 / factor))
    small = np.asarray(overlay(normalisation, image[::step, ::step], None, classes).resize(size))
    labels = None if labels is None else shrink_labels(labels, size[::-1])
    return overlay(normalisation, small, labels, classes, colours, object_labels)


def draw_boxes(
    picture: Image.Image, boxes: Iterable[tuple[Array, int, str]], colours: Array
) -> None:
    """Draw boxes, each given as x, y, width and height, with its colour's number and a caption."""
    for (x, y, width, height), label, text in boxes:
        colour = colours[label]
        corners = (x, y, x + max(width, 0), y + max(height, 0))
        ImageDraw.Draw(picture).rectangle(
            corners, outline=tuple(colour), width=max(2, min(picture.size) // 300)
        )
        if text:
            _caption(picture, (max(x, 0), max(y - _text_size(picture) - 2, 0)), text, colour)


def _text_size(picture: Image.Image) -> int:
    return max(10, min(picture.size) // 32)


def _caption(picture: Image.Image, place: tuple[float, float], text: str, colour: Array) -> None:
    pen, size = ImageDraw.Draw(picture), _text_size(picture)
    text = " ".join(text.split())[:60]
    right = place[0] + pen.textlength(text, font_size=size) + 4
    pen.rectangle((*place, right, place[1] + size + 2), tuple(colour))
    ink = "black" if colour @ [0.3, 0.6, 0.1] > 110 else "white"
    pen.text((place[0] + 2, place[1]), text, ink, font_size=size)


@kernel
def _tint(band: Array, labels: Array, colours: Array, first: int) -> None:
    """`labels` has a row more than the band on each side."""
    width = labels.shape[1]
    for y in range(len(band)):
        above, row, below = labels[y], labels[y + 1], labels[y + 2]
        for x in range(width):
            own = row[x]
            if own >= first:
                inner = (
                    own == above[x] == below[x] == row[max(x - 1, 0)] == row[min(x + 1, width - 1)]
                )
                share = 100 if inner else 256
                for channel in range(3):
                    mixed = band[y, x, channel] * (256 - share) + colours[own, channel] * share
                    band[y, x, channel] = mixed >> 8
