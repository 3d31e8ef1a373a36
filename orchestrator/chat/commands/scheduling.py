"""Schedules."""

from orchestrator.chat import approval_cards
from orchestrator.chat.card import Card
from orchestrator.chat.commands.base import Group, leading_agent
from orchestrator.chat.incoming import Incoming
from orchestrator.ledger import schedules, tasks
from orchestrator.protocol.errors import CrewlineError
from orchestrator.protocol.text import one_line
from orchestrator.protocol.times import When, split_when
from orchestrator.store.schema import Schedule
from orchestrator.store.tx import Tx

group = Group("Schedules")


@group.command("/schedule when [agent] text", "Give a task on a schedule")
def _schedule(tx: Tx, message: Incoming, text: str) -> Card:
    if not text:
        raise CrewlineError("Say when and what, as in: /schedule every weekday at 9am check the prices")
    when, rest = split_when(text, tx.config.zone, tx.now)
    agent, rest = leading_agent(tx, message.place.project, rest)
    schedule = schedules.add(tx, message.place, when, tasks.Order(rest, agent))
    times: list[str] = []
    due = schedule.deadline
    while due and len(times) < 3:
        times.append(approval_cards.local_time(tx, due))
        due = when.after(due, tx.config.zone)
    return Card(
        f"⏰ Schedule {schedule.id} added",
        f"{_describe(tx, schedule)}\nNext ({tx.config.timezone}): {'; '.join(times)}",
    )


@group.command("/schedules", "List the schedules")
def _schedules(tx: Tx, message: Incoming, _: str) -> Card:
    lines = [f"{schedule.id}. {_describe(tx, schedule)}" for schedule in schedules.active(tx, message.place.project)]
    return Card("Schedules", "\n".join(lines) or "None yet. Try: /schedule every 2h check the prices")


@group.command("/unschedule number", "Delete a schedule")
def _unschedule(tx: Tx, message: Incoming, text: str) -> str:
    return f"Schedule {schedules.delete(tx, message.place.project, text).id} is deleted."


def _describe(tx: Tx, schedule: Schedule) -> str:
    return f"{When(schedule.spec).describe(tx.config.zone)} → {schedule.agent}: {one_line(schedule.text, 100)}"
