"""Comparisons of a column with plain values, kept as a form and its values so that their SQL is compiled only once.

SQLAlchemy takes longer to build `c.name == name` than SQLite takes to answer it. Wherever else such a comparison is
used, as in a subquery or an `or_`, it turns into the ordinary expression.
"""

from collections.abc import Callable
from datetime import UTC, datetime
from functools import cached_property
from typing import Any

import sqlalchemy as sa
from sqlalchemy.sql import operators as ops

WITH_A_VALUE = {ops.eq, ops.ne, ops.lt, ops.le, ops.gt, ops.ge, ops.add}
WITH_A_LIST = {ops.in_op, ops.not_in_op}
WITH_NULL = {ops.is_, ops.is_not}
LONGEST_LIST = 256

Form = tuple["Field", Any, int]  # a column, an operator, and how many values it takes
Parts = tuple[tuple[Form, ...], tuple[Any, ...]]  # of several conditions, with all their values


class Field(sa.Column[Any]):
    inherit_cache = True
    plain: type | tuple[()] = ()  # the type of its values; none for a copy in an alias or a subquery

    def __eq__(self, other: Any) -> Any:
        """The commonest comparison, by the shortest way."""
        if (plain := self.plain) in (str, int) and isinstance(other, plain):
            return Comparison((self, ops.eq, 1), (other,))
        return self.operate(ops.eq, other)

    __hash__ = object.__hash__

    def operate(self, op: Any, *other: Any, **options: Any) -> Any:
        if self.plain and not options and (values := self._values(op, *other)) is not None:
            return Comparison((self, op, len(values)), values)
        return super().operate(op, *other, **options)

    def _values(self, op: Any, operand: Any = None, *_: Any) -> tuple[Any, ...] | None:
        if self.plain is bool:
            return () if op is ops.inv else None
        if op in WITH_A_VALUE and isinstance(operand, self.plain):
            # Within one zone, Python takes the two readings of a repeated hour for equal.
            return (operand.astimezone(UTC) if isinstance(operand, datetime) else operand,)
        if op in WITH_NULL and operand is None:
            return ()
        listed = op in WITH_A_LIST and self.plain is not datetime and isinstance(operand, list | tuple | set)
        if listed and len(operand) <= LONGEST_LIST and all(isinstance(one, self.plain) for one in operand):
            values = tuple(operand)  # filled up to a power of two, so that lists of any length need few forms
            return values + values[-1:] * ((1 << (len(values) - 1).bit_length()) - len(values))
        return None

    @cached_property
    def descending(self) -> sa.UnaryExpression[Any]:
        return sa.Column.operate(self, ops.desc_op)  # type: ignore[return-value]

    def desc(self) -> sa.UnaryExpression[Any]:
        """Always the same object, by which a prepared statement knows its order."""
        return self.descending if self.plain else super().desc()


class Comparison(sa.ColumnOperators):
    __slots__ = ("form", "values")

    def __init__(self, form: Form, values: tuple[Any, ...]) -> None:
        self.form, self.values = form, values

    def __clause_element__(self) -> sa.ColumnElement[Any]:
        values = iter(self.values)
        return expression(self.form, lambda _: next(values))

    def operate(self, op: Any, *other: Any, **options: Any) -> Any:
        return op(self.__clause_element__(), *other, **options)

    def reverse_operate(self, op: Any, other: Any, **options: Any) -> Any:
        return op(other, self.__clause_element__(), **options)

    def __getattr__(self, name: str) -> Any:
        if name.startswith("_") or name == "is_clause_element":  # or SQLAlchemy would take this for an expression
            raise AttributeError(name)
        return getattr(self.__clause_element__(), name)

    def __bool__(self) -> bool:
        return bool(self.__clause_element__())


def expression(form: Form, place: Callable[[Field], Any]) -> sa.ColumnElement[Any]:
    """The ordinary expression of a form, with whatever `place` gives for each of its values."""
    column, op, count = form
    taken = [place(column) for _ in range(count)]
    if op is None:
        return column
    if op in WITH_A_LIST and not taken:
        return sa.false() if op is ops.in_op else sa.true()
    operands = [taken] if op in WITH_A_LIST else [None] if op in WITH_NULL else taken
    return sa.Column.operate(column, op, *operands)


def split(conditions: tuple[Any, ...]) -> Parts | None:
    """The forms and the values of conditions, or None unless each is a comparison or a column of flags."""
    forms: tuple[Form, ...] = ()
    values: tuple[Any, ...] = ()
    for condition in conditions:
        if type(condition) is Comparison:
            forms += (condition.form,)
            values += condition.values
        elif type(condition) is Field and condition.plain is bool:
            forms += ((condition, None, 0),)
        else:
            return None
    return forms, values
