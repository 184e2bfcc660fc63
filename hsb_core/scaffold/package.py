"""The files of a new plugin package."""

import keyword
import re
from pathlib import Path

from hsb_core.errors import HsbError
from hsb_core.execution.files import write_text
from hsb_core.plugins import registry

_RECIPES = {
    "preprocessor": "extends: thesis\ndescriptors:\n  colour: {{preprocess: [{name}]}}\n",
    "segmenter": "extends: thesis\nlevels:\n"
    + "".join(f"  - {{{{name: {{name}}, size: {size}}}}}\n" for size in (16, 32, 64)),
    "descriptor": "extends: thesis\ndescriptors:\n  {name}: {{}}\n",
    "classifier": "extends: thesis\nstages:\n  segments:\n    classifier: {name}\n",
    "weak_learner": "extends: thesis\nstages:\n  segments:\n    boost: {{learner: {name}}}\n",
    "hierarchy": "extends: thesis\nhierarchy: {name}\n",
    "separator": "extends: thesis\nobjects: {name}\n",
    "window_classifier": "extends: windows\nclassifier: {name}\n",
}

_USES = {
    "source": "hsb predict MODEL FILE.zyx.npy -o found",
    "format": "hsb inspect DATASET",
    "output": "hsb predict MODEL IMAGES -o found --outputs {name}",
}
"""How to try the kinds that no recipe names."""

_PYPROJECT = """\
[build-system]
requires = ["hatchling"]
build-backend = "hatchling.build"

[project]
name = "{package}"
version = "0.1.0"
description = "A {kind} for hsb"
requires-python = ">=3.14"
dependencies = ["numpy"]  # Install hsb itself first.

[project.entry-points.hsb]
{module} = "{module}"

[tool.hatch.build.targets.wheel]
packages = ["{module}"]
"""

_README = """\
# {package}

The hsb {kind} `{name}`, in `{module}/__init__.py`.

    pip install -e .
    hsb plugins check {package}     # or: pytest
    {use}
"""

_TESTS = """\
from hsb_core.testing import assert_plugin_ok


def test_the_component_keeps_its_contract():
    assert_plugin_ok("{package}")
"""

_RECIPE_TEST = """\
from pathlib import Path

import hsb_core


def test_the_recipe_uses_it():
    recipe = hsb_core.load_recipe(Path(__file__).parents[1] / "recipe.yaml")
    assert "{name}" in [part.name for part in recipe.parts().values()]
"""


def starter_source(kind: str) -> str:
    return (Path(__file__).with_name("starters") / f"{kind}.py").read_text("utf-8")


def write_package(name: str, kind: str, folder: Path) -> str:
    """Write the package into an empty or new folder, and return its name."""
    kind = kind.replace("-", "_")
    registry.check_kind(kind)
    if not re.fullmatch("[A-Za-z]([_-]?[A-Za-z0-9]){0,60}", name) or name.lower() in (
        "none",
        "null",
    ):
        raise HsbError(
            f"'{name}' cannot name a plugin: use letters, digits and -, and start with a letter"
        )
    for plugin in registry.all_plugins():
        if name in plugin.offers(kind):
            raise HsbError(
                f"plugin '{plugin.name}' already has a {kind} '{name}'; choose another name"
            )
    if folder.exists() and (
        folder.is_file() or any(not p.name.startswith(".") for p in folder.iterdir())
    ):
        raise HsbError(f"{folder}: is not empty; choose another -o")
    words = re.split("[_-]", name.lower().removeprefix("hsb-"))
    module = "_".join(["hsb", *words]) + "_plugin" * (words in (["core"], ["plugins"]))
    values = {
        "name": name,
        "kind": kind.replace("_", " "),
        "module": module,
        "use": _USES.get(kind, "hsb run recipe.yaml DATASET -o out").format(name=name),
        "package": module.replace("_", "-"),
    }
    source, _, hook_result = starter_source(kind).rpartition("return {")
    starter, title = re.findall(r"(\w+)\}", hook_result)[0], "".join(map(str.title, words))
    if not title.isidentifier() or keyword.iskeyword(title) or re.search(rf"\b{title}\b", source):
        title = starter
    source = (
        source.replace(f"class {starter}", f"class {title}") + f'return {{"{name}": {title}}}\n'
    )
    files = {
        "pyproject.toml": _PYPROJECT.format(**values),
        "README.md": _README.format(**values),
        f"{module}/__init__.py": source,
        f"tests/test_{module}.py": _TESTS.format(**values),
    }
    if kind in _RECIPES:
        files["recipe.yaml"] = _RECIPES[kind].format(name=name)
        files[f"tests/test_{module}_recipe.py"] = _RECIPE_TEST.format(**values)
    for path, text in files.items():
        write_text(folder / path, text)
    return values["package"]
