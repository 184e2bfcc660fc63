import struct
import zlib

import imagecodecs
import numpy as np
import pytest
import tifffile
from PIL import Image, ImageOps

import hsb_core
from hsb_core.data.images import read_image
from hsb_core.errors import DataError

RGB = np.random.default_rng(0).integers(0, 256, (6, 9, 3), dtype=np.uint8)
DEEP = np.random.default_rng(0).integers(33_000, 33_200, (6, 9, 5), dtype=np.uint16)


def paletted(colours):
    picture = Image.fromarray(
        np.arange(colours.size // 3, dtype=np.uint8).reshape(len(colours), -1)
    )
    picture.putpalette(colours.tobytes())
    return picture


@pytest.mark.parametrize("suffix", ["png", "tif"])
@pytest.mark.parametrize("orientation", range(1, 9))
def test_every_orientation_comes_out_upright(tmp_path, orientation, suffix):
    picture = Image.fromarray(RGB)
    picture.getexif()[274] = orientation
    picture.save(tmp_path / f"a.{suffix}", exif=picture.getexif())
    assert np.array_equal(read_image(tmp_path / f"a.{suffix}"), ImageOps.exif_transpose(picture))


@pytest.mark.parametrize("as_stored", [False, True])
def test_a_mask_lines_up_with_a_rotated_photo(tmp_path, as_stored):
    picture = Image.fromarray(RGB)
    picture.getexif()[274] = 6
    mask = RGB[..., 0] > 127
    for name, content in (
        ("images", picture),
        ("masks", Image.fromarray(mask if as_stored else np.rot90(mask, -1))),
    ):
        (tmp_path / name).mkdir()
        content.save(tmp_path / name / "a.png", exif=content.getexif())
    image, labels = hsb_core.open_dataset(tmp_path).samples[0].read()
    assert np.array_equal(labels, image[..., 0] > 127)


@pytest.mark.parametrize(
    ("name", "write", "expected"),
    [
        ("rgba.png", lambda p: Image.fromarray(RGB).convert("RGBA").save(p), RGB),
        ("rgba.tif", lambda p: Image.fromarray(RGB).convert("RGBA").save(p), RGB),
        ("cmyk.tif", lambda p: Image.fromarray(RGB).convert("CMYK").save(p), RGB),
        ("lzw.TIF", lambda p: Image.fromarray(RGB).save(p, compression="tiff_lzw"), RGB),
        ("palette.png", lambda p: paletted(RGB).save(p), RGB),
        ("la.png", lambda p: Image.fromarray(RGB[..., 0]).convert("LA").save(p), RGB[..., :1]),
        ("grey16.png", lambda p: Image.fromarray(DEEP[..., 0]).save(p), DEEP[..., :1]),
        (
            "rgb16.png",
            lambda p: p.write_bytes(imagecodecs.png_encode(DEEP[..., :3].copy())),
            DEEP[..., :3],
        ),
        (
            "big-endian.tif",
            lambda p: tifffile.imwrite(p, DEEP[..., 0], byteorder=">"),
            DEEP[..., :1],
        ),
        ("float.tif", lambda p: tifffile.imwrite(p, DEEP[..., 0] / 7), DEEP[..., :1] / 7),
        (
            "planes.tif",
            lambda p: tifffile.imwrite(
                p, np.moveaxis(DEEP, 2, 0), imagej=True, metadata={"axes": "CYX"}
            ),
            DEEP,
        ),
        (
            "samples.tif",
            lambda p: tifffile.imwrite(p, DEEP, photometric="minisblack", planarconfig="contig"),
            DEEP,
        ),
        (
            "shaped.tif",
            lambda p: tifffile.imwrite(p, np.tile(DEEP, (20, 20, 1))),
            np.tile(DEEP, (20, 20, 1)),
        ),
        (
            "four.tif",
            lambda p: tifffile.imwrite(p, DEEP[..., :4], photometric="rgb"),
            DEEP[..., :4],
        ),
        ("misnamed.tif", lambda p: Image.fromarray(RGB).save(p, "PNG"), RGB),
    ],
)
def test_files_give_their_true_values(tmp_path, name, write, expected):
    write(tmp_path / name)
    image = read_image(tmp_path / name)
    assert image.dtype == expected.dtype
    assert np.array_equal(image, expected)


def test_a_stack_is_refused(tmp_path):
    tifffile.imwrite(
        tmp_path / "z.tif", np.moveaxis(DEEP, 2, 0), imagej=True, metadata={"axes": "ZYX"}
    )
    with pytest.raises(DataError, match=r"z\.tif: is a stack"):
        read_image(tmp_path / "z.tif")


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("side", [13_000, 100_000])
def test_too_many_pixels_are_refused_from_the_header(tmp_path, side):
    Image.fromarray(RGB).save(tmp_path / "huge.png")
    content = bytearray((tmp_path / "huge.png").read_bytes())
    content[16:24] = struct.pack(">II", side, side)
    content[29:33] = struct.pack(">I", zlib.crc32(content[12:29]))
    (tmp_path / "huge.png").write_bytes(content)
    with pytest.raises(DataError, match="limit of 160 megapixels"):
        read_image(tmp_path / "huge.png")


@pytest.mark.parametrize("suffix", ["png", "jpg", "tif"])
def test_a_truncated_file_is_named(tmp_path, suffix):
    path = tmp_path / f"cut.{suffix}"
    Image.fromarray(np.random.default_rng(0).integers(0, 256, (90, 90, 3), dtype=np.uint8)).save(
        path
    )
    path.write_bytes(path.read_bytes()[:2000])
    with pytest.raises(DataError, match=r"cut\."):
        read_image(path)


def test_real_samples(shared):
    upright = [
        read_image(path).astype(float) for path in sorted((shared / "samples/exif").glob("*.jpg"))
    ]
    assert all(np.abs(image - upright[0]).mean() < 12 for image in upright)
    for path in [
        *(shared / "samples/pngsuite").glob("*.png"),
        *(shared / "samples/cmyk").glob("*.jpg"),
    ]:
        assert read_image(path).shape[2] in (1, 3)


def test_a_fourth_channel_is_alpha_or_signal_alike_in_a_file_and_an_array(tmp_path):
    for fourth, channels in ((np.full_like(RGB[..., 0], 255), 3), (RGB[::-1, :, 0], 4)):
        array = np.dstack([RGB, fourth])
        tifffile.imwrite(tmp_path / "a.tif", array)
        for source in (array, tmp_path / "a.tif"):
            assert np.array_equal(read_image(source), array[..., :channels])
