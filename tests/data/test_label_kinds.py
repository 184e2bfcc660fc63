"""Classes, object ids and strokes are all small numbers."""

import re

import numpy as np
import pytest
import tifffile
from PIL import Image
from scipy import ndimage

import hsb_core
from hsb_core.errors import DataError

RED, WHITE = (255, 0, 0), (255, 255, 255)


def spots(seed, count, brightness=(170,) * 50, side=8):
    """Separate squares at random places, numbered from 1 in no order."""
    random = np.random.default_rng(seed)
    mask = np.zeros((96, 96), np.uint8)
    for number, cell in enumerate(random.permutation(64)[:count], 1):
        top, left = np.array(divmod(cell, 8)) * 12 + random.integers(0, 3, 2)
        mask[top : top + side, left : left + side] = number
    image = np.array([70, *brightness])[mask] + random.normal(0, 10, mask.shape)
    return image.astype(np.uint8), mask


def opened(folder, pairs):
    for at, (image, mask) in enumerate(pairs):
        Image.fromarray(image).save(folder / f"{at}.png")
        (mask if isinstance(mask, Image.Image) else Image.fromarray(mask)).save(
            folder / f"{at}_mask.png"
        )
    return hsb_core.open_dataset(folder)


@pytest.mark.parametrize(
    ("counts", "in_scan_order", "dtype"),
    [
        ([4] * 6, True, "u1"),
        ([2, 5, 3, 4, 6], False, "u1"),
        ([3, 4, 3, 4], True, "u2"),
        ([40], False, "u1"),
    ],
)
def test_object_ids_are_one_class(tmp_path, counts, in_scan_order, dtype):
    pairs = [spots(at, count) for at, count in enumerate(counts)]
    pairs = [(i, (ndimage.label(m)[0] if in_scan_order else m).astype(dtype)) for i, m in pairs]
    dataset = opened(tmp_path, pairs)
    assert dataset.classes == ["background", "foreground"]
    assert np.array_equal(dataset.samples[0].read()[1], pairs[0][1] > 0)


@pytest.mark.parametrize("counts", [[3] * 6, [3, 2, 1, 3, 2, 3], [3]])
@pytest.mark.parametrize("side", [2, 4, 8])
def test_small_objects_that_look_different_are_classes(tmp_path, counts, side):
    pairs = [spots(at, count, (200, 20, 95), side) for at, count in enumerate(counts)]
    assert np.array_equal(opened(tmp_path, pairs).samples[0].read()[1], pairs[0][1])


def test_look_alikes_in_fixed_places_are_classes(tmp_path):
    mask = ndimage.label(spots(0, 3)[1])[0].astype(np.uint8)
    noise = np.random.default_rng(0).integers(0, 30, (6, *mask.shape))
    pairs = [((each + 100 * (mask > 0)).astype(np.uint8), mask) for each in noise]
    assert len(opened(tmp_path, pairs).classes) == 4


def strokes(scene, seed, background):
    image, truth = scene(seed)
    mask = np.zeros_like(truth)
    mask[::9][ndimage.binary_erosion(truth == 1)[::9]] = 3 - background
    mask[:, 2:5][truth[:, 2:5] == 0] = background
    return image, mask


@pytest.mark.parametrize("background", [1, 2])
@pytest.mark.parametrize("painted", [False, True])
def test_strokes_are_refused_with_lines_that_settle_them(tmp_path, scene, background, painted):
    pairs = [strokes(scene, seed, background) for seed in range(2)]
    paints = np.uint8([[0, 0, 0, 0], [*RED, 255], [0, 255, 0, 255]])
    with pytest.raises(DataError, match="look like strokes") as refusal:
        opened(tmp_path, [(image, paints[mask] if painted else mask) for image, mask in pairs])
    (tmp_path / "dataset.yaml").write_text("\n".join(re.findall("`(.*?)`", str(refusal.value))[:2]))
    dataset = hsb_core.open_dataset(tmp_path)
    expected = np.array([255, 0, 1] if background == 1 else [255, 1, 0])[pairs[0][1]]
    assert np.array_equal(dataset.samples[0].read()[1], expected)


def paletted(indices, colours, **info):
    picture = Image.fromarray(indices)
    picture.putpalette(np.uint8(colours).tobytes())
    picture.info |= info
    return picture


def test_white_in_a_palette_is_the_background_unless_index_0_is_transparent(tmp_path):
    image, mask = spots(0, 1)
    for picture, colour in (
        (paletted(1 - mask, [RED, WHITE]), RED),
        (paletted(mask, [RED, WHITE], transparency=0), WHITE),
    ):
        dataset = opened(tmp_path, [(image, picture)])
        assert np.array_equal(dataset.samples[0].read()[1], mask)
        assert dataset.colours["foreground"] == colour


@pytest.mark.parametrize(
    ("paint", "settings", "colours"),
    [
        (lambda m: m * 255, "classes: {background: 0, a: [255, 255, 255]}", {}),
        (lambda m: paletted(m, [(0, 0, 9), RED]), "classes: [b, a]", {"b": (0, 0, 9), "a": RED}),
        (lambda m: np.uint8([WHITE, RED])[m], "", {"background": WHITE, "foreground": RED}),
    ],
)
def test_colours_are_those_painted_and_not_mere_values(tmp_path, paint, settings, colours):
    (tmp_path / "dataset.yaml").write_text(settings)
    image, mask = spots(0, 1)
    assert opened(tmp_path, [(image, paint(mask))]).colours == colours


def test_a_tiff_mask_keeps_its_values_and_its_no_data_is_unlabelled(tmp_path):
    image, mask = spots(0, 1)
    Image.fromarray(image).save(tmp_path / "a.png")
    inverted = np.tile(np.arange(256)[::-1] * 257, (3, 1)).astype("u2")
    tifffile.imwrite(tmp_path / "a_mask.tif", mask * 255, imagej=True, colormap=inverted)
    assert np.array_equal(hsb_core.open_dataset(tmp_path).samples[0].read()[1], mask)
    holed = mask.astype("f4")
    holed[:, 0], mask[:, 0] = -9999, 255
    tifffile.imwrite(tmp_path / "a_mask.tif", holed, extratags=[(42113, "s", 0, "-9999")])
    assert np.array_equal(hsb_core.open_dataset(tmp_path).samples[0].read()[1], mask)
