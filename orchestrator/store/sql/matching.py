"""Plain comparisons, worked out in Python exactly as both databases work them out."""

from collections.abc import Iterable, Sequence
from operator import attrgetter
from typing import Any

from sqlalchemy.sql import operators as ops

from orchestrator.store.sql.columns import AnyText
from orchestrator.store.sql.conditions import Comparison, Form, Parts, split

RANGES = {ops.lt, ops.le, ops.gt, ops.ge}
BY_ID = attrgetter("id")


class Query:
    """Conditions that must all hold. A NULL passes only the test for NULL."""

    __slots__ = ("_hash", "allowed", "barred", "forms", "ranges", "values")

    def __init__(self, forms: tuple[Form, ...], values: tuple[Any, ...]) -> None:
        self.forms, self.values, self._hash = forms, values, hash((forms, values))
        self.allowed: dict[str, Sequence[Any]] = {}
        self.barred: list[tuple[str, tuple[Any, ...]]] = []
        self.ranges: list[tuple[str, Any, Any]] = []

    def __hash__(self) -> int:
        return self._hash

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Query) and self._terms() == other._terms()

    def _terms(self) -> tuple[Any, ...]:
        return self.allowed, self.barred, self.ranges

    def matching(self, rows: Iterable[Any]) -> list[Any]:
        return list(filter(self.fits, rows))

    def fits(self, row: Any) -> bool:
        held = row.__dict__
        for name, values in self.allowed.items():
            if held[name] not in values:
                return False
        for name, op, limit in self.ranges:
            if held[name] is None or not op(held[name], limit):
                return False
        return not self.barred or all(held[name] not in values for name, values in self.barred)

    def rules_out_null(self, name: str) -> bool:
        return None not in self.allowed.get(name, [None]) or any(term[0] == name for term in self.barred + self.ranges)

    def lowest_id(self) -> int:
        """An id that no matching row is below."""
        limits = (limit + (op is ops.gt) for name, op, limit in self.ranges if name == "id" and op in (ops.gt, ops.ge))
        return max(limits, default=0)


def query_of(conditions: tuple[Any, ...], parts: Parts | None = None) -> Query | None:
    """Conditions as a query, or None unless all are plain. `<` on texts is not: each database has its own order."""
    if not (parts := parts or split(conditions)):
        return None
    forms, given = parts
    query = Query(forms, tuple([AnyText.settled(one) if isinstance(one, str) else one for one in given]))
    at = 0
    for column, op, count in forms:
        name, values, at = column.key, query.values[at : at + count], at + count
        if op is None:  # a column of flags
            op, values = ops.eq, (True,)
        if op in RANGES and column.plain is not str:
            query.ranges.append((name, op, values[0]))
        elif op is ops.eq or op is ops.in_op or op is ops.is_ or op is ops.inv:
            values = (None,) if op is ops.is_ else (False,) if op is ops.inv else values
            if len(values) > 1:
                values = tuple(dict.fromkeys(values))
            earlier = query.allowed.get(name)
            query.allowed[name] = values if earlier is None else tuple(one for one in values if one in earlier)
        elif op is ops.ne or op is ops.is_not or (op is ops.not_in_op and values):
            query.barred.append((name, (*values, None)))
        elif op is not ops.not_in_op:
            return None
    return query


def in_order(rows: list[Any], order: Sequence[tuple[str, bool]], limit: int | None) -> list[Any]:
    """Sort by columns, each with whether it descends, and then by id."""
    if len(rows) > 1:
        rows.sort(key=BY_ID)
        for name, descends in reversed(order):
            rows.sort(key=attrgetter(name), reverse=descends)
    return rows if limit is None else rows[:limit]


def is_computable(value: Any) -> bool:
    """Whether a new value for a column is a plain one, or a sum or comparison of a number in the same row."""
    if type(value) is Comparison:
        return value.form[0].plain is int and value.form[1] in (ops.add, ops.eq, ops.ne, *RANGES)
    return not hasattr(value, "is_clause_element")


def computed(value: Any, row: Any) -> Any:
    if type(value) is not Comparison:
        return value
    column, op, _ = value.form
    return None if (own := getattr(row, column.key)) is None else op(own, *value.values)
