"""Who must decide on a spend. Reads the ledger and changes nothing."""

from dataclasses import dataclass
from datetime import datetime, time, timedelta

from sqlalchemy import or_

from orchestrator.protocol.amounts import dollars
from orchestrator.protocol.text import fold
from orchestrator.store import schema as db
from orchestrator.store.schema import Approval
from orchestrator.store.states import ApprovalKind, ApprovalState, PaymentState
from orchestrator.store.tx import Tx

PAYEE_REFUSAL = timedelta(hours=24)
MAY_HAVE_LEFT = (PaymentState.STARTED, PaymentState.PAID, PaymentState.RECORDED, PaymentState.UNKNOWN)
UNATTENDED = (db.payments.c.state.in_((PaymentState.RESERVED, *MAY_HAVE_LEFT)), ~db.payments.c.attended)


@dataclass(frozen=True)
class Ruling:
    tier: int
    why: str = ""


def day_start(tx: Tx, days_ahead: int = 0) -> datetime:
    """Midnight in the owner's time zone."""
    zone = tx.config.zone
    return datetime.combine(tx.now.astimezone(zone).date() + timedelta(days=days_ahead), time(), zone)


def rule(tx: Tx, request: Approval) -> Ruling:
    money = tx.config.money
    if request.amount is None:
        return Ruling(3, "The amount is unclear or not in dollars.")
    if objection := duplicate(tx, request) or refusal(tx, request):
        return Ruling(3, objection)
    total = request.amount + db.payments.total(
        tx, db.payments.c.amount, db.payments.c.root_id == request.root_id, *UNATTENDED
    )
    running = "It is" if total == request.amount else f"It brings this job's total to {dollars(total)}, which is"
    if total > money.owner_above:
        return Ruling(3, f"{running} over {dollars(money.owner_above)}.")
    if unattended_today(tx, request.project) + request.amount > money.daily_unattended:
        return Ruling(3, f"It would take today's spending without you past {dollars(money.daily_unattended)}.")
    if total >= money.peer_from:
        return Ruling(2, f"{running} {dollars(money.peer_from)} or more.")
    return Ruling(1)


def unattended_today(tx: Tx, project: str) -> int:
    """A reservation from before midnight counts too, since it may yet be paid today."""
    c = db.payments.c
    today = or_(c.started_at.is_(None), c.started_at >= day_start(tx))
    return db.payments.total(tx, c.amount, c.project == project, today, *UNATTENDED)


def refusal(tx: Tx, request: Approval) -> str | None:
    c = db.approvals.c
    denied = (c.state == ApprovalState.DENIED, c.kind == ApprovalKind.SPEND, c.project == request.project)
    if earlier := db.approvals.last(tx, *denied, c.root_id == request.root_id):
        return f"{earlier.decided_by} refused an earlier request in this job."
    for earlier in db.approvals.all(tx, *denied, c.payee != "", c.decided_at > tx.now - PAYEE_REFUSAL):
        # A request in words has no payee field, so the words are searched.
        payee = fold(earlier.payee)
        if payee == fold(request.payee) if request.payee else payee in fold(request.text):
            return f"{earlier.decided_by} refused a payment to this payee in the last 24 hours."
    return None


def attempts(tx: Tx, root_id: int) -> int:
    """A number that rises with every retry, takeover and handoff anywhere in a tree."""
    return db.tasks.total(tx, db.tasks.c.attempt, or_(db.tasks.c.id == root_id, db.tasks.c.root_id == root_id))


def duplicate(tx: Tx, request: Approval) -> str | None:
    assert request.root_id is not None
    c = db.payments.c
    same = (c.root_id == request.root_id, c.payee == fold(request.payee), c.amount == (request.amount or 0))
    earlier = or_(c.attempt < attempts(tx, request.root_id), c.state == PaymentState.UNKNOWN)
    if db.payments.first(tx, *same, c.state.in_(MAY_HAVE_LEFT), earlier):
        return "Possible duplicate: an earlier attempt at this job made a payment of this amount to this payee."
    return None
