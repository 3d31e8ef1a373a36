"""Signs of life for whoever watches from outside."""

import asyncio
import faulthandler
import logging
import os
import socket
from contextlib import suppress

from orchestrator.ledger.money import limits
from orchestrator.ledger.upkeep import downtime, health
from orchestrator.store.writer import Store

BEAT_SECONDS = 20.0
HUNG_SECONDS = 300.0  # for a supervisor that has no watchdog of its own
HEARTBEAT_SECONDS = 60.0

log = logging.getLogger("crewline")


async def keep_watch(store: Store, *, has_chat: bool, may_exit: bool) -> None:
    """Show the supervisor signs of life. Each passes the event loop and the writer, so they stop if either hangs."""
    try:
        while True:
            if may_exit:
                faulthandler.dump_traceback_later(HUNG_SECONDS, exit=True)
            await store.write(downtime.note_life if has_chat else lambda _: None)
            _tell_systemd("READY=1\nWATCHDOG=1")
            await asyncio.sleep(BEAT_SECONDS)
    finally:
        if may_exit:  # stopping can hang too
            faulthandler.dump_traceback_later(HUNG_SECONDS, exit=True)


async def keep_limits_published(store: Store, service: str) -> None:
    """Show the other services on the database that this one's limits still hold."""
    while True:
        await asyncio.sleep(BEAT_SECONDS)
        await store.write(limits.publish, service)


def _tell_systemd(news: str) -> None:
    if address := os.environ.get("NOTIFY_SOCKET"):
        with suppress(OSError), socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM) as line:
            line.sendto(news.encode(), socket.MSG_DONTWAIT, f"\0{address[1:]}" if address[0] == "@" else address)


async def send_heartbeats(store: Store, url: str) -> None:
    import httpx

    async with httpx.AsyncClient(timeout=10) as client:
        while True:
            if failing := await store.read(health.failing):
                log.warning("No heartbeat is sent, because of: %s.", ", ".join(failing))
            else:
                try:
                    (await client.get(url)).raise_for_status()
                except (httpx.HTTPError, httpx.InvalidURL) as error:
                    log.warning("CREWLINE_HEARTBEAT_URL failed (%s).", type(error).__name__)
            await asyncio.sleep(HEARTBEAT_SECONDS)
