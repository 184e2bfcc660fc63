"""Training images for detectors. Ready-cut patches are pasted into sheets, which can be scanned."""

from dataclasses import dataclass

import numpy as np

from hsb_core.arrays import Array
from hsb_core.data.normalisation import Normalisation
from hsb_core.data.sample import Boxes, Sample
from hsb_core.features.cache import States
from hsb_core.imaging.filters import resize
from hsb_core.imaging.planes import to_planes
from hsb_core.recipes.windows import WindowRecipe
from hsb_core.windows.detections import areas
from hsb_core.windows.pyramid import Pyramid

_SHEET_COLUMNS, _SHEET_PATCHES = 4, 24


@dataclass(frozen=True)
class Source:
    """One scene; or, with `patch_shape`, a sheet of patches."""

    samples: list[Sample]
    patch_shape: tuple[int, int] | None = None


@dataclass(frozen=True)
class Loader:
    """Turns sources into pyramids; it travels to workers."""

    recipe: WindowRecipe
    normalisation: Normalisation
    states: States

    def load(self, source: Source, mirrored_border: bool = False) -> tuple[Pyramid, Boxes]:
        """A patch gets a mirrored border, or the stillness beyond its edge would give it away."""
        read = [sample.read_boxes() for sample in source.samples]
        read = [(self.normalisation.apply(image), boxes) for image, boxes in read]
        image, boxes = _paste(read, source.patch_shape) if source.patch_shape else read[0]
        if mirrored_border:
            down, across = np.array(image.shape[:2]) // 2
            image = np.pad(image, ((down, down), (across, across), (0, 0)), "symmetric")
            boxes = boxes._replace(corners=boxes.corners + np.array([across, down, 0, 0]))
        return Pyramid(self.recipe, self.states, image), boxes


def _paste(patches: list[tuple[Array, Boxes]], shape: tuple[int, int]) -> tuple[Array, Boxes]:
    rows = -(-len(patches) // _SHEET_COLUMNS)
    sheet = np.zeros(
        (patches[0][0].shape[2], rows * shape[0], _SHEET_COLUMNS * shape[1]), np.float32
    )
    moved = []
    for at, (image, boxes) in enumerate(patches):
        top, left = np.multiply(divmod(at, _SHEET_COLUMNS), shape)
        sheet[:, top : top + shape[0], left : left + shape[1]] = resize(to_planes(image), shape)
        stretch = np.tile(np.divide(shape, image.shape[:2])[::-1], 2)
        moved.append(boxes._replace(corners=boxes.corners * stretch + [left, top, 0, 0]))
    return np.moveaxis(sheet, 0, 2), Boxes(*map(np.concatenate, zip(*moved)))


def find_patches(shapes: Array, boxes: list[Boxes]) -> Array:
    """Which images are ready-cut patches: an object fills them, or they are empty and as small."""
    sizes = shapes[:, :2].prod(1)
    filled = np.array(
        [len(b.labels) == 1 and areas(b.corners)[0] > 0.8 * size for b, size in zip(boxes, sizes)]
    )
    empty = np.array([not len(each.labels) for each in boxes])
    if filled.sum() < 0.25 * (~empty).sum():
        return np.zeros(len(sizes), bool)
    return filled | empty & (sizes <= 2 * np.median(sizes[filled]))


def arrange(
    samples: list[Sample], patch_shapes: dict[Sample, Array], random: np.random.Generator
) -> list[Source]:
    """Scenes as they are, and patches shuffled into new sheets."""
    sources = [Source([sample]) for sample in samples if sample not in patch_shapes]
    patches = [
        samples[at] for at in random.permutation(len(samples)) if samples[at] in patch_shapes
    ]
    if patches:
        height, width = np.median([*patch_shapes.values()], axis=0).astype(int).tolist()
        starts = range(0, len(patches), _SHEET_PATCHES)
        sources += [Source(patches[at : at + _SHEET_PATCHES], (height, width)) for at in starts]
    return sources
