"""Real `dask scheduler` and `dask worker` processes, on loopback."""

import json
import subprocess
import sys
import threading
import time

import numpy as np
import pytest
import tifffile
from PIL import Image

import hsb_core
from hsb_core.scaffold.package import starter_source

distributed = pytest.importorskip("distributed")
QUICK = {"stages.segments.boost.rounds": 10}


@pytest.fixture(scope="module")
def cluster(tmp_path_factory):
    folder = tmp_path_factory.mktemp("dask")

    def start(*arguments):
        command = [
            sys.executable,
            "-m",
            "dask",
            *arguments,
            "--host",
            "127.0.0.1",
            "--no-dashboard",
        ]
        command += [
            "--dashboard-address",
            "127.0.0.1:0",
            "--scheduler-file",
            folder / "scheduler.json",
        ]
        return subprocess.Popen(
            command, cwd=folder, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL
        )

    processes = [
        start("scheduler", "--port", "0"),
        *(start("worker", "--nthreads", "1", "--no-nanny") for _ in range(2)),
    ]
    try:
        with distributed.Client(
            scheduler_file=folder / "scheduler.json", set_as_default=False
        ) as client:
            client.wait_for_workers(2, timeout=120)
        yield json.loads((folder / "scheduler.json").read_text())["address"], processes[1:]
    finally:
        for process in processes:
            process.kill()
            process.wait()


def test_the_blocks_of_a_stack_go_to_the_workers(
    cluster, thesis_model, scene, tmp_path, monkeypatch
):
    stack = np.array([scene(seed)[0] for seed in range(20)])
    tifffile.imwrite(tmp_path / "a.tif", stack, imagej=True, metadata={"axes": "ZYXS"})
    expected = hsb_core.load(thesis_model).predict(tmp_path / "a.tif").instances
    monkeypatch.setattr("hsb_core.batch._LONG", 1000)
    monkeypatch.setattr("hsb_core.batch.map_images", lambda job, tasks, _: (job(t) for t in tasks))
    monkeypatch.setattr(
        "hsb_core.regions.model.RegionModel.classify", None
    )  # Only in this process.
    hsb_core.predict(
        thesis_model, tmp_path / "a.tif", tmp_path, outputs="instances", scheduler=cluster[0]
    )
    assert np.array_equal(tifffile.imread(tmp_path / "instances/a.tif"), expected)


@pytest.mark.parametrize("recipe", ["default", "windows"])
def test_results_equal_the_local_ones(cluster, discs, recipe, monkeypatch):
    monkeypatch.chdir(discs.parent)
    overrides = {"classifier.rounds": 20, "mining": 1} if recipe == "windows" else {}
    local, remote = (
        hsb_core.train(recipe, "discs", overrides=overrides, scheduler=s)
        for s in (None, cluster[0])
    )
    assert local.digest() == remote.digest()
    assert hsb_core.evaluate(local, "discs") == hsb_core.evaluate(
        local, "discs", scheduler=cluster[0]
    ) | {"dataset": "discs"}


def test_compare_runs_on_it(cluster, discs):
    local, remote = (
        hsb_core.compare("thesis", discs, overrides=QUICK, scheduler=s)[0]
        for s in (None, cluster[0])
    )
    assert local["iou_low"] == remote["iou_low"]


def test_a_plugin_that_a_worker_lacks_is_named(hsb, cluster, discs, tmp_path):
    (tmp_path / "mine.py").write_text(starter_source("segmenter"))
    options = [
        "--plugin",
        tmp_path / "mine.py",
        "--set",
        "levels.0=split-cells",
        "--scheduler",
        cluster[0],
    ]
    status, _, said = hsb("train", "thesis", discs, "-o", tmp_path / "m.hsb", *options)
    assert status == 2
    assert "on a worker" in said
    assert "there is no segmenter 'split-cells'" in said


def test_a_worker_killed_midway_loses_nothing(cluster, thesis_model, scene, tmp_path):
    (tmp_path / "in").mkdir()
    for at in range(80):
        Image.fromarray(scene(at)[0]).save(tmp_path / "in" / f"{at}.png")

    def kill_one():
        deadline = time.monotonic() + 120
        while len([*tmp_path.glob("far/masks/*")]) < 15 and time.monotonic() < deadline:
            time.sleep(0.005)
        cluster[1][0].kill()

    killer = threading.Thread(target=kill_one)
    killer.start()
    result = hsb_core.predict(thesis_model, tmp_path / "in", tmp_path / "far", scheduler=cluster[0])
    killer.join()
    hsb_core.predict(thesis_model, tmp_path / "in", tmp_path / "near")
    assert len(result.written) == 80
    assert all(
        p.read_bytes() == (tmp_path / "far/masks" / p.name).read_bytes()
        for p in tmp_path.glob("near/masks/*")
    )
