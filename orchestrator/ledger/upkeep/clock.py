"""Keeps deadlines true when time was lost to a sleep or an outage, or when the clock has jumped.

Each process reports a gap for itself. So no deadline is moved beyond what its holder would get afresh, which makes a
second report of the same gap harmless.
"""

from dataclasses import dataclass
from datetime import datetime, timedelta

from orchestrator.ledger.journal import outbox
from orchestrator.ledger.money import payments
from orchestrator.ledger.outside import presence
from orchestrator.ledger.runs import approvals, runs
from orchestrator.ledger.team import days, roster
from orchestrator.ledger.upkeep import downtime
from orchestrator.protocol.times import When
from orchestrator.store import schema as db
from orchestrator.store.schema import Task
from orchestrator.store.states import ApprovalKind, RunState, TaskState, View, Wait
from orchestrator.store.tx import Tx

TO_RECONNECT = timedelta(seconds=15)  # a process that waits for the database tries it every five seconds


@dataclass(frozen=True)
class _Gap:
    now: datetime
    length: timedelta  # negative if the clock has gone back

    def moved(self, deadline: datetime | None, allowed: timedelta) -> datetime | None:
        """The new deadline for something that may take `allowed`."""
        if deadline is None:
            return None
        if self.length < timedelta():
            return min(deadline, self.now + allowed)
        return max(deadline, min(deadline + self.length, self.now + allowed))


def make_up(tx: Tx, length: timedelta) -> None:
    """Let a gap count against no lease and no agent. Schedules and the owner's requests go by the calendar."""
    gap = _Gap(tx.now, length)
    for run in db.runs.all(tx, db.runs.c.state == RunState.RUNNING):
        lease_until = gap.moved(run.lease_until, tx.config.tasks.lease)
        deadline = gap.moved(run.deadline, roster.timeout(tx, run.agent))
        db.runs.update(tx, run, lease_until=lease_until, deadline=deadline)
    for task in db.tasks.all(tx, db.tasks.c.deadline.is_not(None)):
        if task.waiting_on in (None, Wait.ANSWER):
            db.tasks.update(tx, task, deadline=gap.moved(task.deadline, _time_allowed(tx, task)))
    for payment in db.payments.all(tx, db.payments.c.deadline.is_not(None)):
        allowed = tx.config.money.timeout + payments.REPORT_MARGIN
        db.payments.update(tx, payment, deadline=gap.moved(payment.deadline, allowed))
    for request in db.approvals.all(tx, approvals.PENDING):
        if request.peer:
            db.approvals.update(tx, request, deadline=gap.moved(request.deadline, roster.timeout(tx, request.peer)))
    for agent in db.agents.all(tx, db.agents.c.active):
        db.agents.update(tx, agent, free_since=tx.now, deadline=gap.moved(agent.deadline, presence.SILENCE))
    if length < timedelta():
        _bring_forward(tx, length)
    else:  # nobody has tried the provider meanwhile, so a hiccup before a sleep has not lasted
        for outage in db.outages.all(tx, db.outages.c.ended_at.is_(None), ~db.outages.c.told):
            db.outages.update(tx, outage, since=min(outage.since + length, tx.now))


def notice_at_start(tx: Tx) -> None:
    """Make up for a clock that went back while Crewline was stopped.

    The database may have been away too, so other processes get a moment to report that gap before they count as dead.
    """
    soon, r, p = tx.now + min(TO_RECONNECT, tx.config.tasks.lease), db.runs.c, db.payments.c
    db.runs.update_all(tx, r.state == RunState.RUNNING, r.lease_until < soon, lease_until=soon)
    db.payments.update_all(tx, p.deadline < soon, deadline=soon)
    newest = db.events.last(tx)
    latest = max(downtime.last_alive(tx) or tx.now, newest.created_at if newest else tx.now)
    if latest > tx.now:
        make_up(tx, tx.now - latest)


def _time_allowed(tx: Tx, task: Task) -> timedelta:
    if task.state is TaskState.BLOCKED:
        return roster.timeout(tx, task.requester) if task.waiting_on else tx.config.tasks.retry_delay
    run = runs.attempt_at(tx, task)
    return roster.timeout(tx, run.agent if run else task.assignee)


def _bring_forward(tx: Tx, back: timedelta) -> None:
    """Keep whatever waits for a moment from waiting as much longer as the clock has gone back."""
    for row in db.outbox.all(tx, db.outbox.c.pending, db.outbox.c.not_before > tx.now):
        assert row.not_before is not None
        db.outbox.update(tx, row, not_before=max(row.not_before + back, tx.now))
    for outage in db.outages.all(tx, db.outages.c.ended_at.is_(None)):
        if (ahead := outage.failed_at - tx.now) > timedelta():
            times = {name: getattr(outage, name) for name in ("since", "failed_at", "not_before", "deadline")}
            db.outages.update(tx, outage, **{name: moment - ahead for name, moment in times.items() if moment})
    # A call in flight that seemed yet to start would be taken for one that never went out, and cost nothing.
    db.calls.update_all(tx, ~db.calls.c.settled, db.calls.c.created_at > tx.now, starts_at=tx.now)
    latest, a = tx.now + tx.config.approvals.expiry, db.approvals.c
    for request in db.approvals.all(tx, approvals.UNUSED, a.kind != ApprovalKind.BUDGET, a.expires_at > latest):
        db.approvals.update(tx, request, expires_at=latest, deadline=min(request.deadline or latest, latest))
    for schedule in db.schedules.all(tx, db.schedules.c.deadline > tx.now):
        due = When(schedule.spec).after(tx.now, days.zone(tx))
        if due and schedule.deadline and due < schedule.deadline:  # a due time that has had its run is passed over
            outbox.redraw(tx, View.SCHEDULE, db.schedules.update(tx, schedule, deadline=due))
