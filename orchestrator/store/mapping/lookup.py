"""Answers a plain query of one table: from memory if that is sure to hold every match, and else from the database.

The rows here are as they are stored, with JSON as text, so nobody can change one that is remembered.
"""

from collections.abc import Sequence
from typing import Any

import sqlalchemy as sa

from orchestrator.store.memory import Group, Key, Memory, difference, groups_of, sum_of
from orchestrator.store.session import MOST_BYTES, Session
from orchestrator.store.sql.conditions import split
from orchestrator.store.sql.matching import Query, in_order, query_of
from orchestrator.store.sql.statements import Statements

LARGEST_GROUP = 200  # rows; a larger one is left to the database's indexes
ROW_BYTES = 1000  # besides its texts


class Lookup:
    def __init__(self, kind: type, table: sa.Table, statements: Statements) -> None:
        self._kind, self._table, self._name, self._statements = kind, table, table.name, statements
        self._names = table.c.keys()
        self._sorts = {
            order: (column.key, order is not column)
            for column in table.c
            if getattr(column, "plain", str) not in (str, ())
            for order in (column, column.desc())
        }
        targets = {column.key: key.target_fullname for column in table.c for key in column.foreign_keys}
        self._parents = {name: target.removesuffix(".id") for name, target in targets.items() if target.endswith(".id")}
        self.keys: list[Key] = []  # of the groups that are worth loading whole

    def memory(self, session: Session) -> Memory:
        if (memory := session.tables.get(self._name)) is None:
            memory = session.tables[self._name] = Memory(self.keys, self._parents)
        return memory

    def _can_sort(self, query: Query, order: tuple[Any, ...]) -> bool:
        """Whether Python sorts as the database would. With a NULL it cannot, as the two put that at opposite ends."""
        for one in order:
            name = self._sorts.get(one, ("",))[0]
            if not name or (self._table.c[name].nullable and not query.rules_out_null(name)):
                return False
        return True

    def find(
        self, session: Session, where: tuple[Any, ...], order: tuple[Any, ...], limit: int | None
    ) -> list[Any] | None:
        """The matching rows, in a list that the caller must not change. None if the query is not a plain one."""
        if (parts := split(where)) is None:
            return None
        memory, question = self.memory(session), (parts, order, limit)
        if (rows := memory.answers.get(question)) is None:
            if (query := query_of(where, parts)) is None or not self._can_sort(query, order):
                return None
            rows = self._work_out(session, memory, query, order, limit)
            if session.weight < MOST_BYTES:
                memory.keep_answer(question, rows)
        return rows

    def _work_out(
        self, session: Session, memory: Memory, query: Query, order: tuple[Any, ...], limit: int | None
    ) -> list[Any]:
        sorts = [self._sorts[one] for one in order]
        if (rows := self._candidates(session, memory, query)) is not None:
            return in_order(query.matching(rows), sorts, limit)
        if (rows := self._newest(session, memory, query, sorts, limit)) is not None:
            return rows
        unsent = {(write.before or write.after).id: write.after for write in session.unsent(self._name)}
        found = self._fetch(session, query, (*order, self._table.c.id), None if limit is None else limit + len(unsent))
        found = [row for row in found if row.id not in unsent]
        if session.weight < MOST_BYTES:
            self._learn(session, memory, found)
        return in_order(found + query.matching(filter(None, unsent.values())), sorts, limit)

    def total(self, session: Session, query: Query, column: sa.Column[int] | None) -> int:
        memory, total = self.memory(session), (None if column is None else column.key, query)
        if (value := memory.total(total)) is not None:
            return value
        if (rows := self._candidates(session, memory, query)) is not None:
            return sum_of(total, rows)
        statement = self._statements.prepared(session.dialect, self._statements.total, query.forms, column)
        value = int(session.fetch(statement, query.values)[0][0] or 0)
        value += sum(difference(total, write.before, write.after) for write in session.unsent(self._name))
        memory.keep_total(total, value)
        return value

    def row(self, values: Any) -> Any:
        row: Any = object.__new__(self._kind)  # a frozen dataclass's own __init__ is several times slower
        row.__dict__.update(values)
        return row

    def _candidates(self, session: Session, memory: Memory, query: Query) -> list[Any] | None:
        """Rows among which are all that match. If need be, it loads their group."""
        if (ids := query.allowed.get("id")) is not None and all(one in memory.rows for one in ids):
            return [row for one in ids if (row := memory.rows[one])]
        if old_ids := session.old_ids:
            for name, parent in self._parents.items():  # no old row can refer to a new one
                if (ids := query.allowed.get(name)) and None not in ids and min(ids) > old_ids[parent]:
                    return memory.members([((name,), (one,)) for one in ids])
        missing: Sequence[Group] = ()
        for key in self.keys:
            if (groups := groups_of(key, query)) is not None:
                if memory.complete.issuperset(groups):
                    return memory.members(groups)
                if not missing and (session.is_alone or not key) and memory.too_large.isdisjoint(groups):
                    missing = groups
        if old_ids and query.ranges and (lowest := query.lowest_id()) > old_ids[self._name]:
            return [row for one in range(lowest, session.last_id(self._name) + 1) if (row := memory.rows[one])]
        if missing and "id" not in query.allowed and self._load(session, memory, missing):
            return memory.members(missing)
        return None

    def _newest(
        self, session: Session, memory: Memory, query: Query, sorts: list[tuple[str, bool]], limit: int | None
    ) -> list[Any] | None:
        """The last matches, if enough of them are new."""
        if sorts == [("id", True)] and limit and session.old_ids:
            for key in self.keys:
                if (groups := groups_of(key, query)) is not None:
                    new = query.matching(row for row in memory.members(groups) if row.id > session.old_ids[self._name])
                    return in_order(new, sorts, limit) if len(new) >= limit else None
        return None

    def _load(self, session: Session, memory: Memory, groups: Sequence[Group]) -> bool:
        """Load groups of one key, unless they are too large."""
        where = []
        for at, name in enumerate(groups[0][0]):
            column, values = self._table.c[name], list({values[at] for _, values in groups})
            if isinstance(values[0], bool):
                where.append(column if values[0] else ~column)
            else:
                where.append(column.is_(None) if values == [None] else column.in_(values))
        if (query := query_of(tuple(where))) is None:
            return False
        if len(rows := self._fetch(session, query, (), LARGEST_GROUP + 1)) > LARGEST_GROUP:
            memory.too_large.update(groups)
            return False
        self._learn(session, memory, rows)
        memory.complete.update(groups)
        session.weight += ROW_BYTES
        return True

    def _fetch(self, session: Session, query: Query, order: tuple[Any, ...], limit: int | None) -> list[Any]:
        select = self._statements.select
        statement = self._statements.prepared(session.dialect, select, query.forms, order, limit is not None)
        found = session.fetch(statement, (*query.values, limit))
        return [self.row(zip(self._names, row, strict=True)) for row in found]

    @staticmethod
    def _learn(session: Session, memory: Memory, rows: list[Any]) -> None:
        for row in rows:
            if row.id not in memory.rows:  # or memory has it as it is now
                memory.learn(row)
                session.weight += weight_of(row.__dict__)


def weight_of(values: dict[str, Any]) -> int:
    return ROW_BYTES + sum([len(value) for value in values.values() if type(value) in (str, bytes)])
