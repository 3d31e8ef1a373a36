"""Discord, where the agents of different sites meet. It needs the extra `discord`."""

import asyncio
from importlib.util import find_spec

from orchestrator.protocol.errors import CrewlineError
from orchestrator.settings.load import Settings
from orchestrator.store.database import Database
from orchestrator.store.writer import Store


def check(settings: Settings) -> None:
    if find_spec("discord") is None:
        cure = 'Install the extra: pip install ".[discord]"'
        raise CrewlineError(f"DISCORD_BOT_TOKEN is set, but discord.py is missing. {cure}")
    if not settings.config.network.repo_url:
        cure = "Run: crewline network init"
        raise CrewlineError(f"DISCORD_BOT_TOKEN is set, but only registered agents count there. {cure}")


def examine(settings: Settings, database: Database) -> str:
    """The doctor's check, which asks Discord. Returns what it found, or raises what is wrong."""
    check(settings)
    from orchestrator.gateways.discord import client

    channels = list(database.read(client.cursors))
    asyncio.run(client.examine(settings, channels))
    return f"The bot can read and write in {', '.join(channels)}." if channels else "The token works. No channel yet."


async def run(settings: Settings, store: Store) -> None:
    from orchestrator.gateways.discord.client import keep_connected

    await keep_connected(settings, store)
