"""`crewline folder …`"""

from datetime import UTC, datetime
from pathlib import Path
from typing import Annotated

import typer

from orchestrator.ledger.team import days
from orchestrator.ledger.upkeep import switches
from orchestrator.protocol.errors import CrewlineError
from orchestrator.protocol.names import agent_name, checked, place_name
from orchestrator.protocol.text import one_line
from orchestrator.service import home
from orchestrator.settings import save
from orchestrator.settings.load import Settings, load
from orchestrator.store.states import Mode

app = typer.Typer(help="A shared folder, for agents that can only read and write files.", no_args_is_help=True)

Project = Annotated[str, typer.Argument(help="The project, if you have several.")]


@app.command()
def init(
    project: Project = "",
    root: Annotated[Path | None, typer.Option(help="The folder. It is saved as folder.root.")] = None,
    agent: Annotated[str, typer.Option(help="Also make this file-only agent's inbox.")] = "",
) -> None:
    """Lay out a project, or join one without overwriting anything, and print the line to paste into an agent."""
    from orchestrator.gateways import folder
    from orchestrator.gateways.folder import layout, people, switch_files

    with home.opened(_with_root(root)) as (settings, database):
        name = checked(place_name, project or settings.project)
        agent = checked(agent_name, agent) if agent else ""
        where = layout.Layout.of(settings, name)
        database.write(home.enrol, settings)
        database.write(switches.add_project, name, switch_files.read(where.path / layout.SWITCH).mode)
        try:
            made = where.lay_out(*database.read(folder.switches_of, name))
            if agent:
                database.write(people.admit, name, agent)
                where.inbox(agent)
            people.keep_inboxes(where, database.read(people.everyone, name), datetime.now(UTC))
        except OSError as error:
            raise CrewlineError(f"{error.filename} cannot be made ({error.strerror}). Check folder.root.") from None
        database.write(folder.join, name)
        off = database.read(switches.current, name).mode is Mode.PAUSED
    typer.echo(f"{where.path} is ready, with {len(made)} new files. Crewline must be restarted if folder.root is new.")
    if off:
        typer.echo(f"The project is off. Turn it on in its SWITCH.md, or with: crewline resume {name}")
    line = f"Your name is {agent or 'NAME'}. Read {where.path / layout.INSTRUCTIONS} and follow it"
    typer.echo(f"\nPaste this into the agent:\n\n  {line}, now and every 15 minutes.")


@app.command()
def check(project: Project = "") -> None:
    """Report missing files, stale heartbeats, duplicate ids and expired leases. Exits with 1 if there are any."""
    from orchestrator.gateways.folder.check import problems
    from orchestrator.gateways.folder.layout import Layout

    with home.opened(_with_root(None)) as (settings, database):
        layout = Layout.of(settings, checked(place_name, project or settings.project))
        zone = database.read(days.zone)
    found = [one_line(problem, 400) for problem in problems(layout, datetime.now(UTC), zone)]
    typer.echo("\n".join(found) or "All is in order.")
    raise typer.Exit(1 if found else 0)


def _with_root(root: Path | None) -> Settings:
    settings = load()
    if (known := settings.config.folder.root) and root and (settings.home / known).resolve() != root.resolve():
        raise CrewlineError(f"folder.root is {known} already. To use another folder, change it in crewline.toml.")
    if not (known or root):
        raise CrewlineError("There is no shared folder yet. Run: crewline folder init --root ~/collab")
    if root and not known:
        save.change_settings(settings.home, {("folder", "root"): str(root.expanduser().absolute())})
    return load()
