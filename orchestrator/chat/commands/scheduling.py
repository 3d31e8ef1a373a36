"""Schedules, reminders and the daily digest."""

import re

from orchestrator.chat.card import Card
from orchestrator.chat.cards import digest, pages, schedule_card
from orchestrator.chat.commands.base import Group, first_word, leading_agent
from orchestrator.chat.incoming import Incoming
from orchestrator.ledger.owner import control, scheduling
from orchestrator.ledger.team import days
from orchestrator.protocol.errors import CrewlineError
from orchestrator.protocol.times import MORNING, QUOTED, refuse_more_timing, split_when
from orchestrator.store.tx import Tx

group = Group("Schedules")


@group.command("/schedule when [agent] text", "Give a task on a schedule; or move, pause, resume, run or delete N")
def _schedule(tx: Tx, message: Incoming, text: str) -> str | None:
    action, number = first_word(text)
    if action.lower() in schedule_card.ACTIONS:
        return schedule_card.act(tx, message.asker, number, action.lower())
    if action.lower() == "move":
        number, to = first_word(number)
        moved = scheduling.change_schedule(tx, message.asker, number, to.removeprefix("to "))
        schedule_card.show(tx, message.asker, str(moved.id), "moved")
        return None
    if not text:
        raise CrewlineError("Say when and what, as in: /schedule every weekday at 9am check the prices")
    when, rest = split_when(text, days.zone(tx), tx.now)
    agent, task = leading_agent(tx, message.place.project, rest)
    if agent and not QUOTED.match(text):
        refuse_more_timing(text, when, task, days.zone(tx))
    added = scheduling.add_schedule(tx, message.asker, when.spec, task, agent)
    schedule_card.show(tx, message.asker, str(added.id), "added")
    return None


@group.command("/remind when text", "Have a reminder sent to you, once or regularly")
def _remind(tx: Tx, message: Incoming, text: str) -> None:
    if not text:
        raise CrewlineError("Say when and of what, as in: /remind Friday call the bank")
    when, rest = split_when(re.sub(r"(?i)^me\s+", "", text), days.zone(tx), tx.now, MORNING)
    added = scheduling.remind(tx, message.asker, when.spec, re.sub(r"(?i)^to\s+", "", rest))
    schedule_card.show(tx, message.asker, str(added.id), "added")


@group.command("/schedules", "List the schedules and reminders, with their buttons")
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
