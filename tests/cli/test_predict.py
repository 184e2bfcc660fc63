import csv
import shutil
import subprocess
import sys
import time

import numpy as np
import pytest
from PIL import Image
from scipy import ndimage

import hsb_core
from hsb_core.outputs.pictures import overlay, palette

EVERYTHING = "masks,overlays,probabilities,objects,coco,geojson"


def table(path):
    return list(csv.DictReader(path.read_text("utf-8").splitlines()))


def visible(folder):
    return {
        p.relative_to(folder): p.read_bytes()
        for p in folder.rglob("*")
        if p.is_file() and ".hsb" not in str(p)
    }


def test_outputs_equal_the_apis_and_the_exports_read_back(hsb, default_model, discs, tmp_path):
    image = discs / "images" / "s01.png"
    assert hsb("predict", default_model, image, "-o", tmp_path, "--outputs", EVERYTHING)[0] == 0
    found, mask = (
        hsb_core.load(default_model).predict(image),
        Image.open(tmp_path / "masks/s01.png"),
    )
    assert mask.mode == "P"
    assert np.array_equal(mask, found.labels)
    assert np.array_equal(np.load(tmp_path / "probabilities/s01.npy"), found.probabilities)
    assert Image.open(tmp_path / "overlays/s01.jpg").size == mask.size
    objects = ndimage.label(found.labels == 1, np.ones((3, 3)))[0]
    row, (y, x) = table(tmp_path / "objects.csv")[0], np.nonzero(objects == 1)
    expected = [
        len(y),
        x.mean(),
        y.mean(),
        x.min(),
        y.min(),
        np.ptp(x) + 1,
        np.ptp(y) + 1,
        found.probabilities[y, x, 1].mean(),
    ]
    assert [*map(float, [*row.values()][4:12])] == pytest.approx(expected, abs=0.01)
    assert [float(each["share"]) for each in table(tmp_path / "images.csv")] == pytest.approx(
        np.bincount(found.labels.ravel()) / found.labels.size, abs=1e-5
    )
    shutil.copy(image, tmp_path)
    shutil.copy(image, tmp_path / "geojson")
    for export in (tmp_path / "objects.json", tmp_path / "geojson"):
        assert np.array_equal(hsb_core.open_dataset(export).samples[0].read()[1], found.labels)


def test_exports_keep_holes_and_corner_contacts(tmp_path):
    from hsb_core.data.shapes import decode_runs
    from hsb_core.regions.prediction import Prediction, enlarged
    from hsb_core.toolkit.outputs import Result

    labels = np.random.default_rng(0).random((20, 30)) < 0.6
    prediction = Prediction(
        ["a", "b"], (20, 30), enlarged(np.float32([~labels, labels]), (20, 30)), np.ones(2)
    )
    result = Result(prediction, labels[..., None])
    rows = hsb_core.component("output", "coco").rows(result)
    assert np.array_equal(sum(decode_runs(row["segmentation"]) for row in rows), labels)
    Image.new("L", (30, 20)).save(tmp_path / "a.png")
    with (tmp_path / "a.geojson").open("wb") as file:
        hsb_core.component("output", "geojson").write(result, file)
    assert np.array_equal(hsb_core.open_dataset(tmp_path).samples[0].read()[1], labels)


def test_an_overlay_tints_inside_and_draws_the_outline():
    labels = np.pad(np.ones((3, 3), np.uint8), 1)
    drawn = np.asarray(overlay({}, np.full((5, 5, 3), 100, np.uint8), labels, ["a", "b"]))
    colour = palette(["a", "b"])[1].astype(int)
    assert [drawn[n, 2].tolist() for n in range(3)] == [
        [100] * 3,
        [*colour],
        [*(100 * 156 + colour * 100) // 256],
    ]


def test_namesakes_do_not_collide_and_names_stay_text(
    hsb, thesis_model, discs, tmp_path, monkeypatch
):
    monkeypatch.chdir(tmp_path)
    names = ["a/x.png", "b/x.png", "b/x.bmp", "b/X.tif", "a__x.png", "=SUM(1,2).png", "[red]y.png"]
    for at, name in enumerate(names):
        (tmp_path / name).parent.mkdir(exist_ok=True)
        Image.open(discs / "images" / f"s{at:02}.png").save(name)
    for _ in range(2):  # The second run must not take the first's pictures for inputs.
        assert hsb(
            "predict", thesis_model, ".", names[0], "-o", "out", "--outputs", "masks,objects"
        )[:2] == (0, "out: 7 written\n")
    assert len({path.name.lower() for path in (tmp_path / "out/masks").iterdir()}) == 7
    assert "'=SUM(1,2)" in {row["stem"] for row in table(tmp_path / "out/images.csv")}


def test_neither_inputs_nor_other_peoples_files_are_overwritten(
    hsb, thesis_model, own_discs, tmp_path
):
    before = visible(own_discs)
    status, _, message = hsb("predict", thesis_model, own_discs / "images", "-o", own_discs)
    assert (status, "was not written by hsb" in message) == (2, True)
    assert visible(own_discs) == before
    status, _, message = hsb("predict", thesis_model, own_discs / "masks", "-o", own_discs)
    assert (status, "is an input" in message) == (2, True)
    assert visible(own_discs) == before


def test_a_later_batch_spares_namesakes_and_corrections(
    thesis_model, default_model, discs, tmp_path
):
    for at, day in enumerate(("day1", "day2")):
        (tmp_path / day).mkdir()
        shutil.copy(discs / f"images/s0{at}.png", tmp_path / day / "a.png")
    for day in ("day1", "day2", "day2"):
        hsb_core.predict(thesis_model, tmp_path / day, tmp_path / "out")
    assert sorted(path.name for path in tmp_path.glob("out/masks/*")) == ["a.png", "day2__a.png"]
    (tmp_path / "out/masks/a.png").write_text("corrected")
    hsb_core.predict(default_model, tmp_path / "day1", tmp_path / "out", outputs=["objects"])
    assert [path.read_text() for path in tmp_path.glob("out/edited/*")] == ["corrected"]


def test_a_bad_file_is_named_and_the_rest_are_written(hsb, thesis_model, own_discs, tmp_path):
    (own_discs / "images/s04.png").write_text("not a picture")
    status, _, message = hsb(
        "predict", thesis_model, own_discs / "images", "gone.png", "-o", tmp_path / "out"
    )
    assert status == 1
    assert "s04.png: not an image" in message
    assert "gone.png" in message
    assert len([*(tmp_path / "out/masks").iterdir()]) == 11


def test_resume_keeps_only_this_models_results_for_unchanged_inputs(
    thesis_model, default_model, own_discs, tmp_path
):
    def predict(model, out="out", outputs=("masks", "objects")):
        return hsb_core.predict(
            model, own_discs / "images", tmp_path / out, outputs=outputs, resume=True
        )

    predict(thesis_model, outputs=["masks", "objects", "probabilities", "coco"])
    (tmp_path / "out/masks/s01.png").unlink()
    shutil.copy(own_discs / "images/s03.png", own_discs / "images/s02.png")
    assert [path.stem for path in predict(thesis_model).written] == ["s01", "s02"]
    assert not predict(default_model).kept
    predict(default_model, "fresh")
    assert visible(tmp_path / "out") == visible(tmp_path / "fresh")


def test_after_a_kill_every_file_is_whole_and_resume_finishes(thesis_model, scene, tmp_path):
    (tmp_path / "in").mkdir()
    for at in range(150):
        Image.fromarray(scene(at)[0]).save(tmp_path / "in" / f"{at}.png")
    command = [
        sys.executable,
        "-m",
        "hsb_core",
        "predict",
        thesis_model,
        tmp_path / "in",
        "-o",
        tmp_path / "out",
        "--outputs",
        "masks,objects",
    ]
    with subprocess.Popen(command) as child:
        while child.poll() is None and len([*tmp_path.glob("out/masks/[0-9]*")]) < 10:
            time.sleep(0.005)
        child.kill()
    hsb_core.predict(
        thesis_model, tmp_path / "in", tmp_path / "fresh", outputs=["masks", "objects"]
    )
    assert visible(tmp_path / "out").items() <= visible(tmp_path / "fresh").items()
    assert hsb_core.predict(
        thesis_model, tmp_path / "in", tmp_path / "out", outputs=["masks", "objects"], resume=True
    ).kept
    assert visible(tmp_path / "out") == visible(tmp_path / "fresh")
    assert not [*tmp_path.rglob("*.part")]


def test_a_rerun_that_fails_or_asks_for_less_loses_nothing(thesis_model, own_discs, tmp_path):
    image, out = own_discs / "images/s01.png", tmp_path / "out"
    hsb_core.predict(thesis_model, image, out)
    (out / "masks/s01.png").write_text("corrected")
    before = visible(out)
    hsb_core.predict(thesis_model, image, out, outputs=["objects"])
    assert before.items() <= visible(out).items()
    whole = image.read_bytes()
    image.write_bytes(whole[:100])
    assert hsb_core.predict(thesis_model, image, out).failed
    assert before.items() <= visible(out).items()
    image.write_bytes(whole)
    hsb_core.predict(thesis_model, image, out)
    assert [path.read_text() for path in out.glob("edited/*")] == ["corrected"]


def test_masks_need_no_library_that_insists_on_the_gil(python, thesis_model, discs, tmp_path):
    script = (
        "import sys, hsb_core; model, data, out = sys.argv[1:]; hsb_core.evaluate(model, data); "
        "hsb_core.predict(model, data + '/images', out); print('pycocotools' in sys.modules)"
    )
    assert python("-c", script, thesis_model, discs, tmp_path).stdout == "False\n"


def test_a_data_sets_masks_are_not_predicted(default_model, discs, tmp_path):
    hsb_core.predict(default_model, discs, tmp_path, outputs="objects")
    predicted = {row["image"] for row in table(tmp_path / "images.csv")}
    assert predicted == {*map(str, (discs / "images").iterdir())}
