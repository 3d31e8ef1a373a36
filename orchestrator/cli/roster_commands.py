"""The owner's commands for the roster."""

import shlex
import sys
from pathlib import Path
from typing import Annotated

import typer

from orchestrator.cli import home
from orchestrator.gateways.operations import PROTOCOL
from orchestrator.ledger import presence, roster
from orchestrator.ledger.presence import Caller
from orchestrator.protocol.times import parse_duration
from orchestrator.settings.load import Settings
from orchestrator.store.states import Via
from orchestrator.store.tx import Tx

for_one_agent = typer.Typer()

Name = Annotated[str, typer.Argument(help="The agent's name.")]


def address(settings: Settings) -> str:
    http = settings.config.http
    host = {"0.0.0.0": "127.0.0.1", "::": "::1"}.get(http.host, http.host)
    return (http.url or f"http://{f'[{host}]' if ':' in host else host}:{settings.port}").rstrip("/")


@for_one_agent.command()
def invite(
    name: Name,
    role: Annotated[str, typer.Option(help="What it is good at. The other agents are told.")] = "",
    timeout: Annotated[str, typer.Option(help="How long it may be silent on a task, such as 30m.")] = "",
) -> None:
    """Put an outside agent on the team, and print its token and how it joins. An earlier token of its ends."""

    def issue(tx: Tx) -> str:
        caller = Caller(home.place(tx, settings).project, name, Via.TOKEN)
        return presence.invite(tx, caller, home.sender_in(tx).name, role, parse_duration(timeout) if timeout else None)

    with home.opened() as (settings, database):
        token, url, name = database.write(issue), address(settings), presence.checked_name(name)
    program = shlex.quote(str(Path(sys.argv[0]).absolute())) if Path(sys.argv[0]).name == "crewline" else "crewline"
    typer.echo(
        f"{name} is on the team. Its token is shown only now:\n\n"
        f"  export CREWLINE_URL={url} CREWLINE_TOKEN={token}\n\n"
        f"Claude Code joins with:\n\n"
        f'  claude mcp add --transport http crewline {url}/mcp --header "Authorization: Bearer {token}"\n\n'
        f"Codex joins with:\n\n"
        f"  codex mcp add crewline --env CREWLINE_URL={url} --env CREWLINE_TOKEN={token} -- {program} mcp\n\n"
        f"Then give it this prompt:\n\nYour name is {name}. {PROTOCOL}"
    )


@for_one_agent.command()
def revoke(name: Name) -> None:
    """End an agent's token. It stays on the team."""

    def end(tx: Tx) -> None:
        presence.revoke(tx, roster.named(tx, home.project(tx, settings), name), home.sender_in(tx).name)

    with home.opened() as (settings, database):
        database.write(end)
    typer.echo("Its token no longer works.")
