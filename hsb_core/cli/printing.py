"""Results as text, on standard output."""

import sys
from collections.abc import Iterable, Sequence
from typing import Any

import typer

from hsb_core.reports import summaries


def _printable(text: str) -> str:
    return "".join(letter if letter.isprintable() else " " for letter in text)


def table(heading: Sequence[str], rows: Iterable[Sequence[Any]], numbers: bool = True) -> None:
    from rich.box import SIMPLE_HEAD
    from rich.console import Console
    from rich.table import Table
    from rich.text import Text

    drawn = Table(box=SIMPLE_HEAD, show_edge=False, pad_edge=False, show_header=any(heading))
    for at, name in enumerate(heading):
        drawn.add_column(Text(name), justify="right" if at and numbers else "left", overflow="fold")
    for row in rows:
        drawn.add_row(*(Text(_printable(summaries.shown(cell))) for cell in row))
    Console(width=None if sys.stdout.isatty() else 250).print(drawn)
    typer.echo()


def _notes(notes: list[str]) -> None:
    for note in notes:
        typer.echo(_printable(note))


def figures(given: dict[str, Any]) -> None:
    _notes([f"{summaries.heading(given)}.", ""])
    table(["", "", ""], summaries.headlines(given))
    for heading, rows in summaries.tables(given).values():
        table(heading, rows)
    _notes(given["notes"])


def comparison(rows: list[dict[str, Any]]) -> None:
    _notes([*{f"{summaries.heading(row)}.": None for row in rows if "basis" in row}, ""])
    for heading, cells in summaries.comparison_tables(rows).values():
        table(heading, cells)
    _notes(summaries.comparison_notes(rows))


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
