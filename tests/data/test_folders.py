import json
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
        ("images/{split}/{n}.png", "masks/{split}/{n}_cp_masks.png"),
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


def test_without_lists_all_images_train_and_a_seeded_fifth_can_be_held_out(own_discs):
    (own_discs / "test.txt").unlink()
    dataset = hsb_core.open_dataset(own_discs)
    assert (len(dataset.training()), dataset.is_seeded) == (12, False)
    first, again, other = (dataset.with_test_split(seed) for seed in (0, 0, 1))
    assert names(first, "test") == names(again, "test") != names(other, "test")
    assert (len(first.training()), len(first.split("test")), first.is_seeded) == (10, 2, True)
    assert names(hsb_core.open_dataset(first), "test") == names(first, "test")


@pytest.mark.parametrize(
    ("lists", "trained", "tested"),
    [
        ({"train": "s03", "test": "s00"}, 1, 1),
        ({"train": "s03\ns04", "val": "s05"}, 3, 9),
        ({"val": "s05"}, 12, 1),
    ],
)
def test_the_lists_decide_the_splits(own_discs, lists, trained, tested):
    (own_discs / "test.txt").unlink()
    for name, text in lists.items():
        (own_discs / f"{name}.txt").write_text(text)
    dataset = hsb_core.open_dataset(own_discs)
    held = dataset.with_test_split(0)
    assert (len(dataset.training()), len(held.split("test"))) == (trained, tested)
    assert not held.is_seeded


def test_images_without_masks_are_left_out_and_counted(own_discs, hsb):
    for name in ("s00", "s07", "s08"):  # The first is listed for testing.
        (own_discs / f"masks/{name}.png").unlink()
    (own_discs / "images/raw.dng").write_text("x")
    dataset = hsb_core.open_dataset(own_discs)
    assert (len(dataset.training()), names(dataset, "test")) == (7, ["s01", "s02"])
    assert dataset.left_out == {
        "images of a kind that hsb does not read": [str(own_discs / "images/raw.dng")],
        "images that have no mask": [str(own_discs / f"images/s0{n}.png") for n in (0, 7, 8)],
    }
    status, shown, said = hsb("inspect", own_discs)
    assert status == 0
    assert "used: 9. Left out: images that have no mask (3," in said
    assert "s07.png" in shown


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


def test_a_test_file_beside_other_annotations_is_never_trained_on(own_discs):
    images = [{"id": n, "file_name": f"images/s{n:02}.png"} for n in range(12)]
    shutil.rmtree(own_discs / "masks")
    for name in ("dataset.yaml", "test.txt"):
        (own_discs / name).unlink()
    for name, some in (("annotations", images[:6]), ("test", images[6:])):
        boxes = [{"image_id": it["id"], "category_id": 1, "bbox": [1, 1, 9, 9]} for it in some]
        document = {"images": some, "annotations": boxes, "categories": [{"id": 1, "name": "a"}]}
        (own_discs / f"{name}.json").write_text(json.dumps(document))
    assert [s.name for s in hsb_core.open_dataset(own_discs).training()] == [
        f"s{n:02}" for n in range(6)
    ]


def test_a_voc_folder_reads_the_lists_at_its_root(own_discs):
    (own_discs / "images").rename(own_discs / "JPEGImages")
    (own_discs / "masks").rename(own_discs / "SegmentationClass")
    assert [s.name for s in hsb_core.open_dataset(own_discs).split("test")] == ["s00", "s01", "s02"]


def test_two_listed_classes_take_255_for_the_second_where_no_mask_has_1(own_discs, scene):
    (own_discs / "dataset.yaml").write_text("classes: [background, disc]")
    for at, path in enumerate(sorted((own_discs / "masks").iterdir())):
        Image.fromarray((scene(at)[1] == 1) * np.uint8(255)).save(path)
    assert np.array_equal(hsb_core.open_dataset(own_discs).samples[0].read()[1], scene(0)[1] == 1)
    Image.fromarray(scene(11)[1] % 2).save(path)
    assert hsb_core.open_dataset(own_discs).samples[0].read()[1].max() == 255


def test_classes_match_in_any_case_and_other_differences_are_named(discs, scene, caplog):
    dataset = hsb_core.open_dataset(discs)
    same = dataset.numbered_as(["background", "Disc", "square"])
    assert np.array_equal(same.samples[0].read()[1], scene(0)[1])
    assert not caplog.text
    dataset.numbered_as(["background", "discs", "square"])
    assert "no class 'discs', and the model no 'disc'" in caplog.text


def test_the_first_class_has_boxes_where_it_is_no_background(scene):
    image, labels = scene(0)
    dataset = hsb_core.open_dataset(([image], [labels], ["grass", "disc", "square"]), boxes=True)
    found = {dataset.classes[n] for n in dataset.samples[0].read_boxes()[1].labels}
    assert found == {"grass", "disc", "square"}


def test_a_stated_train_list_is_never_extended(own_discs):
    (own_discs / "train.txt").write_text("s04\ns05\n")
    dataset = hsb_core.open_dataset(own_discs)
    assert [sample.name for sample in dataset.training()] == ["s04", "s05"]
    assert len(dataset.split("test")) == 3
    assert len(dataset.left_out["images that no list names"]) == 7
