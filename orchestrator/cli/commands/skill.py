"""`crewline skill …`. These work whether or not the service is up."""

import asyncio
from dataclasses import asdict
from typing import Annotated

import typer

from orchestrator.cli.output import AsJson, to_json
from orchestrator.cli.owner import ask, ask_disk, remote_url
from orchestrator.ledger.owner import skills
from orchestrator.ledger.team.authority import Rank
from orchestrator.protocol.errors import CrewlineError
from orchestrator.protocol.text import one_line
from orchestrator.service import home
from orchestrator.settings.load import Settings, load
from orchestrator.settings.skills import library, packages

app = typer.Typer(help="Add, list and remove the agents' skills.", no_args_is_help=True)


@app.command()
def add(
    source: Annotated[str, typer.Argument(help="A folder, a zip file or a Git address, with one skill or many.")],
    only: Annotated[list[str] | None, typer.Option(help="Add only this skill. It can be repeated.")] = None,
    replace: Annotated[bool, typer.Option("--replace", help="Replace skills of the same names.")] = False,
) -> None:
    """Add skills. None of their code is run."""
    from orchestrator.service.skills import sources

    if remote_url(settings := load()):
        raise CrewlineError("With CREWLINE_URL, the skills are on another machine. Run it there, or send /skills add.")
    _require_owner(settings)
    try:
        picked = asyncio.run(sources.from_anywhere(settings, source, only or ()))
    except (CrewlineError, OSError) as error:
        raise CrewlineError(f"Nothing was added. {error}") from None
    names = [one.name for one in picked.packages]
    try:
        added = packages.install(settings, picked.packages, names if replace else ())
    except packages.Taken as error:
        raise CrewlineError(f"Nothing was added. {error} --replace moves the old to {packages.OLD}/.") from None
    for one in skills.views(settings):
        if one.name in names:
            typer.echo(f"{'Added' if one.name in added else 'Already there:'} {one.name}. {one.remark}".strip())
    for fault in picked.left_out:
        typer.echo(f"Left out: {fault}")


@app.command("list")
def list_skills(as_json: AsJson = False) -> None:
    """List them, each with what it needs and this machine lacks."""
    views = ask_disk(skills.list_skills)
    if as_json:
        typer.echo(to_json([asdict(one) for one in views], indent=2))
        return
    for one in views:
        typer.echo(f"{one.name}: {one_line(one.description, 200)}" + (f"\n    {one.remark}" if one.remark else ""))
    if not views:
        typer.echo("None yet. `crewline skill add` takes a folder, a zip file or a Git address.")


@app.command()
def remove(name: Annotated[str, typer.Argument(help="The skill's name.")]) -> None:
    """Remove a skill. Its folder is moved to old-skills."""
    if remote_url(settings := load()):
        typer.echo(f"The service removes {one_line(ask(skills.remove_skill, name).subject)}, and says so in the chat.")
        return
    _require_owner(settings)
    skill = library.find(settings, name)
    typer.echo(f"Removed {skill.name}. {packages.remove(settings, skill.folder.name)}")


def _require_owner(settings: Settings) -> None:
    with home.opened(settings) as (_, database):
        if home.sender(database).rank < Rank.OWNER:
            raise CrewlineError(
                f"All agents follow the skills, so changing them needs a terminal or {home.OWNER_TOKEN}. "
                "For a script, `crewline token` makes one."
            )
