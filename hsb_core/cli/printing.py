"""Results as text, on standard output."""

import sys
from collections.abc import Iterable, Sequence
from typing import Any

import typer

from hsb_core.reports import summaries


def table(heading: Sequence[str], rows: Iterable[Sequence[Any]], numbers: bool = True) -> None:
    from rich.box import SIMPLE_HEAD
    from rich.console import Console
    from rich.table import Table
    from rich.text import Text

    drawn = Table(box=SIMPLE_HEAD, show_edge=False, pad_edge=False, show_header=any(heading))
    for at, name in enumerate(heading):
        drawn.add_column(Text(name), justify="right" if at and numbers else "left", overflow="fold")
    for row in rows:
        cells = (
            "".join(c if c.isprintable() else " " for c in summaries.shown(cell)) for cell in row
        )
        drawn.add_row(*map(Text, cells))
    Console(width=None if sys.stdout.isatty() else 250).print(drawn)
    typer.echo()


def figures(given: dict[str, Any]) -> None:
    table([f"{given['split']}, {given['images']} images", ""], summaries.headlines(given).items())
    for heading, rows in summaries.tables(given).values():
        table(heading, rows)


def comparison(rows: list[dict[str, Any]]) -> None:
    for heading, cells in summaries.comparison_tables(rows).values():
        table(heading, cells)


def inspection(found: dict[str, Any]) -> None:
    import yaml

    shares = found.get("pixel_shares")
    tabulated = ("classes", "pixel_shares", "images_with", "colours", "left_out") if shares else ()
    plain = {key: value for key, value in found.items() if key not in tabulated}
    typer.echo(yaml.safe_dump(plain, sort_keys=False, allow_unicode=True, default_flow_style=None))
    if shares:
        rows = (
            [f"{at} {name}", found["images_with"][name], f"{shares[name]:.2%}"]
            for at, name in enumerate(shares)
        )
        table(["class", "images", "of labelled pixels"], rows)
    if left_out := found.get("left_out"):
        reasons = ([why, len(items), ", ".join(items[:3])] for why, items in left_out.items())
        table(["left out", "count", "such as"], reasons, numbers=False)
