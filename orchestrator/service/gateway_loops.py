"""Which gateways the service runs. Each is a module with `run(settings, store)`, loaded only if it is set up."""

import asyncio
from functools import partial
from importlib import import_module

from orchestrator.ledger.outside import offers
from orchestrator.service.supervision import Start
from orchestrator.settings.load import Settings
from orchestrator.store import schema as db
from orchestrator.store.writer import Store

ROLE = "gateways"  # held by the one process that runs those which keep a cursor
SETTLE_SECONDS = 0.05  # under load, runs change far more often than an offer falls due


def exclusive(settings: Settings, store: Store) -> list[Start]:
    """What starts each gateway that is set up, and that only the holder of the role may run."""
    config, env = settings.config, settings.env
    set_up = {
        "pair.inbox": env.get("COLLAB_INBOX"),
        "pair.chatlog": env.get("COLLAB_LOG"),
        "folder": config.folder.root,
        "network": config.network.repo_url,
        "discord.client": env.get("DISCORD_BOT_TOKEN"),
    }
    return [partial(_run, name, settings, store) for name, setting in set_up.items() if setting]


async def _run(name: str, settings: Settings, store: Store) -> None:
    module = await asyncio.to_thread(import_module, f"orchestrator.gateways.{name}")
    await module.run(settings, store)


async def serve_http(settings: Settings, store: Store) -> None:
    module = await asyncio.to_thread(import_module, "orchestrator.gateways.http")
    await module.run(settings, store, {"board": "orchestrator.board.app"})


async def prepare(settings: Settings, store: Store) -> None:
    if settings.config.folder.root:
        await import_module("orchestrator.gateways.folder").prepare(settings, store)


async def dispatch_offers(store: Store) -> None:
    watch = store.watch(db.runs, db.projects, db.agents)
    while True:
        if await store.glance(offers.due):
            await store.write(offers.dispatch)
        await watch.wait()
        await asyncio.sleep(SETTLE_SECONDS)
