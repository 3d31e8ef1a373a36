"""Runs compiled statements straight on the database driver."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from functools import lru_cache
from typing import Any

import sqlalchemy as sa

from orchestrator.store.sql.columns import AnyText, Choice, JsonText, UtcTime


class Prepared:
    """A statement whose parameters are named v0, v1 and so on, compiled for one kind of database. JSON stays text."""

    def __init__(self, statement: sa.ClauseElement, dialect: sa.Dialect) -> None:
        compiled: Any = statement.compile(dialect=dialect)
        self.sql: str = compiled.string
        names = list(compiled.positiontup if compiled.positional else compiled.params)
        self._names = None if compiled.positional else names
        own = [name for name in names if not compiled.binds[name].required]  # such as SQLite's OFFSET 0
        self._own = tuple(compiled.params[name] for name in own)
        self._places = [own.index(name) - len(own) if name in own else int(name[1:]) for name in names]
        writers = ((at, _writer_of(compiled.binds[name], dialect)) for at, name in enumerate(names))
        self._writers = [(at, write) for at, write in writers if write]
        columns = list(enumerate(statement.exported_columns))  # type: ignore[attr-defined]
        readers = ((at, _type_of(column, dialect).result_processor(dialect, None)) for at, column in columns)
        self._readers = [(at, read) for at, read in readers if read]

    def parameters(self, values: tuple[Any, ...]) -> Any:
        values += self._own
        stored = list(map(values.__getitem__, self._places))
        for at, write in self._writers:
            if stored[at] is not None:
                stored[at] = write(stored[at])
        return stored if self._names is None else dict(zip(self._names, stored, strict=True))

    def row(self, stored: Sequence[Any]) -> list[Any]:
        values = list(stored)
        for at, read in self._readers:
            if values[at] is not None:
                values[at] = read(values[at])
        return values


class Driver:
    """One connection's cursor."""

    def __init__(self, connection: sa.Connection) -> None:
        self._dialect, self._cursor = connection.dialect, connection.connection.cursor()

    @staticmethod
    def of(connection: sa.Connection) -> "Driver":
        if "driver" not in (info := connection.info):
            info["driver"] = Driver(connection)
        driver: Driver = info["driver"]
        return driver

    def run(self, connection: sa.Connection, sql: str, parameters: Any = (), *, fetch: bool = False) -> Any:
        with self.cursor(connection) as cursor:
            cursor.execute(sql, parameters)
            return cursor.fetchall() if fetch else None

    @contextmanager
    def cursor(self, connection: sa.Connection) -> Iterator[Any]:
        """Lend the cursor, and turn the driver's errors into those that SQLAlchemy would have raised."""
        base = self._dialect.loaded_dbapi.Error
        try:
            yield self._cursor
        except base as error:
            lost = connection.invalidated or self._dialect.is_disconnect(error, connection.connection, self._cursor)
            if lost:
                connection.invalidate(error)
            raise sa.exc.DBAPIError.instance(
                None, None, error, base, hide_parameters=True, connection_invalidated=lost, dialect=self._dialect
            ) from error


def _type_of(element: Any, dialect: sa.Dialect) -> Any:
    return (sa.Text() if isinstance(element.type, JsonText) else element.type).dialect_impl(dialect)


def _writer_of(element: Any, dialect: sa.Dialect) -> Any:
    """What turns a value into a parameter. Texts come settled, and a transaction writes the same few times often."""
    if isinstance(element.type, AnyText | Choice | JsonText):
        return None
    write = element.type.dialect_impl(dialect).bind_processor(dialect)
    return lru_cache(8)(write) if isinstance(element.type, UtcTime) else write
