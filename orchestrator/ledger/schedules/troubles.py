"""The schedules that have stopped doing their job, though the owner did not stop them."""

from orchestrator.ledger.schedules import firing, watches
from orchestrator.ledger.team import days, roster
from orchestrator.protocol.times import When
from orchestrator.store import schema as db
from orchestrator.store.schema import Schedule
from orchestrator.store.tx import Tx


def everywhere(tx: Tx) -> list[Schedule]:
    c = db.schedules.c
    return [one for one in db.schedules.all(tx, ~c.deleted, c.paused | (c.look_failures > 0)) if of(tx, one)]


def of(tx: Tx, schedule: Schedule) -> str:
    """What is wrong with a schedule, or nothing."""
    if schedule.deleted or not schedule.agent:
        return ""
    if not schedule.paused:
        is_down = schedule.look_failures >= watches.FAILURES_BEFORE_TELLING
        is_unread = schedule.look_failures > 0 and not watches.last_seen(tx, schedule)
        return "It cannot read its page, and keeps looking." if is_down or is_unread else ""
    c = db.firings.c
    last = db.firings.first(tx, c.schedule_id == schedule.id, order=(c.due.desc(),))
    agent = roster.find(tx, schedule.project, schedule.agent)
    is_failing = schedule.failures >= firing.FAILURES_BEFORE_PAUSE or agent is None or agent.held_offline
    if last and last.skipped and (is_failing or When(schedule.spec).after(tx.now, days.zone(tx)) is None):
        return f"It has paused itself. {last.skipped}"
    return ""
