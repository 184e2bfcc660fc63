import json
import os
import re
import shutil
import subprocess
from dataclasses import replace

import pytest
from PIL import Image

import hsb_core
from hsb_core.demonstration import write_scenes
from hsb_core.evaluation.holdout import evaluate_split
from hsb_core.reports.html import evaluation_report
from hsb_core.scaffold.package import starter_source

QUICK = ("--set", "stages.segments.boost.rounds=10")


def test_help_imports_nothing_heavy(python):
    imported = python("-X", "importtime", "-m", "hsb_core", "--help")
    assert "predict" in imported.stdout
    assert not re.search(
        r"\| +(numba|skimage|numpy|scipy|pydantic)$", imported.stderr, re.MULTILINE
    )


def test_predicting_with_cached_kernels_imports_no_compiler_or_solver(
    python, default_model, discs, tmp_path
):
    command = ["-m", "hsb_core", "predict", default_model, discs / "images/s00.png", "-o", tmp_path]
    python(*command)
    again = python("-X", "importtime", *command)
    assert "1 written" in again.stdout + again.stderr
    assert not re.search(r"\| +(scipy.linalg|skimage|matplotlib)$", again.stderr, re.MULTILINE)


def test_kernels_compile_once_with_a_notice_and_work_without_a_cache(python, tmp_path):
    script = (
        "import logging, numpy; logging.basicConfig(level=20); from hsb_core.regions.decision "
        "import decide; print(decide(numpy.eye(2)[:, None], numpy.ones(2)))"
    )
    first, second = (python("-c", script, NUMBA_CACHE_DIR=tmp_path) for _ in range(2))
    assert ("Compiling" in first.stderr, "Compiling" in second.stderr) == (True, False)
    nowhere = "from numba.core import caching; caching.CacheImpl._locator_classes = []; "
    assert python("-c", nowhere + script).stdout == "[[0 1]]\n"


def test_run_then_evaluate_and_inspect(hsb, discs, tmp_path):
    status, printed, _ = hsb("run", "thesis", discs, "--classes", "disc", "-o", tmp_path, *QUICK)
    assert (status, "Segment AUC before" in printed) == (0, True)
    written = json.loads((tmp_path / "metrics.json").read_text())
    assert (written["classes"], written["images"]) == (["background", "disc"], 3)
    assert json.loads(hsb("evaluate", tmp_path / "model.hsb", discs, "--json")[1]) == written
    assert (
        json.loads(hsb("evaluate", tmp_path / "model.hsb", discs, "--split", "train", "--json")[1])[
            "images"
        ]
        == 9
    )
    assert "rounds: 10" in hsb("inspect", tmp_path / "model.hsb")[1]
    found = json.loads(hsb("inspect", discs, "--json", "--sheet", tmp_path / "sheet.png")[1])
    assert (found["images"], found["splits"]) == (12, {"test": 3, "train": 9})
    assert found["pixel_shares"]["square"] == pytest.approx(14 * 14 / (48 * 64))
    assert Image.open(tmp_path / "sheet.png").size == (1560, 520)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("train tesis DATA -o OUT", "Did you mean 'thesis'"),
        ("train thesis nowhere -o OUT", "nowhere: no such folder"),
        ("train thesis DATA -o DATA", "it is a folder"),
        ("train thesis DATA -o DATA/test.txt", "is not a model"),
        ("train thesis DATA -o OUT --set seed", "expected KEY=VALUE"),
        ("train thesis DATA -o OUT --jobs 0", "--jobs"),
        ("run thesis DATA -o DATA/test.txt", "not a writable folder"),
        ("predict DATA/test.txt DATA -o OUT", "not an hsb model"),
        ("predict MODEL nowhere -o OUT", "no images there"),
        ("predict MODEL DATA -o OUT --outputs mask", "Did you mean 'masks'"),
        ("evaluate MODEL DATA --split tset", "Did you mean 'test'"),
        ("explain MODEL DATA/images/s00.png -o DATA/images/s00.png", "would be overwritten"),
        ("inspect DATA --sheet DATA/masks/s00.png", "would be overwritten"),
        ("inspect DATA --sheet DATA/images/sheet.png", "one of the data set's images"),
        ("plugins show gird", "Did you mean 'grid'"),
        ("plugins new grid -o OUT", "already has a segmenter"),
        ("plugins new ../x -o OUT", "cannot name a plugin"),
        ("plugins new x -o DATA", "is not empty"),
    ],
)
def test_bad_usage_is_a_message_and_status_2(
    hsb, discs, thesis_model, tmp_path, arguments, message
):
    places = {"DATA": discs, "MODEL": thesis_model, "OUT": tmp_path / "out"}
    status, printed, said = hsb(
        *(re.sub("DATA|MODEL|OUT", lambda m: str(places[m[0]]), a) for a in arguments.split())
    )
    assert (status, printed) == (2, "")
    assert message in said
    assert not (tmp_path / "out").exists()


def test_the_demo_says_that_it_is_synthetic_and_leaves_overlays(hsb, tmp_path):
    status, _, said = hsb("demo", "-o", tmp_path)
    assert (status, "synthetic" in said) == (0, True)
    assert len([*(tmp_path / "overlays").iterdir()]) == 8
    assert json.loads((tmp_path / "metrics.json").read_text())["iou"] > 0.85


@pytest.mark.parametrize("recipe", ["thesis", "default"])
def test_explain_draws_the_three_figures(hsb, recipe, tmp_path):
    # The discs are so easy that the default's booster has nothing to add, and makes no tests.
    write_scenes(tmp_path / "scenes", 10)
    hsb_core.train(recipe, tmp_path / "scenes").save(tmp_path / "m.hsb")
    image = tmp_path / "scenes/images/scene04.jpg"
    assert hsb("explain", tmp_path / "m.hsb", image, "-o", tmp_path / "e.svg")[0] == 0
    drawn = (tmp_path / "e.svg").read_text("utf-8")
    for title in ("Level 2, after inference", "The first tests of stage", "likeliest tree"):
        assert title in drawn


def test_the_report_stands_alone_in_chromium_and_names_stay_text(hsb, own_discs, tmp_path):
    if not (chromium := shutil.which("chromium")):
        pytest.skip("needs chromium")
    name = "<script>document.title=1</script>$x^$"
    (own_discs / "dataset.yaml").write_text(json.dumps({"classes": ["background", name, "[/b]"]}))
    status, printed, _ = hsb("run", "thesis", own_discs, "-o", tmp_path, *QUICK)
    assert (status, name in printed, "[/b]" in printed) == (0, True, True)
    flags = [
        "--headless",
        "--disable-gpu",
        "--disable-background-networking",
        "--disable-component-update",
        "--no-first-run",
    ]
    flags += [
        f"--user-data-dir={tmp_path / 'profile'}",
        *["--no-sandbox"] * (hasattr(os, "geteuid") and os.geteuid() == 0),
    ]
    page = subprocess.run(
        [chromium, *flags, "--dump-dom", (tmp_path / "report.html").as_uri()],
        capture_output=True,
        text=True,
        timeout=90,
    ).stdout
    assert "&lt;script&gt;document.title=1" in page
    assert "<script" not in page
    assert page.count("<polyline") == 9
    assert all(source.startswith("data:") for source in re.findall(r'(?:src|href)="([^"]*)', page))
    assert all(
        title in page for title in ("Confusion", "Worst images", "boosters tested", "felzenszwalb")
    )


def test_the_report_does_not_grow_with_the_images(thesis_model, discs):
    model = hsb_core.load(thesis_model)
    few = evaluate_split(model, hsb_core.open_dataset(discs), "all", "iou")
    few.figures["warnings"] = []
    figures = few.figures | {"per_image": few.figures["per_image"] * 900}
    many = replace(few, figures=figures, cases=few.cases * 900)
    assert len(evaluation_report(model, many)) < 1.2 * len(evaluation_report(model, few))


def test_explain_passes_on_none_of_matplotlibs_warnings(python, scene, tmp_path):
    images, masks = zip(*map(scene, range(3)))
    names = ["background", "細胞", "核"]
    overrides = {"stages.segments.boost.rounds": 5}
    hsb_core.train("thesis", (images, masks, names), overrides=overrides).save(tmp_path / "m.hsb")
    Image.fromarray(images[0]).save(tmp_path / "a.png")
    command = ["-m", "hsb_core", "explain", "m.hsb", "a.png", "-o", "e.png"]
    done = python(*command, cwd=tmp_path, MPLCONFIGDIR=tmp_path / "a.png")
    assert [line for line in done.stderr.splitlines() if "Compiling" not in line] == ["Wrote e.png"]


def test_inspect_takes_a_plugins_format(hsb, tmp_path):
    (tmp_path / "mine.py").write_text(starter_source("format"))
    Image.new("RGB", (20, 20)).save(tmp_path / "a.png")
    (tmp_path / "circles.csv").write_text("image,class,x,y,radius\na.png,cell,9,9,4\n")
    printed = hsb("inspect", tmp_path, "--plugin", tmp_path / "mine.py", "--json")[1]
    assert json.loads(printed)["classes"] == ["background", "cell"]
