"""The prepared statements of one table. Each is compiled once for each kind of database."""

from collections.abc import Callable
from itertools import count
from typing import Any

import sqlalchemy as sa

from orchestrator.store.sql.conditions import Form, expression
from orchestrator.store.sql.driver import Prepared

Slot = Callable[[sa.ColumnElement[Any]], sa.BindParameter[Any]]  # gives the next parameter, of a column's type


class Statements:
    def __init__(self, table: sa.Table) -> None:
        self._table = table
        self._prepared: dict[Any, Prepared] = {}

    def prepared(self, dialect: sa.Dialect, build: Callable[..., sa.ClauseElement], *shape: Any) -> Prepared:
        """The statement that one of the methods below builds."""
        if (prepared := self._prepared.get(key := (dialect.name, build, shape))) is None:
            numbers = count()
            statement = build(lambda column: sa.bindparam(f"v{next(numbers)}", type_=column.type), *shape)
            prepared = self._prepared[key] = Prepared(statement, dialect)
        return prepared

    def insert(self, slot: Slot) -> sa.ClauseElement:
        return self._table.insert().values({column: slot(column) for column in self._table.c}).inline()

    def update(self, slot: Slot, names: tuple[str, ...]) -> sa.ClauseElement:
        c = self._table.c
        return self._table.update().where(c.id == slot(c.id)).values({name: slot(c[name]) for name in names})

    def delete(self, slot: Slot) -> sa.ClauseElement:
        return self._table.delete().where(self._table.c.id == slot(self._table.c.id))

    def select(self, slot: Slot, forms: tuple[Form, ...], order: tuple[Any, ...], limited: bool) -> sa.ClauseElement:
        query = self._table.select().where(*_where(forms, slot)).order_by(*order)
        return query.limit(slot(self._table.c.id)) if limited else query

    def total(self, slot: Slot, forms: tuple[Form, ...], column: sa.ColumnElement[int] | None) -> sa.ClauseElement:
        return self.summing(column).where(*_where(forms, slot))

    def summing(self, column: sa.ColumnElement[int] | None) -> sa.Select[Any]:
        """The query for a column's sum, or with no column for the number of rows."""
        return sa.select(sa.func.count() if column is None else sa.func.sum(column)).select_from(self._table)


def _where(forms: tuple[Form, ...], slot: Slot) -> list[sa.ColumnElement[bool]]:
    return [expression(form, slot) for form in forms]
