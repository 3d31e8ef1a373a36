"""What waits for a decision, and what has been spent."""

import re

from orchestrator.chat.card import Card
from orchestrator.chat.commands.base import Group, first_word
from orchestrator.chat.incoming import Incoming
from orchestrator.ledger.journal import events, outbox
from orchestrator.ledger.money import budgets, reports
from orchestrator.ledger.team import preferences
from orchestrator.ledger.team.authority import Rank
from orchestrator.protocol.amounts import cost_text
from orchestrator.protocol.errors import CrewlineError
from orchestrator.settings.config import BudgetConfig, Config
from orchestrator.store import schema as db
from orchestrator.store.schema import Outgoing
from orchestrator.store.states import EventKind, Priority, View
from orchestrator.store.tx import Tx

group = Group("Money")


@group.command("/approvals", "Everything that waits for you, with its buttons")
def _approvals(tx: Tx, message: Incoming, _: str) -> str | None:
    waiting = outbox.show_again(tx, message.place.project, message.place.id)
    if waiting > outbox.CARDS_AT_ONCE:
        return f"Those are the oldest {outbox.CARDS_AT_ONCE} of {waiting}. Decide them, then ask again."
    return None if waiting else "Nothing waits for you."


@group.command("/spend [days]", "Payments and model cost, by day, agent and task")
def _spend(tx: Tx, message: Incoming, text: str) -> None:
    if not re.fullmatch(r"[0-9]{0,2}", text) or not 1 <= (days := int(text or 7)) <= reports.MAX_DAYS:
        raise CrewlineError(f"Give a number of days from 1 to {reports.MAX_DAYS}, as in: /spend 7")
    db.outbox.add(tx, Outgoing(place_id=message.place.id, view=View.SPENDING, priority=Priority.ANSWER, subject=days))


@group.command("/budget [daily|task dollars]", "Show or change the model budgets")
def _budget(tx: Tx, message: Incoming, text: str) -> Card:
    project, (name, amount) = message.place.project, first_word(text.lower())
    if name:
        message.sender.require(Rank.OWNER)
        if name not in BudgetConfig.model_fields or not amount:
            raise CrewlineError(
                f"Name one of {', '.join(BudgetConfig.model_fields)} and an amount, as in: /budget daily 20"
            )
        value = amount.replace(",", "") if name.endswith("tokens") else amount
        preferences.set_budget(
            tx, project, name, getattr(Config.model_validate({"budget": {name: value}}).budget, name)
        )
        events.record(tx, message.place, EventKind.BUDGET, f"{message.sender.name} sets the budget {name} to {amount}")
        budgets.reconsider(tx, project)
    now = {name: preferences.budget(tx, project, name) for name in BudgetConfig.model_fields}
    return Card(
        "Model budgets",
        f"Each day: {cost_text(now['daily'])}\nEach job: {cost_text(now['task'])}\n"
        f"With no known price: {now['daily_tokens']:,} tokens a day, {now['task_tokens']:,} a job",
    )
