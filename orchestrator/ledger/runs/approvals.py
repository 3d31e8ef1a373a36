"""The one way to ask for a decision, be it on money, a command, a budget or a question.

This module keeps the row and its cards. What follows from a decision is in `decisions`.
"""

import secrets
from itertools import chain
from typing import Any

from orchestrator.ledger.journal import events, messages, outbox
from orchestrator.ledger.runs import runs
from orchestrator.ledger.team import authority, roster, tokens
from orchestrator.protocol.amounts import money_text
from orchestrator.protocol.errors import CrewlineError
from orchestrator.protocol.text import one_line
from orchestrator.store import schema as db
from orchestrator.store.mapping.records import Condition
from orchestrator.store.schema import Approval, Place, Run, Task
from orchestrator.store.states import (
    AgentKind,
    ApprovalKind,
    ApprovalState,
    EventKind,
    PaymentState,
    Presence,
    Priority,
    RunKind,
    View,
)
from orchestrator.store.tx import Tx

PENDING = db.approvals.c.state == ApprovalState.PENDING
UNUSED = db.approvals.c.state.in_((ApprovalState.PENDING, ApprovalState.APPROVED))
MAX_PAYEE = 200
TIER_3_TAG = "[BLOCKED:financial-gate:tier3]"


def add(tx: Tx, about: Run | Task | Approval | Place, kind: ApprovalKind, text: str, **details: Any) -> Approval:
    """Record a request. One that a run makes is its agent's; any other needs an `asker`."""
    own: dict[str, Any] = {"run_id": about.id, "asker": about.agent} if isinstance(about, Run) else {}
    return db.approvals.add(tx, Approval(key=new_key(tx), kind=kind, text=text, **(runs.scope(about) | own | details)))


def new_key(tx: Tx) -> str:
    key = secrets.token_hex(5)
    while db.approvals.first(tx, db.approvals.c.key == key):
        key = secrets.token_hex(5)
    return key


def of_request(tx: Tx, run: Run, request_key: str) -> Approval | None:
    return db.approvals.first(tx, db.approvals.c.run_id == run.id, db.approvals.c.call == request_key)


def by_key(tx: Tx, key: str) -> Approval:
    if approval := db.approvals.first(tx, db.approvals.c.key == key.lower()):
        return approval
    raise CrewlineError(f'There is no request "{one_line(key, 20)}". The list of approvals shows those that wait.')


def pending(tx: Tx, project: str) -> list[Approval]:
    return db.approvals.all(tx, db.approvals.c.project == project, PENDING)


def summary(approval: Approval) -> str:
    """One line for logs, lists and a peer's verdict. A payee is never cut."""
    if approval.kind is not ApprovalKind.SPEND:
        return one_line(approval.text, 120)
    amount = money_text(approval.amount, approval.currency)
    return amount + (f" to {one_line(approval.payee, MAX_PAYEE)}" if approval.payee else "")


def ask_owner(tx: Tx, approval: Approval, why: str = "") -> Approval:
    """Put a card in front of the owner. A budget, a payment's outcome or a flood stays open until it is answered."""
    runs.end_all(tx, _deciding(approval))
    rules = tx.config.approvals
    lasting = approval.kind in (ApprovalKind.BUDGET, ApprovalKind.OUTCOME, ApprovalKind.DELIVERIES)
    expires_at = approval.expires_at if lasting else tx.now + rules.expiry
    remind_at = tx.now + min(rules.reminder, rules.expiry / 2)
    undecided = {"state": ApprovalState.PENDING, "peer": None, "decided_by": None, "decided_at": None}
    timing = {"expires_at": expires_at, "deadline": min(remind_at, expires_at or remind_at)}
    approval = db.approvals.update(tx, approval, why=why or approval.why, **undecided, **timing)
    headline = f"{approval.asker} asks the owner: {summary(approval)}"
    if approval.kind is ApprovalKind.SPEND and approval.tier == 3 and approval.task_id:
        headline = f"{TIER_3_TAG} {headline}"
        messages.say(tx, approval.project, messages.task_room(approval.task_id), authority.CREWLINE, headline)
    events.record(tx, approval, EventKind.ASKED, headline, approval.why)
    outbox.add_card(tx, View.APPROVAL, approval, Priority.URGENT)
    return approval


def adopt_card(tx: Tx, key: str, place: Place, frontend: str, chat: str, message: str) -> None:
    """Keep a tapped card up to date that the outbox does not know, since it was sent just as Crewline died."""
    approval = db.approvals.first(tx, db.approvals.c.key == key, db.approvals.c.project == place.project)
    if approval and outbox.behind(tx, frontend, chat, message) is None:
        outbox.add_card(tx, View.APPROVAL, approval, Priority.ANSWER, place_id=place.id)
        (card,) = db.outbox.latest(tx, 1)
        outbox.posted(tx, card, frontend, chat, message)


def choose_peer(tx: Tx, run: Run, approval: Approval) -> str | None:
    """Who judges a spend: a model before a command agent, which might carry it out instead. An outside
    agent comes last, and only if it has a token to show that the verdict is its own."""
    others = [agent for agent in roster.stand_ins(tx, run.project, run.agent) if agent.name != approval.asker]
    ranked = [agent for kind in (AgentKind.MODEL, AgentKind.COMMAND) for agent in others if agent.kind is kind]
    outside = (agent for agent in others if agent.presence is not Presence.OFFLINE and tokens.has_token(tx, agent))
    return next((agent.name for agent in chain(ranked, outside)), None)


def ask_peer(tx: Tx, approval: Approval, peer: str) -> Approval:
    """Ask another agent, in a short run. If it has not decided by its timeout, the owner is asked."""
    approval = db.approvals.update(tx, approval, peer=peer, deadline=tx.now + roster.timeout(tx, peer))
    events.record(tx, approval, EventKind.ASKED, f"{approval.asker} asks {peer}: {summary(approval)}")
    if roster.named(tx, approval.project, peer).kind is not AgentKind.EXTERNAL:
        runs.start(tx, approval, peer, RunKind.VERDICT if approval.kind is ApprovalKind.SPEND else RunKind.ANSWER)
    elif approval.kind is ApprovalKind.SPEND:
        asked = (
            f"{approval.asker} asks for your verdict on {summary(approval)}, for: {one_line(approval.text, 1000)}\n"
            f'Judge it; do not carry it out. Answer "APPROVED: {approval.key}" or "REFUSED: {approval.key}", and why.'
        )
        messages.notify(tx, approval.project, peer, asked, task_id=approval.task_id)
    return approval


def close(tx: Tx, approval: Approval, state: ApprovalState, by: str, answer: str = "") -> Approval:
    """Record a decision, an expiry or a withdrawal. Whatever is not a yes gives its reservation back."""
    runs.end_all(tx, _deciding(approval))
    usable = state is ApprovalState.APPROVED
    expires_at = tx.now + tx.config.approvals.expiry if usable else approval.expires_at
    timing = {"expires_at": expires_at, "deadline": expires_at if usable else None}
    # A yes that lapses unused still shows who gave it.
    decided = {"decided_by": approval.decided_by or by, "decided_at": approval.decided_at or tx.now}
    approval = db.approvals.update(tx, approval, state=state, answer=answer, **timing, **decided)
    if not usable:
        reserved = (db.payments.c.approval_id == approval.id, db.payments.c.state == PaymentState.RESERVED)
        db.payments.update_all(tx, *reserved, state=PaymentState.RELEASED)
    verb = EventKind.ANSWERED if state is ApprovalState.USED else EventKind(state)
    events.record(tx, approval, verb, f"{verb.capitalize()} ({by}): {summary(approval)}", answer)
    outbox.redraw(tx, View.APPROVAL, approval)
    return approval


def use(tx: Tx, approval: Approval) -> Approval:
    """Spend a yes. It cannot be spent again."""
    assert approval.state is ApprovalState.APPROVED
    outbox.redraw(tx, View.APPROVAL, approval)
    return db.approvals.update(tx, approval, state=ApprovalState.USED, deadline=None)


def is_unused(approval: Approval) -> bool:
    return approval.state in (ApprovalState.PENDING, ApprovalState.APPROVED)


def has_lapsed(tx: Tx, approval: Approval) -> bool:
    return is_unused(approval) and approval.expires_at is not None and approval.expires_at <= tx.now


def withdraw(tx: Tx, approval: Approval, reason: str) -> Approval:
    return close(tx, approval, ApprovalState.VOID, authority.CREWLINE, reason)


def void(tx: Tx, reason: str, *where: Condition) -> None:
    """Withdraw every unused request that matches. The question whether a payment went through outlives its task."""
    voidable = (UNUSED, db.approvals.c.kind != ApprovalKind.OUTCOME)
    if db.approvals.first(tx, *voidable) is None:  # the usual case, and one answer serves a whole batch of writes
        return
    for approval in db.approvals.all(tx, *voidable, *where):
        withdraw(tx, approval, reason)


def refusal_text(approval: Approval) -> str:
    """What the asker is told when the answer is not a yes."""
    if approval.state is ApprovalState.DENIED:
        reason = f" Reason: {approval.answer}" if approval.answer else ""
        return f"Denied by {approval.decided_by}. Nothing was done. Do not ask again in another form.{reason}"
    if approval.state is ApprovalState.EXPIRED:
        return "The request expired. Nothing was done."
    return f"The request was withdrawn: {approval.answer}"


def _deciding(approval: Approval) -> Condition:
    return (db.runs.c.approval_id == approval.id) & db.runs.c.kind.in_((RunKind.VERDICT, RunKind.ANSWER))
