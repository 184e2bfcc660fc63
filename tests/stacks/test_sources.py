"""Files are read by region, with their axes and spacing, and results are written like them."""

import pickle

import nibabel
import numpy as np
import pytest
import tifffile
import zarr
from PIL import Image

import hsb_core
from hsb_core import Region, open_image
from hsb_core.data.images import decode
from hsb_core.data.pixel_size import PixelSize
from hsb_core.errors import DataError

VALUES = np.random.default_rng(0).integers(0, 60000, (2, 5, 40, 48, 3), np.uint16)  # TZYXC
SIZE = PixelSize(0.5, 0.25, "µm", 2)
GEO = [
    (33550, "d", 3, (0.5, 0.5, 0)),
    (33922, "d", 6, (0, 0, 0, 5e5, 4e6, 0)),
    (34735, "H", 16, (1, 1, 0, 3, 1024, 0, 1, 1, 3072, 0, 1, 32633, 3076, 0, 1, 9001)),
]


def imagej(path, values, **options):
    about = {"axes": "TZCYX", "spacing": 2, "unit": "micron", "finterval": 3}
    stored = np.moveaxis(values, 4, 2)
    tifffile.imwrite(path, stored, imagej=True, resolution=(4, 2), metadata=about, **options)


def ome(path, values):
    sizes = {"PhysicalSizeX": 0.25, "PhysicalSizeY": 0.5, "PhysicalSizeZ": 2000}
    about = sizes | {"axes": "CTZYX", "PhysicalSizeZUnit": "nm", "TimeIncrement": 3}
    options = {"tile": (16, 16), "compression": "zlib", "photometric": "minisblack"}
    tifffile.imwrite(path, np.moveaxis(values, 4, 0), metadata=about, **options)


def ome_zarr(path, values, zarr_format=3):
    group = zarr.open_group(path, mode="w", zarr_format=zarr_format)
    group.create_array("s0", data=np.moveaxis(values, 4, 1), chunks=(1, 1, 2, 16, 16))
    axes = [{"name": "t", "type": "time", "unit": "second"}, {"name": "c", "type": "channel"}]
    axes += [{"name": name, "type": "space", "unit": "micrometer"} for name in "zyx"]
    steps = [
        {"type": "scale", "scale": [3, 1, 2, 0.5, 0.25]},
        {"type": "translation", "translation": [0, 0, 7, 8, 9]},
    ]
    datasets = [{"path": "s0", "coordinateTransformations": steps}]
    about = {"multiscales": [{"axes": axes, "datasets": datasets}]}
    group.attrs.update({"ome": about | {"version": "0.5"}} if zarr_format == 3 else about)


def nifti(path, values):
    affine = np.array([[-0.25, 0, 0, 7], [0, 0.5, 0, 8], [0, 0, 2, 9], [0, 0, 0, 1]])
    volume = nibabel.Nifti1Image(values.transpose(3, 2, 1, 0, 4), affine)
    volume.header.set_xyzt_units("micron", "sec")
    volume.header["pixdim"][4] = 3
    volume.to_filename(path)


WRITERS = {
    "a.tif": imagej,
    "big-endian.tif": lambda path, values: imagej(path, values, byteorder=">"),
    "a.ome.tif": ome,
    "a.ome.zarr": ome_zarr,
    "old.zarr": lambda path, values: ome_zarr(path, values, 2),
    "a.nii": nifti,
    "a.nii.gz": nifti,
}


@pytest.mark.parametrize("name", WRITERS)
def test_any_region_is_that_of_the_array(tmp_path, name, monkeypatch):
    for source in ("tiff", "nifti"):
        monkeypatch.setattr(f"hsb_plugins.sources.{source}._READ_WHOLE", 0)
    WRITERS[name](tmp_path / name, VALUES)
    image = pickle.loads(pickle.dumps(open_image(tmp_path / name)))
    assert (*image.shape, image.channels) == VALUES.shape
    assert (image.pixel_size, image.frame_seconds) == (SIZE, 3)
    random = np.random.default_rng(1)
    for _ in range(5):
        spans = [slice(at, at + 9, step) for at, step in random.integers(1, 4, (3, 2)).tolist()]
        for region in (Region(1, *spans), Region(0, 4, *spans[1:])):
            assert np.array_equal(image.read(region), VALUES[tuple(region)])


@pytest.mark.parametrize("name", WRITERS)
def test_results_keep_the_format_the_axes_and_the_spacing(tmp_path, name, flat_model, stack, iou):
    frames, masks = map(np.array, zip(stack(1), stack(2)))
    WRITERS[name](tmp_path / name, frames[..., None])
    for _ in range(2):  # The second run replaces the first one's files and folders.
        outputs = "masks,instances,probabilities"
        assert hsb_core.predict(
            flat_model, tmp_path / name, tmp_path / "out", outputs=outputs
        ).written
    for output, channels in (("instances", 1), ("probabilities", 2), ("masks", 1)):
        assert [path.name for path in (tmp_path / "out" / output).iterdir()] == [name]
        result = open_image(path := tmp_path / "out" / output / name)
        assert (result.axes, result.shape) == (open_image(tmp_path / name).axes, masks.shape)
        assert (result.channels, result.pixel_size, result.frame_seconds) == (channels, SIZE, 3)
    assert iou(result.read(Region(1, slice(None)))[..., 0], masks[1]) > 0.9
    if ".nii" in name:
        assert np.array_equal(nibabel.load(path).affine, nibabel.load(tmp_path / name).affine)
    if name == "a.ome.zarr":
        dataset = zarr.open(path).attrs["ome"]["multiscales"][0]["datasets"][0]
        assert dataset["coordinateTransformations"][1]["translation"] == [0, 7, 8, 9]


def test_a_map_keeps_its_place_and_its_usual_mask(tmp_path, flat_model, stack):
    tifffile.imwrite(tmp_path / "map.tif", stack(1)[0][4], extratags=GEO, metadata=None)
    hsb_core.predict(flat_model, tmp_path / "map.tif", tmp_path, outputs="masks,instances,objects")
    usual = np.array(Image.open(tmp_path / "masks/map.png"))
    for output in ("masks", "instances"):
        with tifffile.TiffFile(tmp_path / output / "map.tif") as file:
            assert file.geotiff_metadata["ModelTiepoint"] == [0, 0, 0, 5e5, 4e6, 0]
            assert np.array_equal(file.asarray() > 0, usual)
    assert ",m," in (tmp_path / "objects.csv").read_text()
    (tmp_path / "images").mkdir()
    (tmp_path / "map.tif").rename(tmp_path / "images/map.tif")
    assert np.array_equal(hsb_core.open_dataset(tmp_path).samples[0].read()[1], usual)


def test_the_axes_of_stacks_leave_plain_images_alone(tmp_path, thesis_model, scene):
    tifffile.imwrite(tmp_path / "a.tif", scene(0)[0])
    assert hsb_core.load(thesis_model).predict(tmp_path / "a.tif", axes="ZYX").shape == (48, 64)


def test_an_overview_comes_from_the_pyramid(tmp_path):
    with tifffile.TiffWriter(tmp_path / "p.ome.tif") as file:
        options = {"tile": (16, 16), "photometric": "minisblack"}
        file.write(np.ones((2, 64, 64), "u1"), subifds=1, metadata={"axes": "ZYX"}, **options)
        file.write(np.full((2, 16, 16), 2, "u1"), subfiletype=1, **options)
    image = open_image(tmp_path / "p.ome.tif")
    assert np.array_equal(image.overview(32), np.ones((32, 32, 1)))
    assert np.array_equal(image.overview(13), np.full((13, 13, 1), 2))


@pytest.mark.parametrize(
    ("options", "expected"),
    [
        ({}, None),
        *(({"resolution": (dots, dots)}, None) for dots in (72, 96, 300, 1200)),
        ({"resolution": (118.11, 118.11), "resolutionunit": "centimeter"}, None),
        ({"resolution": (20000, 20000), "resolutionunit": "centimeter"}, "0.5 x 0.5 µm"),
        ({"imagej": True}, None),
        (
            {"imagej": True, "resolution": (1 / 0.65,) * 2, "metadata": {"unit": "um"}},
            "0.65 x 0.65 µm",
        ),
        ({"extratags": GEO, "metadata": None}, "0.5 x 0.5 m"),
    ],
)
def test_only_a_real_pixel_size_is_taken(tmp_path, options, expected):
    tifffile.imwrite(tmp_path / "a.tif", VALUES[0, 0, ..., 0], **options)
    size = decode(tmp_path / "a.tif").pixel_size
    assert (size and str(size)) == expected


@pytest.mark.parametrize("text", ["0.65", "0 um", "-1 um", "1 x 1 x 0 um", "2 pixels", "1e999 um"])
def test_a_pixel_size_needs_lengths_and_a_unit(text):
    with pytest.raises(DataError, match="is not a pixel size"):
        PixelSize.parse(text)


def test_a_stated_pixel_size_keeps_the_files_depth(tmp_path):
    imagej(tmp_path / "a.tif", VALUES)
    assert (
        str(open_image(tmp_path / "a.tif", pixel_size="100nm").pixel_size) == "100 x 100 x 2000 nm"
    )


def test_plain_pages_each_get_a_mask(tmp_path, flat_model, stack, iou):
    image, mask = stack(1)
    first, *others = map(Image.fromarray, image[:3])
    first.save(tmp_path / "pages.tif", save_all=True, append_images=others)
    for plane in image[:3]:
        tifffile.imwrite(tmp_path / "appended.tif", plane, append=True)
    tifffile.imwrite(tmp_path / "array.tif", image[:3], photometric="minisblack")
    assert len(hsb_core.predict(flat_model, tmp_path, tmp_path / "out").written) == 3
    for name in ("pages", "appended", "array"):
        assert iou(tifffile.imread(tmp_path / f"out/masks/{name}.tif"), mask[:3]) > 0.9


def test_unclear_axes_are_asked_for(tmp_path, flat_model, thesis_model):
    tifffile.imwrite(tmp_path / "a.tif", np.zeros((2, 3, 20, 24), "u1"), photometric="minisblack")
    with pytest.raises(DataError, match=r"a\.tif.*`--axes`, `axes:` in dataset\.yaml"):
        flat_model.predict(tmp_path / "a.tif")
    assert flat_model.predict(tmp_path / "a.tif", axes="ztyx").labels.shape == (2, 3, 20, 24)
    with pytest.raises(DataError, match="does not fit the axes ZYX"):
        flat_model.predict(tmp_path / "a.tif", axes="ZYX")
    tifffile.imwrite(tmp_path / "b.tif", np.zeros((3, 20, 24), "u1"), photometric="minisblack")
    colour_model = hsb_core.load(thesis_model)
    with pytest.raises(DataError, match=r"b\.tif.*--axes"):
        colour_model.predict(tmp_path / "b.tif")
    assert colour_model.predict(tmp_path / "b.tif", axes="CYX").labels.shape == (20, 24)


def test_channels_that_may_be_planes_are_not_merged_in_silence(tmp_path, flat_model, stack, caplog):
    tifffile.imwrite(tmp_path / "a.tif", stack(1)[0][:3], imagej=True)
    assert flat_model.predict(tmp_path / "a.tif").shape == (64, 80)
    assert "--axes ZYX" in caplog.text


def test_bad_files_fail_alone(tmp_path, flat_model, stack, save):
    whole = save(tmp_path / "in/good.tif", stack(1)[0], compression="zlib").read_bytes()
    (tmp_path / "in/cut.tif").write_bytes(whole[: len(whole) // 2])
    (tmp_path / "in/text.nii.gz").write_text("no")
    (tmp_path / "in/empty.zarr").mkdir()
    zarr.create_array(tmp_path / "in/huge.zarr", shape=(10**5, 10**5, 10**5), dtype="u1")
    for side in (30, 40):
        tifffile.imwrite(tmp_path / "in/two.tif", np.zeros((side, side), "u1"), append=True)
    result = hsb_core.predict(flat_model, tmp_path / "in", tmp_path / "out")
    assert [path.name for path in result.written] == ["good.tif"]
    assert len(result.failed) == 5
    assert all(path.name in message for path, message in result.failed.items())
