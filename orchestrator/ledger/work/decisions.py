"""Decisions on approvals, and what follows from each. Buttons, tags, the CLI and the clock all end up here.

A front end calls the owner's operations only for someone whom its channel has shown to be an owner.
"""

from datetime import timedelta
from typing import assert_never

from orchestrator.ledger.journal import events, messages, outbox
from orchestrator.ledger.money import gate, grants, guards, outside_words, payees, payments
from orchestrator.ledger.runs import approvals, runs
from orchestrator.ledger.team import authority, days
from orchestrator.ledger.work import blocks, questions, tasks
from orchestrator.protocol.amounts import money_text
from orchestrator.protocol.errors import CrewlineError
from orchestrator.protocol.tags import Authorization
from orchestrator.protocol.times import duration_text
from orchestrator.store import schema as db
from orchestrator.store.schema import Approval, Task
from orchestrator.store.states import ApprovalKind, ApprovalState, EventKind, PaymentState, Priority, RunState, View
from orchestrator.store.tx import Tx

CLOCK_SKEW = timedelta(days=1)  # a tag may carry the date of another time zone


def decide(tx: Tx, key: str, by: str, *, yes: bool, answer: str = "") -> tuple[Approval, bool]:
    """Take an owner's decision. Returns the row, and whether this call decided: only the first one counts."""
    approval = approvals.by_key(tx, key)
    if approvals.has_lapsed(tx, approval):
        approval = _expire(tx, approval)
    if approval.state is not ApprovalState.PENDING:
        return approval, False
    if approval.kind is ApprovalKind.QUESTION and yes and not answer.strip():
        raise CrewlineError("That is a question, so it needs an answer rather than a yes.")
    if approval.kind is ApprovalKind.SPEND and yes:
        payments.reserve(tx, approval, attended=True)
        if answer == payees.ADD and approval.payee:
            payees.add(tx, approval, approval.payee, by)
    elif approval.kind is ApprovalKind.SPEND:
        in_job = (db.approvals.c.root_id == approval.root_id, db.approvals.c.kind == ApprovalKind.GRANT)
        approvals.void(tx, f"{by} refused a request in this job.", *in_job)
    return _settle(tx, approval, by, yes, answer, by_owner=True), True


def peer_decides(tx: Tx, approval: Approval, agent: str, *, yes: bool, answer: str) -> None:
    """Take an agent's decision. Only the one that was asked can decide, and only while the request is with it."""
    if approval.state is not ApprovalState.PENDING or approval.peer != agent or approval.asker == agent:
        raise CrewlineError("That request is not yours to decide.")
    if approval.kind is ApprovalKind.SPEND:
        headline = f"{agent} {'approves' if yes else 'refuses'} {approval.asker}'s {approvals.summary(approval)}"
        events.record(tx, approval, EventKind.VERDICT, headline, answer[:500], tell=Priority.ROUTINE)
    _settle(tx, approval, agent, yes, answer, by_owner=False)


def authorize(
    tx: Tx, project: str, tag: Authorization, by: str, about: Task | Approval | None, *, unseen: bool = False
) -> str:
    """Act on an owner's AUTHORIZED tag: approve the one request that it fits, or grant it to the task.

    With `unseen`, the tag came with the task, so the owner has seen no card of it.
    """
    expiry = tx.config.approvals.expiry
    if tag.latest < tx.now - expiry or tag.earliest > tx.now + CLOCK_SKEW:
        today = tx.now.astimezone(days.zone(tx)).date()
        raise CrewlineError(
            f"That tag grants nothing: its date must lie within the last {duration_text(expiry)}. Today is {today}."
        )
    waiting = [request for request in approvals.pending(tx, project) if request.kind is ApprovalKind.SPEND]
    if isinstance(about, Approval):
        waiting = [request for request in waiting if request.id == about.id]
    elif about:
        waiting = [request for request in waiting if about.id in runs.lineage(tx, request.task_id)]
    fitting = [request for request in waiting if grants.covers(tag.cents, tag.currency, tag.action, request)]
    if len(fitting) > 1:
        raise CrewlineError(f"{len(fitting)} requests fit that tag. Which one? Reply to its card, or tap Approve.")
    if fitting and unseen and (warning := guards.warning(tx, fitting[0])):
        return f"The tag alone does not approve that, so decide on its card. {warning}"
    if fitting:
        approval, decided = decide(tx, fitting[0].key, by, yes=True)
        return f"Approved: {approvals.summary(approval)}." if decided else "That request has expired."
    if waiting:
        asked = "; ".join(approvals.summary(request) for request in waiting[:5])
        raise CrewlineError(f"Nothing was approved: that tag does not fit what waits ({asked}). Which did you mean?")
    if isinstance(about, Approval):
        raise CrewlineError("Nothing was approved: that card is not a spend request that still waits.")
    if about is None or not about.is_open:
        amount = money_text(tag.cents, tag.currency)
        raise CrewlineError(
            f"No request for {amount} is waiting. Which task is it for? Reply to its card with the tag."
        )
    for earlier in grants.unused(tx, [about.id]):
        if (earlier.amount, earlier.currency, earlier.action) != (tag.cents, tag.currency, " ".join(tag.action)):
            continue
        if not outside_words.objection(tx, earlier):
            return f"{about.name} already has that grant, unused. Nothing was added."
        approvals.withdraw(tx, earlier, "It was granted anew.")
    grant = grants.add(tx, about, tag, by)
    return f"Granted: {grant.text}, for the task {about.name}. It can be used once, within {duration_text(expiry)}."


def on_deadline(tx: Tx, approval: Approval) -> None:
    """Move a silent request on: from a peer to the owner, who gets one reminder before it expires."""
    if approvals.has_lapsed(tx, approval):
        _expire(tx, approval)
    elif approval.peer:
        approvals.ask_owner(tx, approval, f"{approval.why} {approval.peer} did not answer.".strip())
    else:
        db.approvals.update(tx, approval, deadline=approval.expires_at)
        events.record(tx, approval, EventKind.REMINDER, f"Still waiting: {approvals.summary(approval)}")
        outbox.add_card(tx, View.APPROVAL, approval, Priority.ANSWER, remark="Reminder: this still waits for you.")


def _expire(tx: Tx, approval: Approval) -> Approval:
    return _follow_up(tx, approvals.close(tx, approval, ApprovalState.EXPIRED, authority.CREWLINE), by_owner=False)


def _settle(tx: Tx, approval: Approval, by: str, yes: bool, answer: str, *, by_owner: bool) -> Approval:
    used_later = approval.kind in (ApprovalKind.SPEND, ApprovalKind.ACTION)
    agreed = ApprovalState.APPROVED if used_later else ApprovalState.USED
    state = agreed if yes else ApprovalState.DENIED
    return _follow_up(tx, approvals.close(tx, approval, state, by, answer), by_owner=by_owner)


def _follow_up(tx: Tx, approval: Approval, *, by_owner: bool) -> Approval:
    denied = approval.state is ApprovalState.DENIED
    match approval.kind:
        case ApprovalKind.OUTCOME:
            payment = db.payments.first(tx, db.payments.c.key == approval.subject)
            assert payment is not None
            outcome = PaymentState.FAILED if denied else PaymentState.PAID
            payments.finish(tx, payment.id, outcome, f"It was interrupted, and {approval.decided_by} checked.")
        case ApprovalKind.BUDGET:
            if denied:
                _cancel_waiting(tx, approval)
        case ApprovalKind.SPEND:
            if approval.call == gate.IN_WORDS and approval.state is not ApprovalState.APPROVED:
                _withhold(tx, approval, cancel=by_owner)
        case ApprovalKind.QUESTION:
            if approval.task_id and not approval.by_tag:  # kept for whoever tries next
                task = db.tasks.get(tx, approval.task_id)
                messages.say_on(tx, task, authority.CREWLINE, questions.answer_text(approval))
        case ApprovalKind.DELIVERIES:  # the sweep makes their tasks, a batch at a time
            fate: dict[str, object] = {"text": "", "payload": ""} if denied else {"deadline": tx.now}
            db.deliveries.update_all(tx, db.deliveries.c.approval_id == approval.id, approval_id=None, **fate)
        case ApprovalKind.CHANGE | ApprovalKind.ACTION | ApprovalKind.GRANT:
            pass
        case _:
            assert_never(approval.kind)
    for run in runs.waiting_for(tx, approval):
        # A tool call collects its verdict by being repeated, and a PROPOSE when its run is claimed.
        if approval.by_tag and approval.kind is ApprovalKind.QUESTION:
            runs.tell(tx, run, questions.answer_text(approval))
        runs.requeue(tx, run)
    return db.approvals.get(tx, approval.id)


def _withhold(tx: Tx, order: Approval, *, cancel: bool) -> None:
    """Cancel or block a task whose spending in words was not approved, so that it is never delivered."""
    assert order.run_id is not None
    run = db.runs.get(tx, order.run_id)
    if run.state is RunState.ENDED:
        return
    task = runs.task_of(tx, run)
    if cancel:
        tasks.cancel(tx, task, order.decided_by or authority.OWNER)
    else:
        blocks.wait_for_owner(tx, task, f"Not delivered, because it orders spending. {approvals.refusal_text(order)}")


def _cancel_waiting(tx: Tx, budget: Approval) -> None:
    """Cancel each job that waits, from its top, since a parent would only run into the same limit."""
    for run in runs.waiting_for(tx, budget):
        if run.task_id is None:
            runs.move(tx, run, RunState.ENDED)
        elif (job := db.tasks.get(tx, runs.lineage(tx, run.task_id)[-1])).is_open:
            tasks.cancel(tx, job, budget.decided_by or authority.OWNER)
