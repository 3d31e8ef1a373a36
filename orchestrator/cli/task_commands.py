"""`crewline task …`. These work whether or not the service is up."""

from typing import Annotated

import typer

from orchestrator.cli import home
from orchestrator.cli.output import AsJson, print_table, to_json
from orchestrator.ledger import places, roster, tasks
from orchestrator.ledger.places import DEFAULT_PROJECT
from orchestrator.store import schema as db
from orchestrator.store.schema import Task
from orchestrator.store.tx import Tx

app = typer.Typer(help="Give, list and cancel tasks.", no_args_is_help=True)
LISTED = ("id", "name", "state", "requester", "assignee", "blocks", "waiting_on", "result")


@app.command()
def add(
    text: Annotated[list[str], typer.Argument(help="What to do.")],
    to: Annotated[str | None, typer.Option(help="The agent; by default the lead.")] = None,
    name: Annotated[str | None, typer.Option(help="The task's name; by default made from the text.")] = None,
) -> None:
    """Give a task."""

    def give(tx: Tx) -> Task:
        place = places.place(tx)
        # This shell may lack the variables that name the service's agents, so those never replace a known team.
        if settings.agents_from_file or not roster.team(tx, place.project):
            roster.enrol(tx, place.project)
        return tasks.create(tx, place, tasks.Order(settings.redact(" ".join(text)), to, name))

    with home.opened() as (settings, database):
        task = database.write(give)
    typer.echo(f"Task {task.id}, {task.name}, is with {task.assignee}.")


@app.command("list")
def list_tasks(as_json: AsJson = False) -> None:
    """List the tasks, open and closed."""
    with home.opened() as (_, database):
        found = database.read(db.tasks.all, db.tasks.c.project == DEFAULT_PROJECT)
    rows = [{field: getattr(task, field) for field in LISTED} for task in found]
    if as_json:
        typer.echo(to_json(rows, indent=2))
    else:
        print_table(LISTED, [list(row.values()) for row in rows], "No tasks yet.")


@app.command()
def cancel(name: Annotated[str, typer.Argument(help="The task's name or number.")]) -> None:
    """Cancel a task and its subtasks."""
    with home.opened() as (_, database):
        by = home.sender(database).name
        task = database.write(lambda tx: tasks.cancel(tx, tasks.find(tx, DEFAULT_PROJECT, name), by))
    typer.echo(f"{task.name} is CANCELLED.")
