"""What front ends receive: stored before it is confirmed to its source, and acted on once."""

from collections.abc import Mapping
from datetime import timedelta
from typing import Any

from orchestrator.store import schema as db
from orchestrator.store.schema import Update
from orchestrator.store.tx import Tx

# Telegram offers an update for a day, and may use its id again after a week of silence.
REMEMBER = timedelta(days=3)


def store(tx: Tx, source: str, received: Mapping[str, dict[str, Any]]) -> list[Update]:
    """Store what has been received, and return what is new of it."""
    c = db.updates.c
    db.updates.delete(tx, c.handled, c.created_at < tx.now - REMEMBER)
    known = {update.key for update in db.updates.all(tx, c.source == source, c.key.in_(list(received)))}
    new = [Update(source=source, key=key, body=body) for key, body in received.items() if key not in known]
    return [db.updates.add(tx, update) for update in new]


def unhandled(tx: Tx, source: str, after: int = 0) -> list[Update]:
    c = db.updates.c
    return db.updates.all(tx, ~c.handled, c.source == source, c.id > after, limit=100)


def note_switch(tx: Tx, switch: Update, read_only: list[str]) -> None:
    """Mark the updates that a pause or resume has overtaken with the projects that were read-only until then."""
    c = db.updates.c
    passed = (~c.handled, c.source == switch.source, c.id < switch.id)
    db.updates.update_all(tx, *passed, c.read_only.is_(None), read_only=read_only)


def note_moot(tx: Tx, update: Update) -> None:
    """Note that a later update has cancelled the task that this one replies to."""
    db.updates.update(tx, update, moot=True)


def amend(tx: Tx, update: Update, body: dict[str, Any]) -> Update:
    """Replace the body of an update that is still to be acted on."""
    return db.updates.update(tx, update, body=body)


def take(tx: Tx, update: Update) -> bool:
    """Mark an update as handled, in the transaction that acts on it. False if it has been acted on already."""
    if db.updates.get(tx, update.id).handled:
        return False
    db.updates.update(tx, update, handled=True)
    return True
