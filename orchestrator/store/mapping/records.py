"""Turns a frozen dataclass into a table, so that each column is declared once and rows come back typed."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, fields
from datetime import UTC, datetime
from enum import StrEnum
from types import NoneType, UnionType
from typing import Annotated, Any, Generic, TypeVar, Union, get_args, get_origin, get_type_hints

import sqlalchemy as sa
from sqlalchemy.sql.schema import SchemaItem
from sqlalchemy.types import TypeEngine

from orchestrator.store.mapping.columns import AnyText, Choice, JsonText, UtcTime
from orchestrator.store.mapping.conditions import Field
from orchestrator.store.mapping.statements import Statements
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
REMEMBERED = 1000  # rows and answers of one table in one transaction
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
    """One table. A statement made of plain comparisons is prepared once; any other goes through SQLAlchemy."""

    def __init__(self, kind: type[R], name: str, *constraints: SchemaItem) -> None:
        hints = get_type_hints(kind, include_extras=True)
        columns = [_column(field.name, hints[field.name]) for field in fields(kind)]
        # Ids travel in buttons and cursors, so SQLite must not reuse one after a delete.
        self.table = sa.Table(name, metadata, *columns, *constraints, sqlite_autoincrement=True)
        self.name, self.c, self._kind = name, self.table.c, kind
        self._names = self.c.keys()
        self._bulky = [column.name for column in columns if not column.plain]
        self._orders = {order for column in columns if column.plain for order in (column, column.desc())}
        self._settlers = {one.name: one.type.settled for one in columns[2:] if hasattr(one.type, "settled")}
        self._statements = Statements(self.table)

    def get(self, tx: Tx, key: int) -> R:
        record: R | None = tx.driver.rows[self.name].get(key)
        return record or self._one(self.all(tx, self.c.id == key))

    def add(self, tx: Tx, record: R) -> R:
        values = self._as_stored(vars(record)) | {"created_at": tx.now}
        self._changed(tx)
        values["id"] = tx.insert(self._statements.insert(tx), tuple(map(values.__getitem__, self._names[1:])))
        return self._remember(tx, values.items())

    def update(self, tx: Tx, record: R, **changes: Any) -> R:
        """Write only the given columns, and return the row as it now stands."""
        now, changes = vars(self.get(tx, record.id)), self._as_stored(changes)
        self._changed(tx)
        if changes := {name: value for name, value in changes.items() if now[name] != value}:
            tx.driver.rows[self.name].pop(record.id, None)
            prepared = self._statements.update(tx, (self.c.id == record.id,), changes)
            assert prepared is not None
            tx.change(*prepared)
        return self._remember(tx, (now | changes).items())

    def update_all(self, tx: Tx, *where: Condition, **changes: Any) -> None:
        prepared = self._statements.update(tx, where, changes)
        if tx.change(*prepared) if prepared else tx.execute(self.table.update().where(*where).values(changes)).rowcount:
            self._changed(tx)
            tx.driver.rows[self.name].clear()

    def delete(self, tx: Tx, *where: Condition) -> None:
        prepared = self._statements.delete(tx, where)
        if tx.change(*prepared) if prepared else tx.execute(self.table.delete().where(*where)).rowcount:
            self._changed(tx)
            tx.driver.rows[self.name].clear()

    def all(self, tx: Tx, *where: Condition, order: tuple[Any, ...] = (), limit: int | None = None) -> list[R]:
        """Matching rows, oldest first unless `order` says otherwise."""
        prepared = self._orders.issuperset(order) and self._statements.select(tx, where, order, limit)
        if not prepared:
            return self._load(
                tx, tx.execute(self.table.select().where(*where).order_by(*order, self.c.id).limit(limit))
            )
        answers = tx.driver.answers[self.name]
        if (records := answers.get(prepared)) is None:
            records = self._load(tx, tx.fetch(*prepared))
            if len(records) + len(answers) < REMEMBERED and all(map(self._is_light, records)):
                answers[prepared] = records
        return list(records)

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
        prepared = (column is None or column in self._orders) and self._statements.total(tx, column, where)
        if not prepared:
            return int(tx.execute(self._statements.summing(column).where(*where)).scalar() or 0)
        return int(tx.fetch(*prepared)[0][0] or 0)

    def _changed(self, tx: Tx) -> None:
        tx.touched.add(self.name)
        tx.driver.answers[self.name].clear()

    def _as_stored(self, values: Mapping[str, Any]) -> dict[str, Any]:
        """The values as they would be read back, which saves reading them."""
        stored = dict(values)
        for name, value in values.items():
            if value and (settle := self._settlers.get(name)):
                stored[name] = settle(value)
        return stored

    def _load(self, tx: Tx, rows: Iterable[Sequence[Any]]) -> list[R]:
        return [self._remember(tx, zip(self._names, row, strict=True)) for row in rows]

    def _remember(self, tx: Tx, values: Iterable[tuple[str, Any]]) -> R:
        record = object.__new__(self._kind)  # a frozen dataclass's own __init__ is several times slower
        vars(record).update(values)
        if len(known := tx.driver.rows[self.name]) < REMEMBERED and self._is_light(record):
            known[record.id] = record
        return record

    def _is_light(self, record: R) -> bool:
        """Whether a row may be remembered. Files are too large, and a caller could change a list or a dictionary."""
        return not self._bulky or all(getattr(record, name) is None for name in self._bulky)

    def _one(self, records: list[R]) -> R:
        if not records:
            raise sa.exc.NoResultFound(f"That row of {self.name} does not exist.")
        return records[0]
