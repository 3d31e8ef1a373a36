"""What front ends receive: stored before it is confirmed to its source, and acted on once."""

from collections.abc import Collection, Mapping
from datetime import timedelta
from typing import Any

from orchestrator.store import schema as db
from orchestrator.store.schema import Update
from orchestrator.store.tx import Tx

# Telegram offers an update for a day, and may use its id again after a week of silence.
REMEMBER = timedelta(days=3)


def store(tx: Tx, source: str, received: Mapping[str, dict[str, Any]]) -> None:
    c = db.updates.c
    db.updates.delete(tx, c.handled, c.created_at < tx.now - REMEMBER)
    known = {update.key for update in db.updates.all(tx, c.source == source, c.key.in_(received))}
    for key, body in received.items():
        if key not in known:
            db.updates.add(tx, Update(source=source, key=key, body=body))


def unhandled(tx: Tx, source: str, besides: Collection[int] = ()) -> list[Update]:
    c = db.updates.c
    return db.updates.all(tx, ~c.handled, c.source == source, c.id.not_in(besides), limit=100)


def take(tx: Tx, update: Update) -> bool:
    """Mark an update as handled, in the transaction that acts on it. False if it has been acted on already."""
    if db.updates.get(tx, update.id).handled:
        return False
    db.updates.update(tx, update, handled=True)
    return True
