"""Set-up's offer of an installed Claude Code or Codex, with which a team needs no API key."""

import os
import shutil
from typing import Any

import typer

from orchestrator.agents.host import sandbox
from orchestrator.agents.providers.programs import logins
from orchestrator.agents.providers.programs.logins import Known, Login
from orchestrator.cli.commands.setup.questions import settings_with, typed, unused
from orchestrator.protocol.errors import CrewlineError
from orchestrator.settings import save
from orchestrator.settings.agents import AgentConfig
from orchestrator.settings.load import Settings

RISK = (
    "Outside the sandbox it has your login and all your rights. It can then read Crewline's keys and change its\n"
    "database, so it can get round the spending gate."
)


def installed(settings: Settings) -> dict[Known, str]:
    """The programs on PATH that no agent uses yet, with their paths. None is run."""
    used = {agent.preset for agent in settings.config.agents.values()}
    paths = {known: shutil.which(known.program, path=settings.env.get("PATH", os.defpath)) for known in logins.KNOWN}
    return {known: os.path.abspath(path) for known, path in paths.items() if path and known.start.label not in used}  # noqa: PTH100


def offer(known: Known, path: str) -> None:
    typer.echo(f"\n{known.title} is installed, and can be an agent on your subscription, with no API key.\n{RISK}")
    if sandbox.available():
        typer.echo("Inside, it sees only the workspace, reaches only its maker, and needs a login of its own.")
        places = {"sandbox": {"sandbox": True, "hosts": list(known.hosts)}, "outside": {}}
    else:
        typer.echo(f"This machine has no sandbox. {sandbox.cure()}")
        places = {"outside": {}}
    choices = " or ".join(f'"{place}"' for place in places)
    while (answer := _answer(f"To add {known.title}, type {choices} (Enter skips it)")) not in ("", "n", "no"):
        try:
            if answer not in places:
                raise CrewlineError(f"Type {choices}, or just Enter.")
            return _add(known, {"command": [path], "preset": known.start.label, **places[answer]})
        except CrewlineError as error:
            typer.echo(f"✗ {error}")
    return None


def _answer(question: str) -> str:
    return typed(question).strip("\"'“”.").lower()


def _add(known: Known, table: dict[str, Any]) -> None:
    settings, agent = settings_with(), AgentConfig.model_validate(table)
    name = unused(known.program, settings.config.agents)
    if (login := logins.status(name, agent, settings)) is Login.NONE:
        typer.echo(f"  {known.title} now signs you in itself.")
        login = logins.sign_in(name, agent, settings)
    if login is Login.SUBSCRIPTION:
        table["subscription"] = True
        typer.echo(f"✓ It is on a subscription, so {agent.daily_starts} starts a day take the place of dollar budgets.")
    else:
        typer.echo("✓ It is signed in, but not with a subscription, so the model budgets hold for it.")
    save.change_settings(settings.home, {("agents", name): table})
    typer.echo(f"  The agent {name} is saved in {settings.home / 'crewline.toml'}.")
