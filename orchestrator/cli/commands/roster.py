"""The owner's commands for the roster."""

import sys
from dataclasses import asdict
from pathlib import Path
from typing import Annotated

import typer

from orchestrator.cli.output import AsJson, Reason, print_rows
from orchestrator.cli.owner import ask, service_url
from orchestrator.gateways.operations.invitation import invitation
from orchestrator.ledger.owner import team
from orchestrator.ledger.team import roster
from orchestrator.protocol.errors import CrewlineError
from orchestrator.protocol.names import agent_name, checked
from orchestrator.settings.load import load

app = typer.Typer()
for_one_agent = typer.Typer()

Name = Annotated[str, typer.Argument(help="The agent's name.")]


@app.command()
def agents(as_json: AsJson = False) -> None:
    """List each agent's role, model, status, task and last sign of life."""
    print_rows([asdict(agent) for agent in ask(team.list_agents)], roster.NO_AGENTS, as_json=as_json)


@for_one_agent.command()
def invite(
    name: Name,
    role: Annotated[str, typer.Option(help="What it is good at. The other agents are told.")] = "",
    timeout: Annotated[str, typer.Option(help="How long it may be silent on a task, such as 30m.")] = "",
) -> None:
    """Put an outside agent on the team, and print its token and how it joins. An earlier token of its ends."""
    token, settings, name = ask(team.invite_agent, name, role, timeout), load(), checked(agent_name, name)
    program = str(Path(sys.argv[0]).absolute()) if Path(sys.argv[0]).name == "crewline" else "crewline"
    typer.echo(invitation(name, token, service_url(settings), program))


@for_one_agent.command()
def login(name: Name) -> None:
    """Sign an agent's Claude Code or Codex in. In the sandbox, that is a login of its own."""
    from orchestrator.agents.providers.programs import logins

    settings, name = load(), checked(agent_name, name)
    if (agent := settings.config.agents.get(name)) is None:
        raise CrewlineError(f"There is no agent {name} in crewline.toml. `crewline agents` lists the team.")
    is_subscribed = logins.sign_in(name, agent, settings) is logins.Login.SUBSCRIPTION
    typer.echo(f"{name} is signed in, {'with' if is_subscribed else 'without'} a subscription.")
    if is_subscribed != agent.subscription:
        value = "true" if is_subscribed else "false"
        typer.echo(f"Set agents.{name}.subscription = {value}, so that its use is limited rightly.")


@for_one_agent.command()
def revoke(name: Name) -> None:
    """End an agent's token. It stays on the team."""
    ask(team.revoke_token, name)
    typer.echo("Its token no longer works.")


@for_one_agent.command()
def lead(name: Name) -> None:
    """Appoint the lead. Needs an owner, as the next three do."""
    ask(team.appoint_lead, name)
    typer.echo(f"{name} is the lead.")


@for_one_agent.command()
def offline(name: Name, reason: Reason = "") -> None:
    """Move an agent's tasks on, and give it no more."""
    ask(team.take_offline, name, reason)
    typer.echo(f"{name} is offline.")


@for_one_agent.command()
def online(name: Name) -> None:
    """Bring back an agent that was taken offline."""
    ask(team.bring_online, name)
    typer.echo(f"{name} is back.")


@for_one_agent.command()
def remove(name: Name, reason: Reason = "") -> None:
    """Take an outside agent off the team."""
    ask(team.remove_agent, name, reason)
    typer.echo(f"{name} is off the team.")
