import os
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
from PIL import Image

import hsb_core
from hsb_core.plugins import registry

SHARED = Path(__file__).parents[2] / "shared" / "data"
QUICK = {"stages.segments.boost.rounds": 20}


def disc_scene(seed, size=(48, 64)):
    """A noisy red disc, and a blue square, on green."""
    random = np.random.default_rng(seed)
    rows, columns = np.indices(size)
    labels = np.zeros(size, np.uint8)
    y, x = random.integers(12, np.subtract(size, 12))
    labels[np.hypot(rows - y, columns - x) < 11] = 1
    y, x = random.integers(0, np.subtract(size, 14))
    labels[y : y + 14, x : x + 14] = 2
    colours = np.array([[60, 150, 60], [210, 50, 40], [40, 60, 220]])
    return (colours[labels] + random.normal(0, 6, (*size, 3))).clip(0, 255).astype(np.uint8), labels


def write_discs(folder, count=12):
    for kind in ("images", "masks"):
        (folder / kind).mkdir(parents=True)
    for at in range(count):
        image, labels = disc_scene(at)
        Image.fromarray(image).save(folder / "images" / f"s{at:02}.png")
        Image.fromarray(labels).save(folder / "masks" / f"s{at:02}.png")
    (folder / "dataset.yaml").write_text("classes: [background, disc, square]\n")
    (folder / "test.txt").write_text("s00\ns01\ns02\n")
    return folder


@pytest.fixture
def scene():
    return disc_scene


@pytest.fixture(scope="session")
def discs(tmp_path_factory):
    return write_discs(tmp_path_factory.mktemp("data") / "discs")


@pytest.fixture
def own_discs(tmp_path):
    """A copy that a test may damage."""
    return write_discs(tmp_path / "discs")


@pytest.fixture(scope="session")
def thesis_model(discs, tmp_path_factory):
    path = tmp_path_factory.mktemp("models") / "thesis.hsb"
    hsb_core.train("thesis", discs, overrides=QUICK).save(path)
    return path


@pytest.fixture(scope="session")
def default_model(discs, tmp_path_factory):
    path = tmp_path_factory.mktemp("models") / "default.hsb"
    hsb_core.train("default", discs).save(path)
    return path


@pytest.fixture(scope="session")
def shared():
    if not SHARED.is_dir():
        pytest.skip("needs ../shared/data")
    return SHARED


@pytest.fixture(autouse=True)
def forget_local_plugins():
    yield
    registry._local.clear()


@pytest.fixture
def hsb(monkeypatch, capsys):
    """Runs the command line in this process: (status, stdout, stderr)."""
    import gc
    import logging

    from hsb_core.cli import main

    log = logging.getLogger("hsb")
    monkeypatch.setattr(log, "handlers", [])
    monkeypatch.setattr(log, "propagate", True)
    monkeypatch.setattr(gc, "freeze", lambda: None)

    def run(*arguments):
        monkeypatch.setattr(sys, "argv", ["hsb", *map(str, arguments)])
        capsys.readouterr()
        with pytest.raises(SystemExit) as stop:
            main()
        return (int(stop.value.code or 0), *capsys.readouterr())

    return run


@pytest.fixture(scope="session")
def python():
    """Runs Python in a new process."""

    def run(*arguments, cwd=None, **environment):
        command = [sys.executable, *map(str, arguments)]
        env = os.environ | {key: str(value) for key, value in environment.items()}
        return subprocess.run(
            command, capture_output=True, text=True, env=env, cwd=cwd, timeout=400
        )

    return run
