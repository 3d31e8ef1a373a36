"""What waits for a decision, and what has been spent."""

import re

from orchestrator.chat.card import Card
from orchestrator.chat.commands.base import Group, first_word
from orchestrator.chat.incoming import Incoming
from orchestrator.ledger.journal import outbox
from orchestrator.ledger.money import reports
from orchestrator.ledger.owner import control, money, payees
from orchestrator.ledger.owner.table import Asker
from orchestrator.ledger.team import places
from orchestrator.protocol.amounts import cost_text
from orchestrator.protocol.errors import CrewlineError
from orchestrator.store.states import View
from orchestrator.store.tx import Tx

group = Group("Money")


@group.command("/approvals", "Everything that waits for you, with its buttons")
def _approvals(tx: Tx, message: Incoming, _: str) -> str | None:
    money.list_approvals.check(message.asker)
    here = message.place
    waiting = outbox.show_again(tx, here.project, here.id)
    for project in places.guests(tx, here.project):
        its_place = places.place(tx, here.frontend, here.chat, here.topic, project)
        waiting = max(waiting, outbox.show_again(tx, project, its_place.id))
    lines = control.waiting_elsewhere(tx, here.project)
    if waiting > outbox.CARDS_AT_ONCE:
        lines.append(f"Those are the oldest {outbox.CARDS_AT_ONCE} of {waiting}. Decide them, then ask again.")
    if not (waiting or lines):
        return "Nothing waits for you."
    return "\n".join(lines) or None


@group.command("/spend [days|csv]", "What was spent, and the most that could be")
def _spend(tx: Tx, message: Incoming, text: str) -> None:
    if text.lower() == "csv":
        return send_audit(tx, message.asker)
    money.show_spending.check(message.asker)
    reports.check_days(days := int(text or 7) if re.fullmatch(r"[0-9]{0,2}", text) else 0)
    return outbox.add_view(tx, message.place, View.SPENDING, days)


def send_audit(tx: Tx, asker: Asker) -> None:
    money.audit.check(asker)
    outbox.add_view(tx, asker.place(tx), View.AUDIT, 0)


@group.command("/budget [daily|task|monthly dollars]", "Show or change the model budgets")
def _budget(tx: Tx, message: Incoming, text: str) -> Card:
    asker = message.asker
    now = money.set_budget(tx, asker, *first_word(text.lower())) if text else money.show_budgets(tx, asker)
    costs = {name: "no limit" if amount is None else cost_text(amount) for name, amount in now.items()}
    return Card(
        "Model budgets",
        f"Each day: {costs['daily']}\nEach job: {costs['task']}\nAny 30 days, all projects: {costs['monthly']}\n"
        f"With no known price: {now['daily_tokens']:,} tokens a day, {now['task_tokens']:,} a job",
    )


@group.command("/payees [add|remove name]", "Show or change who may be paid without you")
def _payees(tx: Tx, message: Incoming, text: str) -> Card:
    verb, name = first_word(text)
    change = {"add": payees.add_payee, "remove": payees.remove_payee}.get(verb.lower())
    if text and change is None:
        raise CrewlineError("Send /payees alone, or with add or remove and a name.")
    now = change(tx, message.asker, name) if change else payees.list_payees(tx, message.asker)
    if now.configured is None:
        return Card("Payees", "Anyone may be paid within the limits. To keep to a list, set money.payees.")
    lines = [*now.configured, *(f"{one} (added)" for one in now.added)]
    return Card("Payees", "\n".join([*lines, "A payment to anyone else comes to you."]))
