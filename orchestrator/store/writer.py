"""The database as the service sees it: one writer thread with group commit, and wake-ups when tables change."""

import asyncio
import logging
import math
import secrets
import threading
import time
from collections.abc import Awaitable, Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, suppress
from contextvars import ContextVar
from dataclasses import dataclass
from datetime import datetime, timedelta
from itertools import chain, repeat
from typing import TYPE_CHECKING, Any, Concatenate, ParamSpec, Self, TypeVar
from weakref import WeakSet

from orchestrator.store import schema as db
from orchestrator.store.backends import is_outage
from orchestrator.store.backlog import Backlog, Write
from orchestrator.store.database import Database, cause
from orchestrator.store.mapping.records import Records
from orchestrator.store.session import Redo, Session, Unknown
from orchestrator.store.tx import Tx

if TYPE_CHECKING:
    from orchestrator.settings.config import Config

P = ParamSpec("P")
T = TypeVar("T")
Outcome = tuple[Any, Exception | None]

BATCH_SECONDS = 0.1  # after which the rest of a batch's background writes wait for the next
READERS = 4  # threads of their own, so that slow work on the shared ones never delays a button
LOOK_ELSEWHERE_SECONDS = 0.05
AT_REST_AFTER_SECONDS = 3.0  # with no change for this long, it looks less often
LOOK_AT_REST_SECONDS = 0.25
RECONNECT_SECONDS = 1.0
FALLBACK_POLL_SECONDS = 5.0  # in case a notification is lost, as behind a connection pooler
RETRY_SECONDS = (0.05, 0.25, 1, 2, 4, 5)  # the last is repeated for as long as the database is away
LONGEST_ROUND_SECONDS = 1.0  # of the writer's loop; in a longer one it was asleep, frozen or kept waiting
NOTICED_GAP = timedelta(seconds=5)  # well within a lease
FRESH_SECONDS = 0.5  # for which a glance may go by what the last transaction saw
COMMITS_KEPT = timedelta(days=90)  # after a process's last one

IN_BACKGROUND = ContextVar("in_background", default=False)  # set by an agent's run, whose writes let others pass

log = logging.getLogger(__name__)


class Watch:
    """Wakes a loop when one of its tables may have changed."""

    def __init__(self, tables: frozenset[str]) -> None:
        self.tables, self._event, self._look_at = tables, asyncio.Event(), 0.0

    def ring(self) -> None:
        self._event.set()

    def take(self) -> bool:
        """Whether it has rung since the last call, or a poll is due. It is for a loop with a pace of its own."""
        if rang := self._event.is_set() or time.monotonic() >= self._look_at:
            self._event.clear()
            self._look_at = time.monotonic() + FALLBACK_POLL_SECONDS
        return rang

    async def wait(self, seconds: float = FALLBACK_POLL_SECONDS) -> None:
        with suppress(TimeoutError):
            async with asyncio.timeout(min(seconds, FALLBACK_POLL_SECONDS)):
                await self._event.wait()
        self._event.clear()


@dataclass(frozen=True)
class _Performed:
    """A batch that has come as far as its COMMIT."""

    outcomes: list[Outcome]
    touched: set[str]
    at: datetime
    config: "Config"


class Store:
    """Runs operations for the event loop. While the database is away they wait, however long that is."""

    def __init__(self, database: Database, on_gap: Callable[[Tx, timedelta], None] | None = None) -> None:
        """`on_gap` is told how far the database's clock has moved beyond `working_seconds`, before any other write."""
        self.database, self._on_gap = database, on_gap
        self.working_seconds = 0.0  # a clock that stands still in a sleep, a freeze or an outage, and never jumps
        self._last_commit: tuple[datetime, float] | None = None  # by both clocks
        self._name, self._batches = secrets.token_hex(8), 0
        self._operating, self._give_up_at = False, math.inf
        self._backlog = Backlog()
        self._watches: WeakSet[Watch] = WeakSet()
        self._readers = ThreadPoolExecutor(READERS, "reader")
        self._thread = threading.Thread(target=self._serve, name="writer", daemon=True)
        self._closing = threading.Event()
        self._changed_at = time.monotonic()
        self._seen: tuple[Session, datetime, float] | None = None  # the last transaction's memory, and both clocks

    async def __aenter__(self) -> Self:
        self._loop = asyncio.get_running_loop()
        self._connection = self.database.backend.engine.connect()
        self._thread.start()
        return self

    async def __aexit__(self, *_: object) -> None:
        self._closing.set()
        self._backlog.put(None)
        await asyncio.to_thread(self._thread.join)
        await asyncio.to_thread(self._readers.shutdown, cancel_futures=True)
        self._connection.close()

    @property
    def is_busy(self) -> bool:
        """Whether it is the writer itself, and not the database, that a write is waiting for."""
        return self._operating or not self._thread.is_alive()

    def give_up_in(self, seconds: float) -> None:
        """Let writes fail from then on if the database is away, so that a stop comes to an end."""
        self._give_up_at = time.monotonic() + seconds

    async def write(self, operation: Callable[Concatenate[Tx, P], T], /, *args: P.args, **kwargs: P.kwargs) -> T:
        """Run an operation atomically. Its result or error is released only once it is durable.

        A caller that is cancelled while it waits cannot tell whether the operation happened.
        """
        return await self._submit(lambda tx: operation(tx, *args, **kwargs), only_looks=False)

    async def glance(self, query: Callable[Concatenate[Tx, P], T], /, *args: P.args, **kwargs: P.kwargs) -> T:
        """Run a small query on what the writer remembers. It is for a loop that has a `watch`.

        It sees all that this process has written. It may miss what another has just written, but then the watch rings.
        """
        return await patiently(lambda: self._submit(lambda tx: query(tx, *args, **kwargs), only_looks=True))

    async def _submit(self, operation: Callable[[Tx], T], *, only_looks: bool) -> T:
        if self._closing.is_set():
            raise RuntimeError("The store is closed.")
        future: asyncio.Future[T] = self._loop.create_future()
        self._backlog.put(Write(operation, future, only_looks, IN_BACKGROUND.get()))
        return await future

    async def read(self, query: Callable[Concatenate[Tx, P], T], /, *args: P.args, **kwargs: P.kwargs) -> T:
        return await patiently(lambda: asyncio.wrap_future(self._readers.submit(self._look_up, query, *args, **kwargs)))

    def _look_up(self, query: Callable[Concatenate[Tx, P], T], /, *args: P.args, **kwargs: P.kwargs) -> T:
        try:
            return self.database.read(query, *args, **kwargs)
        except StopIteration as error:
            raise _deliverable(error) from error

    def watch(self, *tables: Records[Any]) -> Watch:
        self._watches.add(watch := Watch(frozenset(table.name for table in tables)))
        return watch

    def _ring(self, touched: set[str] | None) -> None:
        if touched is None or touched - {"preferences"}:
            self._changed_at = time.monotonic()
        for watch in self._watches:
            if touched is None or watch.tables & touched:
                watch.ring()

    def _serve(self) -> None:
        look_at, began, backlog = 0.0, time.monotonic(), self._backlog
        while not backlog.is_finished:
            backlog.collect(max(look_at - time.monotonic(), 0.001))
            if glances := backlog.take_glances():
                self._answer(glances)
            if batch := backlog.next_batch():
                backlog.remove(self._commit(batch))
            if time.monotonic() >= look_at and not self._closing.is_set():
                pause = self._look_elsewhere()
                look_at = time.monotonic() + pause
            self.working_seconds += min(time.monotonic() - began, LONGEST_ROUND_SECONDS)
            began = time.monotonic()

    def _look_elsewhere(self) -> float:
        """Wake the watchers if another process has written. Returns the seconds until the next look."""
        try:
            if self.database.backend.changed_elsewhere(self._connection):
                self._seen = None
                self._loop.call_soon_threadsafe(self._ring, None)
        except Exception:  # the database is away; the next write reports it
            self._seen = None
            self._connection.invalidate()
            return RECONNECT_SECONDS
        at_rest = time.monotonic() > self._changed_at + AT_REST_AFTER_SECONDS
        return LOOK_AT_REST_SECONDS if at_rest else LOOK_ELSEWHERE_SECONDS

    def _answer(self, glances: list[Write]) -> None:
        outcomes: list[Outcome] = []
        for glance in glances:
            try:
                outcomes.append((self._glance(glance.operation), None))
            except Exception as error:
                if is_outage(error):
                    self._connection.invalidate()
                outcomes.append((None, _deliverable(error)))
        self._loop.call_soon_threadsafe(_release, glances, outcomes)

    def _glance(self, query: Callable[[Tx], T]) -> T:
        if self._seen:
            session, then, seen_at = self._seen
            if (age := time.monotonic() - seen_at) < FRESH_SECONDS:
                with suppress(Unknown):
                    return query(self.database.at(session, then + timedelta(seconds=age)))
        with self._transaction(write=False) as tx:
            return query(tx)

    @contextmanager
    def _transaction(self, *, write: bool, patient: bool = False) -> Iterator[Tx]:
        self._seen = None
        with self.database.transaction(self._connection, write=write, patient=patient) as tx:
            seen = tx.session, tx.now, time.monotonic()
            yield tx
        self._seen = seen

    def _commit(self, batch: list[Write]) -> int:
        """Run a batch, or the start of it, exactly once. Returns how many of its writes are dealt with.

        After a COMMIT that got no answer, the database is asked whether it worked.
        """
        self._batches += 1
        performed: _Performed | None = None
        patient, failed = True, False
        pauses = _pauses()
        while True:
            try:
                with self._transaction(write=True, patient=patient) as tx:
                    if patient and not failed:  # on the first try, those join that came while it waited for its turn
                        batch = self._backlog.next_batch()
                    if not (performed and self._has_committed(tx)):
                        performed = self._perform(tx, batch)
                    tx.config = performed.config
            except Redo:
                patient = False
            except Exception as error:
                self._connection.invalidate()
                if not is_outage(error) or time.monotonic() >= self._give_up_at or self._closing.wait(next(pauses)):
                    failures: list[Outcome] = [(None, error)] * len(batch)
                    self._loop.call_soon_threadsafe(_release, batch, failures)
                    return len(batch)
                if not failed:
                    log.warning("The database did not answer (%s). Crewline waits for it.", cause(error))
                failed = True
            else:
                if failed:
                    log.warning("The database answers again.")
                self._last_commit = performed.at, self.working_seconds
                self._loop.call_soon_threadsafe(self._finish, batch[: len(performed.outcomes)], performed)
                return len(performed.outcomes)

    def _perform(self, tx: Tx, batch: list[Write]) -> _Performed:
        self._operating, outcomes, end = True, list[Outcome](), time.monotonic() + BATCH_SECONDS
        try:
            self._notice_gap(tx)
            for write in batch:
                outcomes.append((None, None) if write.future.cancelled() else self._attempt(tx, write.operation))
                if write.in_background and time.monotonic() > end:
                    break
        finally:
            self._operating = False
        performed = _Performed(outcomes, set(tx.touched), tx.now, tx.config)
        if tx.touched:
            self._sign(tx)
        return performed

    def _notice_gap(self, tx: Tx) -> None:
        if (on_gap := self._on_gap) and self._last_commit:
            then, worked = self._last_commit
            gap = tx.now - then - timedelta(seconds=self.working_seconds - worked)
            if abs(gap) > NOTICED_GAP and (error := self._attempt(tx, lambda _: on_gap(tx, gap))[1]):
                log.error("The deadlines could not be moved by %s.", gap, exc_info=error)

    def _sign(self, tx: Tx) -> None:
        """Write the batch's number with the batch."""
        c = db.commits.c
        if ours := db.commits.first(tx, c.writer == self._name):
            db.commits.update(tx, ours, number=self._batches, created_at=tx.now)
        else:
            db.commits.delete(tx, c.created_at < tx.now - COMMITS_KEPT)
            db.commits.add(tx, db.Commit(writer=self._name, number=self._batches))

    def _has_committed(self, tx: Tx) -> bool:
        """Whether the batch is in the database. Writers take turns, so its transaction has ended one way or another."""
        return bool(db.commits.count(tx, db.commits.c.writer == self._name, db.commits.c.number == self._batches))

    def _finish(self, batch: list[Write], performed: _Performed) -> None:
        _release(batch, performed.outcomes)
        self._ring(performed.touched)

    @staticmethod
    def _attempt(tx: Tx, operation: Callable[[Tx], Any]) -> Outcome:
        """Run one write of a batch. A savepoint that cannot be ended loses the transaction, and fails them all."""
        failure = None
        try:
            with tx.savepoint():
                try:
                    return operation(tx), None
                except Exception as error:
                    failure = error
                    raise
        except Exception as error:
            if error is not failure or is_outage(error):
                raise
            return None, _deliverable(error)


def _release(batch: list[Write], outcomes: list[Outcome]) -> None:
    for write, (result, failure) in zip(batch, outcomes, strict=True):
        if write.future.cancelled():
            continue
        if failure is None:
            write.future.set_result(result)
        else:
            write.future.set_exception(failure)


async def patiently(attempt: Callable[[], Awaitable[T]]) -> T:
    """Repeat what is safe to repeat while the database is away."""
    pauses = _pauses()
    while True:
        try:
            return await attempt()
        except Exception as error:
            if not is_outage(error):
                raise
        await asyncio.sleep(next(pauses))


def _pauses() -> Iterator[float]:
    return chain(RETRY_SECONDS, repeat(RETRY_SECONDS[-1]))


def _deliverable(error: Exception) -> Exception:
    """Replace StopIteration, which asyncio refuses to pass on, leaving the caller waiting for ever."""
    return RuntimeError("An operation raised StopIteration.") if isinstance(error, StopIteration) else error
