"""A reminder as it arrives, and what its buttons do."""

from orchestrator.chat.card import Button, Card
from orchestrator.ledger.owner import scheduling
from orchestrator.ledger.owner.table import Asker
from orchestrator.ledger.team import days
from orchestrator.store.schema import Firing
from orchestrator.store.tx import Tx

SNOOZES = {"done": None, "snooze": "in 1 hour", "tomorrow": "tomorrow"}


def draw(tx: Tx, firing: Firing, text: str) -> Card:
    if firing.done:
        return Card("✅ Reminder done", text)
    if firing.snoozed_until:
        return Card(f"💤 Snoozed until {days.local_time(tx, firing.snoozed_until)}", text)
    if firing.missed:
        text += f"\n\nThis was for {days.local_time(tx, firing.due)}, when Crewline was not running."
    buttons = tuple(Button(action.capitalize(), f"reminder:{firing.id}:{action}") for action in SNOOZES)
    return Card("🔔 Reminder", text, buttons=(buttons,))


def act(tx: Tx, asker: Asker, number: int, action: str) -> str:
    until = scheduling.answer_reminder(tx, asker, number, SNOOZES[action])
    return f"It comes again on {days.local_time(tx, until)}." if until else "Done."
