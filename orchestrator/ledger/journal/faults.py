"""Keeps one bad row from stopping everything else."""

import logging
from collections.abc import Callable
from typing import Literal, TypeVar

from orchestrator.ledger.journal import events
from orchestrator.ledger.team import places
from orchestrator.store.backends import is_outage
from orchestrator.store.states import EventKind, Priority
from orchestrator.store.tx import Tx

T = TypeVar("T")

log = logging.getLogger(__name__)


def contained(tx: Tx, what: str, operation: Callable[[], T]) -> T | Literal[False]:
    """Run an operation. If Crewline's own code fails in it, undo it, tell the owner once and return False."""
    try:
        with tx.savepoint():
            return operation()
    except Exception as error:
        if is_outage(error):
            raise
        log.exception("%s failed.", what)
        headline, detail = f"⚠️ {what} failed", f"{type(error).__name__}. Other work goes on; the log has the details."
        home, once = places.place(tx), f"error:{what}"
        events.record(tx, home, EventKind.ERROR, headline, detail, tell=Priority.URGENT, once=once)
        return False
