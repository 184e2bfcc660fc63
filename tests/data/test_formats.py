"""One job, a triangle and a bar, written in every format."""

import json

import numpy as np
import pytest
from PIL import Image
from pycocotools import mask as coco

import hsb_core
from hsb_core.errors import DataError

W, H = 80, 50
TRIANGLE, BAR, HOLE = (
    [[5, 5], [35, 8], [10, 40]],
    [[45, 10], [75, 10], [75, 45], [45, 45]],
    [[55, 20], [65, 20], [65, 30], [55, 30]],
)


def runs(ring):
    return coco.frPyObjects([np.ravel(ring).tolist()], H, W)[0]


def as_coco(bar):
    annotations = [
        {
            "id": 1,
            "image_id": 7,
            "category_id": 90,
            "segmentation": [np.ravel(TRIANGLE).tolist()],
            "bbox": [5, 5, 30, 35],
        },
        {"id": 2, "image_id": 7, "category_id": 3, "bbox": [45, 10, 30, 35]} | bar,
    ]
    categories = [{"id": 90, "name": "tri"}, {"id": 3, "name": " bar "}, {"id": 40, "name": "idle"}]
    images = [{"id": 7, "file_name": "a.png", "width": W, "height": H}]
    return {
        "annotations/instances.json": json.dumps(
            {"images": images, "annotations": annotations, "categories": categories}
        )
    }


def percent(ring):
    return (np.array(ring) / (W, H) * 100).tolist()


def feature(name, *parts):
    geometry = {"type": "MultiPolygon", "coordinates": parts}
    return {
        "type": "Feature",
        "geometry": geometry,
        "properties": {"classification": {"name": name}},
    }


FORMATS = {
    "coco": as_coco({"segmentation": []}),
    "coco runs": as_coco(
        {"segmentation": {"size": [H, W], "counts": runs(BAR)["counts"].decode()}}
    ),
    "coco crowd": as_coco(
        {"iscrowd": 1, "segmentation": {"size": [H, W], "counts": [2260, *[35, 15] * 29, 35, 255]}}
    ),
    "labelme": {
        "labels/a.json": json.dumps(
            {
                "imagePath": "..\\images\\a.png",
                "imageHeight": H,
                "imageWidth": W,
                "shapes": [
                    {"label": "tri", "points": TRIANGLE},
                    {"label": "bar", "points": [BAR[2], BAR[0]], "shape_type": "rectangle"},
                ],
            }
        )
    },
    "cvat": {
        "annotations.xml": f'<annotations><image name="a.png" width="{W}" height="{H}">'
        '<polygon label="tri" points="5,5;35,8;10,40"/>'
        '<mask label="bar" left="45" top="10" width="30" height="35" rle="0, 1050"/>'
        "</image></annotations>"
    },
    "cvat turned": {
        "annotations.xml": f'<annotations><image name="a.png" width="{W}" height="{H}">'
        '<polygon label="tri" points="5,5;35,8;10,40"/>'
        '<box label="bar" xtl="42.5" ytl="12.5" xbr="77.5" ybr="42.5" rotation="90"/>'
        "</image></annotations>"
    },
    "label studio": {
        "export.json": json.dumps(
            [
                {
                    "data": {"image": "/data/upload/1/8f3a91c2-a.png"},
                    "annotations": [
                        {
                            "result": [
                                {
                                    "type": "polygonlabels",
                                    "value": {
                                        "points": percent(TRIANGLE),
                                        "polygonlabels": ["tri"],
                                    },
                                },
                                {
                                    "type": "rectanglelabels",
                                    "value": {
                                        "x": 56.25,
                                        "y": 20,
                                        "width": 37.5,
                                        "height": 70,
                                        "rectanglelabels": ["bar"],
                                    },
                                },
                            ]
                        }
                    ],
                }
            ]
        )
    },
    "yolo": {
        "data.yaml": "names:\n  0: bar\n  1: tri\n",
        "labels/a.txt": "1 0.0625 0.1 0.4375 0.16 0.125 0.8\r\n0 0.75 0.55 0.375 0.7\r\n",
    },
    "geojson": {"a.geojson": json.dumps([feature("tri", [TRIANGLE]), feature("bar", [BAR])])},
}


def write(folder, files):
    (folder / "images").mkdir(exist_ok=True)
    Image.new("RGB", (W, H)).save(folder / "images" / "a.png")
    for name, text in files.items():
        (folder / name).parent.mkdir(exist_ok=True)
        (folder / name).write_bytes(text if isinstance(text, bytes) else text.encode("utf-8-sig"))
    return folder / next(iter(files))


def named_pixels(source):
    dataset = hsb_core.open_dataset(source)
    return [
        np.array([*dataset.classes, *["ignored"] * 256])[sample.read()[1]]
        for sample in dataset.samples
    ]


@pytest.mark.filterwarnings("ignore::DeprecationWarning")
@pytest.mark.parametrize("name", FORMATS)
def test_every_format_gives_the_same_mask_and_boxes(tmp_path, name):
    file = write(tmp_path, FORMATS[name])
    expected = np.array(["background", "tri", "bar"])[
        coco.decode(runs(TRIANGLE)) + 2 * coco.decode(runs(BAR))
    ]
    for source in (tmp_path, file):
        assert np.array_equal(named_pixels(source), [expected])
    boxes = hsb_core.open_dataset(file).samples[0].read_boxes()[1]
    np.testing.assert_allclose(boxes.corners, [[5, 5, 30, 35], [45, 10, 30, 35]], atol=1e-6)
    assert boxes.crowds.tolist() == [False, name == "coco crowd"]


def test_holes_and_parts_survive_and_do_not_erase_what_is_under_them(tmp_path):
    features = [
        feature("under", [HOLE]),
        feature("bar", [BAR, HOLE], [TRIANGLE]),
        feature("Region*", [BAR]),
    ]
    write(
        tmp_path, {"a.png.geojson": json.dumps({"type": "FeatureCollection", "features": features})}
    )
    (pixels,) = named_pixels(tmp_path)
    assert (pixels[25, 60], pixels[12, 47], pixels[12, 12], (pixels == "under").sum()) == (
        "under",
        "bar",
        "bar",
        100,
    )


def test_images_are_found_where_coco_puts_them(tmp_path):
    for split in ("train2017", "val2017"):
        (tmp_path / split).mkdir()
        Image.new("RGB", (W, H)).save(tmp_path / split / "a.png")
        (tmp_path / "annotations").mkdir(exist_ok=True)
        (tmp_path / "annotations" / f"instances_{split}.json").write_text(*FORMATS["coco"].values())
    for source in (tmp_path, tmp_path / "annotations"):
        splits = hsb_core.open_dataset(source).splits
        assert [splits[name][0].name for name in ("train", "val")] == ["train2017/a", "val2017/a"]
    assert (
        hsb_core.open_dataset(tmp_path / "annotations/instances_val2017.json")
        .samples[0]
        .image.parent.name
        == "val2017"
    )


def test_data_yaml_gives_the_splits_and_key_points_are_not_polygons(tmp_path):
    settings = "names: [cow]\nkpt_shape: [1, 2]\ntrain: /elsewhere/images/day1\ntest: held.txt\n"
    (tmp_path / "data.yaml").write_text(settings)
    (tmp_path / "held.txt").write_text("./images/day2/a.png")
    for day in ("day1", "day2"):
        for kind in ("images", "labels"):
            (tmp_path / kind / day).mkdir(parents=True)
        Image.new("RGB", (W, H)).save(tmp_path / "images" / day / "a.png")
        (tmp_path / "labels" / day / "a.txt").write_text("0 0.5 0.5 0.5 0.2 0.9 0.9")
    dataset = hsb_core.open_dataset(tmp_path)
    assert [sample.name for sample in (*dataset.training(), *dataset.split("test"))] == [
        "day1/a",
        "day2/a",
    ]
    assert dataset.samples[0].read()[1].sum() == 400


def test_label_studio_joins_an_outline_with_its_choice(tmp_path):
    value = {"points": percent(BAR)}
    result = [
        {"id": "r", "type": "polygon", "value": value},
        {"id": "r", "type": "choices", "value": value | {"choices": ["bar"]}},
    ]
    write(
        tmp_path,
        {"e.json": json.dumps([{"data": {"image": "a.png"}, "annotations": [{"result": result}]}])},
    )
    assert (named_pixels(tmp_path)[0] == "bar").sum() == 30 * 35


def test_two_formats_in_one_folder_are_ambiguous(tmp_path):
    write(tmp_path, FORMATS["coco"] | FORMATS["cvat"])
    with pytest.raises(DataError, match="several formats"):
        hsb_core.open_dataset(tmp_path)


def mutations(text, random, count):
    """Splices in the sort of values that break parsers."""
    scraps = [
        "",
        "-1",
        "1e309",
        "null",
        "[]",
        "{}",
        '""',
        "NaN",
        "99999999999999999999",
        "[[",
        '"x"',
        "\0",
        "0.5",
        "true",
    ]
    cuts = [at for at, letter in enumerate(text) if letter in ' ,:[]{}"\n'] + [len(text)]
    for _ in range(count):
        at = random.integers(len(cuts) - 1)
        end = cuts[min(at + random.integers(1, 3), len(cuts) - 1)]
        yield text[: cuts[at] + 1] + scraps[random.integers(len(scraps))] + text[end:]


@pytest.mark.parametrize("name", FORMATS)
def test_damaged_annotations_give_a_message_or_a_result(tmp_path, name):
    refused = 0
    for file, text in FORMATS[name].items():
        for damaged in mutations(text, np.random.default_rng(0), 300):
            write(tmp_path, FORMATS[name] | {file: damaged})
            try:
                for sample in hsb_core.open_dataset(tmp_path).samples:
                    assert sample.read()[1].shape == (H, W)
                    sample.read_boxes()
            except DataError:
                refused += 1
    assert refused > 30


def test_damaged_settings_give_a_message_or_a_result(own_discs):
    text = (
        "classes:\n  background: 0\n  disc: [1, 1, 1]\n  square: [2, transparent]\nignore: [9, "
        "[1, 2, 3]]\ninstances: no\n"
    )
    refused = 0
    for damaged in mutations(text, np.random.default_rng(0), 300):
        (own_discs / "dataset.yaml").write_text(damaged)
        try:
            hsb_core.open_dataset(own_discs).samples[0].read()
        except DataError:
            refused += 1
    assert refused > 30


def test_real_exports_of_one_job_agree(shared):
    coco_masks, *others = (
        named_pixels(shared / "samples/voc-boxes" / name) for name in ("coco", "voc", "yolo")
    )
    assert all(
        (a != b).mean() < 0.01 for masks in others for a, b in zip(coco_masks, masks, strict=True)
    )
    pairs = zip(
        *(named_pixels(shared / "samples" / name) for name in ("cvat-as-coco", "cvat-xml")),
        strict=True,
    )
    assert all((a != b).mean() < 0.01 for a, b in pairs)


@pytest.mark.parametrize(
    ("folder", "present"),
    [
        ("voc-masks", {"aeroplane", "person", "train", "tvmonitor", "ignored"}),
        ("cvat-as-voc", {"ellipse"}),
        ("labelme", {"bottle", "bus", "car", "chair", "person", "sofa", "ignored"}),
        (
            "labelme-shapes",
            {"circle", "line", "line_strip", "octagon", "point", "polygon", "rectangle"},
        ),
    ],
)
def test_real_exports_have_their_classes(shared, folder, present):
    assert {
        name for each in named_pixels(shared / "samples" / folder) for name in np.unique(each)
    } == {"background", *present}
