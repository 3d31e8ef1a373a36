"""`crewline task …`. These work whether or not the service is up."""

from dataclasses import asdict
from typing import Annotated

import typer

from orchestrator.cli.output import AsJson, print_rows, to_json
from orchestrator.ledger.team.authority import Rank
from orchestrator.ledger.work import tasks
from orchestrator.protocol.amounts import cost_decimal, decimal_text
from orchestrator.protocol.text import visible
from orchestrator.service import home
from orchestrator.store import schema as db
from orchestrator.store.schema import Task
from orchestrator.store.tx import Tx

app = typer.Typer(help="Give, list, inspect and cancel tasks.", no_args_is_help=True)
LISTED = ("id", "name", "state", "requester", "assignee", "blocks", "waiting_on", "result")


@app.command()
def add(
    text: Annotated[list[str], typer.Argument(help="What to do.")],
    to: Annotated[str | None, typer.Option(help="The agent; by default the lead.")] = None,
    name: Annotated[str | None, typer.Option(help="The task's name; by default made from the text.")] = None,
    after: Annotated[list[str] | None, typer.Option(help="A task that must close first. Repeat it for more.")] = None,
    reviewer: Annotated[str | None, typer.Option(help="An agent that must approve the result.")] = None,
    check: Annotated[str | None, typer.Option(help="A shell command that must pass. Needs an owner.")] = None,
) -> None:
    """Give a task."""

    def give(tx: Tx) -> Task:
        new = tasks.NewTask(settings.redact(" ".join(text)), to, name, tuple(after or ()), reviewer, check)
        return tasks.create(tx, home.place(tx, settings), new)

    with home.opened() as (settings, database):
        if check:
            home.sender(database).require(Rank.OWNER)
        task = database.write(give)
    typer.echo(f"Task {task.id}, {task.name}, is with {task.assignee}.")


@app.command("list")
def list_tasks(as_json: AsJson = False) -> None:
    """List the tasks, open and closed."""
    with home.opened() as (settings, database):
        found = database.read(db.tasks.all, db.tasks.c.project == settings.project)
    print_rows([{field: getattr(task, field) for field in LISTED} for task in found], "No tasks yet.", as_json=as_json)


@app.command()
def show(name: Annotated[str, typer.Argument(help="The task's name or number.")], as_json: AsJson = False) -> None:
    """Show a task's timeline, tool calls, cost and last error."""
    from orchestrator.chat.cards import task_details

    def describe(tx: Tx) -> str:
        task = tasks.find(tx, settings.project, name)
        if as_json:
            found = task_details.gather(tx, task)
            money = {"model_cost": cost_decimal(found.model_cost), "paid": decimal_text(found.paid)}
            return to_json(
                {field: getattr(task, field) for field in (*LISTED, "text")} | asdict(found) | money, indent=2
            )
        card = task_details.card(tx, task, most=1000, width=200)
        return visible(f"{card.title}\n{card.text}")

    with home.opened() as (settings, database):
        typer.echo(database.read(describe))


@app.command()
def cancel(name: Annotated[str, typer.Argument(help="The task's name or number.")]) -> None:
    """Cancel a task and its subtasks."""
    with home.opened() as (settings, database):
        by = home.sender(database).name
        task = database.write(lambda tx: tasks.cancel(tx, tasks.find(tx, settings.project, name), by))
    typer.echo(f"{task.name} is CANCELLED.")
