"""Cursors, marks and other small facts that must outlast a restart. They share a table with the preferences."""

import json
from typing import Any

from orchestrator.store import schema as db
from orchestrator.store.schema import Preference
from orchestrator.store.tx import Tx


def get(tx: Tx, name: str) -> str | None:
    preference = db.preferences.first(tx, db.preferences.c.name == name)
    return preference.value if preference else None


def put(tx: Tx, name: str, value: str | None) -> None:
    db.preferences.delete(tx, db.preferences.c.name == name)
    if value is not None:
        db.preferences.add(tx, Preference(name=name, value=value))


def recall(tx: Tx, name: str, default: Any) -> Any:
    """What `keep` has stored, as JSON."""
    stored = get(tx, name)
    return default if stored is None else json.loads(stored)


def keep(tx: Tx, name: str, value: object) -> None:
    put(tx, name, json.dumps(value))
