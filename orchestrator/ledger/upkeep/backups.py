"""When the daily backup is due, and how the last one went."""

from datetime import datetime, timedelta

from orchestrator.ledger.team import days, state
from orchestrator.store.tx import Tx

BEGUN = state.Key[datetime | None]("backup:begun", None, datetime.fromisoformat, str)
MADE = state.Key[datetime | None]("backup:made", None, datetime.fromisoformat, str)
FAULT = state.text("backup:fault")
TRY_AGAIN_AFTER = timedelta(hours=1)  # also the longest that one may take, so that two never run at once


def is_due(tx: Tx) -> bool:
    """Whether today has no backup, and nobody has just begun one."""
    begun, made, zone = BEGUN.get(tx), MADE.get(tx), days.zone(tx)
    if made and made.astimezone(zone).date() == tx.now.astimezone(zone).date():
        return False
    return begun is None or abs(tx.now - begun) >= TRY_AGAIN_AFTER


def begin(tx: Tx) -> datetime | None:
    """Take today's backup upon oneself. Of several services, one gets the time and the others None."""
    if not is_due(tx):
        return None
    if BEGUN.get(tx) not in (None, MADE.get(tx)) and not FAULT.get(tx):
        FAULT.put(tx, "It was cut off.")
    BEGUN.put(tx, tx.now)
    return tx.now


def finish(tx: Tx, begun: datetime, fault: str | None) -> None:
    FAULT.put(tx, fault)
    if fault is None:
        MADE.put(tx, begun)


def failure(tx: Tx) -> str | None:
    """What the owner is told while the latest backup has failed."""
    if not (tx.config.backup.daily and (fault := FAULT.get(tx))):
        return None
    made = MADE.get(tx)
    last = f"The last good one is from {days.local_time(tx, made)}." if made else "There is no earlier one."
    return f"The daily backup failed. {fault} {last}"
