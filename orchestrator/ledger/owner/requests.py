"""The words in which each kind of request is put to the owner, wherever it is shown.

An agent's words appear only on one line, inside quotation marks that they cannot close, below the figures that
Crewline writes. The amount is on the button too. So no text can make a card seem to ask for something else.
"""

import re
from dataclasses import dataclass, field
from typing import assert_never

from orchestrator.ledger.money import allowances, budgets, gate, guards, payments
from orchestrator.ledger.runs import approvals
from orchestrator.ledger.team import days
from orchestrator.ledger.work import host_requests
from orchestrator.protocol.amounts import money_text, number_text
from orchestrator.protocol.text import one_line, visible
from orchestrator.store import schema as db
from orchestrator.store.schema import Approval, Payment
from orchestrator.store.states import ApprovalKind, ApprovalState, Payer, PaymentState
from orchestrator.store.tx import Tx

PAYMENT_NEWS = {
    PaymentState.STARTED: "Paying…",
    PaymentState.PAID: "Paid.",
    PaymentState.RECORDED: "Approved, not paid by Crewline.",
    PaymentState.UNKNOWN: "The payment's outcome is unknown.",
    PaymentState.FAILED: "The payment failed.",
}
HOW_TO_ANSWER = "Reply to this message to answer."


@dataclass(frozen=True)
class RequestView:
    id: str
    summary: str
    title: str
    text: str
    choices: list[str]
    yes: str  # the label of its button; empty if it takes an answer instead
    no: str
    outcome: str  # empty while it waits
    undo: str = ""  # the label of a receipt's button
    to_pay: bool = False  # it is approved, and `yes` and `no` now say whether the owner has paid it by hand
    copyable: list[str] = field(default_factory=list)  # the parts of `text` that a bank's form asks for


def view(tx: Tx, approval: Approval) -> RequestView:
    if (payment := payments.of(tx, approval)) and payment.state is PaymentState.TO_PAY:
        return _to_pay(tx, approval, payment)
    title, lines, yes, no = _content(tx, approval)
    if payment and payments.is_by_hand(approval, payment):
        word = "Paid" if payment.state is PaymentState.PAID else "Not paying"
        title = f"🧾 {word}: {money_text(payment.amount, payment.currency)}"
    outcome = "" if approval.state is ApprovalState.PENDING else _outcome(tx, approval)
    if outcome:
        lines.append(f"\n{outcome}")
    elif approval.peer:
        lines.append(f"With {approval.peer} for now.")
    elif approval.expires_at:
        verb = "Renews by itself" if approval.kind is ApprovalKind.BUDGET else "Expires"
        lines.append(f"{verb}: {days.local_time(tx, approval.expires_at)}")
    text = "\n".join(filter(None, [*lines, "" if outcome else f"Request {approval.key}"]))
    summary, undo = approvals.summary(approval), (approval.change or {}).get("label", "")
    return RequestView(approval.key, summary, title, text, approval.choices or [], yes, no, outcome, undo)


def _to_pay(tx: Tx, approval: Approval, payment: Payment) -> RequestView:
    amount, outcome = money_text(payment.amount, payment.currency), _outcome(tx, approval)
    payee, purpose = _quoted(approval.payee, approvals.MAX_PAYEE), _quoted(approval.text, gate.MAX_PURPOSE)
    lines = [f"Amount: {amount}", f"Payee: {payee}", f"Purpose: {purpose}", f"Agent: {approval.asker}"]
    lines += [f"Task: {db.tasks.get(tx, payment.task_id).name}", "", outcome]
    lines.append(guards.restored(tx, approval) or "No payment command is set, so no money has moved. Pay it yourself.")
    return RequestView(
        id=approval.key,
        summary=approvals.summary(approval),
        title=f"🧾 To pay: {amount}",
        text="\n".join([*lines, f"Request {approval.key}"]),
        choices=[],
        yes="Paid",
        no="Not paying",
        outcome=outcome,
        to_pay=True,
        copyable=[number_text(payment.amount, payment.currency), payee[1:-1], purpose[1:-1]],
    )


def _is_begun(approval: Approval) -> bool:
    return "begun" in (approval.change or {})


def _outcome(tx: Tx, approval: Approval) -> str:
    """Who decided what, and when."""
    stamp = f"by {approval.decided_by}, {days.local_time(tx, approval.decided_at or tx.now)}"
    denied = approval.state is ApprovalState.DENIED
    if approval.state is ApprovalState.EXPIRED:
        return "A new day has begun." if approval.kind is ApprovalKind.BUDGET else "⌛ Expired unused."
    if approval.state is ApprovalState.VOID:
        return f"Withdrawn. {approval.answer}"
    if approval.kind is ApprovalKind.OUTCOME:
        return f"Marked as {'not paid' if denied else 'paid'} {stamp}."
    if approval.kind is ApprovalKind.BUDGET:
        return f"{'Cancelled' if denied else 'Raised'} {stamp}."
    if approval.kind is ApprovalKind.DELIVERIES:
        return f"{'Dropped' if denied else 'Run'} {stamp}."
    if denied:
        return f"❌ Denied {stamp}."
    if approval.kind is ApprovalKind.CHANGE and _is_begun(approval):
        return f"Approved {stamp}. Crewline is making the change."
    if approval.kind is ApprovalKind.CHANGE:
        return f"Made for {stamp.removeprefix('by ')}. {approval.answer}".strip()
    if approval.kind is ApprovalKind.QUESTION:
        return f"Answered {stamp}: {one_line(approval.answer, 300)}"
    if approval.kind is ApprovalKind.ACTION and approval.choices and approval.answer == gate.ALLOW_FOR_TASK:
        return f"✅ Allowed for this task {stamp}."
    payment = payments.of(tx, approval)
    if payment and payments.is_by_hand(approval, payment):
        return f"✅ Approved {stamp}. {payment.output or 'Still to pay.'}"
    return f"✅ Approved {stamp}. {PAYMENT_NEWS.get(payment.state, '') if payment else ''}".strip()


def _quoted(text: str, limit: int) -> str:
    return "“" + re.sub('["“”„‟″＂〞❝❞]', "'", one_line(text, limit)) + "”"


def _content(tx: Tx, approval: Approval) -> tuple[str, list[str], str, str]:
    """The title, the lines, and the labels for yes and no."""
    task = f"Task: {db.tasks.get(tx, approval.task_id).name}" if approval.task_id else ""
    who = [f"Agent: {approval.asker}", task]
    amount = money_text(approval.amount, approval.currency)
    payee = f"Payee: {_quoted(approval.payee, approvals.MAX_PAYEE)}" if approval.payee else ""
    action = visible(approval.action).replace("\n", "\n  │ ")
    runs = f"Runs: {action}" if approval.action else ""
    match approval.kind:
        case ApprovalKind.SPEND | ApprovalKind.GRANT:
            purpose = f"Purpose: {_quoted(approval.text, gate.MAX_PURPOSE)}"
            why = f"Tier {approval.tier}: {approval.why}" if approval.why else ""
            lines = [f"Amount: {amount}", payee, purpose, *who, why, f"Payer: {_payer(tx, approval)}", runs]
            return f"💰 Spend {amount}?", lines, f"Approve {amount}", "Deny"
        case ApprovalKind.ACTION if approval.subject == host_requests.SUBJECT:
            return f"🔐 {approval.text}?", [*who, f"Hosts: {approval.action}", approval.why], "Approve", "Deny"
        case ApprovalKind.ACTION:
            return f"🔐 {approval.text}?", [*who, runs], "Approve", "Deny"
        case ApprovalKind.CHANGE:
            words = f"  │ {action}" if approval.action else ""
            mark = "⏳" if _is_begun(approval) else "✅"
            title = f"{mark} {approval.text}" if approval.state is ApprovalState.USED else f"🔧 {approval.text}?"
            return title, [approval.why, words], "Approve", "Deny"
        case ApprovalKind.QUESTION:
            how = HOW_TO_ANSWER if approval.state is ApprovalState.PENDING else ""
            lines = [_quoted(approval.text, 2000), task, approval.why, how]
            return f"❓ {approval.asker} has a question", lines, "", ""
        case ApprovalKind.BUDGET:
            raise_by = budgets.amount_text(approval.amount or 0, approval.unit)
            return f"⛽ {approval.text}", [approval.why], f"Raise by {raise_by}", "Cancel"
        case ApprovalKind.DELIVERIES:
            return f"📥 {approval.text}", [approval.why], "Run", "Drop"
        case ApprovalKind.OUTCOME:
            check = f"Check your account for payment id {approval.subject}. It will not run again by itself."
            lines = [f"Its outcome is unknown. {approval.why}", payee, task, check]
            return f"❔ {approval.text}", lines, "It was paid", "It was not paid"
        case _:
            assert_never(approval.kind)


def _payer(tx: Tx, approval: Approval) -> str:
    if approval.payer is Payer.CREWLINE:
        if approval.subject == gate.NO_COMMAND:
            return "nobody, as no payment command is set, so it is left for you to pay by hand"
        if approval.currency != tx.config.money.currency:
            return f"Crewline. Nothing is converted, so your payment command must handle {approval.currency}"
        return "Crewline"
    if approval.action:
        return "the tool below"
    payer = approval.asker
    if approval.call == gate.IN_WORDS:
        payer = "the agent that gets the task, which is held until you decide"
    if allowances.can_be_paid(tx, approval):
        payer += ". It may have Crewline pay this, to a payee that it names"
    return payer
