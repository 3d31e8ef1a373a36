"""Lasting faults of a running service, kept where another process can see them."""

from datetime import timedelta

from orchestrator.ledger.journal import events
from orchestrator.ledger.team import projects, state
from orchestrator.ledger.upkeep import backups, sweep
from orchestrator.store import schema as db
from orchestrator.store.states import EventKind
from orchestrator.store.tx import Tx

FAULT = state.text("unhealthy")  # by part
OVERDUE = timedelta(minutes=2)
FAILURES = 5  # of one message


def report(tx: Tx, part: str, fault: str | None) -> bool:
    """Say what is wrong with a part and how to cure it, or None once it works. True if that is news."""
    if news := FAULT.of(part).get(tx) != (fault or ""):
        FAULT.of(part).put(tx, fault)
    return news


def faults(tx: Tx) -> dict[str, str]:
    """What /status and the digest warn of, by part."""
    found = FAULT.get_all(tx)
    if failure := backups.failure(tx):  # the service works all the same, so it is not among the failing parts
        found["backup"] = failure
    return found


def forget(tx: Tx) -> None:
    """Clear all faults, at a start. A part that is still set up reports its fault anew."""
    FAULT.clear_all(tx)


def failing(tx: Tx) -> list[str]:
    """The names of all parts that do not work. Having nothing to do is no fault."""
    parts, c = list(FAULT.get_all(tx)), db.outbox.c
    if (wait := sweep.time_to_next(tx)) is not None and wait < -OVERDUE:
        parts.append("timers")
    return [*parts, "outbox"] if db.outbox.first(tx, c.pending, c.failures >= FAILURES) else parts


def tell_of_stall(tx: Tx, part: str) -> None:
    headline, once = f"🐕 {part} hung, and was restarted", f"stall:{part}:{tx.now:%F}"
    detail = "Nothing was lost. If it happens again today, only the log says so."
    events.announce(tx, projects.DEFAULT_PROJECT, EventKind.STALL, headline, detail, once=once)
