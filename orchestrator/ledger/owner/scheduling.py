"""Keeping schedules. An `id` is a schedule's number."""

from dataclasses import dataclass
from datetime import datetime, time

from orchestrator.ledger.owner import task_views
from orchestrator.ledger.owner.table import Asker, Effect, operation
from orchestrator.ledger.schedules import firing, schedules
from orchestrator.ledger.team import days
from orchestrator.ledger.team.authority import Rank
from orchestrator.ledger.work import tasks
from orchestrator.protocol.times import When, parse_clock, parse_when
from orchestrator.store import schema as db
from orchestrator.store.schema import Schedule
from orchestrator.store.tx import Tx


@dataclass(frozen=True)
class ScheduleView:
    id: int
    when: str  # as it is stored
    in_words: str
    agent: str
    text: str
    paused: bool
    deleted: bool
    quiet: bool
    skips_missed: bool
    misses: int
    zone: str
    upcoming: list[datetime]


def view(tx: Tx, one: Schedule) -> ScheduleView:
    zone, c = days.zone(tx), db.firings.c
    return ScheduleView(
        **{name: getattr(one, name) for name in ("id", "agent", "text", "paused", "deleted", "quiet", "skips_missed")},
        when=one.spec,
        in_words=When(one.spec).describe(zone),
        misses=db.firings.count(tx, c.schedule_id == one.id, c.missed),
        zone=zone.key,
        upcoming=[due.astimezone(zone).replace(microsecond=0) for due in schedules.upcoming(tx, one)],
    )


@operation(Effect.LOOK, "/schedules", Rank.MEMBER)
def list_schedules(tx: Tx, asker: Asker) -> list[ScheduleView]:
    """List the schedules, with their next times."""
    return [view(tx, one) for one in schedules.active(tx, asker.project)]


@operation(Effect.STEER, "/schedules", Rank.CAPTION)
def add_schedule(tx: Tx, asker: Asker, when: str, text: str, agent: str | None = None) -> ScheduleView:
    """Give a task on a schedule. `when` is cron, an interval or a time, such as "every weekday at 9am"."""
    timing = parse_when(when, days.zone(tx), tx.now)
    return view(tx, schedules.add(tx, asker.place(tx), timing, tasks.NewTask(text, agent)))


@operation(Effect.STEER, "/schedules/pause", Rank.CAPTION)
def pause_schedule(tx: Tx, asker: Asker, id: str) -> ScheduleView:
    """Stop a schedule for now."""
    return view(tx, schedules.pause(tx, schedules.find(tx, asker.project, id)))


@operation(Effect.STEER, "/schedules/resume", Rank.CAPTION)
def resume_schedule(tx: Tx, asker: Asker, id: str) -> ScheduleView:
    """Let a paused schedule run again."""
    return view(tx, schedules.resume(tx, schedules.find(tx, asker.project, id)))


@operation(Effect.STEER, "/schedules/delete", Rank.CAPTION)
def delete_schedule(tx: Tx, asker: Asker, id: str) -> ScheduleView:
    """Delete a schedule."""
    return view(tx, schedules.delete(tx, schedules.find(tx, asker.project, id)))


@operation(Effect.STEER, "/schedules/run", Rank.CAPTION)
def run_schedule(tx: Tx, asker: Asker, id: str, instead_of: int | None = None) -> task_views.TaskView:
    """Run a schedule now, once. If its last task is still open, `instead_of` is that one's number, to cancel it."""
    schedule = schedules.find(tx, asker.project, id)
    return task_views.view(firing.run_now(tx, schedule, asker.name, instead_of=instead_of))


@operation(Effect.STEER, "/digest", Rank.CAPTION)
def set_digest(tx: Tx, asker: Asker, at: str) -> time | None:
    """Have the digest sent every day at a time such as "8:00", or with "off" not at all."""
    clock = None if at.lower() == "off" else parse_clock(at.lower().removeprefix("at "))
    schedules.set_digest(tx, asker.place(tx), None if clock is None else When(f"{clock.minute} {clock.hour} * * *"))
    return clock
