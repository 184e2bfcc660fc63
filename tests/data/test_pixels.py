"""Stored values are the data, and only measurements set the range of intensities."""

import warnings
from concurrent.futures import ThreadPoolExecutor

import imagecodecs
import numpy as np
import pillow_heif
import pytest
import tifffile
from PIL import Image

import hsb_core
from hsb_core.data.images import files_in, read_image
from hsb_core.data.mask_files import read_mask
from hsb_core.data.normalisation import fit_normalisation
from hsb_core.data.survey import survey_training
from hsb_core.errors import DataError

RANDOM = np.random.default_rng(0)
GREY = RANDOM.integers(0, 256, (32, 48), dtype=np.uint8)
DEEP = RANDOM.integers(0, 4000, (32, 48, 3), dtype=np.uint16)
RAMP = np.dstack([np.add.outer(np.arange(32), np.arange(48)) * n for n in (1, 2, 3)]).astype("u1")
BLUE = np.outer([0, 0, 1], np.arange(256))
MASK = np.pad(np.ones((8, 8), np.uint8), [(20, 4), (30, 10)])


def in_blue(path):
    picture = Image.fromarray(GREY)
    picture.putpalette(BLUE.T.astype("u1").tobytes())
    picture.save(path)


def tiff(array, **options):
    return lambda path: tifffile.imwrite(path, array, **options)


def raw(content):
    return lambda path: path.write_bytes(content)


def with_fourth(plane):
    return np.dstack([DEEP.astype(plane.dtype), plane])


STAIN = np.where(GREY > 240, GREY, 0)


@pytest.mark.parametrize(
    ("name", "write", "expected"),
    [
        ("lut.tif", tiff(GREY, imagej=True, colormap=(BLUE * 257).astype("u2")), GREY),
        ("lut.png", in_blue, GREY),
        ("plain-lut.tif", in_blue, GREY),
        ("inverting-lut.tif", tiff(GREY, imagej=True, photometric="miniswhite"), GREY),
        ("white8.tif", tiff(GREY, photometric="miniswhite"), 255 - GREY),
        ("white16.tif", tiff(DEEP[..., 0], photometric="miniswhite"), 65535 - DEEP[..., 0]),
        ("alpha16.tif", tiff(with_fourth((1 - MASK) * np.uint16(65535)), photometric="rgb"), DEEP),
        ("stain.tif", tiff(with_fourth(STAIN), photometric="rgb"), with_fourth(STAIN)),
        ("no-stain.tif", tiff(with_fourth(STAIN * 0), photometric="rgb"), with_fourth(STAIN * 0)),
        ("a.ppm", raw(b"P6 48 32 65535\n" + DEEP.astype(">u2").tobytes()), DEEP),
        ("a.pgm", raw(b"P5 48 32 4095\n" + DEEP[..., 0].astype(">u2").tobytes()), DEEP[..., 0]),
        ("text.ppm", raw(b"P3 1 1 1023\n1 # red\n500 1023"), np.uint16([[[1, 500, 1023]]])),
        ("a.jp2", raw(imagecodecs.jpeg2k_encode(DEEP, level=0)), DEEP),
        ("a.j2k", lambda path: Image.fromarray(GREY).save(path), GREY),
    ],
)
def test_files_give_their_stored_values(tmp_path, name, write, expected):
    write(tmp_path / name)
    image = read_image(*files_in(tmp_path))
    assert image.dtype == expected.dtype
    assert np.array_equal(image, np.atleast_3d(expected))


@pytest.mark.parametrize("suffix", ["avif", "heic"])
def test_phone_photos_come_out_upright(tmp_path, suffix):
    exif, path = Image.Exif(), tmp_path / f"a.{suffix}"
    exif[274] = 6
    if suffix == "heic":
        pillow_heif.encode("RGB", (48, 32), RAMP.tobytes(), path, quality=95, exif=exif.tobytes())
    else:
        Image.fromarray(RAMP).save(path, quality=95, exif=exif)
    assert np.abs(read_image(*files_in(tmp_path)) - np.rot90(RAMP, -1).astype(int)).mean() < 3


def frames(path):
    first, *rest = (Image.fromarray(np.roll(GREY, n)) for n in range(3))
    first.save(path, save_all=True, append_images=rest)


def appended(path):
    for n in range(2):
        tifffile.imwrite(path, GREY + n, append=True)


def burst(path):
    file = pillow_heif.from_pillow(Image.fromarray(RAMP))
    file.add_from_pillow(Image.fromarray(RAMP[::-1]))
    file.save(path)


@pytest.mark.parametrize(
    ("name", "write"),
    [
        *((f"a.{suffix}", frames) for suffix in ("tif", "gif", "png", "webp", "avif")),
        ("a.heic", burst),
        ("appended.tif", appended),
        (
            "lut.tif",
            tiff(
                np.stack([GREY] * 3),
                imagej=True,
                colormap=BLUE.astype("u2"),
                metadata={"axes": "ZYX"},
            ),
        ),
    ],
)
def test_every_kind_of_stack_is_refused(tmp_path, name, write):
    write(tmp_path / name)
    for read in (read_image, read_mask):
        with pytest.raises(DataError, match=f"{name}: is a stack"):
            read(tmp_path / name)


def learned(folder, images, masks, **options):
    for kind in ("images", "masks"):
        (folder / kind).mkdir()
    for at, (image, mask) in enumerate(zip(images, masks)):
        tifffile.imwrite(folder / f"images/{at}.tif", image, **options)
        Image.fromarray(mask).save(folder / f"masks/{at}.png")
    dataset = hsb_core.open_dataset(folder)
    return fit_normalisation(survey_training(dataset)), dataset


@pytest.mark.parametrize(
    ("dtype", "value", "rows", "label", "tagged"),
    [
        ("f4", -9999, 16, 0, True),
        ("i2", -32768, 16, 0, True),
        ("u2", 0, 16, 0, True),
        ("u2", 65535, 16, 0, True),
        ("f4", -9999, 2, 255, False),
        ("f4", -9999, 16, 0, False),
        ("u2", 65535, 1, 0, False),
    ],
)
def test_no_data_does_not_set_the_range(tmp_path, dtype, value, rows, label, tagged):
    image, mask = (100 + GREY % 11 + 20 * MASK).astype(dtype), MASK.copy()
    image[:rows], mask[:rows] = value, label
    tags = [(42113, "s", 0, str(value))] * tagged
    normalisation, dataset = learned(tmp_path, [image], [mask], extratags=tags)
    np.testing.assert_allclose(normalisation.window * (65535 if dtype == "u2" else 1), [100, 130])
    assert not (tagged and normalisation.apply(dataset.samples[0].read()[0])[:rows].any())


def test_small_bright_objects_do_set_it(tmp_path):
    mask = np.pad(np.ones((3, 3), np.uint8), [(20, 9), (30, 15)])
    image = np.where(mask, 9000.0, 100 + GREY % 11).astype("f4")
    assert learned(tmp_path, [image], [mask])[0].window.tolist() == [100, 9000]


@pytest.mark.parametrize("axis", [0, 2])
@pytest.mark.parametrize("shape", [(48, 48, 48), (32, 48, 40), (32, 48, 7)])
def test_masks_show_where_unnamed_channels_lie(tmp_path, axis, shape):
    mask = np.pad(MASK, [(0, shape[0] - 32), (0, 0)])
    cube = RANDOM.integers(60, 80, shape, np.uint16)
    cube[..., 0] += 100 * mask
    stored = np.moveaxis(cube, 2, axis)
    normalisation, dataset = learned(tmp_path, [stored] * 2, [mask] * 2, photometric="minisblack")
    assert np.array_equal(dataset.samples[0].read()[0], cube)
    assert np.array_equal(normalisation.read(tmp_path / "images/0.tif"), cube)


@pytest.mark.parametrize("image", [GREY, RAMP])
def test_three_unnamed_planes_do_not_pass_for_colour(tmp_path, image):
    normalisation, _ = learned(tmp_path, [image], [MASK])
    tifffile.imwrite(tmp_path / "z.tif", np.stack([GREY] * 3), photometric="minisblack")
    with pytest.raises(DataError, match=r"z\.tif: is a stack"):
        normalisation.read(tmp_path / "z.tif")


@pytest.mark.parametrize("orientation", [2, 3, 6])
@pytest.mark.parametrize("as_stored", [[True] * 4, [False] * 4, [True, False, True, True]])
def test_a_mask_that_fits_either_way_follows_the_photo(tmp_path, scene, orientation, as_stored):
    turn = {2: np.fliplr, 3: lambda a: np.rot90(a, 2), 6: lambda a: np.rot90(a, -1)}[orientation]
    exif = Image.Exif()
    exif[274] = orientation
    for at, stored in enumerate(as_stored):
        image, mask = scene(at, (64, 64))
        Image.fromarray(image).save(tmp_path / f"{at}.jpg", exif=exif)
        Image.fromarray(mask if stored else turn(mask)).save(tmp_path / f"{at}_mask.png")
    for at, sample in enumerate(hsb_core.open_dataset(tmp_path).samples):
        assert np.array_equal(sample.read()[1], turn(scene(at, (64, 64))[1]))


def test_decoders_do_not_warn_and_the_host_keeps_its_settings(tmp_path, monkeypatch, caplog):
    monkeypatch.setattr(Image, "MAX_IMAGE_PIXELS", 1000)
    Image.fromarray(GREY).save(tmp_path / "a.jpg", exif=b"Exif\0\0II*\0\x08\0\0\0\x05\0")
    tifffile.imwrite(tmp_path / "b.tif", GREY, description='{"shape": [7, 7]}', metadata=None)
    with warnings.catch_warnings(action="error"), ThreadPoolExecutor(4) as pool:
        before = [*warnings.filters]
        assert {each.shape for each in pool.map(read_image, files_in(tmp_path) * 40)} == {
            (32, 48, 1)
        }
        assert warnings.filters == before
    assert (Image.MAX_IMAGE_PIXELS, caplog.text) == (1000, "")
