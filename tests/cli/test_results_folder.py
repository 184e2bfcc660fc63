"""Nothing in a folder of results is lost, and outputs are a hook."""

import csv
import errno
import json
import shutil
import subprocess
import sys
from dataclasses import dataclass
from pathlib import PureWindowsPath

import numpy as np
import pytest
from PIL import Image

import hsb_core
from hsb_core.outputs.inputs import telling_folders
from hsb_core.testing import check_component


def table(path):
    return list(csv.DictReader(path.read_text("utf-8").splitlines()))


def contents(folder):
    files = (path for path in folder.rglob("*") if path.is_file())
    return {path: path.read_bytes() for path in files if ".hsb" not in path.parent.parts}


@pytest.fixture
def days(scene, tmp_path):
    for day in (1, 2):
        (tmp_path / f"day{day}").mkdir()
        for at in range(20):
            Image.fromarray(scene(100 * day + at)[0]).save(tmp_path / f"day{day}/{at}.png")
    return tmp_path / "day1", tmp_path / "day2"


@dataclass(frozen=True)
class Area:
    label: int = 1
    suffix = ".txt"

    def write(self, result, file):
        file.write(b"%d" % (result.prediction.labels == self.label).sum())

    def rows(self, result):
        yield {"=width": np.int64(result.image.shape[1]), "wide": np.True_}


def test_two_runs_at_once_keep_every_mask_and_row(thesis_model, days, tmp_path):
    out = tmp_path / "out"
    command = [sys.executable, "-m", "hsb_core", "predict", thesis_model, "--jobs", "1", "-o", out]
    runs = [subprocess.Popen([*command, "--outputs", "masks,objects", day]) for day in days]
    assert [run.wait() for run in runs] == [0, 0]
    rows = table(out / "images.csv")
    assert (len({row["image"] for row in rows}), len(rows)) == (40, 120)
    assert {row["stem"] for row in rows} == {path.stem for path in out.glob("masks/*")}


def test_a_table_that_was_edited_or_has_other_rows_is_kept(
    thesis_model, default_model, days, tmp_path
):
    out = tmp_path / "out"
    hsb_core.predict(thesis_model, days[0], out, outputs=["objects"])
    first = (out / "objects.csv").read_bytes()
    (out / "images.csv").write_text("my notes")
    hsb_core.predict(default_model, days[1], out, outputs=["objects"])
    assert [path.read_bytes() for path in out.glob("earlier/*")] == [first]
    assert [path.read_text() for path in out.glob("edited/*")] == ["my notes"]
    assert all("day2" in row["image"] for row in table(out / "objects.csv"))


@pytest.mark.parametrize("method", ["write", "gather"])
def test_a_full_disk_leaves_the_earlier_results(
    thesis_model, default_model, discs, tmp_path, method
):
    def fail(self, source, file):
        file.write(b"half")
        raise OSError(errno.ENOSPC, "No space left on device")

    full = dataclass(frozen=True)(type("Full", (Area,), {method: fail}))
    image, outputs = discs / "images/s00.png", ["probabilities", "objects"]
    hsb_core.predict(thesis_model, image, tmp_path, outputs=outputs)
    before = contents(tmp_path)
    with pytest.raises(hsb_core.HsbError, match="cannot be written: No space left"):
        hsb_core.predict(default_model, image, tmp_path, outputs=[*outputs, full])
    after = contents(tmp_path)
    assert after == before if method == "write" else before.keys() <= after.keys()
    assert after[tmp_path / "objects.csv"] == before[tmp_path / "objects.csv"]
    assert not [*tmp_path.rglob("*.part")]


def test_a_run_that_fails_leaves_the_earlier_run_whole(own_discs, tmp_path):
    def run(out, rounds):
        overrides = {"stages.segments.boost.rounds": rounds}
        hsb_core.run("thesis", own_discs, tmp_path / out, overrides=overrides)

    run("out", 2)
    before = contents(tmp_path / "out")
    Image.new("L", (5, 5)).save(own_discs / "masks/s01.png")
    for out in ("out", "new"):
        with pytest.raises(hsb_core.HsbError, match="s01"):
            run(out, 3)
    assert contents(tmp_path / "out") == before
    assert [path.name for path in contents(tmp_path / "new")] == ["model.hsb"]


def test_a_plugins_file_and_table_are_written_resumed_and_cleared(
    hsb, thesis_model, default_model, discs, tmp_path
):
    hsb_core.register("output", "area", Area)
    image, out = shutil.copy(discs / "images/s00.png", tmp_path), tmp_path / "out"
    labels = hsb_core.load(thesis_model).predict(image).labels

    def predict(outputs, model=thesis_model):
        return hsb("predict", model, image, "-o", out, "--resume", "--outputs", outputs)[1]

    assert ["kept" in predict("area") for _ in range(2)] == [False, True]
    assert int((out / "area/s00.txt").read_text()) == (labels == 1).sum()
    assert table(out / "area.csv") == [
        {"image": image, "stem": "s00", "'=width": "64", "wide": "true"}
    ]
    assert "written" in predict("{name: area, label: 2}")
    assert int((out / "area/s00.txt").read_text()) == (labels == 2).sum()
    predict("masks", default_model)
    assert [*contents(out)] == [out / "masks/s00.png"]


@pytest.mark.parametrize(
    ("members", "fault"),
    [
        ({}, None),
        ({"suffix": "txt"}, "needs a suffix"),
        ({"table": "../a.csv"}, "with no folder"),
        ({"takes": ("masks", "points")}, "or both"),
        ({"includes": ("objcts",)}, "Did you mean 'objects'"),
        ({"rows": lambda _, result: [1]}, "a dict for each row"),
        ({"rows": lambda _, result: [{"a": result}]}, "not Result"),
        ({"rows": lambda _, result: [{"a": result.prediction.objects[0].area}]}, "no objects"),
        ({"rows": lambda _, result: [{"a": np.random.random()}]}, "another result each time"),
        ({"write": lambda _, result, file: result.prediction.labels.fill(0)}, "changes the"),
    ],
)
def test_the_check_catches_a_faulty_output(members, fault):
    faults = check_component("output", dataclass(frozen=True)(type("Mine", (Area,), members)))
    assert [fault in each for each in faults] == [True] * bool(fault)


def test_namesakes_on_two_windows_drives_gain_their_drives():
    files = [*map(PureWindowsPath, (r"C:\day\a.png", r"D:\day\a.png", r"\\lab\share\a.png"))]
    assert telling_folders(files) == [["C", "day"], ["D", "day"], ["labshare"]]
    assert telling_folders(files[:1]) == [["day"]]


def test_masks_and_overlays_take_the_data_sets_colours_where_they_show(scene, tmp_path):
    def palette_of(name, colours):
        for kind in ("images", "masks"):
            (tmp_path / name / kind).mkdir(parents=True)
        for at in range(3):
            image, labels = scene(at)
            Image.fromarray(image).save(tmp_path / name / f"images/{at}.png")
            mask = np.uint8(colours)[np.minimum(labels, len(colours) - 1)]
            Image.fromarray(mask).save(tmp_path / name / f"masks/{at}.png")
        overrides = {"stages.segments.boost.rounds": 5}
        hsb_core.train("thesis", tmp_path / name, overrides=overrides).save(tmp_path / "m.hsb")
        hsb_core.predict(tmp_path / "m.hsb", tmp_path / name / "images", tmp_path / f"{name}-out")
        drawn = hsb_core.load(tmp_path / "m.hsb").predict(scene(0)[0]).overlay()
        own = np.reshape(Image.open(tmp_path / f"{name}-out/masks/0.png").getpalette(), (-1, 3))
        assert (np.asarray(drawn) == own[1]).all(2).any()
        return sorted(own[: len(colours)].tolist())

    colours = [[0, 0, 0], [0, 200, 200], [250, 0, 250]]
    assert palette_of("own", colours) == colours
    assert palette_of("plain", [[0, 0, 0], [255, 255, 255]]) == [[0, 0, 0], [0xE6, 0x9F, 0]]


def test_a_detections_list_of_a_model_without_ids_counts_from_one(thesis_model, discs, tmp_path):
    hsb_core.predict(thesis_model, discs / "images", tmp_path, outputs=["coco", "detections"])
    document = json.loads((tmp_path / "objects.json").read_text())
    assert [image["id"] for image in document["images"]] == [*range(1, 13)]
    assert [each["id"] for each in document["categories"]] == [0, 1, 2]
    found = json.loads((tmp_path / "detections.json").read_text())
    assert [each["bbox"] for each in found] == [each["bbox"] for each in document["annotations"]]
