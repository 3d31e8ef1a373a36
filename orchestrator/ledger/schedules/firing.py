"""What happens when a schedule falls due. Only the clock and the owner can start one, never a run's own events."""

from dataclasses import replace
from datetime import datetime, timedelta

from orchestrator.ledger.journal import events, outbox
from orchestrator.ledger.schedules import reminders, schedules
from orchestrator.ledger.team import authority, days, projects, roster
from orchestrator.ledger.work import provider_waits, tasks
from orchestrator.protocol import tags
from orchestrator.protocol.errors import CrewlineError
from orchestrator.protocol.text import one_line
from orchestrator.protocol.times import When
from orchestrator.store import schema as db
from orchestrator.store.schema import Firing, Outgoing, Schedule, Task
from orchestrator.store.states import EventKind, Priority, TaskState, View, Wait
from orchestrator.store.tx import Tx

GRACE = timedelta(minutes=5)  # a run that is later than this was missed
FAILURES_BEFORE_PAUSE = 3


def fire(tx: Tx, schedule: Schedule) -> None:
    """Act on a schedule that is due, and set its next time. It runs once, however many due times have passed."""
    assert schedule.deadline is not None
    when, due, zone = When(schedule.spec), schedule.deadline, days.zone(tx)
    # An interval is counted from the due time, so that it does not drift.
    step = when.interval
    upcoming = due + step * ((tx.now - due) // step + 1) if step else when.after(tx.now, zone)
    schedule = db.schedules.update(tx, schedule, deadline=upcoming, zone=zone.key, deleted=upcoming is None)
    if schedule.deleted:
        outbox.redraw(tx, View.SCHEDULE, schedule)
    if schedule.watch:
        _ask_for_look(tx, schedule)
        return
    if db.firings.first(tx, db.firings.c.schedule_id == schedule.id, db.firings.c.due == due):  # the clock went back
        return
    firing = db.firings.add(tx, Firing(schedule_id=schedule.id, due=due, missed=tx.now - due > GRACE))
    if schedule.reminder:
        reminders.send(tx, schedule, firing)
        return
    if not schedule.agent:
        outbox.add(tx, Outgoing(place_id=schedule.place_id, view=View.DIGEST, priority=Priority.ANSWER))
        return
    if firing.missed:
        skips = schedule.skips_missed and not _is_due_again(tx, when, upcoming)
        headline = f"Schedule {schedule.id} missed {days.local_time(tx, due)}"
        detail = f"Crewline was down or paused. {'That run is skipped' if skips else 'It runs once now'}."
        events.record(tx, schedule, EventKind.MISSED, headline, detail, tell=Priority.ROUTINE)
        if skips:
            db.firings.update(tx, firing, skipped="missed")
            return
    if not start(tx, schedule, firing) and upcoming is None:  # a one-off is kept for the owner to run or delete
        db.schedules.update(tx, schedule, deleted=False, paused=True)


def start(tx: Tx, schedule: Schedule, firing: Firing, change: str = "") -> bool:
    """Give the schedule's task, with what has changed on its page. False if something stands in the way."""
    if obstacle := _obstacle(tx, schedule):
        db.firings.update(tx, firing, skipped=obstacle)
        return False
    db.firings.update(tx, firing, skipped="", task_id=_give(tx, schedule, change).id)
    return True


def run_now(tx: Tx, schedule: Schedule, by: str, *, instead_of: int | None = None) -> Task | None:
    """An extra run, or for a watch an extra look. Runs never overlap, so the open one must be named to be cancelled."""
    last = last_task(tx, schedule)
    if instead_of and not (last and last.id == instead_of):
        raise CrewlineError(f"Schedule {schedule.id} has run again since.")
    if last and last.is_open:
        if not instead_of:
            raise CrewlineError(f"Its last task, {last.name}, is still open. Cancel that first.")
        tasks.cancel(tx, last, by)
    if schedule.watch:
        _ask_for_look(tx, schedule)
        return None
    return _give(tx, schedule)


def last_task(tx: Tx, schedule: Schedule) -> Task | None:
    return db.tasks.last(tx, db.tasks.c.schedule_id == schedule.id)


def _ask_for_look(tx: Tx, schedule: Schedule) -> None:
    """Have the page read. A look under way is left alone, or a page slower than its interval would never be seen."""
    db.schedules.update(tx, schedule, look_at=schedule.look_at or tx.now)


def _give(tx: Tx, schedule: Schedule, change: str = "") -> Task:
    place, new = db.places.get(tx, schedule.place_id), tasks.NewTask(schedule.text, schedule.agent, repo=schedule.repo)
    if change:
        new = replace(new, text=f"{new.text}\n\n{change}", stem=tags.slug(new.text))
    origin = {"schedule_id": schedule.id, "watch": schedule.watch, "may_spend": schedule.spend}
    return tasks.create(tx, place, new, authority.SCHEDULE, quiet=schedule.quiet, **origin)


def _is_due_again(tx: Tx, when: When, upcoming: datetime | None) -> bool:
    """Whether the latest of the due times that have passed is still within the grace."""
    if when.interval and upcoming:
        return tx.now - (upcoming - when.interval) <= GRACE
    recent = when.after(tx.now - GRACE, days.zone(tx))
    return recent is not None and recent <= tx.now


def _obstacle(tx: Tx, schedule: Schedule) -> str | None:
    """Why this due time makes no task. The owner hears of each cause once."""
    last, name = last_task(tx, schedule), f"Schedule {schedule.id} ({one_line(schedule.text, 40)})"
    if projects.is_read_only(tx, schedule.project):
        why, once = "Crewline is read-only.", f"readonly:{schedule.id}:{days.day_start(tx):%F}"
        events.record(tx, schedule, EventKind.SKIPPED, f"{name} is skipped", why, tell=Priority.ROUTINE, once=once)
        return why
    gone = (agent := roster.find(tx, schedule.project, schedule.agent)) is None or agent.held_offline
    failed = last is not None and (
        last.waiting_on is Wait.OWNER or (last.state is TaskState.CANCELLED and last.blocks > 0)
    )
    if failed or not (last and last.is_open):
        schedule = db.schedules.update(tx, schedule, failures=schedule.failures + 1 if failed else 0)
    if gone or schedule.failures >= FAILURES_BEFORE_PAUSE:
        why = f"It has failed {schedule.failures} times in a row."
        if gone:
            why = f"{schedule.agent} is {'offline' if agent else 'no longer on the team'}."
        schedules.pause(tx, schedule)
        headline = f"⚠️ {name} is paused"
        buttons = [("Resume", f"schedule:{schedule.id}:resume"), ("Delete", f"schedule:{schedule.id}:delete")]
        events.record(tx, schedule, EventKind.SKIPPED, headline, why, tell=Priority.URGENT, buttons=buttons)
        return why
    if last and last.is_open:
        why, once = f"Its last task, {last.name}, is still open.", f"overlap:{last.id}"
        if provider_waits.has_delayed(tx, last):  # the outage has a message of its own
            return why
        buttons = [("Cancel it and run now", f"schedule:{schedule.id}:replace{last.id}")]
        if last.waiting_on is Wait.OWNER:  # its own card is the only live one
            buttons = []
        events.record(
            tx, last, EventKind.SKIPPED, f"{name} is skipped", why, tell=Priority.ANSWER, once=once, buttons=buttons
        )
        return why
    most, today, c = tx.config.schedules.max_per_day, days.limit_day(tx).start, db.firings.c
    if db.firings.count(tx, c.schedule_id == schedule.id, c.due >= today, c.task_id.is_not(None)) >= most:
        why, once = f"It has run {most} times today (schedules.max_per_day).", f"capped:{schedule.id}:{today:%F}"
        headline = f"{name} rests until tomorrow"
        events.record(tx, schedule, EventKind.SKIPPED, headline, why, tell=Priority.ANSWER, once=once)
        return why
    return None
