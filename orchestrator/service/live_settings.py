"""Follows edits to crewline.toml and .env, and makes those that an owner has approved.

At rest that costs a look at the two files' dates.
"""

import asyncio
import hashlib
import logging
import time
from collections.abc import Callable, Collection
from functools import partial
from pathlib import Path
from typing import TypeVar

from orchestrator.ledger.owner import settings as approved
from orchestrator.ledger.upkeep import live_settings
from orchestrator.protocol.errors import CrewlineError
from orchestrator.service import home, preflight
from orchestrator.settings import differences
from orchestrator.settings.config import Config
from orchestrator.settings.edits import EMPTIED, Files
from orchestrator.settings.load import Settings
from orchestrator.store import schema as db
from orchestrator.store.tx import Tx
from orchestrator.store.writer import Store

LOOK_SECONDS = 0.5  # an edit counts once two looks in a row have found the same
DOUBT_SECONDS = 5.0  # for a file that is broken, has shrunk or has lost an agent, as it may be half written
IN_FORCE = "It is in force."

T = TypeVar("T")

log = logging.getLogger("crewline")


class Follower:
    def __init__(self, store: Store, settings: Settings, service: str = "", only: Collection[str] = ()) -> None:
        """A process that is no `service`, such as a worker, changes its own settings and nothing in the ledger."""
        self._store, self._service, self._only = store, service, only
        self._running = settings
        check = partial(preflight.check_change, only=only)
        self._files = store.database.files = Files(settings, check, home.location(settings))
        self._saved = dict(settings.saved)
        self._fault = ""

    @property
    def _written(self) -> Settings:
        """The last good files, with what needs a restart."""
        return self._files.last_good

    async def run(self) -> None:
        watch = self._store.watch(db.preferences)
        seen, since, settled = _stamps(self._running.home), time.monotonic(), False
        while True:
            await asyncio.sleep(LOOK_SECONDS)
            if (stamps := _stamps(self._running.home)) != seen:
                seen, since, settled = stamps, time.monotonic(), False
            elif not settled:
                settled = await self._look(seen, patient=time.monotonic() < since + DOUBT_SECONDS)
            elif self._service and watch.take():
                await self._make_next()

    async def _make_next(self) -> None:
        if change := await self._store.read(approved.next_for, self._files.where):
            await self._make(change)

    async def _make(self, change: approved.SettingsChange) -> None:
        """Write an approved change. It waits in the database until it is in force, and a second write does nothing."""
        try:
            await _in_thread(partial(self._files.write, change.edit, change.base))
        except CrewlineError as error:
            await self._store.write(approved.finish, change, str(error), made=False)
            return
        try:
            fresh = await _in_thread(self._read)
        except CrewlineError as error:
            outcome = f"It is written, but not in force yet: {self._running.redact(str(error))}"
            await self._store.write(approved.finish, change, outcome, made=True)
        else:
            await self._take_up(fresh, change)

    async def _look(self, seen: object, *, patient: bool) -> bool:
        """Take up the files, or report their fault. False if it is too early to say."""
        try:
            fresh = await _in_thread(self._read)
        except CrewlineError as error:
            if not patient:
                await self._report(self._running.redact(str(error)))
            return not patient
        if _stamps(self._running.home) != seen or (patient and self._has_lost(fresh)):
            return False
        await self._take_up(fresh)
        return True

    def _read(self) -> Settings:
        if self._written.is_as_written(self._saved):
            return self._written
        fresh = self._running.read_again()
        if self._written.agents_from_file and not fresh.agents_from_file:
            raise CrewlineError(EMPTIED)
        preflight.check_change(fresh, self._only)
        return fresh

    def _has_lost(self, fresh: Settings) -> bool:
        shrunk = len(fresh.source or "") < len(self._written.source or "")
        agents_gone = self._written.config.agents.keys() - fresh.config.agents.keys()
        return shrunk or bool(agents_gone or self._saved.keys() - fresh.saved.keys())

    def _in_force(self, fresh: Settings) -> Config:
        return differences.without_restart(self._running.config, fresh.config)

    async def _take_up(self, fresh: Settings, change: approved.SettingsChange | None = None) -> None:
        await self._store.write(self._adopt, fresh, change)
        if fresh is not self._written:
            self._files.last_good, self._saved = fresh, dict(fresh.saved)
        self._fault = ""

    def _adopt(self, tx: Tx, fresh: Settings, change: approved.SettingsChange | None) -> None:
        if fresh is self._written and not (self._fault or change):
            return
        news, config = self._news(tx, fresh), self._in_force(fresh)
        self._running.take_variables(fresh)
        if differences.named(tx.config, config):
            if self._service:
                live_settings.adopt(tx, config, self._service)
            else:
                tx.config = config
        both = f"{news}{self._written.config.model_dump_json()}{fresh.config.model_dump_json()}"
        mark = hashlib.sha256(both.encode()).hexdigest()
        if change:
            is_plain = config == fresh.config and not live_settings.has_other_services(tx, self._service)
            approved.finish(tx, change, IN_FORCE if is_plain or not news else news, made=True)
            live_settings.TOLD.put(tx, mark)
        elif news and self._service:
            live_settings.tell_change(tx, news, mark)
        elif news:
            log.info("The settings were read again. %s", news)

    def _news(self, tx: Tx, fresh: Settings) -> str:
        edited, config = differences.named(self._written.config, fresh.config), self._in_force(fresh)
        waiting = [name for name in differences.named(config, fresh.config) if name in edited]
        waiting += fresh.variables_for_restart(self._saved)
        lines = []
        if taken := differences.named(self._in_force(self._written), config):
            lines.append(f"In force now: {', '.join(taken)}.")
        if waiting:
            lines.append(f"Only after a restart: {', '.join(waiting)}.")
        if taken and self._service and live_settings.has_other_services(tx, self._service):
            lines.append(live_settings.OTHER_SERVICES)
        return "\n".join(lines) or ("They are in order again, and nothing has changed." if self._fault else "")

    async def _report(self, fault: str) -> None:
        if fault != self._fault:
            self._fault = fault
            if self._service:
                await self._store.write(live_settings.tell_fault, fault)
            else:
                log.error("The new settings cannot be used, so the last good ones stay. %s", fault)


async def _in_thread(work: Callable[[], T]) -> T:
    """Work on the files, and report any crash as a fault of theirs, since no file may stop the service."""
    try:
        return await asyncio.to_thread(work)
    except CrewlineError:
        raise
    except Exception as error:
        log.exception("The settings could not be read.")
        raise CrewlineError(f"They could not be read ({type(error).__name__}). The log has the details.") from None


def _stamps(folder: Path) -> list[object]:
    return [_stamp(folder / "crewline.toml"), _stamp(folder / ".env")]


def _stamp(path: Path) -> object:
    try:
        found = path.stat()
    except OSError as error:
        return error.errno
    return found.st_ino, found.st_size, found.st_mtime_ns, found.st_ctime_ns
