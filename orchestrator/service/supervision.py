"""Runs loops side by side. If one of them dies they all stop, so a process is never half alive."""

import asyncio
import logging
import signal
from collections.abc import Callable, Coroutine, Mapping, Sequence
from contextlib import ExitStack
from typing import Any

from sqlalchemy.exc import DBAPIError

from orchestrator.protocol.errors import CrewlineError
from orchestrator.store.backends import Lock, is_outage
from orchestrator.store.database import Away, Database, cause

Loop = Coroutine[Any, Any, None]
Loops = Mapping[str, Loop]
Start = Callable[[], Loop]
LOCK_CHECK_SECONDS = 2

log = logging.getLogger("crewline")


async def a_signal() -> None:
    received = asyncio.Event()
    for number in (signal.SIGTERM, signal.SIGINT):
        asyncio.get_running_loop().add_signal_handler(number, received.set)
    await received.wait()


async def supervise(loops: Loops) -> None:
    """Run the loops until the first one ends."""
    tasks = [asyncio.create_task(loop, name=name) for name, loop in loops.items()]
    try:
        ended, _ = await asyncio.wait(tasks, return_when=asyncio.FIRST_COMPLETED)
    finally:
        for task in tasks:
            task.cancel()
        await asyncio.wait(tasks)
    for task in tasks:
        if task.cancelled() and task in ended:
            raise CrewlineError(f"The {task.get_name()} loop was cancelled, so Crewline has stopped. Start it again.")
        if not task.cancelled() and (error := task.exception()):
            explained = _explain(task.get_name(), error)
            if task in ended or not isinstance(explained, Away):  # or a stop would be taken for an outage to wait out
                raise explained


def _explain(loop: str, error: BaseException) -> CrewlineError:
    while isinstance(error, BaseExceptionGroup):
        error = error.exceptions[0]
    if isinstance(error, CrewlineError):
        return error
    if is_outage(error):
        return Away(f"The {loop} loop lost the database ({cause(error)}).")
    if isinstance(error, DBAPIError):
        return CrewlineError(f"The {loop} loop lost the database ({cause(error)}), so Crewline has stopped.")
    log.error("The %s loop died.", loop, exc_info=error)
    return CrewlineError(f"The {loop} loop died ({type(error).__name__}), so Crewline has stopped. Start it again.")


async def alone(database: Database, role: str, starts: Sequence[Start], *, wait: bool) -> None:
    """Run loops in only one process at a time, or messages would be sent twice. The others stand by."""
    reported = None
    while True:
        try:
            with ExitStack() as held:
                if lock := await asyncio.to_thread(database.backend.lock, role, held):
                    reported = None
                    return await _while_held(lock, starts)
        except DBAPIError as error:
            if reported != cause(error):
                log.warning("The %s loop waits for the database (%s).", role, reported := cause(error))
        else:
            if not wait:
                raise CrewlineError("Crewline is already talking in another chat or console. Use that, or stop it.")
        await asyncio.sleep(LOCK_CHECK_SECONDS)


async def _while_held(lock: Lock, starts: Sequence[Start]) -> None:
    running = [asyncio.create_task(start()) for start in starts]
    ended: set[asyncio.Task[None]] = set()
    try:
        while not ended:
            await asyncio.to_thread(lock.check)
            ended, _ = await asyncio.wait(running, timeout=LOCK_CHECK_SECONDS, return_when=asyncio.FIRST_COMPLETED)
        ended.pop().result()
    finally:
        for task in running:
            task.cancel()
        await asyncio.gather(*running, return_exceptions=True)
