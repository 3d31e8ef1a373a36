"""Who must decide on a spend. A ruling reads the ledger and changes nothing."""

from dataclasses import dataclass
from datetime import timedelta
from typing import Any

from sqlalchemy import or_

from orchestrator.ledger.team import days, state
from orchestrator.protocol.amounts import money_text
from orchestrator.protocol.text import fold
from orchestrator.store import schema as db
from orchestrator.store.mapping.records import Condition
from orchestrator.store.schema import Approval
from orchestrator.store.states import ApprovalKind, ApprovalState, PaymentState, TaskState
from orchestrator.store.tx import Tx

PAYEE_REFUSAL = timedelta(hours=24)
LIMITS = state.Key[dict[str, list[int]]]("money:limits", {})
RESTORED = state.Key[dict[str, Any]]("restored", {})  # why, at and started
AFTER_A_RESTORE = timedelta(hours=24)  # in which old files and messages may come in once more
MAY_HAVE_LEFT = (
    PaymentState.STARTED,
    PaymentState.PAID,
    PaymentState.RECORDED,
    PaymentState.TO_PAY,
    PaymentState.UNKNOWN,
)
UNATTENDED = (db.payments.c.state.in_((PaymentState.RESERVED, *MAY_HAVE_LEFT)), ~db.payments.c.attended)


@dataclass(frozen=True)
class Ruling:
    tier: int
    why: str = ""


def publish_limits(tx: Tx) -> None:
    """Store the service's limits, for processes that rule with older settings or with another home's."""
    LIMITS.put(tx, {name: _configured(tx, name) for name in ("", *tx.config.projects)})


def _configured(tx: Tx, project: str) -> list[int]:
    return [tx.config.money.peer_from, tx.config.money.owner_above, tx.config.daily_unattended(project)]


def _limits(tx: Tx, project: str) -> list[int]:
    """The limits in force: the stricter of this process's and the service's."""
    own, published = _configured(tx, project), LIMITS.get(tx)
    return list(map(min, own, published.get(project) or published.get("") or own))


def rule(tx: Tx, request: Approval) -> Ruling:
    """Find a request's tier. Its own reservation is left out, so that it can be ruled on again before payment."""
    (peer_from, owner_above, daily), c = _limits(tx, request.project), db.payments.c
    if request.amount is None:
        return Ruling(3, "The amount is unclear.")
    if (currency := request.currency) != tx.config.money.currency:
        return Ruling(3, f"It is in {currency}, and your limits are in {tx.config.money.currency}.")
    if objection := restored(tx, request) or duplicate(tx, request) or refusal(tx, request):
        return Ruling(3, objection)
    others = (c.approval_id != request.id) & (c.currency == currency)
    total = request.amount + db.payments.total(tx, c.amount, c.root_id == request.root_id, others, *UNATTENDED)
    running = (
        "It is" if total == request.amount else f"It brings this job's total to {money_text(total, currency)}, which is"
    )
    if total > owner_above:
        return Ruling(3, f"{running} over {money_text(owner_above, currency)}.")
    if unattended_today(tx, request.project, others) + request.amount > daily:
        return Ruling(3, f"It would take today's spending without you past {money_text(daily, currency)}.")
    if total >= peer_from:
        return Ruling(2, f"{running} {money_text(peer_from, currency)} or more.")
    return Ruling(1)


def unattended_today(tx: Tx, project: str, *only: Condition) -> int:
    """Today's spending without the owner. An older reservation counts too, since it may yet be paid today."""
    c = db.payments.c
    today = or_(c.started_at.is_(None), c.started_at >= days.limit_day(tx).start)
    ours = (c.project == project, c.currency == tx.config.money.currency)
    return db.payments.total(tx, c.amount, *ours, today, *only, *UNATTENDED)


def refusals(tx: Tx, request: Approval) -> list[Approval]:
    """The refusals that bear on a request: all in its job, and the recent ones of the same payee."""
    c = db.approvals.c
    denied = (c.state == ApprovalState.DENIED, c.kind == ApprovalKind.SPEND, c.project == request.project)
    near = or_(c.root_id == request.root_id, c.decided_at > tx.now - PAYEE_REFUSAL)
    found = db.approvals.all(tx, *denied, near)
    return [one for one in found if one.root_id == request.root_id or _same_payee(one, request)]


def refusal(tx: Tx, request: Approval) -> str | None:
    if not (found := refusals(tx, request)):
        return None
    if found[-1].root_id == request.root_id:
        return f"{found[-1].decided_by} refused an earlier request in this job."
    return f"{found[-1].decided_by} refused a payment to this payee in the last 24 hours."


def overrules(yes: Approval, refused: Approval) -> bool:
    """Whether a yes sets a refusal aside, which only a later one does."""
    assert yes.decided_at and refused.decided_at
    return yes.decided_at > refused.decided_at


def _same_payee(one: Approval, other: Approval) -> bool:
    """Whether two requests pay the same payee. One in words has no payee field, so its words are searched."""
    if one.payee and other.payee:
        return fold(one.payee) == fold(other.payee)
    return any(a.payee and fold(a.payee) in fold(b.text) for a, b in ((one, other), (other, one)))


def restored(tx: Tx, request: Approval) -> str | None:
    """The objection to a job that may already have run once before a restore."""
    if not (restore := RESTORED.get(tx)) or request.root_id is None:
        return None
    job, c = db.tasks.get(tx, request.root_id), db.firings.c
    firing = db.firings.last(tx, c.schedule_id == job.schedule_id, c.task_id == job.id) if job.schedule_id else None
    began = firing.due if firing else job.created_at
    early = not restore["started"] or (began - AFTER_A_RESTORE).timestamp() < restore["started"]
    return str(restore["why"]) if early else None


def attempts(tx: Tx, root_id: int) -> int:
    """A number that rises with every retry, takeover, handoff and cancellation anywhere in a job."""
    c = db.tasks.c
    tree = or_(c.id == root_id, c.root_id == root_id)
    return db.tasks.total(tx, c.attempt, tree) + db.tasks.count(tx, tree, c.state == TaskState.CANCELLED)


def duplicate(tx: Tx, request: Approval) -> str | None:
    """The objection to what an earlier attempt may have paid. Words name no payee, so there the amount decides."""
    assert request.root_id is not None
    p, a = db.payments.c, db.approvals.c
    same = [p.root_id == request.root_id, p.approval_id == a.id, a.amount == request.amount]
    same.append(a.currency == request.currency)
    same += [p.payee.in_((fold(request.payee), ""))] if request.payee else []
    earlier = (p.attempt < attempts(tx, request.root_id)) & (a.run_id != request.run_id)
    if db.payments.first(tx, *same, p.state.in_(MAY_HAVE_LEFT), earlier | (p.state == PaymentState.UNKNOWN)):
        return "Possible duplicate: an earlier attempt at this job may have made this very payment."
    return None
