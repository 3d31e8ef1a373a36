"""What is checked before a start."""

from collections.abc import Collection

from orchestrator.agents.providers import transcription
from orchestrator.agents.providers.connect import check
from orchestrator.agents.tools import toolbox
from orchestrator.gateways import discord
from orchestrator.ledger.team import roster
from orchestrator.protocol.errors import CrewlineError
from orchestrator.protocol.text import one_line
from orchestrator.settings import proxies, secrets
from orchestrator.settings.load import VARIABLES, Settings


def check_settings(settings: Settings, only: Collection[str] = ()) -> None:
    """Raise for anything that can be known to be wrong without calling anyone."""
    if not settings.config.agents:
        raise CrewlineError(f"{roster.NO_AGENTS} To look around without a key, run: crewline demo")
    ours = settings.config.own_agents
    if unknown := [name for name in only if name not in ours]:
        raise CrewlineError(f'Crewline runs no agent "{one_line(unknown[0], 40)}". It runs: {", ".join(ours)}.')
    for name in only or settings.config.agents:
        check(name, settings.config.agents[name], settings)
    check_parts(settings)


def check_change(settings: Settings, only: Collection[str] = ()) -> None:
    """Check new settings for a process that is running. A worker whose agents have all gone just has no work."""
    remaining = [name for name in only if name in settings.config.own_agents]
    if only and not remaining:
        check_parts(settings)
    else:
        check_settings(settings, remaining)


def check_parts(settings: Settings) -> None:
    proxies.check()
    toolbox.check_rules(settings)
    secrets.check_hooks(settings.config, settings.env, VARIABLES)
    if settings.config.transcription.model:
        transcription.endpoint(settings)
    if "DISCORD_BOT_TOKEN" in settings.env:
        discord.check(settings)
    if not settings.env.get("CREWLINE_HEARTBEAT_URL", "http://").startswith(("http://", "https://")):
        raise CrewlineError("CREWLINE_HEARTBEAT_URL must start with https:// or http://.")
