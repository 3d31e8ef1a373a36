"""How commands print: JSON for programs, tables for people."""

import json
from collections.abc import Iterable, Mapping, Sequence
from typing import Annotated

import typer

from orchestrator.protocol.text import one_line

AsJson = Annotated[bool, typer.Option("--json", help="Print JSON.")]
Reason = Annotated[str, typer.Option(help="Shown in the chat.")]


def to_json(value: object, indent: int | None = None) -> str:
    return json.dumps(value, indent=indent, default=lambda moment: moment.isoformat())


def print_table(headings: Sequence[str], rows: Iterable[Sequence[object]], empty: str) -> None:
    cells = [[one_line("" if cell is None else str(cell), 70) for cell in row] for row in rows]
    if not cells:
        typer.echo(empty)
        return
    widths = [max(map(len, column)) for column in zip(headings, *cells, strict=True)]
    for row in (headings, *cells):
        typer.echo("  ".join(cell.ljust(width) for cell, width in zip(row, widths, strict=True)).rstrip())


def print_rows(rows: Sequence[Mapping[str, object]], empty: str, *, as_json: bool) -> None:
    if as_json:
        typer.echo(to_json(rows, indent=2))
    else:
        cells = [[", ".join(cell) if isinstance(cell, list) else cell for cell in row.values()] for row in rows]
        print_table(list(rows[0]) if rows else (), cells, empty)
