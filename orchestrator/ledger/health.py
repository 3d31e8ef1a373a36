"""Lasting faults of a running service, kept where another process can see them."""

from orchestrator.ledger import preferences
from orchestrator.store import schema as db
from orchestrator.store.tx import Tx

PREFIX = "unhealthy:"


def report(tx: Tx, part: str, fault: str | None) -> bool:
    """Say what is wrong with a part and how to cure it, or None once it works. True if that is news."""
    if news := preferences.get(tx, PREFIX + part) != fault:
        preferences.put(tx, PREFIX + part, fault)
    return news


def faults(tx: Tx) -> dict[str, str]:
    rows = db.preferences.all(tx, db.preferences.c.name.startswith(PREFIX))
    return {row.name.removeprefix(PREFIX): row.value for row in rows}
