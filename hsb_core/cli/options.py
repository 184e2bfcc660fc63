"""Arguments and options that several commands share."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Annotated, Literal

import typer
from typer import Argument, Option

from hsb_core.errors import HsbError

RecipeName = Annotated[str, Argument(metavar="RECIPE", help="A built-in name, or a YAML file.")]
DatasetPath = Annotated[Path, Argument(metavar="DATASET", help="A folder, or an annotation file.")]
ModelPath = Annotated[Path, Argument(metavar="MODEL", help="A .hsb file.")]
OutFolder = Annotated[Path, Option("--out", "-o", metavar="DIR", help="Where to write.")]
Settings = Annotated[
    list[str] | None,
    Option("--set", metavar="KEY=VALUE", help="Override a recipe key, such as hierarchy=none."),
]
Classes = Annotated[
    str | None, Option(metavar="A,B", help="Keep these classes; the rest become background.")
]
Jobs = Annotated[int | None, Option(min=1, metavar="N", help="Threads. Default: every core.")]
Scheduler = Annotated[
    str | None, Option(metavar="ADDRESS", help="Run per-image work on this Dask cluster.")
]
PluginFiles = Annotated[
    list[Path] | None,
    Option("--plugin", metavar="FILE", help="Run this Python file, and use its components."),
]
Axes = Annotated[
    str | None, Option(metavar="ZYX", help="The axes of stacks, as stored: T, Z, C, Y and X.")
]
PixelSizeText = Annotated[
    str | None,
    Option(metavar="SIZE", help="Such as '0.65 um', or '0.65 x 0.65 x 2 um' with the depth."),
]
AsJson = Annotated[bool, Option("--json", help="Print JSON.")]
Match = Annotated[
    Literal["iou", "uiuc"], Option(help="When a box is a hit: IoU of 0.5, or UIUC's rule.")
]


def new_app(help: str, no_args_is_help: bool = False) -> typer.Typer:
    return typer.Typer(
        help=help,
        no_args_is_help=no_args_is_help,
        add_completion=False,
        rich_markup_mode=None,
        pretty_exceptions_enable=False,
        context_settings={"help_option_names": ["-h", "--help"]},
    )


def assignments(given: list[str] | None, option: str = "--set") -> dict[str, str]:
    for each in given or []:
        if "=" not in each:
            raise HsbError(f"{option} {each}: expected KEY=VALUE")
    return {key.strip(): value for key, _, value in (each.partition("=") for each in given or [])}


def add_plugins(files: list[Path] | None) -> None:
    from hsb_core.plugins.registry import add_plugin_file

    for file in files or []:
        add_plugin_file(file)


@contextmanager
def working(
    plugins: list[Path] | None, jobs: int | None, scheduler: str | None = None
) -> Iterator[None]:
    from hsb_core.execution.interrupts import clean_interrupts
    from hsb_core.execution.progress import showing_progress
    from hsb_core.execution.workers import workers

    add_plugins(plugins)
    with clean_interrupts(may_exit=True), workers(jobs, scheduler), showing_progress():
        yield
