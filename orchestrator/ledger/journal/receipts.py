"""Acting once on something that may come twice: a retried request, or a file that is seen again after a restart."""

from datetime import timedelta
from typing import Any

from orchestrator.store import schema as db
from orchestrator.store.schema import Receipt
from orchestrator.store.tx import Tx


def find(tx: Tx, source: str, key: str) -> dict[str, Any] | None:
    receipt = db.receipts.first(tx, db.receipts.c.source == source, db.receipts.c.key == key)
    return receipt.body if receipt else None


def keep(tx: Tx, source: str, key: str, body: dict[str, Any], at_least: timedelta | None = None) -> None:
    """Leave a receipt, in the transaction that acts. With no time given, it is kept for good."""
    db.receipts.delete(tx, db.receipts.c.deadline < tx.now)
    db.receipts.add(tx, Receipt(source=source, key=key, body=body, deadline=tx.now + at_least if at_least else None))


def replace(tx: Tx, source: str, key: str, body: dict[str, Any]) -> None:
    db.receipts.delete(tx, db.receipts.c.source == source, db.receipts.c.key == key)
    keep(tx, source, key, body)


def is_new(tx: Tx, source: str, key: str) -> bool:
    """Whether this comes for the first time. Call it in the transaction that acts, as it leaves a receipt."""
    if new := find(tx, source, key) is None:
        keep(tx, source, key, {})
    return new
