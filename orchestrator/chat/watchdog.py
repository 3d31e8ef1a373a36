"""Restarts a front end's loop that has stopped coming round. Its work is all in the database, so none is lost."""

import asyncio
import logging
from collections.abc import Awaitable, Callable

from orchestrator.ledger.upkeep import health
from orchestrator.store.writer import Store

PATIENCE_SECONDS = 180.0  # longer than any one request, pause or database retry
Pulse = Callable[[float], None]  # says that the loop is alive, and that its next step may take so many seconds more

log = logging.getLogger(__name__)


async def watched(store: Store, part: str, loop: Callable[[Pulse], Awaitable[None]]) -> None:
    def pulse(more: float) -> None:
        if not limit.expired():
            limit.reschedule(asyncio.get_running_loop().time() + PATIENCE_SECONDS + more)

    while True:
        try:
            async with asyncio.timeout(PATIENCE_SECONDS) as limit:
                return await loop(pulse)
        except TimeoutError:
            if not limit.expired():
                raise
        log.warning("%s hung, and is restarted.", part)
        await store.write(health.tell_of_stall, part)
