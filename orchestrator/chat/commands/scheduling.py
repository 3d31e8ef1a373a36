"""Schedules and the daily digest."""

from orchestrator.chat.card import Card
from orchestrator.chat.cards import digest, pages, schedule_card
from orchestrator.chat.commands.base import Group, first_word, leading_agent
from orchestrator.chat.incoming import Incoming
from orchestrator.ledger.owner import control, scheduling
from orchestrator.ledger.team import days
from orchestrator.protocol.errors import CrewlineError
from orchestrator.protocol.times import split_when
from orchestrator.store.tx import Tx

group = Group("Schedules")


@group.command("/schedule when [agent] text", "Give a task on a schedule; or pause, resume, run or delete number N")
def _schedule(tx: Tx, message: Incoming, text: str) -> str | None:
    action, number = first_word(text)
    if action.lower() in schedule_card.ACTIONS:
        return schedule_card.act(tx, message.asker, number, action.lower())
    if not text:
        raise CrewlineError("Say when and what, as in: /schedule every weekday at 9am check the prices")
    rest = split_when(text, days.zone(tx), tx.now)[1]
    agent, task = leading_agent(tx, message.place.project, rest)
    added = scheduling.add_schedule(tx, message.asker, text[: len(text) - len(rest)], task, agent)
    schedule_card.show(tx, message.asker, str(added.id), "added")
    return None


@group.command("/schedules", "List the schedules, with their buttons")
def _schedules(tx: Tx, message: Incoming, _: str) -> None:
    pages.show(tx, message.asker, "Schedules")


@group.command("/unschedule number", "Delete a schedule")
def _unschedule(tx: Tx, message: Incoming, text: str) -> str | None:
    return schedule_card.act(tx, message.asker, text, "delete")


@group.command("/digest [8:00|off]", "The last 24 hours, now or every day")
def _digest(tx: Tx, message: Incoming, text: str) -> Card | str:
    if not text:
        return digest.draw(control.show_digest(tx, message.asker))
    at = scheduling.set_digest(tx, message.asker, text)
    return "No daily digest." if at is None else f"A digest comes here every day at {at:%H:%M} ({days.zone(tx)})."
