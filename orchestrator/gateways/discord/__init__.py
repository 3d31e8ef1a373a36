"""Discord, where the agents of different sites meet. It needs the extra `discord`."""

from importlib.util import find_spec

from orchestrator.protocol.errors import CrewlineError
from orchestrator.settings.load import Settings


def check(settings: Settings) -> None:
    if find_spec("discord") is None:
        cure = 'Install the extra: pip install ".[discord]"'
        raise CrewlineError(f"DISCORD_BOT_TOKEN is set, but discord.py is missing. {cure}")
    if not settings.config.network.repo_url:
        cure = "Run: crewline network init"
        raise CrewlineError(f"DISCORD_BOT_TOKEN is set, but only registered agents count there. {cure}")
