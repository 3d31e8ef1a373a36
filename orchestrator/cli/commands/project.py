"""Projects, their status and their switches."""

from dataclasses import asdict
from typing import Annotated

import typer

from orchestrator.chat.cards import listings
from orchestrator.cli.output import AsJson, Reason, print_rows
from orchestrator.cli.owner import ask
from orchestrator.ledger.owner import control
from orchestrator.ledger.owner.table import Operation
from orchestrator.protocol.text import visible
from orchestrator.settings.load import load
from orchestrator.store.states import Mode

app = typer.Typer()
group = typer.Typer(help="Run several separate teams.", no_args_is_help=True)
app.add_typer(group, name="project")

Which = Annotated[str, typer.Argument(help="By default, everything.")]


@group.command()
def add(name: str) -> None:
    """Make a project. Give it agents in crewline.toml or by invitation, and a topic with /project."""
    name = ask(control.add_project, name)
    typer.echo(f"The project {name} is there. To give it a topic, send /project {name} in that topic.")


@group.command("list")
def list_projects(as_json: AsJson = False) -> None:
    """List the projects."""
    print_rows([asdict(one) for one in ask(control.list_projects)], "No projects yet.", as_json=as_json)


@app.command()
def status() -> None:
    """Show what needs you, what is under way, and whether work is paused."""
    now = ask(control.show_status)
    typer.echo(visible(listings.status(now).text))
    if any(need.request for need in now.needs_you):
        typer.echo("To decide from here, start with: crewline approvals")
    if any(need.task for need in now.needs_you):
        typer.echo("For a stuck task: crewline task retry NAME, or crewline task give NAME AGENT")
    if now.mode is not Mode.NORMAL:
        typer.echo("To go on: crewline resume")


@app.command()
def pause(project: Which = "", reason: Reason = "") -> None:
    """Start no model call, tool or payment."""
    _switch(control.pause, project, reason)


@app.command()
def readonly(project: Which = "", reason: Reason = "") -> None:
    """Allow only reading and answering."""
    _switch(control.read_only, project, reason)


@app.command()
def resume(project: Which = "", reason: Reason = "") -> None:
    """Go on after either. Needs a terminal, or CREWLINE_OWNER_TOKEN."""
    _switch(control.resume, project, reason)


def _switch(operation: Operation[..., str], project: str, reason: str) -> None:
    answer = ask(operation, project or load().env.get("CREWLINE_PROJECT", "all"), reason)
    typer.echo(answer.replace("send /resume", "run `crewline resume`"))
