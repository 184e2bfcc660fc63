"""What each labelling tool's exporter really writes."""

import base64
import io
import json

import numpy as np
import pytest
from PIL import Image

import hsb_core
from hsb_core.errors import DataError

W, H = 40, 20
BOX = "0 0.25 0.25 0.5 0.5"
CLASSES = np.repeat([[0] * 20 + [1] * 10 + [2] * 10], H, 0).astype(np.uint8)
LABELMAP = "# label:color_rgb:parts:actions\nbackground:0,0,0::\ncar:250,50,83::\n"


@pytest.fixture
def export(tmp_path):
    """Writes files (None is a blank image) and opens them as a data set."""

    def write(files, name="", **options):
        for path, content in files.items():
            path = tmp_path / path
            path.parent.mkdir(parents=True, exist_ok=True)
            if content is None or isinstance(content, np.ndarray):
                Image.fromarray(CLASSES * 0 if content is None else content).save(path)
            else:
                path.write_text(
                    content if isinstance(content, str) else json.dumps(content), "utf-8"
                )
        return hsb_core.open_dataset(tmp_path / name, **options)

    return write


def labels(dataset, at=0):
    return dataset.samples[at].read()[1]


def boxes(dataset):
    return dataset.samples[0].read_boxes()[1]


def split_sizes(dataset):
    return {name: len(samples) for name, samples in dataset.splits.items() if samples}


def yolo(root=""):
    files = {f"{root}images/{split}/{split[0]}.png": None for split in ("day", "night")}
    return files | {f"{root}labels/{split}/{split[0]}.txt": BOX for split in ("day", "night")}


@pytest.mark.parametrize(
    ("settings", "extra", "splits", "left_out"),
    [
        ("", {"runs/predict/n.png": None, "runs/predict/labels/n.txt": BOX}, (1, 1, 0), 1),
        ("train: [images/day, images/empty]", {"images/empty/e.avif": None}, (2, 1, 0), 0),
        ("train: [images/day/d.png]", {"images/day/unlisted.png": None}, (1, 1, 0), 1),
        ("train: t.txt", {"t.txt": "C:\\data\\images\\day\\d.png"}, (1, 1, 0), 0),
        ("test: images/night", {}, (1, 0, 1), 0),
        ("test: ../test/images", {}, (1, 1, 0), 1),
        ("test: images/later", {"images/later/l.png": None}, (1, 1, 0), 1),
        ("path: /content/elsewhere", {}, (1, 1, 0), 0),
    ],
)
def test_ultralytics_takes_what_its_settings_name(export, settings, extra, splits, left_out):
    train = "" if "train" in settings else "train: images/day"
    dataset = export(
        yolo() | extra | {"data.yaml": f"nc: 1\nval: images/night\n{train}\n{settings}"}
    )
    assert tuple(len(dataset.splits.get(name, [])) for name in ("train", "val", "test")) == splits
    assert sum(map(len, dataset.left_out.values())) == left_out
    assert dataset.classes == ["background", "class_0"]
    assert labels(dataset).mean() == 0.25


@pytest.mark.parametrize("name", ["", "cfg/data.yaml"])
def test_the_stated_path_is_followed(export, name):
    settings = "path: ../sets/cars\ntrain: images/day\nval: images/night\nnames: [car]"
    dataset = export(yolo("sets/cars/") | {"cfg/data.yaml": settings}, name)
    assert split_sizes(dataset) == {"train": 1, "val": 1}


@pytest.mark.parametrize(
    ("extra", "message"),
    [
        ({"data.yaml": "names: [car]\ntrain: gone"}, "no images at 'train: gone'"),
        ({"labels/day/lost.txt": BOX}, r"lost\.txt: there is no image"),
    ],
)
def test_what_yolo_names_but_lacks_is_an_error(export, extra, message):
    with pytest.raises(DataError, match=message):
        export(yolo() | {"data.yaml": "names: [car]\ntrain: images/day"} | extra)


@pytest.mark.parametrize("tail", [" 0.1 0.1 2", " 0.1 0.1 2 0 0 0"])
def test_unannounced_key_points_are_not_a_polygon(export, tail):
    dataset = export({"classes.txt": "car", "images/a.png": None, "labels/a.txt": BOX + tail})
    assert boxes(dataset).corners.tolist() == [[0, 0, 20, 10]]
    assert "key points" in next(iter(dataset.left_out))


def coco(*annotations, **category):
    return {
        "a.png": None,
        "c.json": {
            "images": [{"id": "x7", "file_name": "a.png", "width": W, "height": H}],
            "categories": [{"id": 5, "name": "car"} | category, {"id": 6, "name": "cab"}],
            "annotations": [
                {"id": 31, "image_id": "x7", "category_id": 5} | a for a in annotations
            ],
        },
    }


@pytest.mark.parametrize(
    "files",
    [
        {
            "a.png": None,
            "classes.txt": "car\ncab",
            "a.txt": "1 .4 .4 .6 .4 .6 .6 .4 .6\n0 .1 .1 .9 .1 .9 .9 .1 .9",
        },
        coco(
            {"category_id": 6, "segmentation": [[16, 8, 24, 8, 24, 12, 16, 12]]},
            {"segmentation": [[4, 2, 36, 2, 36, 18, 4, 18]]},
        ),
    ],
)
def test_a_shape_inside_a_later_one_still_shows(export, files):
    assert np.bincount(labels(export(files)).ravel()).tolist() == [288, 480, 32]


@pytest.mark.parametrize("name", ["data.yaml", "dataset.yaml"])
@pytest.mark.parametrize("mapping", ["", "label_mapping: {0: 2, 1: ignore_label, 2: 0}"])
def test_ultralytics_masks_take_their_names(export, name, mapping):
    settings = f"train: images/a\nmasks_dir: gt\nnames: [road, car, sky]\n{mapping}"
    dataset = export({name: settings, "images/a/x.png": None, "gt/a/x.png": CLASSES})
    assert dataset.classes == ["road", "car", "sky"]
    assert np.array_equal(labels(dataset), np.array([2, 255, 0])[CLASSES] if mapping else CLASSES)


def test_roboflow_masks_take_their_names(export):
    table = "Pixel Value, Class\n0, background\n1, cat\n2, dog\n3, fox"
    dataset = export(
        {"train/_classes.csv": table, "train/a.png": None, "train/a_mask.png": CLASSES}
    )
    assert (dataset.classes, dataset.colours) == (["background", "cat", "dog", "fox"], {})
    assert np.array_equal(labels(dataset), CLASSES)


def voc(extra=""):
    corners = "<xmin>10</xmin><ymin>8</ymin><xmax>30</xmax><ymax>12</ymax>"
    car = f"<object><name>car</name><bndbox>{corners}</bndbox>{extra}</object>"
    return f"<annotation>{car}</annotation>"


TURN = "<attributes><attribute><name>rotation</name><value>90.0</value></attribute></attributes>"


@pytest.mark.parametrize(
    "files",
    [
        coco({"bbox": [10, 8, 20, 4], "attributes": {"rotation": 90.0}}),
        {"a.png": None, "a.xml": voc(TURN)},
    ],
)
def test_cvat_rotates_a_box_about_its_centre(export, files):
    dataset = export(files)
    np.testing.assert_allclose(boxes(dataset).corners, [[18, 0, 4, 20]], atol=1e-9)
    assert labels(dataset)[:, 18:22].sum() == labels(dataset).sum() == 80


@pytest.mark.parametrize(
    ("extra", "crowd"), [({}, True), ({"attributes": {"occluded": False}}, False)]
)
def test_a_cvat_brush_mask_is_one_object(export, extra, crowd):
    runs = {"size": [H, W], "counts": [40, 400, 360]}
    found = boxes(export(coco({"segmentation": runs, "iscrowd": 1} | extra)))
    assert (found.corners.tolist(), found.crowds.tolist()) == ([[2, 0, 20, 20]], [crowd])


@pytest.mark.parametrize(
    "fault",
    [
        {"category_id": 9, "bbox": [0, 0, 1, 1]},
        {"image_id": 9, "bbox": [0, 0, 1, 1]},
        {"bbox": [0, 0, 1]},
        {"segmentation": {"size": [H, W], "counts": [3, 4]}},
        {},
    ],
)
def test_a_coco_error_names_the_annotation(export, fault):
    with pytest.raises(DataError, match=r"c\.json.*annotation 31"):
        labels(export(coco(fault)))


def test_ids_and_colours_survive_a_choice_of_classes(export):
    dataset = export(coco({"bbox": [0, 0, 5, 5]}, color="#0a14ff"), classes=["Car"])
    assert (dataset.image_ids, dataset.category_ids["Car"]) == ({"a.png": "x7"}, 5)
    assert dataset.colours == {"Car": (10, 20, 255)}


def test_a_listed_frame_without_a_mask_is_empty_only_in_a_cvat_export(export):
    files = {f"JPEGImages/{name}.png": None for name in "abc"} | {
        "SegmentationClass/a.png": np.uint8([[0, 0, 0], [250, 50, 83]])[CLASSES % 2],
        "ImageSets/Segmentation/Train.txt": "a\nb",
    }
    assert len(export(files).samples) == 1
    dataset = export({"labelmap.txt": LABELMAP})
    assert [labels(dataset, at).sum() for at in range(len(dataset.samples))] == [200, 0]
    assert dataset.colours["car"] == (250, 50, 83)


def test_an_empty_mask_folder_gives_way_to_boxes(export):
    files = {"JPEGImages/a.png": None, "Annotations/a.xml": voc(), "SegmentationClass/.keep": ""}
    assert labels(export(files)).sum() == 80


def test_cvat_colours_skeletons_and_tags(export):
    text = (
        "<annotations><meta><job><labels><label><name>pose</name><color>#010203</color></label>"
        "<label><name>nose</name><parent>pose</parent></label></labels></job></meta>"
        '<image name="a.png"><tag label="pose"/><skeleton label="pose">'
        '<points points="10.5,10.5" outside="0"/><points points="30,10" outside="1"/>'
        "</skeleton></image></annotations>"
    )
    dataset = export({"a.png": None, "annotations.xml": text})
    assert (dataset.classes, dataset.colours) == (["background", "pose"], {"pose": (1, 2, 3)})
    assert labels(dataset)[10, [10, 30]].tolist() == [1, 0]
    assert [*dataset.left_out] == ["tags, which mark no region"]


def task(kind, value, image="a.png"):
    result = {
        "original_width": W,
        "original_height": H,
        "type": kind,
        "value": value | {kind: ["car"]},
    }
    data = {"image": "/data/upload/1/0a1b2c3d-a.png"}
    return {image: None, "p.json": [{"id": 4, "data": data, "annotations": [{"result": [result]}]}]}


def packed(mask):
    """A run for each pixel, spelt out or repeated in turn."""
    bits = f"{mask.size * 4:032b}{7:05b}" + "".join(f"{n:04b}" for n in (2, 3, 7, 15))
    for at, value in enumerate(mask.ravel() * 255):
        bits += f"100011{value:08b}" if at % 2 else "0010011" + f"{value:08b}" * 4
    return np.packbits([*map(int, bits)]).tolist()


def data_url(mask):
    file = io.BytesIO()
    Image.fromarray(np.dstack([mask * 0] * 3 + [mask * 255])).save(file, "PNG")
    return "data:image/png;base64," + base64.b64encode(file.getvalue()).decode()


PATCH = np.pad(np.ones((10, 20), np.uint8), [(5, 5), (4, 16)])
CORNERS = [{"x": x, "y": y} for x, y in ((10, 25), (60, 25), (60, 75), (10, 75))]


@pytest.mark.parametrize("image", ["a.png", "images/9f8e7d6c__0a1b2c3d-a.png"])
@pytest.mark.parametrize(
    ("kind", "value"),
    [
        ("brushlabels", {"rle": packed(PATCH)}),
        ("magicwand", {"rle": packed(PATCH)}),
        ("bitmasklabels", {"imageDataURL": data_url(PATCH)}),
        ("vectorlabels", {"vertices": CORNERS, "closed": True}),
    ],
)
def test_label_studio_regions(export, kind, value, image):
    dataset = export(task(kind, value, image))
    assert np.array_equal(labels(dataset), PATCH)
    np.testing.assert_allclose(boxes(dataset).corners, [[4, 5, 20, 10]])


def test_a_label_studio_key_point_is_a_dot(export):
    rows, columns = labels(
        export(task("keypointlabels", {"x": 51.25, "y": 52.5, "width": 1}))
    ).nonzero()
    assert (rows.mean(), columns.mean(), np.ptp(rows)) == (10, 20, 2)


@pytest.mark.parametrize(
    ("files", "message"),
    [
        (task("lassolabels", {"x": 1, "y": 1}), "task 4.*'lassolabels' are not read"),
        (task("brushlabels", {"rle": packed(PATCH)[:50]}), "runs end too soon"),
        ({"images/a.png": None, "masks/task-1-annotation-1-by-1-tag-car-0.png": PATCH}, "as JSON"),
    ],
)
def test_what_label_studio_cannot_give_is_refused(export, files, message):
    with pytest.raises(DataError, match=message):
        labels(export(files))


def qupath(right, bottom, **properties):
    ring = [[0, 0], [right, 0], [right, bottom], [0, bottom]]
    geometry = {"type": "Polygon", "coordinates": [ring]}
    return {"type": "Feature", "geometry": geometry, "properties": properties}


def test_qupath_cells_are_the_objects_and_an_empty_list_is_an_empty_image(export):
    area, cell = qupath(36, 20, objectType="annotation"), qupath(8, 4, objectType="cell")
    files = {"a.geojson": [area, cell], "b.geojson": [], "c.geojson": [area]}
    dataset = export(files | {f"{name}.png": None for name in "abc"})
    assert [labels(dataset, at).sum() for at in range(3)] == [32, 0, 0]
    assert [len(each) for each in dataset.left_out.values()] == [2]


@pytest.mark.parametrize("colour", [{"color": [200, 0, 0]}, {"colorRGB": -3670016}])
def test_qupath_colours(export, colour):
    feature = qupath(8, 4, classification={"name": "Tumor"} | colour)
    assert export({"a.png": None, "a.geojson": [feature]}).colours == {"Tumor": (200, 0, 0)}


def test_a_class_name_survives_a_narrow_console(export, tmp_path, python):
    export({"a.png": None, "a.txt": BOX, "classes.txt": "猫"})
    done = python("-m", "hsb_core", "inspect", tmp_path, PYTHONIOENCODING="cp1252")
    assert (done.returncode, "\\u732b" in done.stdout) == (0, True)
