"""Wires the loops together. If one of them dies they all stop, so the service is never half alive."""

import asyncio
import logging
import signal
from collections.abc import Callable, Coroutine, Mapping, Sequence
from functools import partial
from importlib.metadata import entry_points
from typing import Any

from sqlalchemy.exc import DBAPIError

from orchestrator.agents import transcription
from orchestrator.agents.providers.connect import check, connect
from orchestrator.agents.tools import toolbox
from orchestrator.agents.worker import Connect, Worker
from orchestrator.chat.frontend import CHAT_ROLE, GROUP, MakeFrontEnd
from orchestrator.cli import logs
from orchestrator.cli.timers import run_timers
from orchestrator.gateways import discord, serving
from orchestrator.ledger import roster, switches
from orchestrator.protocol.errors import CrewlineError
from orchestrator.settings.load import Settings
from orchestrator.store import schema as db
from orchestrator.store.backends import Lock
from orchestrator.store.database import Database, cause
from orchestrator.store.store import Store

Loops = Mapping[str, Coroutine[Any, Any, None]]
Start = Callable[[], Coroutine[Any, Any, None]]
LOCK_CHECK_SECONDS = 2
SERVICE = "service"  # a one-at-a-time role

log = logging.getLogger("crewline")


def check_settings(settings: Settings) -> None:
    """Everything that can be known to be wrong without calling anyone."""
    if not settings.config.agents:
        raise CrewlineError(f"{roster.NO_AGENTS} To look around without a key, run: crewline demo")
    for name, agent in settings.config.agents.items():
        check(name, agent, settings)
    check_parts(settings)


def check_parts(settings: Settings) -> None:
    toolbox.check_rules(settings)
    if settings.config.transcription.model:
        transcription.endpoint(settings)
    if "DISCORD_BOT_TOKEN" in settings.env:
        discord.check(settings)


def installed_frontends() -> list[MakeFrontEnd]:
    return [entry.load() for entry in entry_points(group=GROUP)]


async def a_signal() -> None:
    received = asyncio.Event()
    for number in (signal.SIGTERM, signal.SIGINT):
        asyncio.get_running_loop().add_signal_handler(number, received.set)
    await received.wait()


async def serve(
    settings: Settings,
    database: Database,
    frontends: Sequence[MakeFrontEnd],
    *,
    interactive: bool = False,
    connect: Connect = connect,
    until: Callable[[], Coroutine[Any, Any, None]] = a_signal,
) -> None:
    """Run until a signal, or until a front end ends. An interactive one may attach to a service that is up."""
    with database.role(SERVICE) as first:
        if not (first or interactive or database.backend.shared):
            raise CrewlineError("Crewline is already running on this database. Stop it first, or use Postgres.")
        async with Store(database) as store:
            chats = [chat for make in frontends if (chat := make(settings, store))]
            speakers = [chat.run for chat in chats]
            loops = {"chat": _alone(database, CHAT_ROLE, speakers, wait=not interactive)} if chats else {}
            if first or not interactive:
                newest = await store.read(db.events.last)
                await store.write(switches.start_up, alone=not database.backend.shared)
                await serving.prepare(settings, store)
                loops["worker"] = Worker(store, settings, connect).run()
                loops["timer"] = run_timers(store)
                loops["offer"] = serving.dispatch_offers(store)
                if settings.config.http.enabled:
                    loops["HTTP"] = serving.run("http", settings, store)
                if gateways := [partial(serving.run, name, settings, store) for name in serving.exclusive(settings)]:
                    loops["gateway"] = _alone(database, serving.ROLE, gateways, wait=True)
                loops["log"] = logs.follow_events(store, newest.id if newest else 0, settings.redact)
                log.info("Crewline is running, with %s.", ", ".join(settings.config.agents))
            if not chats:
                log.info("No chat is set up. Use `crewline console`, or add a bot with `crewline setup`.")
            await supervise({"signal": until(), **loops})
    log.info("Crewline has stopped.")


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
            raise _explain(task.get_name(), error)


def _explain(loop: str, error: BaseException) -> CrewlineError:
    while isinstance(error, BaseExceptionGroup):
        error = error.exceptions[0]
    if isinstance(error, CrewlineError):
        return error
    if isinstance(error, DBAPIError):
        return CrewlineError(f"The {loop} loop lost the database ({cause(error)}), so Crewline has stopped.")
    log.error("The %s loop died.", loop, exc_info=error)
    return CrewlineError(f"The {loop} loop died ({type(error).__name__}), so Crewline has stopped. Start it again.")


async def _alone(database: Database, role: str, starts: Sequence[Start], *, wait: bool) -> None:
    """One process at a time has the role, or messages would be sent twice. The others stand by."""
    while True:
        try:
            with database.role(role) as lock:
                if lock:
                    return await _while_held(lock, starts)
        except DBAPIError as error:
            log.warning("The %s loop waits for the database (%s).", role, cause(error))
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
