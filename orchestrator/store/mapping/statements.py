"""The prepared statements of one table. A method gives one with its values, or None if the conditions are not plain."""

from collections.abc import Callable, Mapping
from itertools import count
from typing import Any

import sqlalchemy as sa

from orchestrator.store.driver import Prepared
from orchestrator.store.mapping.conditions import Comparison, Form, expression, split
from orchestrator.store.tx import Tx

Bound = tuple[Prepared, tuple[Any, ...]]
Slot = Callable[[sa.ColumnElement[Any]], sa.BindParameter[Any]]  # gives the next parameter, of a column's type


class Statements:
    def __init__(self, table: sa.Table) -> None:
        self._table = table
        self._prepared: dict[Any, Prepared] = {}

    def insert(self, tx: Tx) -> Prepared:
        """The INSERT, which takes every column but the id."""
        return self._prepare(tx, self._insert, not tx.driver.knows_last_id)

    def select(self, tx: Tx, where: tuple[Any, ...], order: tuple[Any, ...], limit: int | None) -> Bound | None:
        if not (parts := split(where)):
            return None
        prepared = self._prepare(tx, self._select, parts[0], order, limit is not None)
        return prepared, (*parts[1], limit)

    def total(self, tx: Tx, column: sa.ColumnElement[int] | None, where: tuple[Any, ...]) -> Bound | None:
        parts = split(where)
        return parts and (self._prepare(tx, self._total, parts[0], column), parts[1])

    def delete(self, tx: Tx, where: tuple[Any, ...]) -> Bound | None:
        parts = split(where)
        return parts and (self._prepare(tx, self._delete, parts[0]), parts[1])

    def update(self, tx: Tx, where: tuple[Any, ...], changes: Mapping[str, Any]) -> Bound | None:
        if not (parts := split(where)):
            return None
        (forms, values), settings = parts, []
        for name, value in changes.items():
            if isinstance(value, sa.ClauseElement):
                return None
            computed = type(value) is Comparison  # such as version + 1
            settings.append((name, value.form if computed else None))
            values += value.values if computed else (value,)
        return self._prepare(tx, self._update, forms, tuple(settings)), values

    def summing(self, column: sa.ColumnElement[int] | None) -> sa.Select[Any]:
        """The query for a column's sum, or with no column for the number of rows."""
        return sa.select(sa.func.count() if column is None else sa.func.sum(column)).select_from(self._table)

    def _prepare(self, tx: Tx, build: Callable[..., sa.ClauseElement], *shape: Any) -> Prepared:
        dialect = tx.driver.dialect
        if (prepared := self._prepared.get(key := (dialect.name, build, shape))) is None:
            numbers = count()
            statement = build(lambda column: sa.bindparam(f"v{next(numbers)}", type_=column.type), *shape)
            prepared = self._prepared[key] = Prepared(statement, dialect)
        return prepared

    def _insert(self, slot: Slot, returning: bool) -> sa.ClauseElement:
        values = {column: slot(column) for column in self._table.c[1:]}
        insert = self._table.insert().values(values)
        return insert.returning(self._table.c.id) if returning else insert

    def _select(self, slot: Slot, forms: tuple[Form, ...], order: tuple[Any, ...], limited: bool) -> sa.ClauseElement:
        query = self._table.select().where(*_where(forms, slot)).order_by(*order, self._table.c.id)
        return query.limit(slot(self._table.c.id)) if limited else query

    def _total(self, slot: Slot, forms: tuple[Form, ...], column: sa.ColumnElement[int] | None) -> sa.ClauseElement:
        return self.summing(column).where(*_where(forms, slot))

    def _delete(self, slot: Slot, forms: tuple[Form, ...]) -> sa.ClauseElement:
        return self._table.delete().where(*_where(forms, slot))

    def _update(
        self, slot: Slot, forms: tuple[Form, ...], settings: tuple[tuple[str, Form | None], ...]
    ) -> sa.ClauseElement:
        update = self._table.update().where(*_where(forms, slot))
        return update.values(
            {name: expression(form, slot) if form else slot(self._table.c[name]) for name, form in settings}
        )


def _where(forms: tuple[Form, ...], slot: Slot) -> list[sa.ColumnElement[bool]]:
    return [expression(form, slot) for form in forms]
