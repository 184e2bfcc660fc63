"""The docs' commands and plugins run, and their generated pages are current."""

import re
import shlex
from pathlib import Path

import pytest

import hsb_core
from hsb_core import toolkit
from hsb_core.cli import app
from hsb_core.plugins.hooks import HOOKS
from hsb_core.recipes.loading import builtin_recipes
from hsb_core.recipes.reference import generated_docs
from hsb_core.scaffold.package import starter_source

ROOT = Path(__file__).parents[1]
DOCS = ROOT / "docs"


def text(page):
    return (DOCS / page).read_text("utf-8")


def blocks(page, language):
    return re.findall(rf"```{language}\n(.*?)```", text(page), re.DOTALL)


def run_shell_blocks(hsb, *pages):
    lines = "".join(block for page in pages for block in blocks(page, "sh")).splitlines()
    for line in dict.fromkeys(lines):
        status, _, said = hsb(*shlex.split(line)[1:])
        assert status == 0, (line, said)


def test_the_tutorial_and_the_pages_that_build_on_it_run(hsb, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    pages = ["tutorial.md", "objects.md", "exports.md", "boxes.md", "comparing.md"]
    run_shell_blocks(hsb, *pages)
    exec(*blocks("tutorial.md", "python"), {})
    for path in ("found/instances/scene09.tif", "boxed/detections.json", "varied/comparison.csv"):
        assert (tmp_path / path).is_file()


def test_the_page_on_stacks_runs(hsb, tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    (making, using), names = blocks("stacks.md", "python"), {}
    exec(making, names)
    run_shell_blocks(hsb, "stacks.md")
    exec(using, names)
    assert capsys.readouterr().out == "ZYX (9, 96, 96) 3\n(32, 32, 1) (32, 32, 1)\n"
    assert len(Path("found/objects.csv").read_text().splitlines()) == 1 + 2 * 3


@pytest.mark.parametrize("kind", HOOKS)
def test_each_hooks_page_is_a_whole_plugin(hsb, kind, own_discs, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Path("demo-out").mkdir()
    own_discs.rename("demo-out/scenes")
    assert blocks(f"hooks/{kind}.md", "python") == [starter_source(kind)]
    Path("plugin.py").write_text(starter_source(kind))
    for table in blocks(f"hooks/{kind}.md", "csv") if kind == "format" else []:
        Path("demo-out/scenes/circles.csv").write_text(
            re.sub(r"scene(..).jpg", r"images/s\1.png", table)
        )
    run_shell_blocks(hsb, f"hooks/{kind}.md")
    assert Path("sheet.png" if kind == "format" else "out/model.hsb").is_file()


def test_the_example_recipe_loads(tmp_path):
    (tmp_path / "r.yaml").write_text(*blocks("recipes.md", "yaml"))
    assert "position" not in hsb_core.load_recipe(tmp_path / "r.yaml").descriptors


def test_generated_pages_are_current_and_explain_every_key():
    for page, expected in generated_docs().items():
        assert text(page) == expected, "run `make docs`"
        assert not re.search(r"\|  \|$", expected, re.MULTILINE)


def test_every_command_recipe_hook_and_tool_is_documented():
    pages = {
        "commands.md": [command.callback.__name__ for command in app.registered_commands],
        "recipes.md": builtin_recipes(),
        "plugins.md": [
            *HOOKS.values(),
            *{*toolkit.__all__},
        ],
    }
    assert [
        name for page, names in pages.items() for name in names if f"`{name}" not in text(page)
    ] == []


def test_links_lead_somewhere():
    for page in [ROOT / "README.md", *DOCS.rglob("*.md")]:
        for target, anchor in re.findall(r"\]\(([^)#]*)#?([^)]*)\)", page.read_text("utf-8")):
            path = page.parent / target if target else page
            assert path.exists(), (page, target)
            if anchor:
                titles = re.findall("^#+ (.*)", path.read_text("utf-8"), re.MULTILINE)
                assert anchor in [
                    re.sub(r"[^\w -]", "", t.lower()).replace(" ", "-") for t in titles
                ]
