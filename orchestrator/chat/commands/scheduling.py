"""Schedules and the daily digest."""

from orchestrator.chat.card import Card
from orchestrator.chat.cards import digest, pages, schedule_card
from orchestrator.chat.commands.base import Group, first_word, leading_agent
from orchestrator.chat.incoming import Incoming
from orchestrator.ledger.schedules import schedules
from orchestrator.ledger.team import days
from orchestrator.ledger.work import tasks
from orchestrator.protocol.errors import CrewlineError
from orchestrator.protocol.times import When, parse_clock, split_when
from orchestrator.store.tx import Tx

group = Group("Schedules")


@group.command("/schedule when [agent] text", "Give a task on a schedule; or pause, resume, run or delete number N")
def _schedule(tx: Tx, message: Incoming, text: str) -> str | None:
    action, number = first_word(text)
    if action.lower() in schedule_card.ACTIONS:
        return schedule_card.act(tx, message.place, message.sender, number, action.lower())
    if not text:
        raise CrewlineError("Say when and what, as in: /schedule every weekday at 9am check the prices")
    when, rest = split_when(text, days.zone(tx), tx.now)
    agent, rest = leading_agent(tx, message.place.project, rest)
    schedule_card.show(tx, message.place, schedules.add(tx, message.place, when, tasks.NewTask(rest, agent)), "added")
    return None


@group.command("/schedules", "List the schedules, with their buttons")
def _schedules(tx: Tx, message: Incoming, _: str) -> None:
    pages.show(tx, message.place, "Schedules")


@group.command("/unschedule number", "Delete a schedule")
def _unschedule(tx: Tx, message: Incoming, text: str) -> str:
    return schedule_card.act(tx, message.place, message.sender, text, "delete")


@group.command("/digest [8:00|off]", "The last 24 hours, now or every day")
def _digest(tx: Tx, message: Incoming, text: str) -> Card | str:
    if not text:
        return digest.draw(tx, message.place.project)
    at = None if text.lower() == "off" else parse_clock(text.lower().removeprefix("at "))
    schedules.set_digest(tx, message.place, None if at is None else When(f"{at.minute} {at.hour} * * *"))
    return "No daily digest." if at is None else f"A digest comes here every day at {at:%H:%M} ({days.zone(tx)})."
