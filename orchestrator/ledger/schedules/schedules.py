"""Keeping schedules. The next due time is a column, so downtime cannot lose it. `firing` acts on it."""

from dataclasses import replace
from datetime import datetime
from itertools import pairwise

from orchestrator.ledger.journal import events, outbox
from orchestrator.ledger.team import days, roster
from orchestrator.ledger.work import tasks
from orchestrator.protocol.errors import CrewlineError
from orchestrator.protocol.options import split_options
from orchestrator.protocol.text import one_line
from orchestrator.protocol.times import When, duration_text
from orchestrator.store import schema as db
from orchestrator.store.schema import Place, Schedule
from orchestrator.store.states import EventKind, Priority, View
from orchestrator.store.tx import Tx

MAX_SCHEDULES = 100
OPTIONS = {"missed": ("run", "skip"), "quiet": ("no", "yes")}


def draft(tx: Tx, place: Place, when: When, new: tasks.NewTask) -> Schedule:
    """Check a schedule without adding it. Its text may start with `missed=skip` and `quiet=yes`."""
    agent, shortest = roster.named(tx, place.project, new.to), tx.config.schedules.min_interval
    options, text = split_options(new.text, OPTIONS)
    for name, value in options.items():
        if value.lower() not in OPTIONS[name]:
            raise CrewlineError(f'{name} is "{one_line(value, 20)}", but it must be {" or ".join(OPTIONS[name])}.')
    if tasks.NewTask.read(text) != tasks.NewTask(text):
        raise CrewlineError(
            "A schedule takes no after, reviewer or check. To have its results checked, "
            f"set reviewer or check under agents.{agent.name} in crewline.toml."
        )
    if not 0 < len(text) <= tasks.MAX_TEXT:
        raise CrewlineError(f"A schedule needs a text that says what to do, of at most {tasks.MAX_TEXT:,} characters.")
    if len(active(tx, place.project)) >= MAX_SCHEDULES:
        raise CrewlineError(f"There are {MAX_SCHEDULES} schedules already. Delete one first.")
    schedule = replace(
        _timed(tx, place, when),
        agent=agent.name,
        text=text,
        skips_missed=options.get("missed", "").lower() == "skip",
        quiet=options.get("quiet", "").lower() == "yes",
    )
    if any(later - earlier < shortest for earlier, later in pairwise(upcoming(tx, schedule, 5))):
        raise CrewlineError(f"The shortest interval is {duration_text(shortest)} (schedules.min_interval).")
    return schedule


def add(tx: Tx, place: Place, when: When, new: tasks.NewTask) -> Schedule:
    schedule = db.schedules.add(tx, draft(tx, place, when, new))
    events.record(
        tx, schedule, EventKind.SCHEDULE, f"Schedule {schedule.id} added: {when.spec}", one_line(schedule.text)
    )
    return schedule


def set_digest(tx: Tx, place: Place, when: When | None) -> None:
    """A project has at most one digest. It is a schedule with no agent."""
    c = db.schedules.c
    db.schedules.update_all(tx, c.project == place.project, c.agent == "", ~c.deleted, deleted=True, deadline=None)
    if when:
        db.schedules.add(tx, _timed(tx, place, when))


def active(tx: Tx, project: str) -> list[Schedule]:
    c = db.schedules.c
    return db.schedules.all(tx, c.project == project, c.agent != "", ~c.deleted)


def find(tx: Tx, project: str, number: str) -> Schedule:
    for schedule in active(tx, project):
        if str(schedule.id) == number.strip().removeprefix("#"):
            return schedule
    raise CrewlineError(f'There is no schedule "{one_line(number, 20)}". /schedules lists them.')


def upcoming(tx: Tx, schedule: Schedule, count: int = 3) -> list[datetime]:
    times: list[datetime] = []
    due, zone = schedule.deadline, days.zone(tx)
    while due and len(times) < count:
        times.append(due)
        due = When(schedule.spec).after(due, zone)
    return times


def pause(tx: Tx, schedule: Schedule) -> Schedule:
    return _change(tx, schedule, "paused", paused=True, deadline=None)


def resume(tx: Tx, schedule: Schedule) -> Schedule:
    if not schedule.paused:
        return schedule
    zone = days.zone(tx)
    if (due := When(schedule.spec).after(tx.now, zone)) is None:
        raise CrewlineError("Its one time has passed. Run it now, or delete it.")
    return _change(tx, schedule, "resumed", paused=False, failures=0, deadline=due, zone=zone.key)


def delete(tx: Tx, schedule: Schedule) -> Schedule:
    return _change(tx, schedule, "deleted", deleted=True, deadline=None)


def follow_zone(tx: Tx) -> None:
    """When the time zone has changed, a time of day means another moment."""
    c, zone = db.schedules.c, days.zone(tx)
    for schedule in db.schedules.all(tx, c.deadline > tx.now, c.zone != zone.key):
        when = When(schedule.spec)
        due = schedule.deadline if when.interval else when.after(tx.now, zone)
        outbox.redraw(tx, View.SCHEDULE, db.schedules.update(tx, schedule, zone=zone.key, deadline=due))


def orphans(tx: Tx, project: str) -> dict[str, list[Schedule]]:
    """The schedules whose agent is gone, or will be at the next start, by the agent's name."""
    found: dict[str, list[Schedule]] = {}
    for schedule in active(tx, project):
        agent = roster.find(tx, project, schedule.agent)
        if schedule.agent not in roster.configured(tx, project) and (agent is None or agent.configured):
            found.setdefault(schedule.agent, []).append(schedule)
    return found


def orphans_text(agent: str, orphaned: list[Schedule]) -> str:
    numbers = ", ".join(str(schedule.id) for schedule in orphaned)
    which = f"schedule {numbers}" if len(orphaned) == 1 else f"schedules {numbers}"
    return (
        f"{agent} is no longer on the team, so {which} cannot run. Add [agents.{agent}] to crewline.toml and restart, "
        "or delete what is not needed under /schedules. Once that file lists agents, they are the whole team."
    )


def report_orphans(tx: Tx, project: str) -> None:
    """Tell the owner, once and before any falls due, of the schedules that have lost their agent."""
    for agent, orphaned in orphans(tx, project).items():
        if running := [schedule for schedule in orphaned if not schedule.paused]:
            headline, once = f"⚠️ {agent} is gone, but has scheduled work", f"orphans:{running[-1].id}"
            detail = orphans_text(agent, running)
            events.record(tx, running[0], EventKind.SKIPPED, headline, detail, tell=Priority.ANSWER, once=once)


def _timed(tx: Tx, place: Place, when: When) -> Schedule:
    zone = days.zone(tx)
    due = when.after(tx.now, zone)
    return Schedule(project=place.project, place_id=place.id, spec=when.spec, zone=zone.key, deadline=due)


def _change(tx: Tx, schedule: Schedule, verb: str, **changes: object) -> Schedule:
    events.record(tx, schedule, EventKind.SCHEDULE, f"Schedule {schedule.id} {verb}")
    outbox.redraw(tx, View.SCHEDULE, schedule)
    return db.schedules.update(tx, schedule, **changes)
