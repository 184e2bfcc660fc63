"""`hsb recipes` and `hsb plugins`."""

import json
import logging
from typing import Annotated

import typer
from typer import Argument, Option

from hsb_core.cli import printing
from hsb_core.cli.options import OutFolder, PluginFiles, Settings, add_plugins, assignments, new_app
from hsb_core.plugins.hooks import HOOKS

recipes = new_app("List the built-in recipes, or show one.")
plugins = new_app("List, show, check or start plugins.")


@recipes.callback(invoke_without_command=True)
def list_recipes(context: typer.Context) -> None:
    if context.invoked_subcommand is None:
        from hsb_core.errors import RecipeError
        from hsb_core.recipes.loading import builtin_recipes
        from hsb_core.yamltext import read_yaml

        found = (
            (name, read_yaml(path, RecipeError)[0]) for name, path in builtin_recipes().items()
        )
        printing.table(
            ["recipe", ""], ([name, text["description"]] for name, text in found), numbers=False
        )


@recipes.command("show")
def show_recipe(name: str, settings: Settings = None, plugin: PluginFiles = None) -> None:
    """Print a recipe whole, with its defaults, as YAML to save and edit."""
    import yaml

    from hsb_core.recipes.loading import load_recipe

    add_plugins(plugin)
    resolved = load_recipe(name, assignments(settings)).resolved()
    typer.echo(
        yaml.safe_dump(
            resolved, sort_keys=False, allow_unicode=True, default_flow_style=None, width=100
        ),
        nl=False,
    )


@recipes.command()
def schema(plugin: PluginFiles = None) -> None:
    """Print a JSON Schema for recipes, with every installed component."""
    from hsb_core.recipes.reference import json_schema

    add_plugins(plugin)
    typer.echo(json.dumps(json_schema(), indent=1))


@plugins.callback(invoke_without_command=True)
def list_plugins(context: typer.Context, plugin: PluginFiles = None) -> None:
    add_plugins(plugin)
    if context.invoked_subcommand is None:
        from hsb_core.plugins.documentation import summary
        from hsb_core.plugins.registry import catalogue

        offers, problems = catalogue()
        rows = (
            [it.kind, it.name, it.plugin.package or it.plugin.name, summary(it.component)]
            for it in offers
        )
        printing.table(["kind", "name", "from", ""], rows, numbers=False)
        for problem in problems:
            logging.getLogger("hsb").warning("%s", problem)


@plugins.command("show")
def show_plugin(name: str, plugin: PluginFiles = None) -> None:
    """Describe a component and its parameters."""
    from hsb_core.plugins.documentation import pages_for

    add_plugins(plugin)
    typer.echo(pages_for(name))


@plugins.command()
def check(package: Annotated[str, Argument(help="An installed package, or a .py file.")]) -> None:
    """Test a plugin's components against their contracts."""
    from hsb_core.testing import check_plugin

    results = check_plugin(package)
    for component, faults in results.items():
        typer.echo(f"{'FAIL' if faults else 'ok  '} {component}")
        for fault in faults:
            typer.echo(f"       {fault}")
    raise typer.Exit(any(results.values()))


@plugins.command()
def new(
    name: str,
    out: OutFolder,
    kind: Annotated[str, Option(help=f"One of {', '.join(HOOKS)}.")] = "segmenter",
) -> None:
    """Write an installable package with a working component, a recipe and tests."""
    import shlex

    from hsb_core.scaffold.package import write_package

    package = write_package(name, kind, out)
    typer.echo(f"Wrote the {kind} '{name}'. Next:")
    typer.echo(
        f"  pip install -e {shlex.quote(str(out.absolute()))}\n  hsb plugins check {package}"
    )
