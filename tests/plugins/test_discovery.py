import json
import sys
import tomllib
from pathlib import Path

import pytest

import hsb_core
from hsb_core.plugins import registry
from hsb_core.plugins.hooks import HOOKS
from hsb_core.scaffold.package import starter_source

SEGMENTER = starter_source("segmenter")
EXAMPLE = Path(__file__).parents[2] / "examples" / "hsb-sampler"


@pytest.fixture
def install(tmp_path, monkeypatch):
    """Lays a module out as pip would, with its entry point."""
    site = tmp_path / "site"
    site.mkdir()
    monkeypatch.syspath_prepend(site)
    modules = []

    def add(name, source):
        (site / f"{name}.py").write_text(source)
        info = site / f"{name}-1.0.dist-info"
        info.mkdir()
        (info / "METADATA").write_text(f"Metadata-Version: 2.1\nName: {name}\nVersion: 1.0\n")
        (info / "entry_points.txt").write_text(f"[hsb]\n{name} = {name}\n")
        modules.append(name)
        sys.path_importer_cache.pop(str(site), None)
        registry._installed.cache_clear()

    yield add
    registry._installed.cache_clear()
    for name in modules:
        sys.modules.pop(name, None)


@pytest.mark.parametrize(
    ("source", "message"),
    [
        ("import no_such_module", "faulty.py, line 1)"),
        ("raise SystemExit(3)", "SystemExit"),
        (
            SEGMENTER.replace("hsb_segmenters", "hsb_segmentors"),
            "no hook 'hsb_segmentors'. Did you mean 'hsb_segmenters'",
        ),
        (SEGMENTER.replace("@hookimpl\n", ""), "with @hookimpl"),
        (
            SEGMENTER.replace('{"split-cells": SplitCells}', "[SplitCells]"),
            "must return {name: class}",
        ),
        (SEGMENTER.replace("split-cells", "grid"), "takes the segmenter name 'grid'"),
    ],
)
def test_a_broken_plugin_is_named_and_breaks_nothing_else(hsb, install, source, message):
    install("faulty", source)
    assert hsb_core.load_recipe("thesis-grid").levels[0].offer.plugin.package == "hsb"
    assert "faulty" not in sys.modules
    status, listed, warned = hsb("plugins")
    assert (status, "felzenszwalb" in listed) == (0, True)
    assert "faulty" in warned
    assert message in warned
    status, printed, _ = hsb("plugins", "check", "faulty")
    assert (status, message in printed) == (1, True)
    if "grid" not in message:
        assert message in hsb("recipes", "show", "thesis", "--set", "levels.0=split-cells")[2]


def test_a_name_that_two_plugins_use_is_refused(install):
    install("first", SEGMENTER)
    install("second", SEGMENTER)
    with pytest.raises(hsb_core.HsbError, match=r"'second.*takes the segmenter name.*'first"):
        hsb_core.component("segmenter", "split-cells")


@pytest.mark.parametrize("kind", HOOKS)
def test_a_new_plugin_of_every_kind_passes_its_checks_and_runs(hsb, install, discs, tmp_path, kind):
    folder = tmp_path / "package"
    assert hsb("plugins", "new", "my-idea", "-o", folder, "--kind", kind)[0] == 0
    (module,) = tomllib.loads((folder / "pyproject.toml").read_text())["project"]["entry-points"][
        "hsb"
    ].values()
    install(module, (folder / module / "__init__.py").read_text())
    assert hsb("plugins", "check", "hsb-my-idea")[:2] == (0, f"ok   {kind} my-idea\n")
    assert f"{kind} `my-idea`" in hsb("plugins", "show", "my-idea")[1]
    if kind in (
        "source",
        "format",
        "output",
    ):  # No recipe names these; their pages' commands are tested.
        return
    assert hsb("run", folder / "recipe.yaml", discs, "-o", tmp_path / "out")[0] == 0
    figures = json.loads((tmp_path / "out/metrics.json").read_text())
    assert figures.get("pixel_auc", figures.get("patch_auc")) > 0.9


def test_a_model_from_a_plugin_file_asks_for_that_file(hsb, discs, tmp_path):
    file, model = tmp_path / "mine.py", tmp_path / "m.hsb"
    file.write_text(SEGMENTER)
    assert (
        hsb(
            "train", "thesis", discs, "-o", model, "--plugin", file, "--set", "levels.0=split-cells"
        )[0]
        == 0
    )
    registry._local.clear()
    status, _, said = hsb("evaluate", model, discs)
    assert (status, "needs the segmenter 'split-cells'; pass --plugin mine.py" in said) == (2, True)
    assert hsb("evaluate", model, discs, "--plugin", file)[0] == 0


def test_a_file_cannot_take_a_built_in_name(hsb, tmp_path):
    (tmp_path / "mine.py").write_text(SEGMENTER.replace("split-cells", "grid"))
    status, _, said = hsb("recipes", "show", "thesis", "--plugin", tmp_path / "mine.py")
    assert (status, "built-in segmenter 'grid'" in said) == (2, True)


def test_a_class_from_python_keeps_the_name_that_its_module_gives_it():
    from hsb_core.scaffold.starters.descriptor import Shades

    recipe = hsb_core.load_recipe("thesis", {"descriptors.mine": Shades(bins=4)})
    assert recipe.resolved()["descriptors"]["mine"] == {"name": "shades", "bins": 4}


def test_pip_installs_a_new_plugin_and_the_example(hsb, python, discs, tmp_path):
    hsb("plugins", "new", "bricks", "-o", tmp_path / "bricks")
    site = tmp_path / "site"
    installed = python(
        "-m",
        "pip",
        "install",
        "-q",
        "--no-deps",
        "--no-build-isolation",
        "--target",
        site,
        tmp_path / "bricks",
        EXAMPLE,
    )
    assert installed.returncode == 0, installed.stderr
    for command in (
        ["pytest", "-q", "-p", "no:cacheprovider", tmp_path / "bricks", EXAMPLE],
        [
            "hsb_core",
            "compare",
            EXAMPLE / "recipe.yaml",
            discs,
            "--segmenters",
            "bricks,quadtree",
            "-o",
            tmp_path / "out",
        ],
    ):
        done = python("-m", *command, cwd=tmp_path, PYTHONPATH=site)
        assert done.returncode == 0, done.stdout + done.stderr
    assert (
        json.loads((tmp_path / "out/comparison.json").read_text())["variants"][1]["pixel_auc"]
        > 0.95
    )
