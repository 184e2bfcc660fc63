import numpy as np
import pytest
import tifffile
from PIL import Image

import hsb_core
from hsb_core.errors import DataError

TWO = np.zeros((40, 48), np.uint8)
TWO[8:30, 10:34] = 1
THREE = TWO.copy()
THREE[20:38, 28:46] = 2
COLOURS = np.array([[0, 0, 0], [0, 128, 0], [200, 0, 0]], np.uint8)
NAMED = "classes:\n  background: [0, 0, 0]\n  leaf: [0, 128, 0]\n  berry: '#c80000'\n"


def paletted(indices, colours):
    picture = Image.fromarray(indices)
    picture.putpalette(np.array(colours, np.uint8).tobytes())
    return picture


def read(folder, masks, settings=None, suffix="png"):
    for kind in ("images", "masks"):
        (folder / kind).mkdir()
    for at, mask in enumerate(masks if isinstance(masks, list) else [masks]):
        Image.new("RGB", (48, 40)).save(folder / "images" / f"{at}.png")
        (mask if isinstance(mask, Image.Image) else Image.fromarray(mask)).save(
            folder / "masks" / f"{at}.{suffix}"
        )
    if settings:
        (folder / "dataset.yaml").write_bytes(settings.encode())
    dataset = hsb_core.open_dataset(folder)
    return dataset.classes, [sample.read()[1] for sample in dataset.samples]


@pytest.mark.parametrize(
    "mask",
    [
        TWO,
        TWO * 255,
        TWO > 0,
        TWO.astype(np.uint16) * 65535,
        np.dstack([TWO * 255] * 3),
        COLOURS[TWO],
        np.uint8([[255, 255, 255], [200, 0, 0]])[TWO],
        np.dstack([TWO * 0] * 3 + [TWO * 255]),
        np.dstack([TWO * 0 + 255] * 3 + [TWO * 255]),
        np.dstack([COLOURS[TWO], TWO * 0 + 255]),
        paletted(TWO, [[0, 0, 0], [255, 255, 255]]),
        paletted(1 - TWO, [[255, 255, 255], [0, 0, 0]]),
        paletted(1 - TWO, [[200, 0, 0], [0, 0, 0]]),
        (TWO * np.arange(300, 348)).astype(np.uint16),
    ],
)
def test_two_class_masks_need_no_settings(tmp_path, mask):
    classes, (labels,) = read(tmp_path, mask)
    assert classes == ["background", "foreground"]
    assert np.array_equal(labels, TWO)


@pytest.mark.parametrize(
    ("masks", "settings"),
    [
        (THREE, None),
        (COLOURS[THREE], None),
        (paletted(THREE, COLOURS), None),
        ([paletted(THREE, COLOURS), paletted(2 - THREE, COLOURS[::-1])], None),
        (COLOURS[THREE], NAMED),
        (paletted(2 - THREE, COLOURS[::-1]), NAMED),
        (np.dstack([COLOURS[THREE], (THREE > 0) * np.uint8(255)]), NAMED),
        (COLOURS[THREE], "\ufeff" + NAMED.replace("\n", "\r\n")),
        (paletted(THREE, COLOURS), "classes: [background, no, 007]"),
        (THREE * 100, "classes: {a: 100, background: 0, b: 200}"),
        (THREE, "classes: {background: 0, a: 1, b: [2, 2, 2]}"),
        (THREE, "classes: {0: background, 1: a, 2: b}"),
    ],
)
def test_three_class_masks(tmp_path, masks, settings):
    classes, labels = read(tmp_path, masks, settings)
    assert (len(classes), classes[0]) == (3, "background")
    assert all(np.array_equal(each, THREE) for each in labels)


@pytest.mark.parametrize(
    ("mask", "settings"),
    [
        (np.uint8([0, 1, 255])[THREE], None),
        (np.uint8([0, 1, 255])[THREE], "classes: {road: 0, crack: 1}"),
        (np.uint8([0, 255, 128])[THREE], "ignore: 128"),
        (COLOURS[THREE], "classes: {a: [0, 0, 0], b: [0, 128, 0]}\nignore: [[200, 0, 0]]"),
        (np.dstack([COLOURS[TWO], (THREE < 2) * np.uint8(255)]), "ignore: [transparent]"),
    ],
)
def test_ignored_values(tmp_path, mask, settings):
    assert np.array_equal(read(tmp_path, mask, settings)[1][0], np.uint8([0, 1, 255])[THREE])


def test_a_mask_that_is_all_ignored_is_not_foreground(tmp_path):
    assert (read(tmp_path, [TWO, TWO * 0 + 255])[1][1] == 255).all()


@pytest.mark.parametrize(
    ("mask", "settings", "truth"), [(TWO * 255, None, TWO), (COLOURS[THREE], NAMED, THREE)]
)
def test_jpeg_ringing_is_undone(tmp_path, mask, settings, truth):
    assert (read(tmp_path, mask, settings, "jpg")[1][0] == truth).mean() > 0.98


def test_a_tiff_mask_means_what_it_stores_even_if_white_is_zero(tmp_path):
    read(tmp_path, TWO, suffix="tif")
    tifffile.imwrite(tmp_path / "masks/0.tif", TWO * 255, photometric="miniswhite")
    assert np.array_equal(hsb_core.open_dataset(tmp_path).samples[0].read()[1], TWO)


def test_instances_can_be_declared(tmp_path):
    classes, (labels,) = read(
        tmp_path, np.uint8([0, 7, 255])[THREE], "classes: [background, cell]\ninstances: yes"
    )
    assert classes == ["background", "cell"]
    assert np.array_equal(labels, THREE > 0)


@pytest.mark.parametrize(
    ("mask", "settings", "suffix", "message"),
    [
        (
            np.uint8([0, 128, 255])[THREE],
            None,
            "png",
            r"ambiguous.*`classes: \{class_0: 0, class_1: 128",
        ),
        (THREE.astype(np.uint16), None, "png", "`instances: true`"),
        ((TWO.cumsum(1) * TWO.cumsum(0) % 200).astype(np.uint8), None, "png", "soft_edges"),
        (COLOURS[THREE], None, "jpg", "are JPEGs"),
        (
            COLOURS[THREE],
            "classes: {a: [0, 0, 0], b: [0, 128, 0]}",
            "png",
            r"0\.png.*no class: \[200, 0, 0\]",
        ),
        (COLOURS[THREE], "classes: {a: [0, 0, 0], b: [0, 128, 0]}", "jpg", r"0\.jpg.*no class"),
        (THREE, "classes: [a, b]", "png", r"`ignore: \[2\]`"),
        (
            np.dstack([COLOURS[TWO], (THREE < 2) * np.uint8(255)]),
            None,
            "png",
            r"ignore: \[transparent\]",
        ),
        ([TWO, TWO * 255], None, "png", r"object: \[1, 255\]"),
        (COLOURS[TWO + 1], None, "png", "either may be the background"),
        (TWO[:20], None, "png", r"0\.png: is 48 x 20, but its image .* is 48 x 40"),
        (TWO, "\nclases: [a, b]", "png", "line 2: clases: unknown key. Did you mean 'classes'"),
        (TWO, "classes:\n  a: 0\n  b: 0", "png", "line 3: classes.b: has the same value as 'a'"),
        (TWO, "classes:\n  a: 0\n  b: #ff0000", "png", "line 3.*quoted"),
    ],
)
def test_what_is_unclear_is_refused_with_the_remedy(tmp_path, mask, settings, suffix, message):
    with pytest.raises(DataError, match=message):
        read(tmp_path, mask, settings, suffix)
