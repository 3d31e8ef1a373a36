"""Everything that differs between SQLite and Postgres.

On both, writers take turns: one write transaction at a time, across all processes. That is what makes a check
followed by a write (a cap, a claim, a decision) atomic in plain ledger code, and makes ids commit in order.
"""

import fcntl
import os
import re
import sqlite3
import zlib
from collections.abc import Collection, Mapping, Sequence
from contextlib import ExitStack, closing, nullcontext, suppress
from datetime import UTC, datetime
from pathlib import Path
from typing import Any, Protocol

import sqlalchemy as sa

from orchestrator.protocol.errors import CrewlineError
from orchestrator.store.sql.driver import Driver
from orchestrator.system import locks

LOCK_WAIT_SECONDS = 30
FROZEN_SECONDS = 20  # after which a silent process loses its roles and its turn to write
STALLED_SECONDS = 120  # the same in the middle of sending its writes, when it may only be on a slow line
STATEMENTS = 500  # kept parsed on each connection
URL_FORMS = "Use postgresql://user:password@host/name or sqlite:///path, or unset it."
SQLITE_OUTAGES = ("SQLITE_BUSY", "SQLITE_LOCKED", "SQLITE_FULL", "SQLITE_IOERR", "SQLITE_CANTOPEN", "SQLITE_NOMEM")
POSTGRES_OUTAGES = ("08", "40", "53", "55", "57", "58")  # connection, deadlock, resources, lock, shutdown, system
# A connection that fails has no SQLSTATE, so only the words tell a wrong name or password from a server that is away.
POSTGRES_REFUSAL = re.compile(
    r"authentication failed|no password supplied|does not exist|pg_hba\.conf|permission denied for|no such database"
)
LOCK_TIMEOUT = "55P03"
POOLER_ROUNDS = 5
# Without these, each end takes hours to notice that the other's machine has gone, and keeps waiting or keeps its locks.
KEEPALIVES = {"keepalives_idle": 8, "keepalives_interval": 3, "keepalives_count": 4}

Statement = tuple[str, Any]  # with its parameters


class Backend(Protocol):
    """One kind of database. The methods that have a body here are those that only one kind needs."""

    engine: sa.Engine
    shared: bool  # whether several services may use it at once

    def begin(self, connection: sa.Connection, *, write: bool) -> tuple[datetime, int]:
        """Start a transaction. Returns the time by the clock that all processes share, and a version.

        The version changes with every commit of another connection, even one that is not Crewline's.
        """

    def send(self, connection: sa.Connection, statements: Sequence[Statement]) -> None:
        """Run statements in their order, in one round trip."""

    def commit(self, connection: sa.Connection, statements: Sequence[Statement], *, announce: bool) -> None:
        """Send the last statements with the COMMIT. `announce` wakes other processes."""

    def own_steps(self, nested: int) -> int:
        """How far an announced commit moves its own connection's version, with writes in so many savepoints."""
        return 0

    def reserving(self, ids: Mapping[str, int]) -> list[Statement]:
        """What tells the tables' counters of the ids that have been given out."""
        return []

    def check(self) -> None:
        """Refuse a way of connecting that Crewline cannot work with."""
        return

    def changed_elsewhere(self, connection: sa.Connection) -> bool:
        """Whether another connection has committed since this one last asked."""

    def lock(self, role: str, until: ExitStack) -> "Lock | None":
        """Take a one-at-a-time role, which also ends with the process."""

    def has_other_users(self, connection: sa.Connection) -> bool:
        """Whether a Crewline elsewhere is connected, on a database where they need no role for that."""
        return False

    def allow_pauses(self, connection: sa.Connection) -> None:
        """Keep this transaction from being taken for frozen, however long it is silent."""
        return

    def set_aside_if_damaged(self, mark: str) -> Path | None:
        """Move a damaged database's files out of the way, and return where they are now."""
        return None

    def counters(self, connection: sa.Connection, tables: Collection[str]) -> dict[str, int]:
        """The highest id that each table has ever given."""

    def set_counter(self, connection: sa.Connection, table: str, value: int) -> None: ...


class Lock:
    def __init__(self, connection: sa.Connection | None = None) -> None:
        self._connection = connection

    def check(self) -> None:
        """Raise if the lock is gone. From Postgres 14, a holder that freezes and stops checking loses it."""
        if self._connection is not None:
            self._connection.exec_driver_sql(
                f"SELECT set_config(name, '{FROZEN_SECONDS}s', false) FROM pg_settings"
                " WHERE name = 'idle_session_timeout'"
            )


class Sqlite(Backend):
    shared = False

    def __init__(self, url: sa.URL) -> None:
        if url.database in (None, "", ":memory:"):
            raise CrewlineError(f"CREWLINE_DATABASE_URL names no file, so nothing would be kept. {URL_FORMS}")
        self._path = Path(url.database or "").expanduser()
        self.engine = sa.create_engine(
            sa.URL.create("sqlite", database=str(self._path)),
            connect_args={"timeout": LOCK_WAIT_SECONDS, "cached_statements": STATEMENTS},
            hide_parameters=True,
        )
        sa.event.listen(self.engine, "connect", self._prepare)

    def _prepare(self, connection: sqlite3.Connection, _: Any) -> None:
        connection.isolation_level = None  # the driver's own BEGIN would let DDL and savepoints escape a rollback
        # Two processes that switch a new file to WAL at once get "locked" without waiting.
        with locks.held(self._path.with_name(f"{self._path.name}.open.lock")):
            # What a savepoint can undo is kept in memory. A crash needs none of it.
            for pragma in ("journal_mode=WAL", "synchronous=FULL", "foreign_keys=ON", "temp_store=MEMORY"):
                connection.execute(f"PRAGMA {pragma}")

    def begin(self, connection: sa.Connection, *, write: bool) -> tuple[datetime, int]:
        driver = Driver.of(connection)
        driver.run(connection, "BEGIN IMMEDIATE" if write else "BEGIN")
        return datetime.now(UTC), driver.run(connection, "PRAGMA data_version", fetch=True)[0][0]

    def send(self, connection: sa.Connection, statements: Sequence[Statement]) -> None:
        with Driver.of(connection).cursor(connection) as cursor:
            for statement in statements:
                cursor.execute(*statement)

    def commit(self, connection: sa.Connection, statements: Sequence[Statement], *, announce: bool) -> None:
        self.send(connection, [*statements, ("COMMIT", ())])  # others notice by their `data_version`

    def changed_elsewhere(self, connection: sa.Connection) -> bool:
        (version,) = connection.connection.cursor().execute("PRAGMA data_version").fetchone()
        before, connection.info["version"] = connection.info.get("version"), version
        return bool(before != version)

    def lock(self, role: str, until: ExitStack) -> Lock | None:
        file = until.enter_context(self._path.with_name(f"{self._path.name}.{role}.lock").open("a"))
        try:
            fcntl.flock(file, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            return None
        return Lock()

    def set_aside_if_damaged(self, mark: str) -> Path | None:
        try:
            with closing(sqlite3.connect(self._path, timeout=LOCK_WAIT_SECONDS)) as connection:
                if connection.execute("PRAGMA quick_check(1)").fetchall() == [("ok",)]:
                    return None
        except sqlite3.Error as error:
            if not error.sqlite_errorname.startswith(("SQLITE_CORRUPT", "SQLITE_NOTADB")):
                return None
        for ending in ("-wal", "-shm", ""):
            with suppress(FileNotFoundError):
                moved = Path(f"{self._path}{ending}").rename(f"{self._path}.{mark}{ending}")
        return moved

    def counters(self, connection: sa.Connection, tables: Collection[str]) -> dict[str, int]:
        used = dict(Driver.of(connection).run(connection, "SELECT name, seq FROM sqlite_sequence", fetch=True))
        return {table: used.get(table, 0) for table in tables}

    def set_counter(self, connection: sa.Connection, table: str, value: int) -> None:
        connection.exec_driver_sql("DELETE FROM sqlite_sequence WHERE name = ?", (table,))
        connection.exec_driver_sql("INSERT INTO sqlite_sequence VALUES (?, ?)", (table, value))


class Postgres(Backend):
    shared = True

    def __init__(self, url: sa.URL) -> None:
        name = {"fallback_application_name": f"crewline {os.urandom(4).hex()}"}
        self.engine = sa.create_engine(
            url.set(drivername="postgresql+psycopg"),
            connect_args={"connect_timeout": 10, "tcp_user_timeout": LOCK_WAIT_SECONDS * 1000, **KEEPALIVES, **name},
            pool_pre_ping=True,
            hide_parameters=True,
        )
        sa.event.listen(self.engine, "connect", self._prepare)

    def _prepare(self, connection: Any, _: Any) -> None:
        connection.autocommit = True  # the driver's own BEGIN would be a round trip
        connection.prepared_max = STATEMENTS
        # A process frozen inside a transaction would otherwise keep the writers' lock for ever.
        limits = ("idle_in_transaction_session_timeout", "lock_timeout")
        connection.execute("; ".join(f"SET {name} = '{FROZEN_SECONDS}s'" for name in limits))
        # A writer must see what committed while it waited for the lock, whatever the server's default.
        connection.execute("SET default_transaction_isolation = 'read committed'")
        connection.execute("; ".join(f"SET tcp_{name} = {value}" for name, value in KEEPALIVES.items()))

    @staticmethod
    def _key(name: str) -> int:
        return zlib.crc32(f"crewline:{name}".encode())

    def begin(self, connection: sa.Connection, *, write: bool) -> tuple[datetime, int]:
        """The version is the number of transactions that have written and ended, in any database of the server."""
        turn = f"BEGIN; SELECT pg_advisory_xact_lock({self._key('writers')})"
        start = turn if write else "BEGIN ISOLATION LEVEL REPEATABLE READ READ ONLY"
        while True:
            try:
                with Driver.of(connection).cursor(connection) as cursor:
                    cursor.execute(f"{start}; SELECT clock_timestamp(), txid_current_snapshot()::text", prepare=False)
                    now, snapshot = cursor.set_result(-1).fetchone()
            except sa.exc.OperationalError as error:
                if getattr(error.orig, "sqlstate", None) != LOCK_TIMEOUT:
                    raise
                self._end_stalled_writer(connection)
            else:
                _, end, under_way = snapshot.split(":")
                return now.astimezone(UTC), int(end) - len(re.findall(r"\d+", under_way))

    def _end_stalled_writer(self, connection: sa.Connection) -> None:
        """End a writer that froze inside a pipeline. It is not idle there, so none of the server's timeouts does."""
        Driver.of(connection).run(
            connection,
            "ROLLBACK; SELECT pg_terminate_backend(pid) FROM pg_locks JOIN pg_stat_activity USING (pid)"
            f" WHERE locktype = 'advisory' AND objid = {self._key('writers')} AND granted"
            " AND datname = current_database() AND state = 'active' AND wait_event = 'ClientRead'"
            f" AND state_change < now() - interval '{STALLED_SECONDS}s'",
        )

    def send(self, connection: sa.Connection, statements: Sequence[Statement]) -> None:
        driver, are_several = Driver.of(connection), len(statements) > 1
        with driver.cursor(connection) as cursor, cursor.connection.pipeline() if are_several else nullcontext():
            for statement in statements:
                cursor.execute(*statement)

    def commit(self, connection: sa.Connection, statements: Sequence[Statement], *, announce: bool) -> None:
        news = [("SELECT txid_current(), pg_notify('crewline', '')", ())] if announce else []
        self.send(connection, [*statements, *news, ("COMMIT", ())])

    def own_steps(self, nested: int) -> int:
        return 1 + nested  # a savepoint that writes is a transaction of its own

    def reserving(self, ids: Mapping[str, int]) -> list[Statement]:
        calls = ", ".join(f"setval('{table}_id_seq', %s::bigint)" for table in ids)
        return [(f"SELECT {calls}", list(ids.values()))]

    def check(self) -> None:
        """Refuse a pooler in transaction mode, which passes a session and its locks from one client to the next."""
        with self.engine.connect() as one:
            driver: Any = one.connection.driver_connection
            if _session_of(one) == driver.info.backend_pid:  # a pooler makes up the id that it greets a client with
                return
            with self.engine.connect() as other:
                pairs = {(client, _session_of(client)) for client in (one, one, other) * POOLER_ROUNDS}
        if len(pairs) != 2 or len({session for _, session in pairs}) != 2:
            raise CrewlineError(
                "CREWLINE_DATABASE_URL leads to a pooler in transaction mode, which cannot keep Crewline's locks. "
                "Use the address of Postgres itself, or of a pool in session mode (PgBouncer: pool_mode = session)."
            )

    def changed_elsewhere(self, connection: sa.Connection) -> bool:
        if not connection.info.get("listening"):  # also after a reconnect, when anything may have been missed
            with connection.begin():
                connection.exec_driver_sql("LISTEN crewline")
            connection.info["listening"] = True
            return True
        driver: Any = connection.connection.driver_connection
        senders = {note.pid for note in driver.notifies(timeout=0)}
        senders |= {note.be_pid for note in iter(driver.pgconn.notifies, None)}  # a pipeline can leave some in libpq
        return bool(senders - {driver.info.backend_pid})

    def lock(self, role: str, until: ExitStack) -> Lock | None:
        connection = until.enter_context(self.engine.connect())
        until.callback(connection.invalidate)  # back in the pool, the session would keep the lock
        taken = connection.exec_driver_sql(f"SELECT pg_try_advisory_lock({self._key(role)})").scalar_one()
        return Lock(connection) if taken else None

    def has_other_users(self, connection: sa.Connection) -> bool:
        others = (
            "starts_with(application_name, 'crewline ') AND application_name <> current_setting('application_name')"
        )
        query = f"SELECT count(*) FROM pg_stat_activity WHERE datname = current_database() AND {others}"
        return bool(connection.exec_driver_sql(query).scalar())

    def allow_pauses(self, connection: sa.Connection) -> None:
        connection.exec_driver_sql("SET LOCAL idle_in_transaction_session_timeout = 0")

    def counters(self, connection: sa.Connection, tables: Collection[str]) -> dict[str, int]:
        each = (f"(SELECT last_value - (NOT is_called)::int FROM {table}_id_seq)" for table in tables)
        (found,) = Driver.of(connection).run(connection, f"SELECT {', '.join(each)}", fetch=True)
        return dict(zip(tables, found, strict=True))

    def set_counter(self, connection: sa.Connection, table: str, value: int) -> None:
        connection.exec_driver_sql(f"ALTER SEQUENCE {table}_id_seq RESTART WITH {value + 1}")


def _session_of(connection: sa.Connection) -> int:
    """The server process that runs a connection's next transaction."""
    with connection.begin():  # a new text each time, or the driver would come to prepare it in one session only
        return int(connection.exec_driver_sql(f"SELECT pg_backend_pid() -- {os.urandom(4).hex()}").scalar_one())


def is_misconfigured(error: BaseException) -> bool:
    """Whether a database that cannot be opened needs other settings, so that waiting for it is of no use."""
    orig = getattr(error, "orig", error)
    if name := getattr(orig, "sqlite_errorname", None):
        return bool(name.startswith("SQLITE_CANTOPEN")) or not is_outage(error)
    return not is_outage(error) or bool(POSTGRES_REFUSAL.search(str(orig)))


def is_outage(error: BaseException) -> bool:
    """Whether the database is at fault rather than the statement, so that the same work may succeed later."""
    if not isinstance(error, sa.exc.DBAPIError):
        return False
    if name := getattr(error.orig, "sqlite_errorname", None):
        # A full disk ends the transaction, and what surfaces is the failure to roll back a savepoint.
        return bool(name.startswith(SQLITE_OUTAGES)) or "no such savepoint" in str(error.orig)
    state = getattr(error.orig, "sqlstate", None)
    passing = isinstance(error, sa.exc.OperationalError) and (state is None or state.startswith(POSTGRES_OUTAGES))
    return passing or error.connection_invalidated


def backend_for(address: str) -> Backend:
    try:
        url = sa.make_url(address)
    except (sa.exc.ArgumentError, ValueError):
        raise CrewlineError(f"CREWLINE_DATABASE_URL is not a database URL. {URL_FORMS}") from None
    if "@" in (url.host or ""):  # or a part of the password would be shown as the host that cannot be found
        raise CrewlineError('CREWLINE_DATABASE_URL has a second "@". Write one in a password as %40.')
    match url.get_backend_name():
        case "sqlite":
            return Sqlite(url)
        case "postgres" | "postgresql":
            try:
                return Postgres(url)
            except (sa.exc.ArgumentError, ValueError):
                raise CrewlineError(f"CREWLINE_DATABASE_URL has an option that cannot be read. {URL_FORMS}") from None
        case other:
            raise CrewlineError(f"CREWLINE_DATABASE_URL names {other}, which Crewline cannot use. {URL_FORMS}")
