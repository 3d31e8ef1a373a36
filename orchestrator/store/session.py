"""One connection's memory of the tables, and the writes that it has not sent yet.

Writes wait until the commit, or until a statement that must see them, and then go in one round trip. So a database
error comes too late for the operation that caused it. The transaction is then run again, sending each write at once.
"""

from collections.abc import Collection, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from datetime import datetime
from typing import Any, NamedTuple

import sqlalchemy as sa

from orchestrator.store.backends import Backend, is_outage
from orchestrator.store.memory import Memory
from orchestrator.store.sql.driver import Driver, Prepared

MOST_BYTES = 12_000_000  # roughly; with more, the older half is forgotten when the transaction ends
CHANGE_NOTHING = ("SELECT", "SHOW")


class Redo(BaseException):
    """A write that had waited has failed. No operation may take this for an error of its own."""


class Unknown(BaseException):
    """The answer is not in memory, and there is no transaction in which to ask."""


class Unsent(NamedTuple):
    sql: str
    parameters: Any = ()
    table: str = ""
    before: Any = None
    after: Any = None


@dataclass
class Savepoint:
    name: str
    at: int | None  # its place among the unsent writes; None once the database has it


class Session:
    def __init__(self, backend: Backend, connection: sa.Connection) -> None:
        self._backend, self.connection, self._driver = backend, connection, Driver.of(connection)
        self.dialect = connection.dialect
        self.tables: dict[str, Memory] = {}
        self.weight = 0
        self.is_alone = False  # nobody else has written since its last transaction, so loading ahead is likely to pay
        self.old_ids: dict[str, int] = {}  # by table; any row with a higher id has been added through this memory
        self._last_ids: dict[str, int] = {}
        self._halfway: tuple[dict[str, int], int] | None = None  # the last ids and the weight, when it was half full
        self._version: int | None = None
        self._unsent: list[Unsent] = []
        self._savepoints: list[Savepoint] = []
        self._writes = self._nested = 0  # in this transaction: rows written, and real savepoints that hold any
        self._open = self._patient = False

    @staticmethod
    def of(backend: Backend, connection: sa.Connection) -> "Session":
        if "session" not in (info := connection.info):
            info["session"] = Session(backend, connection)
        session: Session = info["session"]
        session.connection = connection  # a pool lends the same one under a new wrapper
        return session

    def begin(self, *, write: bool, patient: bool) -> datetime:
        """Start a transaction. Only a `patient` one lets its writes wait."""
        now, version = self._backend.begin(self.connection, write=write)
        self.is_alone = version == self._version
        if not self.is_alone:
            self.forget()
        self._version, self._open, self._patient = version, True, patient
        self._writes = self._nested = 0
        return now

    def commit(self, *, announce: bool) -> None:
        try:
            self._backend.commit(self.connection, self._take_unsent(), announce=announce)
        except Exception as error:
            if self._patient and not is_outage(error):
                raise Redo from error
            raise
        if self._version is not None and announce:
            self._version += self._backend.own_steps(self._nested)
        self._open = False
        self._make_room()

    def _make_room(self) -> None:
        """Forget rows once there are too many. It tries to keep the newer half, which is the work in flight."""
        if self.weight > MOST_BYTES and self._halfway:
            (self.old_ids, weight), self._halfway = self._halfway, None
            self.weight -= weight
            self.tables = {name: memory.newer_than(self.old_ids, name) for name, memory in self.tables.items()}
        if self.weight > MOST_BYTES:
            self.forget()
        elif self.weight > MOST_BYTES / 2 and self._last_ids and not self._halfway:
            self._halfway = dict(self._last_ids), self.weight

    def abandon(self) -> None:
        """Forget everything, after a transaction that has failed or whose outcome is unknown."""
        self._open, self._version = False, None
        self._unsent.clear()
        self.forget()

    def forget(self) -> None:
        self.tables, self.old_ids, self._last_ids, self.weight = {}, {}, {}, 0
        self._halfway = None

    def fetch(self, statement: Prepared, values: tuple[Any, ...]) -> list[list[Any]]:
        """Ask the database, which has not seen the unsent writes."""
        if not (self._patient and self._open):
            self.send()
        parameters = statement.parameters(values)
        try:
            rows = self._driver.run(self.connection, statement.sql, parameters, fetch=True)
        except sa.exc.DBAPIError as error:
            if self._patient:  # there may be no savepoint to go back to
                raise Redo from error
            raise
        return [statement.row(row) for row in rows]

    def unsent(self, table: str) -> list[Unsent]:
        return [write for write in self._unsent if write.table == table]

    def next_id(self, table: str, tables: Collection[str]) -> int:
        """The id for a table's next row. Writers take turns, so no other can take the same."""
        if not self._last_ids:
            self._require_transaction()
            self.old_ids = self._backend.counters(self.connection, tables)
            self._last_ids = dict(self.old_ids)
        return self._last_ids[table] + 1

    def last_id(self, table: str) -> int:
        return self._last_ids[table]

    def write(self, write: Unsent) -> None:
        self._require_transaction()
        self.tables[write.table].change(write.before, write.after)
        if write.before is None:
            self._last_ids[write.table] = write.after.id
        self._unsent.append(write)
        self._writes += 1
        if not self._patient:
            self.send()

    def send(self) -> None:
        """Bring the database up to date."""
        self._require_transaction()
        if statements := self._take_unsent():
            try:
                self._backend.send(self.connection, statements)
            except Exception as error:
                self.forget()
                if self._patient:
                    raise Redo from error
                raise

    def before_statement(self, sql: str) -> None:
        """Make way for a statement that goes through SQLAlchemy, and that may change anything."""
        if self._open:
            self.send()
        if not sql.startswith(CHANGE_NOTHING):
            self.forget()

    @contextmanager
    def savepoint(self) -> Iterator[None]:
        """Undo what the block wrote if it raises. The database hears of that only if it has seen any of the block."""
        depth, writes = len(self._savepoints), self._writes
        self._savepoints.append(point := Savepoint(f"step{depth}", len(self._unsent)))
        try:
            yield
        except Exception:
            self._undo(point)
            raise
        finally:
            del self._savepoints[depth:]
        if point.at is None:
            self._unsent.append(Unsent(f"RELEASE SAVEPOINT {point.name}"))
            self._nested += self._writes > writes

    def _undo(self, point: Savepoint) -> None:
        if point.at is None:
            self._unsent.clear()
            self.forget()
            self._version = None  # how far the commit will move it is no longer known
            if not self.connection.invalidated:
                back = [(f"{verb} SAVEPOINT {point.name}", ()) for verb in ("ROLLBACK TO", "RELEASE")]
                self._backend.send(self.connection, back)
            return
        while len(self._unsent) > point.at:
            write = self._unsent.pop()
            self._writes -= 1
            self.tables[write.table].change(write.after, write.before)
            if write.before is None:
                self._last_ids[write.table] -= 1

    def _take_unsent(self) -> list[tuple[str, Any]]:
        statements = [(write.sql, write.parameters) for write in self._unsent]
        for point in reversed(self._savepoints):
            if point.at is not None:
                statements.insert(point.at, (f"SAVEPOINT {point.name}", ()))
                point.at = None
        given = {write.table: write.after.id for write in self._unsent if write.after and write.before is None}
        self._unsent.clear()
        return self._backend.reserving(given) + statements if given else statements

    def _require_transaction(self) -> None:
        if not self._open:
            raise Unknown


def notice(connection: sa.Connection, cursor: Any, sql: str, *_: Any) -> None:
    """Tell the session of a statement that SQLAlchemy is about to run."""
    if session := connection.info.get("session"):
        session.before_statement(sql)
