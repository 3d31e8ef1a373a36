"""Turns a frozen dataclass into a table, so that each column is declared once and rows come back typed."""

import json
from collections.abc import Mapping
from dataclasses import dataclass, fields
from datetime import UTC, datetime
from enum import StrEnum
from types import NoneType, UnionType
from typing import Annotated, Any, Generic, TypeVar, Union, get_args, get_origin, get_type_hints

import sqlalchemy as sa
from sqlalchemy.sql.schema import SchemaItem
from sqlalchemy.types import TypeEngine

from orchestrator.store.mapping.lookup import LARGEST_GROUP, ROW_BYTES, Lookup, weight_of
from orchestrator.store.session import Unsent
from orchestrator.store.sql.columns import AnyText, Choice, JsonText, UtcTime
from orchestrator.store.sql.conditions import Field
from orchestrator.store.sql.driver import Prepared
from orchestrator.store.sql.matching import computed, is_computable, query_of
from orchestrator.store.sql.statements import Statements
from orchestrator.store.tx import Tx

metadata = sa.MetaData(
    naming_convention={
        "pk": "pk_%(table_name)s",
        "fk": "fk_%(table_name)s_%(column_0_name)s",
        "uq": "uq_%(table_name)s_%(column_0_N_name)s",
    }
)

# SQLite counts upwards only for a key that is declared exactly INTEGER, which has 64 bits there.
KEY = sa.BigInteger().with_variant(sa.Integer(), "sqlite")
TYPES: dict[Any, type[TypeEngine[Any]]] = {
    int: sa.BigInteger,
    bool: sa.Boolean,
    str: AnyText,
    bytes: sa.LargeBinary,
    datetime: UtcTime,
}
PLAIN = (int, bool, str, datetime)
UNSAVED = datetime.min.replace(tzinfo=UTC)
Condition = sa.ColumnElement[bool]


@dataclass(frozen=True)
class Refers:
    """In an annotation: a foreign key."""

    target: str


@dataclass(frozen=True, kw_only=True)
class Record:
    """One row. `Records.add` fills in both fields."""

    id: int = 0
    created_at: datetime = UNSAVED


R = TypeVar("R", bound=Record)


def _column(name: str, hint: Any) -> Field:
    nullable = get_origin(hint) in (Union, UnionType)
    if nullable:
        (hint,) = (part for part in get_args(hint) if part is not NoneType)
    hint, *marks = get_args(hint) if get_origin(hint) is Annotated else (hint,)
    is_choice = isinstance(hint, type) and issubclass(hint, StrEnum)
    kind = Choice(hint) if is_choice else TYPES.get(hint, JsonText)()
    keys = (sa.ForeignKey(mark.target) for mark in marks)
    column = Field(name, KEY, primary_key=True) if name == "id" else Field(name, kind, *keys, nullable=nullable)
    column.plain = str if is_choice else hint if hint in PLAIN else ()
    return column


class Records(Generic[R]):
    """One table. Plain comparisons go through the session's memory, and anything else through SQLAlchemy."""

    def __init__(self, kind: type[R], name: str, *constraints: SchemaItem) -> None:
        hints = get_type_hints(kind, include_extras=True)
        columns = [_column(field.name, hints[field.name]) for field in fields(kind)]
        # Ids travel in buttons and cursors, so SQLite must not reuse one after a delete.
        self.table = sa.Table(name, metadata, *columns, *constraints, sqlite_autoincrement=True)
        self.name, self.c = name, self.table.c
        self._names = self.c.keys()
        self._json = [column.key for column in columns if isinstance(column.type, JsonText)]
        self._holds_files = any(isinstance(column.type, sa.LargeBinary) for column in columns)
        self._settlers = {one.key: one.type.settled for one in columns[2:] if hasattr(one.type, "settled")}
        self._statements = Statements(self.table)
        self._lookup = Lookup(kind, self.table, self._statements)

    def keep_by(self, *columns: str) -> None:
        """Have a query that names these columns load all rows that share their values, for the next queries to use.

        An index must lead to them. With no column it is the whole table.
        """
        self._lookup.keys.append(columns)

    def note_empty(self, tx: Tx, **values: Any) -> None:
        """Save looking for old rows with values that cannot have been used yet. `keep_by` must name these columns."""
        assert tuple(values) in self._lookup.keys
        self._lookup.memory(tx.session).complete.add((tuple(values), tuple(values.values())))

    def get(self, tx: Tx, key: int) -> R:
        return self._thawed(self._stored(tx, key))

    def named(self, tx: Tx, name: str) -> R | None:
        """The row with this name, in a table where that is unique. A rule may ask for one many times over."""
        if (rows := self._lookup.memory(tx.session).answers.get(name)) is None:
            rows = self.all(tx, self.c.name == name)
            self._lookup.memory(tx.session).keep_answer(name, rows)
        return rows[0] if rows else None

    def add(self, tx: Tx, record: R) -> R:
        values = self._as_stored(vars(record))
        values["id"], values["created_at"] = tx.session.next_id(self.name, metadata.tables), tx.now
        statement = self._statements.prepared(tx.session.dialect, self._statements.insert)
        row: R = self._lookup.row(values)
        self._write(tx, statement, tuple(map(values.__getitem__, self._names)), None, row)
        tx.session.weight += weight_of(values)
        return self._lookup.row(values | {name: getattr(record, name) for name in self._json}) if self._json else row

    def update(self, tx: Tx, record: R, **changes: Any) -> R:
        """Write only the given columns, and return the row as it now stands."""
        return self._thawed(self._update(tx, self._stored(tx, record.id), changes))

    def update_all(self, tx: Tx, *where: Condition, **changes: Any) -> None:
        if not all(map(is_computable, changes.values())) or (rows := self._few(tx, where)) is None:
            self._in_bulk(tx, self.table.update().where(*where).values(changes))
        else:
            for row in rows:
                self._update(tx, row, {name: computed(value, row) for name, value in changes.items()})

    def delete(self, tx: Tx, *where: Condition) -> None:
        if (rows := self._few(tx, where)) is None:
            self._in_bulk(tx, self.table.delete().where(*where))
        else:
            for row in rows:
                statement = self._statements.prepared(tx.session.dialect, self._statements.delete)
                self._write(tx, statement, (row.id,), row, None)

    def all(self, tx: Tx, *where: Condition, order: tuple[Any, ...] = (), limit: int | None = None) -> list[R]:
        """Matching rows, oldest first unless `order` says otherwise."""
        if (rows := self._lookup.find(tx.session, where, order, limit)) is None:
            found = tx.execute(self.table.select().where(*where).order_by(*order, self.c.id).limit(limit))
            return [self._lookup.row(zip(self._names, row, strict=True)) for row in found]
        return list(map(self._thawed, rows) if self._json else rows)

    def first(self, tx: Tx, *where: Condition, order: tuple[Any, ...] = ()) -> R | None:
        return next(iter(self.all(tx, *where, order=order, limit=1)), None)

    def last(self, tx: Tx, *where: Condition) -> R | None:
        return self.first(tx, *where, order=(self.c.id.desc(),))

    def latest(self, tx: Tx, count: int, *where: Condition) -> list[R]:
        """The newest `count` matching rows, oldest first."""
        return self.all(tx, *where, order=(self.c.id.desc(),), limit=count)[::-1]

    def count(self, tx: Tx, *where: Condition) -> int:
        return self._sum(tx, None, where)

    def total(self, tx: Tx, column: sa.ColumnElement[int], *where: Condition) -> int:
        return self._sum(tx, column, where)

    def _sum(self, tx: Tx, column: sa.ColumnElement[int] | None, where: tuple[Condition, ...]) -> int:
        if (column is None or type(column) is Field) and (query := query_of(where)) is not None:
            return self._lookup.total(tx.session, query, column)
        return int(tx.execute(self._statements.summing(column).where(*where)).scalar() or 0)

    def _stored(self, tx: Tx, key: int) -> R:
        row: R | None = self._lookup.memory(tx.session).rows.get(key)
        if row is None:
            row = next(iter(self._lookup.find(tx.session, (self.c.id == key,), (), None) or ()), None)
        if row is None:
            raise sa.exc.NoResultFound(f"That row of {self.name} does not exist.")
        return row

    def _few(self, tx: Tx, where: tuple[Condition, ...]) -> list[R] | None:
        """The matching rows, if it is worth writing them one by one. A write in bulk costs the session its memory."""
        rows = None if self._holds_files else self._lookup.find(tx.session, where, (), LARGEST_GROUP + 1)
        return None if rows is None or len(rows) > LARGEST_GROUP else rows

    def _in_bulk(self, tx: Tx, statement: sa.Executable) -> None:
        if tx.execute(statement).rowcount:
            tx.touched.add(self.name)

    def _update(self, tx: Tx, row: R, changes: Mapping[str, Any]) -> R:
        now = vars(row)
        tx.touched.add(self.name)
        if not (changes := {name: value for name, value in self._as_stored(changes).items() if now[name] != value}):
            return row
        statement = self._statements.prepared(tx.session.dialect, self._statements.update, tuple(changes))
        changed: R = self._lookup.row(now | changes)
        tx.session.weight += weight_of(changes) - ROW_BYTES
        self._write(tx, statement, (row.id, *changes.values()), row, changed)
        return changed

    def _write(self, tx: Tx, statement: Prepared, values: tuple[Any, ...], before: R | None, after: R | None) -> None:
        self._lookup.memory(tx.session)  # which the session expects to find
        tx.session.write(Unsent(statement.sql, statement.parameters(values), self.name, before, after))
        tx.touched.add(self.name)

    def _as_stored(self, values: Mapping[str, Any]) -> dict[str, Any]:
        """The values as the database would give them back, which saves reading them."""
        stored = dict(values)
        for name, settle in self._settlers.items():
            if (value := values.get(name)) is not None and (value or name in self._json):
                stored[name] = settle(value)
        return stored

    def _thawed(self, row: R) -> R:
        """A row with its JSON read, so that each caller gets lists and dictionaries of its own."""
        for name in self._json:
            if (text := getattr(row, name)) is not None:
                row = self._lookup.row(vars(row) | {name: json.loads(text)})
        return row
