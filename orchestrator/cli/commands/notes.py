"""`crewline notes …`"""

from dataclasses import asdict
from typing import Annotated

import typer

from orchestrator.cli.output import AsJson, to_json
from orchestrator.cli.owner import ask
from orchestrator.ledger.owner import team
from orchestrator.protocol.text import one_line

app = typer.Typer(help="The agents' notes and decisions.", no_args_is_help=True)


@app.command("list")
def list_notes(as_json: AsJson = False) -> None:
    """List them."""
    found = ask(team.list_notes)
    if as_json:
        typer.echo(to_json([asdict(note) for note in found], indent=2))
    else:
        typer.echo("\n".join(note.line for note in found) or "None yet.")


@app.command()
def delete(number: Annotated[str, typer.Argument(help="The entry's number.")]) -> None:
    """Delete one."""
    typer.echo(f"Deleted: {one_line(ask(team.delete_note, number).text)}")
