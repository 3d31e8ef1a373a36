"""Acts on every deadline that has passed. All timers are columns, so any process can sweep at any time."""

from collections.abc import Callable
from dataclasses import dataclass
from datetime import datetime, timedelta
from functools import partial
from typing import Any

from sqlalchemy import Column, func, or_, select

from orchestrator.ledger.journal import faults
from orchestrator.ledger.money import payments
from orchestrator.ledger.outside import presence
from orchestrator.ledger.runs import runs
from orchestrator.ledger.schedules import firing, hooks
from orchestrator.ledger.team import roster
from orchestrator.ledger.work import blocks, claims, decisions, provider_waits, terms
from orchestrator.protocol.times import duration_text
from orchestrator.store import schema as db
from orchestrator.store.mapping.records import Condition, Records
from orchestrator.store.schema import Payment, Run, Task
from orchestrator.store.states import Mode, PaymentState, RunKind, RunState, TaskState, Wait
from orchestrator.store.tx import Tx

BATCH = 100  # rows of each kind per sweep, so that a backlog never holds up a button
AFTER_A_FAULT = timedelta(minutes=1)


def _on_silent_run(tx: Tx, run: Run) -> None:
    if run.lease_until and run.lease_until <= tx.now:
        return claims.on_death(tx, run)
    return claims.fail(tx, run, f"No sign of life from {run.agent} for {duration_text(roster.timeout(tx, run.agent))}.")


def _on_task_deadline(tx: Tx, task: Task) -> None:
    if task.waiting_on is Wait.START:
        return terms.begin(tx, task)
    if task.state is TaskState.BLOCKED:
        return blocks.retry(tx, task)
    run = runs.attempt_at(tx, task)
    assert run is not None
    timeout = roster.timeout(tx, run.agent)
    if run.state is RunState.RUNNING:
        return _on_silent_run(tx, run)
    c = db.runs.c
    at_work = db.runs.all(tx, c.state == RunState.RUNNING, c.agent == run.agent, c.project == run.project)
    kinds = [other.kind for other in at_work]
    busy = RunKind.ANSWER in kinds or kinds.count(RunKind.TASK) >= claims.task_slots(tx, run.agent)
    since = tx.now if busy or claims.is_held_back(tx, run) else roster.named(tx, run.project, run.agent).free_since
    if since + timeout > tx.now:  # queueing behind other work is not the agent's fault
        db.tasks.update(tx, task, deadline=since + timeout)
        return None
    return claims.fail(tx, run, f"{run.agent} did not take up the task within {duration_text(timeout)}.")


def _on_silent_payment(tx: Tx, payment: Payment) -> None:
    payments.finish(tx, payment.id, PaymentState.UNKNOWN, "The payment was started, and no outcome was reported.")


@dataclass(frozen=True)
class Timer:
    table: Records[Any]
    column: Column[datetime]
    act: Callable[[Tx, Any], None]
    only: tuple[Condition, ...] = ()


def _not_paused(table: Records[Any]) -> Condition:
    return table.c.project.in_(select(db.projects.c.name).where(db.projects.c.mode != Mode.PAUSED))


_TAKING_WORK = select(db.projects.c.name).where(db.projects.c.mode == Mode.NORMAL)
_FOR_OWNER = or_(db.approvals.c.expires_at.is_not(None), db.approvals.c.peer.is_(None))
# Leases come first: a task whose worker died has not timed out. A request to the owner expires even in a pause.
TIMERS = (
    Timer(db.runs, db.runs.c.lease_until, claims.on_death, (db.runs.c.state == RunState.RUNNING,)),
    Timer(db.payments, db.payments.c.deadline, _on_silent_payment),
    Timer(db.approvals, db.approvals.c.deadline, decisions.on_deadline, (or_(_FOR_OWNER, _not_paused(db.approvals)),)),
    Timer(db.tasks, db.tasks.c.deadline, _on_task_deadline, (_not_paused(db.tasks),)),
    Timer(db.runs, db.runs.c.deadline, _on_silent_run, (db.runs.c.state == RunState.RUNNING, _not_paused(db.runs))),
    Timer(db.agents, db.agents.c.deadline, presence.on_silence, (db.agents.c.active, _not_paused(db.agents))),
    Timer(db.outages, db.outages.c.deadline, provider_waits.on_deadline),
    Timer(
        db.schedules, db.schedules.c.deadline, firing.fire, (or_(db.schedules.c.reminder, _not_paused(db.schedules)),)
    ),
    Timer(db.deliveries, db.deliveries.c.deadline, hooks.give, (db.deliveries.c.project.in_(_TAKING_WORK),)),
    Timer(db.tasks, db.tasks.c.warn_at, terms.warn),
)
_EARLIEST = select(
    *(select(func.min(one.column)).where(one.column.is_not(None), *one.only).scalar_subquery() for one in TIMERS)
)


def sweep(tx: Tx) -> None:
    for timer in TIMERS:
        # One row at a time, because acting on one can change the next.
        for _ in range(BATCH):
            row = timer.table.first(tx, timer.column <= tx.now, *timer.only, order=(timer.column,))
            if row is None:
                break
            what = f"The timer of {timer.table.name} row {row.id}"
            if faults.contained(tx, what, partial(timer.act, tx, row)) is False:
                timer.table.update(tx, row, **{timer.column.name: tx.now + AFTER_A_FAULT})


def time_to_next(tx: Tx) -> timedelta | None:
    """How long until the next deadline, measured by the database's clock."""
    due = [moment for moment in tx.execute(_EARLIEST).one() if moment]
    return min(due) - tx.now if due else None
