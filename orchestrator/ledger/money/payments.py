"""A payment's life: reserved, recorded as started before it runs, then paid, failed or unknown."""

import re
import uuid
from datetime import timedelta

from orchestrator.ledger.journal import events, outbox
from orchestrator.ledger.money import guards
from orchestrator.ledger.runs import approvals, runs
from orchestrator.ledger.team import authority, days
from orchestrator.protocol.amounts import money_text
from orchestrator.protocol.errors import CrewlineError
from orchestrator.protocol.text import clip, fold, one_line
from orchestrator.store import schema as db
from orchestrator.store.schema import Approval, Payment, Run
from orchestrator.store.states import ApprovalKind, ApprovalState, EventKind, Payer, PaymentState, Priority, View
from orchestrator.store.tx import Tx

REPORT_MARGIN = timedelta(seconds=30)  # for the worker to end a command that timed out, and say so
MAX_OUTPUT = 2000
CUT_OFF = "Crewline stopped while the payment was running."
SCRIPT = re.compile(r"[\w./-]+\.(?:py|sh|js|mjs|ts|rb|pl|php)")


def of(tx: Tx, approval: Approval) -> Payment | None:
    return db.payments.first(tx, db.payments.c.approval_id == approval.id)


def currency_asked_in(tx: Tx, run: Run, request_key: str) -> str:
    """What a bare number in this tool call means. A repeated call keeps its currency when the setting has changed."""
    earlier = approvals.of_request(tx, run, request_key)
    return earlier.currency if earlier else tx.config.money.currency


def reserve(tx: Tx, approval: Approval, *, attended: bool) -> Payment:
    if payment := of(tx, approval):
        return db.payments.update(tx, payment, attended=attended)
    assert approval.task_id is not None and approval.root_id is not None
    payment = Payment(
        key=str(uuid.uuid4()),
        project=approval.project,
        approval_id=approval.id,
        task_id=approval.task_id,
        root_id=approval.root_id,
        agent=approval.asker,
        amount=approval.amount or 0,
        currency=approval.currency,
        payee=fold(approval.payee),
        attempt=guards.attempts(tx, approval.root_id),
        attended=attended,
    )
    return db.payments.add(tx, payment)


def without_arguments(command: str) -> str:
    """The payment command's program and script. Any other argument may be a secret that no redaction knows of."""
    program, *arguments = command.split(" ")
    scripts = [one for one in arguments[:1] if SCRIPT.fullmatch(one)]
    return " ".join([program, *scripts, "…"] if arguments != scripts else [program, *scripts])


def start(tx: Tx, approval: Approval, payment: Payment, ran: str) -> Payment:
    """Use up the approval and record the start. With nothing to run, the owner or the asker pays."""
    approvals.use(tx, approval)
    started = {"started_at": tx.now, "attempt": guards.attempts(tx, payment.root_id)}
    if not ran and approval.payer is Payer.CREWLINE:
        events.record(tx, approval, EventKind.PAYMENT, f"To pay: {approvals.summary(approval)}", _story(approval))
        if not outbox.has_card(tx, View.APPROVAL, approval):  # else that card turns into this one, with no second ring
            outbox.add_card(tx, View.APPROVAL, approval, Priority.URGENT)
        return db.payments.update(tx, payment, state=PaymentState.TO_PAY, **started)
    if not ran:
        headline = f"Approved, not paid by Crewline: {approvals.summary(approval)}"
        events.record(tx, approval, EventKind.PAYMENT, headline, _story(approval), tell=Priority.ROUTINE)
        return db.payments.update(tx, payment, state=PaymentState.RECORDED, **started)
    events.record(tx, approval, EventKind.PAYMENT, f"Paying {approvals.summary(approval)}", f"Payment {payment.key}")
    deadline = tx.now + tx.config.money.timeout + REPORT_MARGIN
    return db.payments.update(tx, payment, state=PaymentState.STARTED, ran=ran, deadline=deadline, **started)


def finish(tx: Tx, payment_id: int, outcome: PaymentState, output: str) -> None:
    """Record what happened. This needs no claim: money that has left is a fact, whoever holds the task by now."""
    payment = db.payments.get(tx, payment_id)
    if outcome is PaymentState.UNKNOWN:
        if payment.state is PaymentState.STARTED:
            _ask_outcome(tx, db.payments.update(tx, payment, state=outcome, deadline=None), output)
        return
    if (question := outcome_question(tx, payment)) and question.state is ApprovalState.PENDING:
        approvals.withdraw(tx, question, "The payment's own report arrived.")
        for run in runs.waiting_for(tx, question):
            runs.requeue(tx, run)
    db.payments.update(tx, payment, state=outcome, deadline=None, output=clip(output, MAX_OUTPUT))
    approval = db.approvals.get(tx, payment.approval_id)
    outbox.redraw(tx, View.APPROVAL, approval)
    if outcome is PaymentState.PAID:
        urgency = Priority.URGENT if payment.state is PaymentState.FAILED else Priority.ROUTINE
        headline = f"Paid {approvals.summary(approval)}"
        events.record(tx, approval, EventKind.PAYMENT, headline, _story(approval), tell=urgency)
    else:
        _tell_failure(tx, approval, payment, clip(output, 500))


def _tell_failure(tx: Tx, approval: Approval, payment: Payment, output: str) -> None:
    """Tell of a failed payment. It rings if the owner approved it, or if its job may end without a word."""
    headline, tell, once = f"Payment failed: {approvals.summary(approval)}", Priority.ROUTINE, None
    if payment.state is PaymentState.STARTED:  # or the owner has already been asked about it
        if payment.attended:
            tell = Priority.URGENT
        elif db.tasks.get(tx, payment.root_id).quiet:  # with a key, the same failure at the next run is silent
            tell, once = Priority.URGENT, f"failed:{payment.key}"
    events.record(tx, approval, EventKind.PAYMENT, headline, output, tell=tell, once=once)


def settle_by_hand(tx: Tx, approval: Approval, by: str, *, paid: bool) -> bool:
    """Take the owner's word on what was theirs to pay. False if they have given it already."""
    payment = of(tx, approval)
    if payment is None or not is_by_hand(approval, payment):
        raise CrewlineError("That request is not one for you to pay by hand. The list of approvals shows those.")
    if payment.state is not PaymentState.TO_PAY:
        return False
    word = "Paid by hand" if paid else "Not paying"
    output = f"{word}, said {by}, {days.local_time(tx, tx.now)}."
    db.payments.update(tx, payment, state=PaymentState.PAID if paid else PaymentState.RELEASED, output=output)
    events.record(tx, approval, EventKind.PAYMENT, f"{word} ({by}): {approvals.summary(approval)}")
    outbox.redraw(tx, View.APPROVAL, approval)
    return True


def is_by_hand(approval: Approval, payment: Payment) -> bool:
    """Whether the owner was asked to pay it, since there was no payment command."""
    asked = payment.started_at is not None and payment.state is not PaymentState.RECORDED
    return asked and approval.payer is Payer.CREWLINE and not payment.ran


def abandon(tx: Tx, run: Run) -> None:
    """Ask the owner about the started payments of a run that will never come back to report them."""
    if not run.root_id:
        return
    c = db.payments.c
    for payment in db.payments.all(tx, c.root_id == run.root_id, c.state == PaymentState.STARTED):
        if db.approvals.get(tx, payment.approval_id).run_id == run.id:
            finish(tx, payment.id, PaymentState.UNKNOWN, CUT_OFF)


def outcome_question(tx: Tx, payment: Payment) -> Approval | None:
    c = db.approvals.c
    return db.approvals.last(tx, c.root_id == payment.root_id, c.kind == ApprovalKind.OUTCOME, c.subject == payment.key)


def report(tx: Tx, payment: Payment, output: str) -> str:
    """What the agent is told of a payment that is over."""
    approval = db.approvals.get(tx, payment.approval_id)
    what, payer = approvals.summary(approval), "Crewline" if approval.payer is Payer.CREWLINE else "This tool call"
    payment = db.payments.get(tx, payment.id)
    if payment.state is PaymentState.TO_PAY:
        return (
            f"{what}: approved, not paid. There is no payment command, so no money has moved. The owner has been "
            "asked to pay it by hand; do not ask again."
        )
    if is_by_hand(approval, payment):
        return f"{what}: {payment.output} Do not ask again."
    if payment.state is PaymentState.PAID:
        return f"Paid {what}. {payer} made the payment (id {payment.key}); do not pay it again.\n{output}".strip()
    return f"The payment of {what} failed, but money may still have moved.\n{output}".strip()


def _story(approval: Approval) -> str:
    return f"Tier {approval.tier}. Asked by {approval.asker}, approved by {approval.decided_by}."


def _ask_outcome(tx: Tx, payment: Payment, cause: str) -> None:
    """Ask the owner whether a payment went through. Until then the reservation stays, and nothing runs again."""
    approval = db.approvals.get(tx, payment.approval_id)
    text = f"Did the payment of {money_text(approval.amount, approval.currency)} go through?"
    details = {"subject": payment.key, "amount": payment.amount, "currency": payment.currency, "payee": approval.payee}
    question = approvals.add(tx, approval, ApprovalKind.OUTCOME, text, asker=authority.CREWLINE, **details)
    approvals.ask_owner(tx, question, one_line(cause, 300))
    outbox.redraw(tx, View.APPROVAL, approval)
