"""Read-only views of money: what was spent, and who asked, decided and ran what."""

from collections import defaultdict
from dataclasses import dataclass, field
from datetime import date, datetime, timedelta

from sqlalchemy import func, literal, select

from orchestrator.ledger.money import guards, payments
from orchestrator.ledger.runs import approvals
from orchestrator.ledger.team import days
from orchestrator.protocol.amounts import decimal_text
from orchestrator.protocol.errors import CrewlineError
from orchestrator.store import schema as db
from orchestrator.store.schema import Approval
from orchestrator.store.states import ApprovalKind, ApprovalState
from orchestrator.store.tx import Tx

MAX_DAYS = 31
LEFT = db.payments.c.state.in_(guards.MAY_HAVE_LEFT)


@dataclass
class Sum:
    payments: int = 0  # cents that have left or may have
    cost: int = 0  # millionths of a dollar
    unpriced: int = 0  # tokens


@dataclass(frozen=True)
class Spending:
    total: Sum = field(default_factory=Sum)
    by_day: dict[date, Sum] = field(default_factory=dict)
    by_agent: dict[str, Sum] = field(default_factory=lambda: defaultdict(Sum))
    by_task: dict[str, Sum] = field(default_factory=lambda: defaultdict(Sum))


@dataclass(frozen=True)
class AuditEntry:
    id: str
    asked_at: datetime
    kind: str
    task: str
    asked_by: str
    amount: str
    payee: str
    purpose: str
    action: str
    tier: int | None
    why: str
    state: str
    decided_by: str | None
    decided_at: datetime | None
    answer: str
    payer: str | None
    payment_id: str | None
    payment_state: str | None
    ran: str | None
    ran_at: datetime | None
    output: str | None


def check_days(count: int) -> None:
    if not 1 <= count <= MAX_DAYS:
        raise CrewlineError(f"Give a number of days from 1 to {MAX_DAYS}, as in: /spend 7")


def spending(tx: Tx, project: str, count: int) -> Spending:
    """What was spent in the last days of the owner's time zone, today included. Subtasks count under their job."""
    report, p, c = Spending(), db.payments.c, db.calls.c
    for back in range(count - 1, -1, -1):
        start, end = days.day_start(tx, -back), days.day_start(tx, 1 - back)
        day = report.by_day[start.date()] = Sum()
        paid = select(p.agent, p.root_id, func.sum(p.amount), literal(0), literal(0)).group_by(p.agent, p.root_id)
        paid = paid.where(p.project == project, p.started_at >= start, p.started_at < end, LEFT)
        used = select(c.agent, c.root_id, literal(0), func.sum(c.cost), func.sum(c.unpriced))
        used = used.where(c.project == project, c.starts_at >= start, c.starts_at < end, c.settled)
        used = used.group_by(c.agent, c.root_id)
        for agent, root_id, cents, cost, unpriced in [*tx.execute(paid), *tx.execute(used)]:
            task = db.tasks.get(tx, root_id).name if root_id else "(conversation)"
            for total in (report.total, day, report.by_agent[agent], report.by_task[task]):
                total.payments += int(cents)
                total.cost += int(cost)
                total.unpriced += int(unpriced)
    return report


def today(tx: Tx, project: str) -> Sum:
    return spent_since(tx, project, days.day_start(tx))


def spent_since(tx: Tx, project: str, start: datetime) -> Sum:
    p, c = db.payments.c, db.calls.c
    paid = db.payments.total(tx, p.amount, p.project == project, p.started_at >= start, LEFT)
    used = (c.project == project, c.starts_at >= start, c.settled)
    return Sum(paid, db.calls.total(tx, c.cost, *used), db.calls.total(tx, c.unpriced, *used))


def audit(tx: Tx, project: str, since: timedelta | None = None, *, pending_only: bool = False) -> list[AuditEntry]:
    """Every request for a decision, oldest first, with the payment that came of it."""
    only = [db.approvals.c.created_at >= tx.now - since] if since else []
    only += [approvals.PENDING] if pending_only else []
    return [_entry(tx, approval) for approval in db.approvals.all(tx, db.approvals.c.project == project, *only)]


def _entry(tx: Tx, approval: Approval) -> AuditEntry:
    payment = payments.of(tx, approval)
    in_cents = approval.amount is not None and approval.kind is not ApprovalKind.BUDGET
    acted = approval.kind is ApprovalKind.ACTION and approval.state is ApprovalState.USED
    return AuditEntry(
        id=approval.key,
        asked_at=approval.created_at,
        kind=approval.kind,
        task=db.tasks.get(tx, approval.task_id).name if approval.task_id else "",
        asked_by=approval.asker,
        amount=decimal_text(approval.amount or 0) if in_cents else "",
        payee=approval.payee,
        purpose=approval.text,
        action=approval.action,
        tier=approval.tier,
        why=approval.why,
        state=approval.state,
        decided_by=approval.decided_by,
        decided_at=approval.decided_at,
        answer=approval.answer,
        payer=approval.payer,
        payment_id=payment.key if payment else approval.subject if approval.kind is ApprovalKind.OUTCOME else None,
        payment_state=payment.state if payment else None,
        ran=payment.ran if payment else approval.action if acted else None,
        ran_at=payment.started_at if payment else None,
        output=payment.output if payment else None,
    )
