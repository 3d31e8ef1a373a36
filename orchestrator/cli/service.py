"""Wires the loops together. If one of them dies they all stop, so the service is never half alive."""

import asyncio
import logging
import os
import signal
import socket
from collections.abc import Callable, Collection, Coroutine, Mapping, Sequence
from functools import partial
from importlib.metadata import entry_points
from typing import Any

from sqlalchemy.exc import DBAPIError

from orchestrator.agents import mirror, transcription
from orchestrator.agents.providers.connect import check, connect
from orchestrator.agents.tools import toolbox
from orchestrator.agents.worker import Connect, Worker
from orchestrator.chat.frontend import CHAT_ROLE, GROUP, MakeFrontEnd
from orchestrator.cli import logs, vigil
from orchestrator.cli.home import SERVICE
from orchestrator.cli.timers import run_timers
from orchestrator.gateways import discord, serving
from orchestrator.ledger import downtime, health, machines, preferences, roster, switches
from orchestrator.protocol.errors import CrewlineError
from orchestrator.protocol.text import one_line
from orchestrator.settings.load import Settings
from orchestrator.store import schema as db
from orchestrator.store.backends import Lock
from orchestrator.store.database import Database, cause
from orchestrator.store.store import Store
from orchestrator.store.tx import Tx

Loops = Mapping[str, Coroutine[Any, Any, None]]
Start = Callable[[], Coroutine[Any, Any, None]]
LOCK_CHECK_SECONDS = 2
WORKSPACE = "service:workspace"  # where the latest service keeps its files

log = logging.getLogger("crewline")


def check_settings(settings: Settings, only: Collection[str] = ()) -> None:
    """Everything that can be known to be wrong without calling anyone."""
    if not settings.config.agents:
        raise CrewlineError(f"{roster.NO_AGENTS} To look around without a key, run: crewline demo")
    ours = [name for name, agent in settings.config.agents.items() if not agent.external]
    if unknown := [name for name in only if name not in ours]:
        raise CrewlineError(f'Crewline runs no agent "{one_line(unknown[0], 40)}". It runs: {", ".join(ours)}.')
    for name in only or settings.config.agents:
        check(name, settings.config.agents[name], settings)
    check_parts(settings)


def check_parts(settings: Settings) -> None:
    toolbox.check_rules(settings)
    if settings.config.transcription.model:
        transcription.endpoint(settings)
    if "DISCORD_BOT_TOKEN" in settings.env:
        discord.check(settings)
    if not settings.env.get("CREWLINE_HEARTBEAT_URL", "http://").startswith(("http://", "https://")):
        raise CrewlineError("CREWLINE_HEARTBEAT_URL must start with https:// or http://.")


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
    may_exit: bool = False,
    connect: Connect = connect,
    until: Callable[[], Coroutine[Any, Any, None]] = a_signal,
) -> None:
    """Run until a signal, or until a front end ends. An interactive one may attach to a service that is up.

    With `may_exit`, a hang ends the whole process.
    """
    with database.role(SERVICE) as first:
        if not (first or interactive or database.backend.shared):
            raise CrewlineError("Crewline is already running on this database. Stop it first, or use Postgres.")
        async with Store(database) as store:
            chats = [chat for make in frontends if (chat := make(settings, store))]
            speakers = [chat.run for chat in chats]
            loops = {"chat": _alone(database, CHAT_ROLE, speakers, wait=not interactive)} if chats else {}
            if first or not interactive:
                newest, has_chat = await store.read(db.events.last), bool(chats) and not interactive
                await store.write(switches.start_up, alone=not database.backend.shared)
                await store.write(_take_over, settings, first=bool(first), has_chat=has_chat)
                await serving.prepare(settings, store)
                loops |= _working(store, settings, Worker(store, settings, connect))
                loops["watch"] = vigil.keep_watch(store, has_chat=has_chat, may_exit=may_exit)
                if settings.config.retention.messages or settings.config.retention.transcripts:
                    loops["retention"] = vigil.prune(store, settings)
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


async def work(settings: Settings, database: Database, only: Collection[str], *, same_folder: bool) -> None:
    """Only run agents, beside a service elsewhere."""
    if not database.backend.shared:
        raise CrewlineError("A worker needs the service's Postgres in CREWLINE_DATABASE_URL. See: crewline db copy")
    async with Store(database) as store:
        await store.read(machines.require_same_rules)
        here = await store.read(preferences.get, WORKSPACE) == _workspace(settings)
        if not (here or same_folder or settings.config.workspace.sync):
            raise CrewlineError(
                "This worker would not see the agents' files. Set workspace.sync = true for it and the service, or, "
                "if its workspace is a mount of the service's, add --same-folder."
            )
        name = f"{socket.gethostname()}:{os.getpid()}"
        loops = _working(store, settings, Worker(store, settings, name=name, only=only))
        log.info("The worker %s is running.", name)
        await supervise(
            {"signal": a_signal(), "watch": vigil.keep_watch(store, has_chat=False, may_exit=True), **loops}
        )
    log.info("The worker has stopped.")


def _workspace(settings: Settings) -> str:
    return f"{socket.gethostname()}:{settings.home.resolve()}"


def _take_over(tx: Tx, settings: Settings, *, first: bool, has_chat: bool) -> None:
    machines.publish(tx)
    preferences.put(tx, WORKSPACE, _workspace(settings))
    if first:
        health.forget(tx)
    if has_chat:
        downtime.note_life(tx)


def _working(store: Store, settings: Settings, worker: Worker) -> Loops:
    loops = {"worker": worker.run(), "timer": run_timers(store)}
    if settings.config.workspace.sync:
        loops["workspace"] = mirror.run(store, settings)
    if url := settings.env.get("CREWLINE_HEARTBEAT_URL"):
        loops["heartbeat"] = vigil.send_heartbeats(store, url)
    return loops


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
