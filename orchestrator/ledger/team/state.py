"""Cursors, marks and other small facts that must outlast a restart. They share a table with the preferences."""

import json
from collections.abc import Callable
from copy import copy
from dataclasses import dataclass, replace
from typing import Generic, TypeVar

from orchestrator.store import schema as db
from orchestrator.store.tx import Tx

T = TypeVar("T")


@dataclass(frozen=True)
class Key(Generic[T]):
    """One stored fact, as JSON unless it says otherwise. Its name and encoding are in databases, and never change."""

    name: str
    default: T
    load: Callable[[str], T] = json.loads
    dump: Callable[[T], str] = json.dumps

    def of(self, *parts: object) -> "Key[T]":
        """The key for one of many, such as one project."""
        return replace(self, name=":".join([self.name, *map(str, parts)]))

    def get(self, tx: Tx) -> T:
        row = db.preferences.named(tx, self.name)
        return self.load(row.value) if row else copy(self.default)

    def put(self, tx: Tx, value: T | None) -> None:
        """Store a value, or with None go back to the default."""
        db.preferences.delete(tx, db.preferences.c.name == self.name)
        if value is not None:
            db.preferences.add(tx, db.Preference(name=self.name, value=self.dump(value)))

    def get_all(self, tx: Tx) -> dict[str, T]:
        """All that is stored through `of`, by what was given to it."""
        rows = db.preferences.all(tx, db.preferences.c.name.startswith(f"{self.name}:"))
        return {row.name.removeprefix(f"{self.name}:"): self.load(row.value) for row in rows}

    def clear_all(self, tx: Tx) -> None:
        db.preferences.delete(tx, db.preferences.c.name.startswith(f"{self.name}:"))


def text(name: str) -> Key[str]:
    """A key for plain text, which is empty until it is set."""
    return Key(name, "", str, str)
