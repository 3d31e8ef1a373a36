"""An approval in words is an allowance: the run's own requests come out of it, so that one purchase counts once."""

from orchestrator.ledger.money import guards, payments
from orchestrator.ledger.runs import approvals
from orchestrator.ledger.team import authority
from orchestrator.protocol import subjects
from orchestrator.protocol.text import fold
from orchestrator.store import schema as db
from orchestrator.store.schema import Approval, Payment
from orchestrator.store.states import ApprovalKind, ApprovalState
from orchestrator.store.tx import Tx

IN_WORDS = "order"  # the `call` of a task that orders spending in words


def find(tx: Tx, request: Approval) -> Approval | None:
    """The run's approved PROPOSE of this purchase or else the order that it was delivered with, if enough is left."""
    c = db.approvals.c
    used = (c.kind == ApprovalKind.SPEND, c.state == ApprovalState.USED, c.expires_at > tx.now)
    earlier = db.approvals.all(tx, c.run_id == request.run_id, *used)
    proposals = [one for one in earlier if _is_proposal_of(one, request)]
    proposals.sort(key=lambda one: one.amount != request.amount)
    orders = [one for one in earlier if one.call == IN_WORDS]
    return next((one for one in (*proposals, *orders) if _covers(tx, one, request)), None)


def can_be_paid(tx: Tx, request: Approval) -> bool:
    """Whether a yes to this request in words would let its agent have the payment command run."""
    if request.payee or not (request.run_id and tx.config.money.command):
        return False
    agent = tx.config.agents.get(db.runs.get(tx, request.run_id).agent)
    return agent is not None and not agent.external and (agent.tools is None or "spend" in agent.tools)


def is_owners(tx: Tx, allowance: Approval) -> bool:
    return _left(tx, allowance).attended


def draw(tx: Tx, allowance: Approval, request: Approval) -> Approval:
    assert request.amount is not None
    left = _left(tx, allowance)
    db.payments.update(tx, left, amount=left.amount - request.amount)
    payments.reserve(tx, request, attended=left.attended)
    request = db.approvals.update(tx, request, tier=allowance.tier, why=f"Within the allowance {allowance.key}.")
    return approvals.close(tx, request, ApprovalState.APPROVED, allowance.decided_by or authority.CREWLINE)


def _left(tx: Tx, allowance: Approval) -> Payment:
    payment = payments.of(tx, allowance)
    assert payment is not None
    return payment


def _is_proposal_of(earlier: Approval, request: Approval) -> bool:
    if not earlier.by_tag or earlier.payee or not request.payee:
        return False
    return guards.is_alike(earlier, request) or not subjects.of(earlier.text)


def _overruled(tx: Tx, allowance: Approval) -> list[Approval]:
    """The refusals that the owner's yes set aside. That of a payee whom its words do not name still holds."""
    if not is_owners(tx, allowance):
        return []
    earlier = [no for no in guards.refusals(tx, allowance) if guards.overrules(allowance, no)]
    related = guards.related_jobs(tx, allowance.root_id)
    return [no for no in earlier if no.root_id in related or fold(no.payee) in fold(allowance.text)]


def _covers(tx: Tx, allowance: Approval, request: Approval) -> bool:
    """Whether a request fits an allowance, which named no payee and answers only the objections that the owner saw."""
    left = _left(tx, allowance)
    if not request.amount or request.amount > left.amount or request.currency != left.currency:
        return False
    seen = _overruled(tx, allowance)
    if any(no not in seen for no in guards.refusals(tx, request)):
        return False
    if not request.payee:
        return True
    known = guards.duplicates(tx, allowance)
    repeats = any(payment not in known for payment in guards.duplicates(tx, request))
    return not (repeats or guards.failing(tx, request) or guards.unlisted(tx, request))
