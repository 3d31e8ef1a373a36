"""Which loops a service and a worker run."""

import asyncio
import logging
import os
import socket
import time
import uuid
from collections.abc import Callable, Collection, Sequence
from contextlib import suppress
from functools import partial
from importlib.metadata import entry_points

from sqlalchemy.exc import DBAPIError

from orchestrator.agents.host import mirror
from orchestrator.agents.models import Connect
from orchestrator.agents.providers.connect import connect
from orchestrator.agents.worker import Worker
from orchestrator.chat.frontend import CHAT_ROLE, GROUP, FrontEnd, MakeFrontEnd
from orchestrator.ledger.journal import outbox
from orchestrator.ledger.money import limits
from orchestrator.ledger.team import state
from orchestrator.ledger.upkeep import clock, downtime, health, live_settings, sessions, shared_rules, startup
from orchestrator.protocol.errors import CrewlineError
from orchestrator.service import backups, branches, gateway_loops, heartbeat, home, logs, undos, watching
from orchestrator.service.heartbeat import HangGuard
from orchestrator.service.live_settings import Follower
from orchestrator.service.skills import changes as skill_changes
from orchestrator.service.supervision import Loop, Loops, Start, a_signal, alone, supervise
from orchestrator.service.timers import prune, run_timers
from orchestrator.settings.load import Settings
from orchestrator.store import schema as db
from orchestrator.store.backends import is_outage
from orchestrator.store.database import Away, Database, cause
from orchestrator.store.tx import Tx
from orchestrator.store.writer import Store

WORKSPACE = state.text("service:workspace")  # where the latest service keeps its files
REOPEN_SECONDS = 2.0
STOP_PATIENCE_SECONDS = 25.0  # with a database that is away; a payment in flight gets 20

log = logging.getLogger("crewline")


def installed_frontends() -> list[MakeFrontEnd]:
    """The front ends on offer. Telegram is first, so that a new one does not take the home chat's cards from it."""
    entries = sorted(entry_points(group=GROUP), key=lambda entry: (entry.name != "telegram", entry.name))
    return [entry.load() for entry in entries]


def keep_running(settings: Settings, main: Callable[[Settings, Database, HangGuard], Loop]) -> None:
    """Run a service or a worker as the whole of this process, and wait for its database whenever that is away."""
    guard, reported = HangGuard(), None
    while True:
        try:
            with home.opened(settings) as (_, database):
                reported = None
                try:
                    return asyncio.run(main(settings, database, guard))
                finally:  # or the next round would undo every edit since the start
                    settings = settings.under(database.config)
        except Away as error:
            fault = str(error)
        except DBAPIError as error:
            if not is_outage(error):
                raise
            fault = f"The database did not answer ({cause(error)})."
        if fault != reported:
            log.warning("%s Crewline waits for it.", reported := fault)
        heartbeat.beat(guard)
        time.sleep(REOPEN_SECONDS)


async def serve(
    settings: Settings,
    database: Database,
    frontends: Sequence[MakeFrontEnd],
    *,
    interactive: bool = False,
    guard: HangGuard | None = None,
    connect: Connect = connect,
    until: Start = a_signal,
) -> None:
    """Run until a signal, or until a front end ends. An interactive one may attach to a service that is up."""
    with database.role(home.SERVICE) as first:
        if not (first or interactive or database.backend.shared):
            raise CrewlineError("Crewline is already running on this database. Stop it first, or use Postgres.")
        async with Store(database, clock.make_up) as store:
            chats = [chat for make in frontends if (chat := make(settings, store))]
            speakers = [partial(_speak, store, chat, chats) for chat in chats]
            loops: dict[str, Loop] = {}
            name = uuid.uuid4().hex
            if first or not interactive:
                newest, has_chat = await store.read(db.events.last), bool(chats) and not interactive
                await store.write(clock.notice_at_start)
                await store.write(_publish_limits, database, name)
                await store.write(startup.start_up, alone=not database.backend.shared)
                await store.write(_take_over, settings, first=bool(first), has_chat=has_chat)
                await gateway_loops.prepare(settings, store)
                loops |= _working(store, settings, Worker(store, settings, connect))
                loops["timer"] = run_timers(store)  # not in a worker: while no service listens, nobody is late
                loops["watch"] = heartbeat.keep_watch(store, guard, has_chat=has_chat)
                if settings.config.retention.messages or settings.config.retention.transcripts:
                    loops["retention"] = prune(store, settings)
                if database.backend.shared:
                    loops["limits"] = heartbeat.keep_limits_published(store, name)
                if settings.config.backup.daily:
                    loops["backup"] = backups.run(store, settings)
                loops["settings"] = Follower(store, settings, name).run()
                loops["repositories"] = branches.run(store, settings)
                loops["pages"] = watching.run(store, settings)
                loops["skills"] = skill_changes.run(store, settings)
                loops["undo"] = undos.run(store, settings)
                loops["offer"] = gateway_loops.dispatch_offers(store)
                if settings.config.http.enabled:
                    loops["HTTP"] = gateway_loops.serve_http(settings, store)
                if gateways := gateway_loops.exclusive(settings, store):
                    loops["gateway"] = alone(database, gateway_loops.ROLE, gateways, wait=True)
                loops["log"] = logs.follow_events(store, newest.id if newest else 0, settings.redact)
                log.info("Crewline is running, with %s.", ", ".join(settings.config.agents))
            else:
                loops["settings"] = Follower(store, settings).run()
            if chats:
                loops["chat"] = alone(database, CHAT_ROLE, speakers, wait=not interactive)
            else:
                log.info("No chat is set up. Use `crewline console`, or add a bot with `crewline setup`.")
            await supervise({"signal": _until(store, until), **loops})
            if "limits" in loops:
                with suppress(DBAPIError):  # then its limits lapse by themselves
                    await store.write(limits.note_stop, name)
    log.info("Crewline has stopped.")


async def work(
    settings: Settings, database: Database, guard: HangGuard, only: Collection[str], *, same_folder: bool
) -> None:
    """Only run agents, beside a service elsewhere."""
    if not database.backend.shared:
        raise CrewlineError("A worker needs the service's Postgres in CREWLINE_DATABASE_URL. See: crewline db copy")
    async with Store(database, clock.make_up) as store:
        if settings.source is not None:  # else it has run before, and stands by if it must
            await store.read(shared_rules.require_same_rules, shared_rules.digests(settings.config))
        here = await store.read(WORKSPACE.get) == home.location(settings)
        if not (here or same_folder or settings.config.workspace.sync):
            raise CrewlineError(
                "This worker would not see the agents' files. Set workspace.sync = true for it and the service, or, "
                "if its workspace is a mount of the service's, add --same-folder."
            )
        name = f"{socket.gethostname()}:{os.getpid()}"
        worker = Worker(store, settings, name=name, only=only)
        loops = {**_working(store, settings, worker), "settings": Follower(store, settings, only=only).run()}
        log.info("The worker %s is running.", name)
        watch = heartbeat.keep_watch(store, guard, has_chat=False)
        await supervise({"signal": _until(store, a_signal), "watch": watch, **loops})
    log.info("The worker has stopped.")


async def _speak(store: Store, chat: FrontEnd, chats: Sequence[FrontEnd]) -> None:
    await store.write(outbox.set_followers, [other.name for other in chats[1:]])
    await chat.run()


async def _until(store: Store, stop: Start) -> None:
    try:
        await stop()
    finally:  # also when another loop has ended first
        store.give_up_in(STOP_PATIENCE_SECONDS)


def _publish_limits(tx: Tx, database: Database, service: str) -> None:
    limits.publish(tx, service, alone=not database.backend.has_other_users(tx.connection))


def _take_over(tx: Tx, settings: Settings, *, first: bool, has_chat: bool) -> None:
    shared_rules.publish(tx)
    live_settings.TOLD.put(tx, None)
    sessions.follow_owners(tx, settings.telegram.owner_ids if settings.telegram else ())
    WORKSPACE.put(tx, home.location(settings))
    if first:
        health.forget(tx)
    if has_chat:
        downtime.note_life(tx)


def _working(store: Store, settings: Settings, worker: Worker) -> Loops:
    loops = {"worker": worker.run()}
    if settings.config.workspace.sync:
        loops["workspace"] = mirror.run(store, settings)
    if url := settings.env.get("CREWLINE_HEARTBEAT_URL"):
        loops["heartbeat"] = heartbeat.send_heartbeats(store, url)
    return loops
