"""Runs compiled statements straight on the database driver, and remembers what the transaction has read.

Remembering is safe because writers take turns and a reader sees one snapshot: only the transaction itself can change
what it has seen. `Records` forgets a table when it writes to it, and any other change or rollback forgets everything.
"""

from collections import defaultdict
from collections.abc import Sequence
from typing import Any

import sqlalchemy as sa

CHANGE_NOTHING = ("SELECT", "SAVEPOINT", "RELEASE")


class Prepared:
    """A statement whose parameters are named v0, v1 and so on, compiled for one kind of database."""

    def __init__(self, statement: sa.ClauseElement, dialect: sa.Dialect) -> None:
        compiled: Any = statement.compile(dialect=dialect)
        self.sql: str = compiled.string
        names = list(compiled.positiontup if compiled.positional else compiled.params)
        self._names = None if compiled.positional else names
        own = [name for name in names if not compiled.binds[name].required]  # such as SQLite's OFFSET 0
        self._own = tuple(compiled.params[name] for name in own)
        self._plan = [
            (
                own.index(name) - len(own) if name in own else int(name[1:]),
                compiled.binds[name].type.dialect_impl(dialect).bind_processor(dialect),
            )
            for name in names
        ]
        columns = list(enumerate(statement.exported_columns))  # type: ignore[attr-defined]
        self.returns = bool(columns)
        readers = ((at, column.type.dialect_impl(dialect).result_processor(dialect, None)) for at, column in columns)
        self._readers = [(at, read) for at, read in readers if read]

    def parameters(self, values: tuple[Any, ...]) -> Any:
        values += self._own
        stored = [values[at] if not write or values[at] is None else write(values[at]) for at, write in self._plan]
        return stored if self._names is None else dict(zip(self._names, stored, strict=True))

    def row(self, stored: Sequence[Any]) -> list[Any]:
        values = list(stored)
        for at, read in self._readers:
            if values[at] is not None:
                values[at] = read(values[at])
        return values


class Driver:
    """One connection's cursor, and what its transaction has read."""

    def __init__(self, connection: sa.Connection) -> None:
        self.dialect, self._cursor = connection.dialect, connection.connection.cursor()
        self.knows_last_id = hasattr(self._cursor, "lastrowid")
        self.rows: dict[str, dict[int, Any]] = defaultdict(dict)  # by table and id
        self.answers: dict[str, dict[Any, Any]] = defaultdict(dict)  # by table and query

    @staticmethod
    def of(connection: sa.Connection) -> "Driver":
        if "driver" not in (info := connection.info):
            info["driver"] = Driver(connection)
        driver: Driver = info["driver"]
        return driver

    def run(self, connection: sa.Connection, sql: str, parameters: Any = (), *, fetch: bool = False) -> Any:
        """The rows, or else how many were changed. Errors are those that SQLAlchemy would have raised."""
        try:
            self._cursor.execute(sql, parameters)
            return self._cursor.fetchall() if fetch else self._cursor.rowcount
        except self.dialect.loaded_dbapi.Error as error:
            lost = connection.invalidated or self.dialect.is_disconnect(error, connection.connection, self._cursor)
            if lost:
                connection.invalidate(error)
            base = self.dialect.loaded_dbapi.Error
            raise sa.exc.DBAPIError.instance(
                sql, None, error, base, hide_parameters=True, connection_invalidated=lost, dialect=self.dialect
            ) from error

    @property
    def last_id(self) -> int:
        return int(self._cursor.lastrowid)

    def forget(self) -> None:
        self.rows.clear()
        self.answers.clear()


def notice(connection: sa.Connection, cursor: Any, sql: str, *_: Any) -> None:
    """Forget what was read when a statement that goes through SQLAlchemy may have changed it."""
    if not sql.startswith(CHANGE_NOTHING) and (driver := connection.info.get("driver")):
        driver.forget()
