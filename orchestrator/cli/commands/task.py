"""`crewline task …`. These work whether or not the service is up."""

import re
import sys
from contextlib import suppress
from dataclasses import asdict
from datetime import UTC
from typing import Annotated
from zoneinfo import ZoneInfo

import typer

from orchestrator.chat.cards import task_details
from orchestrator.cli.output import AsJson, print_rows, to_json
from orchestrator.cli.owner import ask, ask_disk
from orchestrator.ledger.owner import control, repos, work
from orchestrator.ledger.owner.task_views import TaskView
from orchestrator.ledger.owner.undo import undo_task
from orchestrator.ledger.work import terms
from orchestrator.protocol.amounts import cost_decimal, decimal_text
from orchestrator.protocol.errors import CrewlineError
from orchestrator.protocol.text import visible
from orchestrator.store.states import Mode

app = typer.Typer(help="Give, list, inspect, change and cancel tasks.", no_args_is_help=True)
Name = Annotated[str, typer.Argument(help="The task's name or number.")]
Priority = Annotated[str | None, typer.Option(help="high, normal or low.")]
Start = Annotated[str | None, typer.Option(help='When it may begin, such as "Friday" (09:00); or "none".')]
Due = Annotated[str | None, typer.Option(help='When it must be finished, such as "31 Dec" (23:59); or "none".')]
Commit = Annotated[str, typer.Option(help="Do it only if the branch is at this commit.")]
Hold = Annotated[bool | None, typer.Option("--hold/--release", help="Stop it for now, or let it go on.")]


@app.command()
def add(
    text: Annotated[list[str], typer.Argument(help="What to do.")],
    to: Annotated[str | None, typer.Option(help="The agent; by default the lead.")] = None,
    name: Annotated[str | None, typer.Option(help="The task's name; by default made from the text.")] = None,
    after: Annotated[list[str] | None, typer.Option(help="A task that must close first. Repeat it for more.")] = None,
    reviewer: Annotated[str | None, typer.Option(help="An agent that must approve the result.")] = None,
    check: Annotated[str | None, typer.Option(help="A shell command that must pass. Needs an owner.")] = None,
    priority: Priority = None,
    start: Start = None,
    due: Due = None,
    hold: Hold = None,
    repo: Annotated[str | None, typer.Option(help="A repository to work in, on a branch of its own.")] = None,
) -> None:
    """Give a task."""
    given = (" ".join(text), to, name, tuple(after or ()), reviewer, check)
    _say_where(ask(work.add_task, *given, priority=priority, due=due, start=start, hold=hold, repo=repo))
    with suppress(CrewlineError):  # the task is given, and a failure would have a script give it again
        if ask(control.show_status).mode is Mode.PAUSED:
            typer.echo("Work is paused, so it waits for `crewline resume`.", err=True)


@app.command()
def update(name: Name, priority: Priority = None, start: Start = None, due: Due = None, hold: Hold = None) -> None:
    """Change a task's priority, dates or hold."""
    _say_where(ask(work.update_task, name, priority, due, start, hold))


@app.command()
def restart(name: Name) -> None:
    """Start a cancelled task again."""
    _say_where(ask(work.restart_task, name))


@app.command()
def retry(name: Name, hint: Annotated[str, typer.Option(help="What the agent should do differently.")] = "") -> None:
    """Have a blocked or stuck task tried again."""
    _say_where(ask(work.retry_task, name, hint))


@app.command()
def give(name: Name, agent: Annotated[str, typer.Argument(help="Who is to have it.")]) -> None:
    """Move a task to another agent."""
    _say_where(ask(work.give_task, name, agent))


def _say_where(task: TaskView) -> None:
    zone = ZoneInfo(ask(control.show_preferences).timezone) if task.start or task.due else ZoneInfo("UTC")
    asked = terms.in_words(task, zone)
    typer.echo(f"Task {task.id}, {task.name}, is with {task.assignee}" + (f": {asked}." if asked else "."))


@app.command("list")
def list_tasks(as_json: AsJson = False) -> None:
    """List the tasks, open and closed."""
    found = sorted(ask(work.list_tasks, limit=0).tasks, key=lambda task: task.id)
    print_rows([asdict(task) for task in found], "No tasks yet.", as_json=as_json)


@app.command()
def show(name: Name, as_json: AsJson = False) -> None:
    """Show a task's timeline, tool calls, cost, last error and whole result."""
    found = ask(work.show_task, name)
    if as_json:
        others = {name: decimal_text(cents, name) for name, cents in found.paid_in_other_currencies.items()}
        paid = {"paid": decimal_text(found.paid, found.currency), "paid_in_other_currencies": others}
        money = {"model_cost": cost_decimal(found.model_cost), **paid}
        money["on_subscription"] = cost_decimal(found.on_subscription)
        timeline = [asdict(one) | {"at": one.at.astimezone(UTC)} for one in found.timeline]
        typer.echo(to_json(asdict(found) | money | {"timeline": timeline}, indent=2))
    else:
        card = task_details.card(found, most=1000, width=200)
        typer.echo(visible(f"{card.title}\n{card.text}"))
        if found.result:
            keeping_tabs_and_joiners = re.sub("[^\t\u200d]+", lambda part: visible(part[0]), found.result)
            typer.echo(f"\nResult\n{keeping_tabs_and_joiners}")


@app.command()
def diff(name: Name) -> None:
    """Print what a task has changed."""
    found = ask_disk(repos.show_diff, name)
    if not found.diff:
        typer.echo(found.summary or "No file has changed.", err=True)
    typer.echo(visible(found.diff) if sys.stdout.isatty() else found.diff, nl=False, color=True)


@app.command()
def undo(name: Name) -> None:
    """Have the service take back what a closed task changed in the workspace."""
    typer.echo(f"{ask(undo_task, name)} The service does that, and tells the chat.")


@app.command()
def merge(name: Name, commit: Commit = "") -> None:
    """Have the service merge a finished task's branch."""
    branch = ask(repos.merge_task, name, commit)
    typer.echo(f"The service merges {branch.commit[:12]} of {branch.name} into {branch.target}, and tells the chat.")


@app.command()
def push(name: Name, commit: Commit = "") -> None:
    """Have the service push a finished task's branch to the remote."""
    branch = ask(repos.push_task, name, commit)
    typer.echo(f"The service pushes {branch.commit[:12]} of {branch.name}, and tells the chat.")


@app.command()
def discard(name: Name, commit: Commit = "") -> None:
    """Delete a finished task's branch."""
    typer.echo(f"{ask(repos.discard_task, name, commit).name} is discarded.")


@app.command()
def cancel(name: Name) -> None:
    """Cancel a task and its subtasks."""
    typer.echo(f"{ask(work.cancel_task, name).name} is CANCELLED.")
