import shutil
import unicodedata

import numpy as np
import pytest
from PIL import Image

import hsb_core
from hsb_core.errors import DataError


def names(dataset, split):
    return sorted(sample.name for sample in dataset.split(split))


def test_pairing_copes_with_real_names(own_discs):
    moves = [
        ("s03", "s03.PNG", "s03_mask.png"),
        ("s04", "день 1/a b.png", "день 1/a b_GT.PNG"),
        ("s05", "other/a b.png", "other/a b.png"),
        ("s06", "café.v2.png", unicodedata.normalize("NFD", "café.v2.png")),
    ]
    expected = {}
    for stem, image, mask in moves:
        expected[image[:-4]] = np.asarray(Image.open(own_discs / "masks" / f"{stem}.png"))
        for kind, name in (("images", image), ("masks", mask)):
            (own_discs / kind / name).parent.mkdir(exist_ok=True)
            (own_discs / kind / f"{stem}.png").rename(own_discs / kind / name)
    for litter in ("images/.DS_Store", "images/._s00.png", "masks/Thumbs.db"):
        (own_discs / litter).write_text("x")
    (own_discs / "test.txt").write_bytes(
        "\ufeffs00.png\r\n\r\n images\\other\\a b.png \r\ncafé.v2\r\n".encode()
    )
    dataset = hsb_core.open_dataset(own_discs)
    found = {sample.name: sample.read()[1] for sample in dataset.samples}
    assert len(found) == 12
    assert all(np.array_equal(found[name], mask) for name, mask in expected.items())
    assert names(dataset, "test") == ["café.v2", "other/a b", "s00"]


@pytest.mark.parametrize(
    ("image", "mask"),
    [
        ("images/{split}/{n}.png", "masks/{split}/{n}_masks.png"),
        ("{split}/images/{n}.png", "{split}/masks/{n}.png"),
        ("{split}/{n}.png", "{split}/{n}_mask.png"),
        ("img/{split}/t{n}.ome.tif", "gt/{split}/man_seg{n}.tif"),
    ],
)
def test_other_layouts_keep_their_test_folder_out_of_training(tmp_path, scene, image, mask):
    for n, split in enumerate(["train", "train", "test", "misc"]):
        for name, array in zip((image, mask), scene(n)):
            path = tmp_path / name.format(split=split, n=n)
            path.parent.mkdir(parents=True, exist_ok=True)
            Image.fromarray(array).save(path)
    dataset = hsb_core.open_dataset(tmp_path)
    (tested,) = dataset.split("test")
    assert np.array_equal(tested.read()[1], scene(2)[1])
    assert len(dataset.training()) == len(dataset.samples) - 1


def test_without_lists_the_split_is_seeded(own_discs):
    (own_discs / "test.txt").unlink()
    first, again, other = (hsb_core.open_dataset(own_discs, seed=seed) for seed in (0, 0, 1))
    assert names(first, "test") == names(again, "test") != names(other, "test")
    assert (len(first.training()), len(first.split("test"))) == (10, 2)


@pytest.mark.parametrize(
    ("damage", "message"),
    [
        (
            lambda d: (d / "masks/s05.png").rename(d / "masks/s05x.png"),
            r"s05\.png: has no mask.*s05x",
        ),
        (lambda d: (d / "train.txt").write_text("s02\ns03"), r"s02\.png: is listed for both"),
        (
            lambda d: (d / "test.txt").write_text("s01\ns0_2"),
            r"test\.txt, line 2: there is no image 's0_2'.*s02",
        ),
        (lambda d: shutil.copy(d / "masks/s05.png", d / "masks/s05_gt.png"), "has two masks"),
        (lambda d: shutil.copy(d / "images/s05.png", d / "images/s05.jpg"), "could be"),
        (lambda d: shutil.rmtree(d / "masks"), "not a data set"),
    ],
)
def test_faults_are_named(own_discs, damage, message):
    damage(own_discs)
    with pytest.raises(DataError, match=message):
        hsb_core.open_dataset(own_discs)


def test_msrc_as_published_equals_the_native_copy(shared, tmp_path):
    native = hsb_core.open_dataset(shared / "msrc")
    chosen = native.samples[::12]
    for kind in ("Images", "GroundTruth"):
        (tmp_path / kind).mkdir()
    for sample in chosen:
        Image.open(sample.image).save(tmp_path / "Images" / f"{sample.name}.bmp")
        Image.open(sample.annotation.source).save(
            tmp_path / "GroundTruth" / f"{sample.name}_GT.bmp"
        )
    published = hsb_core.open_dataset(tmp_path)
    assert published.classes == native.classes
    assert all(np.array_equal(a.read()[1], b.read()[1]) for a, b in zip(published.samples, chosen))
    stated = chosen[0].annotation.legend.labels
    assert all(
        stated[colour] == label
        for colour, label in published.samples[0].annotation.legend.labels.items()
    )
