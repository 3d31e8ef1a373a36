"""Restarts a front end's loop that has stopped coming round. Its work is all in the database, so none is lost."""

import asyncio
import logging
from collections.abc import Callable, Coroutine
from typing import Any

from orchestrator.ledger.upkeep import health
from orchestrator.store.writer import Store

PATIENCE_SECONDS = 180.0  # longer than any one request or pause
LOOK_SECONDS = 0.25  # at most this often, while that clock stands still
Pulse = Callable[[float], None]  # says that the loop is alive, and that its next step may take so many seconds more

log = logging.getLogger(__name__)


async def watched(store: Store, part: str, loop: Callable[[Pulse], Coroutine[Any, Any, None]]) -> None:
    """Run a loop for good. Time in which the machine slept or the database was away does not count against it."""
    due = 0.0

    def pulse(more: float) -> None:
        nonlocal due
        due = store.working_seconds + PATIENCE_SECONDS + more

    while True:
        pulse(0)
        running = asyncio.create_task(loop(pulse))
        try:
            while (left := due - store.working_seconds) > 0:
                if (await asyncio.wait([running], timeout=min(max(left, LOOK_SECONDS), PATIENCE_SECONDS)))[0]:
                    return running.result()
        finally:
            running.cancel()
            await asyncio.wait([running])
        log.warning("%s hung, and is restarted.", part)
        await store.write(health.tell_of_stall, part)
