"""The owner's commands for the roster."""

import shlex
import sys
from collections.abc import Callable
from dataclasses import asdict
from pathlib import Path
from typing import Annotated

import typer

from orchestrator.chat.cards import team_card
from orchestrator.cli.output import AsJson, Reason, print_rows
from orchestrator.gateways.operations import PROTOCOL
from orchestrator.ledger.outside import presence
from orchestrator.ledger.outside.presence import Caller
from orchestrator.ledger.team import roster
from orchestrator.ledger.team.authority import Rank
from orchestrator.protocol.names import agent_name, checked
from orchestrator.protocol.times import parse_duration
from orchestrator.service import home
from orchestrator.settings.load import Settings
from orchestrator.store.schema import Agent
from orchestrator.store.states import Via
from orchestrator.store.tx import Tx

app = typer.Typer()
for_one_agent = typer.Typer()

Name = Annotated[str, typer.Argument(help="The agent's name.")]


@app.command()
def agents(as_json: AsJson = False) -> None:
    """List each agent's role, model, status, task and last sign of life."""
    with home.opened() as (settings, database):
        database.write(home.enrol, settings)
        found = database.read(team_card.entries, settings.project)
    print_rows([asdict(entry) for entry in found], roster.NO_AGENTS, as_json=as_json)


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
        token, url, name = database.write(issue), address(settings), checked(agent_name, name)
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
        presence.revoke(tx, roster.named(tx, settings.project, name), home.sender_in(tx).name)

    with home.opened() as (settings, database):
        database.write(end)
    typer.echo("Its token no longer works.")


@for_one_agent.command()
def lead(name: Name) -> None:
    """Appoint the lead. Needs an owner, as the next three do."""
    _manage(name, presence.appoint, "is the lead")


@for_one_agent.command()
def offline(name: Name, reason: Reason = "") -> None:
    """Move an agent's tasks on, and give it no more."""
    _manage(name, lambda tx, agent, by: presence.take_offline(tx, agent, by, reason), "is offline")


@for_one_agent.command()
def online(name: Name) -> None:
    """Bring back an agent that was taken offline."""
    _manage(name, lambda tx, agent, _: presence.bring_online(tx, agent), "is back")


@for_one_agent.command()
def remove(name: Name, reason: Reason = "") -> None:
    """Take an outside agent off the team."""
    _manage(name, lambda tx, agent, by: presence.remove(tx, agent, by, reason), "is off the team")


def _manage(name: str, change: Callable[[Tx, Agent, str], None], news: str) -> None:
    with home.opened() as (settings, database):
        (owner := home.sender(database)).require(Rank.OWNER)
        database.write(lambda tx: change(tx, roster.named(tx, home.place(tx, settings).project, name), owner.name))
    typer.echo(f"{name} {news}.")
