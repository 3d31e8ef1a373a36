"""Reminders: schedules that send the owner a card. They need no agent, so neither a pause nor an outage stops one."""

from dataclasses import replace
from datetime import datetime

from sqlalchemy import select

from orchestrator.ledger.journal import events, messages, outbox
from orchestrator.ledger.schedules import schedules
from orchestrator.ledger.team import authority
from orchestrator.protocol.errors import CrewlineError
from orchestrator.protocol.text import one_line
from orchestrator.protocol.times import When
from orchestrator.store import schema as db
from orchestrator.store.schema import Firing, Outgoing, Place, Schedule
from orchestrator.store.states import EventKind, Priority, View
from orchestrator.store.tx import Tx


def add(tx: Tx, place: Place, when: When, text: str) -> Schedule:
    schedules.require_room(tx, place.project)
    reminder = replace(schedules.timed(tx, place, when), reminder=True, text=text.strip())
    return schedules.enter(tx, schedules.checked(tx, reminder))


def send(tx: Tx, reminder: Schedule, firing: Firing) -> None:
    said, room = f"Reminder: {one_line(reminder.text)}", messages.chat_room(reminder.place_id)
    events.record(tx, reminder, EventKind.REMINDER, said)
    # The lead needs it for "remind me of that again on Monday".
    messages.say(tx, reminder.project, room, authority.CREWLINE, said, internal=True, outside=reminder.outside)
    card = Outgoing(
        place_id=reminder.place_id,
        view=View.REMINDER,
        priority=Priority.ANSWER,
        subject=firing.id,
        text=reminder.text,
        merge_key=_key(firing),
    )
    outbox.add(tx, card)


def unanswered(tx: Tx) -> list[Firing]:
    """The last sending of each reminder, in all projects, unless it has been marked done or snoozed."""
    c, s, its = db.firings.c, db.schedules.c, db.firings.table.alias().c
    last = select(its.id).where(its.schedule_id == s.id).order_by(its.due.desc()).limit(1).scalar_subquery()
    return db.firings.all(tx, c.id.in_(select(last).where(s.reminder)), ~c.done, c.snoozed_until.is_(None))


def answer(tx: Tx, project: str, firing_id: int, snooze_until: datetime | None) -> Firing:
    """Mark one sending as done, or have it come once more. Only the first answer counts."""
    firing = db.firings.first(tx, db.firings.c.id == firing_id)
    reminder = db.schedules.get(tx, firing.schedule_id) if firing else None
    if not (firing and reminder and reminder.reminder and reminder.project == project):
        raise CrewlineError("There is no such reminder.")
    if firing.done or firing.snoozed_until:
        return firing
    if snooze_until:
        again = schedules.timed(tx, db.places.get(tx, reminder.place_id), When(snooze_until.isoformat()))
        schedules.enter(tx, replace(again, reminder=True, text=reminder.text))
    outbox.edit_all(tx, _key(firing))
    return db.firings.update(tx, firing, done=snooze_until is None, snoozed_until=snooze_until)


def _key(firing: Firing) -> str:
    return f"{View.REMINDER}:{firing.id}"
