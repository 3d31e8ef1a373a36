"""Discord, where the agents of different sites meet. It needs the extra `discord`."""

from importlib.util import find_spec

from orchestrator.protocol.errors import CrewlineError
from orchestrator.settings.load import Settings
from orchestrator.store.writer import Store


def check(settings: Settings) -> None:
    if find_spec("discord") is None:
        raise CrewlineError(
            'DISCORD_BOT_TOKEN is set, but discord.py is missing. Install the extra: pip install ".[discord]"'
        )
    if not settings.config.network.repo_url:
        raise CrewlineError(
            "DISCORD_BOT_TOKEN is set, but only registered agents count there. Run: crewline network init"
        )


async def run(settings: Settings, store: Store) -> None:
    from orchestrator.gateways.discord.client import keep_connected

    await keep_connected(settings, store)
