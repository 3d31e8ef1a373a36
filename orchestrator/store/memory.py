"""What one connection knows of a table, so that most queries need no database.

It holds rows, and knows of some groups, such as the runs of one task, that it holds all of their rows. Every write
passes through here, so that stays true until another connection commits. `Session` then forgets everything.
"""

from collections.abc import Callable, Iterable, Mapping, Sequence
from itertools import product
from operator import attrgetter
from typing import Any

from orchestrator.store.sql.matching import Query

Key = tuple[str, ...]  # the columns that a group's rows have in common; with none, the group is the whole table
Group = tuple[Key, tuple[Any, ...]]
Total = tuple[str | None, Query]  # the sum of a column over some rows, or with no column their number

ANSWERS = 64  # to other queries, until the table changes
TOTALS = 24  # each costs a little at every write


def values_of(key: Key) -> Callable[[Any], tuple[Any, ...]]:
    if len(key) > 1:
        return attrgetter(*key)
    return (lambda row: (getattr(row, key[0]),)) if key else (lambda _: ())


class Memory:
    def __init__(self, keys: Iterable[Key], parents: Mapping[str, str]) -> None:
        """`parents` names the table that each column of ids refers to."""
        self._parents = parents
        self.rows: dict[int, Any] = {}  # None for one that has been deleted
        self.complete: set[Group] = set()
        self.too_large: set[Group] = set()
        self.answers: dict[Any, list[Any]] = {}
        self._keys = [(key, values_of(key)) for key in {*keys, *((name,) for name in parents)}]
        self._members: dict[Group, dict[int, Any]] = {}
        self._totals: dict[Total, int] = {}

    def learn(self, row: Any) -> None:
        """Hold a row as it now stands, without counting that as a change."""
        self.rows[row.id] = row
        for key, values in self._keys:
            self._members.setdefault((key, values(row)), {})[row.id] = row

    def change(self, before: Any, after: Any) -> None:
        """Follow a write. An insert has no row before it, and a delete none after it."""
        if before and self.rows.get(before.id):
            for key, values in self._keys:
                del self._members[key, values(before)][before.id]
        if after:
            self.learn(after)
        else:
            self.rows[before.id] = None
        self.answers.clear()
        for total in self._totals:
            if change := difference(total, before, after):
                self._totals[total] += change

    def newer_than(self, old_ids: Mapping[str, int], table: str) -> "Memory":
        """A memory of only the rows that are new, or that refer to a new one."""
        kept = Memory((key for key, _ in self._keys), self._parents)
        for number, row in self.rows.items():
            if number > old_ids[table] and not row:
                kept.rows[number] = None
            elif number > old_ids[table] or (row and self._refers_to_new(row, old_ids)):
                kept.learn(row)
        kept.complete = {
            group for group in self.complete if 0 < len(kept._members.get(group, ())) == len(self._members[group])
        }
        kept._totals = self._totals
        return kept

    def _refers_to_new(self, row: Any, old_ids: Mapping[str, int]) -> bool:
        return any((getattr(row, name) or 0) > old_ids[parent] for name, parent in self._parents.items())

    def members(self, groups: Sequence[Group]) -> list[Any]:
        found: list[Any] = []
        for group in groups:
            if rows := self._members.get(group):
                found += rows.values()
        return found

    def total(self, total: Total) -> int | None:
        if (value := self._totals.pop(total, None)) is not None:
            self._totals[total] = value  # as the one that was last used
        return value

    def keep_total(self, total: Total, value: int) -> None:
        if len(self._totals) >= TOTALS:
            del self._totals[next(iter(self._totals))]
        self._totals[total] = value

    def keep_answer(self, question: Any, rows: list[Any]) -> None:
        if len(self.answers) >= ANSWERS:
            self.answers.clear()
        self.answers[question] = rows


def groups_of(key: Key, query: Query) -> list[Group] | None:
    """The groups that hold every row that a query can match, or None if it leaves a column of the key open."""
    allowed = query.allowed
    for name in key:
        if name not in allowed:
            return None
    return [(key, values) for values in product(*map(allowed.__getitem__, key))]


def sum_of(total: Total, rows: Iterable[Any]) -> int:
    column, query = total
    found = query.matching(rows)
    return sum(getattr(row, column) or 0 for row in found) if column else len(found)


def difference(total: Total, before: Any, after: Any) -> int:
    (column, query), change = total, 0
    if after and query.fits(after):
        change += (getattr(after, column) or 0) if column else 1
    if before and query.fits(before):
        change -= (getattr(before, column) or 0) if column else 1
    return change
