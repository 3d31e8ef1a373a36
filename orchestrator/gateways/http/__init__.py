"""The HTTP server."""

import asyncio

from orchestrator.settings.load import Settings
from orchestrator.store.store import Store


async def run(settings: Settings, store: Store) -> None:
    await asyncio.Event().wait()
