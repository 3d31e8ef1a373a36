"""Named values that were settled in chat, and so live in the database rather than in a file."""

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
