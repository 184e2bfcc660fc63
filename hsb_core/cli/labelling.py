"""The command that serves the labelling page."""

from pathlib import Path
from typing import Annotated

import typer
from typer import Argument, Option

from hsb_core.cli.options import PluginFiles, add_plugins


def label(
    folder: Annotated[
        Path, Argument(metavar="FOLDER", help="A folder of images, or a data set to continue.")
    ],
    port: Annotated[
        int | None,
        Option(min=0, max=65535, metavar="N", help="Default: 8742, or any other if that is taken."),
    ] = None,
    no_browser: Annotated[bool, Option("--no-browser", help="Only print the address.")] = False,
    recipe: Annotated[
        str, Option("--recipe", metavar="RECIPE", help="What predicts, and what is trained.")
    ] = "default",
    plugins: PluginFiles = None,
) -> None:
    """Paint labels in the browser, see the result as you go, and train a model."""
    from hsb_core.labelling.server import serve

    add_plugins(plugins)
    serve(folder, recipe, plugins or [], port, announce=typer.echo, opens_browser=not no_browser)
