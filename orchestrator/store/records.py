"""Turns a frozen dataclass into a table, so that each column is declared once and rows come back typed."""

from dataclasses import dataclass, fields
from datetime import UTC, datetime
from enum import StrEnum
from types import NoneType, UnionType
from typing import Annotated, Any, Generic, TypeVar, Union, get_args, get_origin, get_type_hints

import sqlalchemy as sa
from sqlalchemy.sql.schema import SchemaItem
from sqlalchemy.types import TypeEngine

from orchestrator.store.columns import AnyText, Choice, JsonText, UtcTime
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
UNSAVED = datetime.min.replace(tzinfo=UTC)
Condition = sa.ColumnElement[bool]


@dataclass(frozen=True)
class Refers:
    """In an annotation: a foreign key."""

    target: str


@dataclass(frozen=True, kw_only=True)
class Record:
    """`Records.add` fills in both fields."""

    id: int = 0
    created_at: datetime = UNSAVED


R = TypeVar("R", bound=Record)


def _column(name: str, hint: Any) -> sa.Column[Any]:
    if name == "id":
        return sa.Column(name, KEY, primary_key=True)
    nullable = get_origin(hint) in (Union, UnionType)
    if nullable:
        (hint,) = (part for part in get_args(hint) if part is not NoneType)
    hint, *marks = get_args(hint) if get_origin(hint) is Annotated else (hint,)
    is_choice = isinstance(hint, type) and issubclass(hint, StrEnum)
    kind = Choice(hint) if is_choice else TYPES.get(hint, JsonText)()
    return sa.Column(name, kind, *(sa.ForeignKey(mark.target) for mark in marks), nullable=nullable)


class Records(Generic[R]):
    def __init__(self, kind: type[R], name: str, *constraints: SchemaItem) -> None:
        hints = get_type_hints(kind, include_extras=True)
        columns = (_column(field.name, hints[field.name]) for field in fields(kind))
        # Ids travel in buttons and cursors, so SQLite must not reuse one after a delete.
        self.table = sa.Table(name, metadata, *columns, *constraints, sqlite_autoincrement=True)
        self.name, self.c, self._kind = name, self.table.c, kind
        self._names = self.c.keys()
        self._select = self.table.select()
        self._by_id = self._select.where(self.c.id == sa.bindparam("key_"))
        self._insert = self.table.insert().returning(self.table)
        self._update = self.table.update().where(self.c.id == sa.bindparam("key_")).returning(self.table)

    def _load(self, row: sa.Row[Any]) -> R:
        return self._kind(**dict(zip(self._names, row, strict=True)))

    def get(self, tx: Tx, key: int) -> R:
        return self._load(tx.execute(self._by_id, {"key_": key}).one())

    def add(self, tx: Tx, record: R) -> R:
        values = {**vars(record), "created_at": tx.now}
        del values["id"]
        tx.touched.add(self.name)
        return self._load(tx.execute(self._insert, values).one())

    def update(self, tx: Tx, record: R, **changes: Any) -> R:
        """Write only the given columns, and return the row as it now stands."""
        tx.touched.add(self.name)
        return self._load(tx.execute(self._update, {"key_": record.id, **changes}).one())

    def update_all(self, tx: Tx, *where: Condition, **changes: Any) -> None:
        if tx.execute(self.table.update().where(*where).values(changes)).rowcount:
            tx.touched.add(self.name)

    def delete(self, tx: Tx, *where: Condition) -> None:
        if tx.execute(self.table.delete().where(*where)).rowcount:
            tx.touched.add(self.name)

    def all(self, tx: Tx, *where: Condition, order: tuple[Any, ...] = (), limit: int | None = None) -> list[R]:
        """Matching rows, oldest first unless `order` says otherwise."""
        query = self._select.where(*where).order_by(*order, self.c.id).limit(limit)
        return [self._load(row) for row in tx.execute(query)]

    def first(self, tx: Tx, *where: Condition, order: tuple[Any, ...] = ()) -> R | None:
        return next(iter(self.all(tx, *where, order=order, limit=1)), None)

    def last(self, tx: Tx, *where: Condition) -> R | None:
        return self.first(tx, *where, order=(self.c.id.desc(),))

    def latest(self, tx: Tx, count: int, *where: Condition) -> list[R]:
        """The newest `count` matching rows, oldest first."""
        return self.all(tx, *where, order=(self.c.id.desc(),), limit=count)[::-1]

    def count(self, tx: Tx, *where: Condition) -> int:
        return int(tx.execute(sa.select(sa.func.count()).select_from(self.table).where(*where)).scalar_one())

    def total(self, tx: Tx, column: sa.ColumnElement[int], *where: Condition) -> int:
        return int(tx.execute(sa.select(sa.func.sum(column)).where(*where)).scalar() or 0)
