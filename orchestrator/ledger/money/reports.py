"""Read-only views of money: what was spent, and who asked, decided and ran what."""

from dataclasses import dataclass, field
from datetime import date, datetime, timedelta

from sqlalchemy import func, select

from orchestrator.ledger.journal import outbox
from orchestrator.ledger.money import payments
from orchestrator.ledger.runs import approvals
from orchestrator.ledger.team import days
from orchestrator.protocol.amounts import decimal_text
from orchestrator.protocol.errors import CrewlineError
from orchestrator.store import schema as db
from orchestrator.store.mapping.records import Condition
from orchestrator.store.schema import Approval, Payment
from orchestrator.store.states import ApprovalKind, ApprovalState, Payer, PaymentState
from orchestrator.store.tx import Tx

MAX_DAYS = 31
STARTED = db.payments.c.state.not_in((PaymentState.RESERVED, PaymentState.RELEASED))
IN_WORDS = "(asked for in words)"  # stands for the payee of a request that names none


@dataclass
class Sum:
    """Payments in cents, each dictionary by currency, and model cost in millionths of a dollar."""

    currency: str
    payments: int = 0  # in that currency, which have left or may have
    in_other_currencies: dict[str, int] = field(default_factory=dict)
    unclear: int = 0  # how many more were approved with no clear amount
    to_pay: dict[str, int] = field(default_factory=dict)
    failed: dict[str, int] = field(default_factory=dict)
    cost: int = 0
    estimated: int = 0  # the part of the cost that no provider reported
    unpriced: int = 0  # tokens
    covered: int = 0  # an estimate of what subscriptions have covered, which is no part of the cost


@dataclass(frozen=True)
class Spending:
    total: Sum
    by_day: dict[date, Sum]
    by_agent: dict[str, Sum]
    by_task: dict[str, Sum]
    month_by_payee: dict[str, Sum]  # since the first of the month
    to_pay: list[str]  # all that the owner has yet to pay by hand, however old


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
    currency: str  # of the amount


def check_days(count: int) -> None:
    if not 1 <= count <= MAX_DAYS:
        raise CrewlineError(f"Give a number of days from 1 to {MAX_DAYS}, as in: /spend 7")


def spending(tx: Tx, project: str, count: int) -> Spending:
    """What was spent in the last days of the owner's time zone, today included. Subtasks count under their job."""
    own, owed = tx.config.money.currency, [approvals.summary(one) for one in outbox.to_pay(tx, project)]
    report = Spending(Sum(own), {}, {}, {}, _month_by_payee(tx, project), owed)

    def totals(day: Sum, agent: str, root_id: int | None) -> list[Sum]:
        job = db.tasks.get(tx, root_id).name if root_id else "(conversation)"
        of_agent, of_job = report.by_agent.setdefault(agent, Sum(own)), report.by_task.setdefault(job, Sum(own))
        return [report.total, day, of_agent, of_job]

    c = db.calls.c
    for back in range(count - 1, -1, -1):
        start, end = days.day_start(tx, -back), days.day_start(tx, 1 - back)
        day = report.by_day[start.date()] = Sum(own)
        for payment in _payments(tx, project, start, db.payments.c.started_at < end):
            for total in totals(day, payment.agent, payment.root_id):
                _count(tx, total, payment)
        used = select(c.agent, c.root_id, c.estimated, func.sum(c.cost), func.sum(c.unpriced), func.sum(c.covered))
        used = used.where(c.project == project, c.starts_at >= start, c.starts_at < end, c.settled)
        used = used.group_by(c.agent, c.root_id, c.estimated)
        for agent, root_id, estimated, cost, unpriced, covered in [*tx.execute(used)]:
            for total in totals(day, agent, root_id):
                total.cost += int(cost)
                total.estimated += int(cost) if estimated else 0
                total.unpriced += int(unpriced)
                total.covered += int(covered)
    return report


def _month_by_payee(tx: Tx, project: str) -> dict[str, Sum]:
    """Each payee appears once, as it was first spelt."""
    names: dict[str, str] = {}
    totals: dict[str, Sum] = {}
    for payment in _payments(tx, project, days.day_start(tx).replace(day=1)):
        if payment.payee not in names:
            names[payment.payee] = db.approvals.get(tx, payment.approval_id).payee or IN_WORDS
        _count(tx, totals.setdefault(names[payment.payee], Sum(tx.config.money.currency)), payment)
    return {name: total for name, total in totals.items() if total != Sum(total.currency)}


def _payments(tx: Tx, project: str, start: datetime, *only: Condition) -> list[Payment]:
    p = db.payments.c
    return db.payments.all(tx, p.project == project, p.started_at >= start, STARTED, *only)


def _count(tx: Tx, total: Sum, payment: Payment) -> None:
    if not payment.amount:  # unless its amount was unclear, it is an allowance that its requests have used up
        if db.approvals.get(tx, payment.approval_id).amount is None:
            total.unclear += 1
        return
    apart = {PaymentState.TO_PAY: total.to_pay, PaymentState.FAILED: total.failed}
    if payment.state in apart or payment.currency != total.currency:
        amounts = apart.get(payment.state, total.in_other_currencies)
        amounts[payment.currency] = amounts.get(payment.currency, 0) + payment.amount
    else:
        total.payments += payment.amount


def today(tx: Tx, project: str) -> Sum:
    return spent_since(tx, project, days.day_start(tx))


def spent_since(tx: Tx, project: str, start: datetime) -> Sum:
    total, c = Sum(tx.config.money.currency), db.calls.c
    for payment in _payments(tx, project, start):
        _count(tx, total, payment)
    used = (c.project == project, c.starts_at >= start, c.settled)
    total.cost, total.unpriced = db.calls.total(tx, c.cost, *used), db.calls.total(tx, c.unpriced, *used)
    total.estimated = db.calls.total(tx, c.cost, *used, c.estimated)
    total.covered = db.calls.total(tx, c.covered, *used)
    return total


def audit(
    tx: Tx,
    project: str,
    since: timedelta | None = None,
    *,
    pending_only: bool = False,
    limit: int = 0,
    before: str = "",
) -> list[AuditEntry]:
    """The requests for a decision, oldest first, each with the payment that came of it."""
    c = db.approvals.c
    if pending_only:
        found = [*approvals.pending(tx, project), *outbox.to_pay(tx, project)]
    else:
        older = [c.id < approvals.by_key(tx, before).id] if before else []
        found = db.approvals.all(tx, c.project == project, *older, order=(c.id.desc(),), limit=limit or None)[::-1]
    return [_entry(tx, one) for one in found if not since or one.created_at >= tx.now - since]


def _entry(tx: Tx, approval: Approval) -> AuditEntry:
    payment = payments.of(tx, approval)
    in_cents = approval.amount is not None and approval.kind is not ApprovalKind.BUDGET
    acted = approval.kind is ApprovalKind.ACTION and approval.state is ApprovalState.USED
    ran = payment.ran if payment else approval.action if acted else None
    if ran and approval.payer is Payer.CREWLINE:  # earlier versions stored the whole command
        ran = payments.without_arguments(ran)
    return AuditEntry(
        id=approval.key,
        asked_at=approval.created_at,
        kind=approval.kind,
        task=db.tasks.get(tx, approval.task_id).name if approval.task_id else "",
        asked_by=approval.asker,
        amount=decimal_text(approval.amount or 0, approval.currency) if in_cents else "",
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
        ran=ran,
        ran_at=payment.started_at if payment else None,
        output=payment.output if payment else None,
        currency=approval.currency if in_cents else "",
    )
