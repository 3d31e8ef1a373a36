"""Schedules that give an agent a task. The next due time is a column, so downtime cannot lose it."""

from datetime import datetime

from orchestrator.ledger import journal, roster, tasks
from orchestrator.protocol.errors import CrewlineError
from orchestrator.protocol.text import one_line
from orchestrator.protocol.times import When, duration_text
from orchestrator.store import schema as db
from orchestrator.store.schema import Firing, Place, Schedule
from orchestrator.store.states import Priority
from orchestrator.store.tx import Tx

MAX_SCHEDULES = 100


def add(tx: Tx, place: Place, when: When, order: tasks.Order) -> Schedule:
    agent, shortest = roster.named(tx, place.project, order.to), tx.config.schedules.min_interval
    if not order.text.strip():
        raise CrewlineError("A schedule needs a text that says what to do.")
    if when.interval and when.interval < shortest:
        raise CrewlineError(f"The shortest interval is {duration_text(shortest)} (schedules.min_interval).")
    if len(active(tx, place.project)) >= MAX_SCHEDULES:
        raise CrewlineError(f"There are {MAX_SCHEDULES} schedules already. Delete one first.")
    schedule = Schedule(
        project=place.project,
        place_id=place.id,
        spec=when.spec,
        agent=agent.name,
        text=order.text.strip(),
        deadline=when.after(tx.now, tx.config.zone),
    )
    schedule = db.schedules.add(tx, schedule)
    journal.record(tx, schedule, "schedule", f"Schedule {schedule.id} added: {when.spec}", one_line(schedule.text))
    return schedule


def active(tx: Tx, project: str) -> list[Schedule]:
    return db.schedules.all(tx, db.schedules.c.project == project, ~db.schedules.c.deleted)


def delete(tx: Tx, project: str, number: str) -> Schedule:
    schedule = next((schedule for schedule in active(tx, project) if str(schedule.id) == number), None)
    if schedule is None:
        raise CrewlineError(f'There is no schedule "{one_line(number, 20)}". /schedules lists them.')
    journal.record(tx, schedule, "schedule", f"Schedule {schedule.id} deleted")
    return db.schedules.update(tx, schedule, deleted=True, deadline=None)


def fire(tx: Tx, schedule: Schedule) -> None:
    """Run once, however many due times have passed. Runs never overlap."""
    assert schedule.deadline is not None
    upcoming = _next_due(tx, When(schedule.spec), schedule.deadline)
    db.schedules.update(tx, schedule, deadline=upcoming, deleted=upcoming is None)
    firing = db.firings.add(tx, Firing(schedule_id=schedule.id, due=schedule.deadline))
    if earlier := db.tasks.first(
        tx, db.tasks.c.project == schedule.project, db.tasks.c.schedule_id == schedule.id, tasks.OPEN
    ):
        return _skip(tx, schedule, firing, f"Its last task, {earlier.name}, is still open.", f"task:{earlier.id}")
    if roster.find(tx, schedule.project, schedule.agent) is None:
        return _skip(tx, schedule, firing, f"{schedule.agent} is no longer on the team.", "agent")
    place, order = db.places.get(tx, schedule.place_id), tasks.Order(schedule.text, schedule.agent)
    db.firings.update(tx, firing, task_id=tasks.create(tx, place, order, journal.SCHEDULE, schedule_id=schedule.id).id)
    return None


def _next_due(tx: Tx, when: When, due: datetime) -> datetime | None:
    if when.interval:  # counted from the due time, so that it does not drift
        return due + when.interval * ((tx.now - due) // when.interval + 1)
    return when.after(tx.now, tx.config.zone)


def _skip(tx: Tx, schedule: Schedule, firing: Firing, why: str, cause: str) -> None:
    db.firings.update(tx, firing, skipped=why)
    headline, once = f"Schedule {schedule.id} is skipped", f"skipped:{schedule.id}:{cause}"
    journal.record(tx, schedule, "skipped", headline, why, tell=Priority.ANSWER, once=once)
