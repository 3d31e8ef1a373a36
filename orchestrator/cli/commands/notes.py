"""`crewline notes …`"""

from typing import Annotated

import typer

from orchestrator.cli.output import AsJson, to_json
from orchestrator.ledger.journal import notes
from orchestrator.ledger.team import places
from orchestrator.protocol.text import one_line
from orchestrator.service import home

app = typer.Typer(help="The agents' notes and decisions.", no_args_is_help=True)


@app.command("list")
def list_notes(as_json: AsJson = False) -> None:
    """List them."""
    with home.opened() as (settings, database):
        found = database.read(notes.everything, settings.project)
    if as_json:
        rows = [
            {"id": n.id, "at": n.created_at, "agent": n.agent, "decision": n.is_decision, "text": n.text} for n in found
        ]
        typer.echo(to_json(rows, indent=2))
    else:
        typer.echo("\n".join(map(notes.line, found)) or "None yet.")


@app.command()
def delete(number: Annotated[str, typer.Argument(help="The entry's number.")]) -> None:
    """Delete one."""
    with home.opened() as (settings, database):
        note = database.write(lambda tx: notes.forget(tx, places.home(tx, settings.project), number))
    typer.echo(f"Deleted: {one_line(note.text)}")
