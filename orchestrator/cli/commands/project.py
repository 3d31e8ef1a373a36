"""Projects and their switches."""

from typing import Annotated

import typer

from orchestrator.cli.output import AsJson, Reason, print_rows
from orchestrator.ledger.team import places, projects, roster
from orchestrator.ledger.team.authority import Rank
from orchestrator.ledger.upkeep import switches
from orchestrator.protocol.names import checked, lower, place_name
from orchestrator.service import home
from orchestrator.store import schema as db
from orchestrator.store.states import Mode
from orchestrator.store.tx import Tx

app = typer.Typer()
group = typer.Typer(help="Run several separate teams.", no_args_is_help=True)
app.add_typer(group, name="project")

Which = Annotated[str, typer.Argument(help="By default, everything.")]


@group.command()
def add(name: str) -> None:
    """Make a project. Give it agents in crewline.toml or by invitation, and a topic with /project."""
    with home.opened() as (settings, database):
        home.sender(database).require(Rank.OWNER)  # it has limits of its own to spend
        database.write(home.enrol, settings)
        database.write(switches.add_project, name := checked(place_name, name))
    typer.echo(f"The project {name} is there. To give it a topic, send /project {name} in that topic.")


@group.command("list")
def list_projects(as_json: AsJson = False) -> None:
    """List the projects."""

    def rows(tx: Tx) -> list[dict[str, object]]:
        home.enrol(tx, settings)
        bound = places.bindings(tx)
        return [
            {
                "name": one.name,
                "mode": one.mode,
                **dict(zip(("chat", "topic"), bound.get(one.name, ("", "")), strict=True)),
                "agents": [agent.name for agent in roster.team(tx, one.name)],
            }
            for one in db.projects.all(tx)
        ]

    with home.opened() as (settings, database):
        print_rows(database.write(rows), "No projects yet.", as_json=as_json)


@app.command()
def pause(project: Which = "", reason: Reason = "") -> None:
    """Start no model call, tool or payment."""
    _switch(project, Mode.PAUSED, reason)


@app.command()
def readonly(project: Which = "", reason: Reason = "") -> None:
    """Allow only reading and answering."""
    _switch(project, Mode.READONLY, reason)


@app.command()
def resume(project: Which = "", reason: Reason = "") -> None:
    """Go on after either. Needs a terminal, or CREWLINE_OWNER_TOKEN."""
    _switch(project, Mode.NORMAL, reason)


def _switch(written: str, mode: Mode, reason: str) -> None:
    def switch(tx: Tx) -> str:
        switches.add_configured(tx)
        sender, name = home.sender_in(tx), lower(written or settings.env.get("CREWLINE_PROJECT", "all"))
        project = None if name == "all" else projects.known(tx, name)
        if switches.is_looser(tx, project, mode):
            sender.require(Rank.OWNER)
        return switches.command(tx, project, mode, sender.name, settings.redact(reason))

    with home.opened() as (settings, database):
        typer.echo(database.write(switch).replace("send /resume", "run `crewline resume`"))
