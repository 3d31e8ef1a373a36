"""Keeping schedules and reminders. An `id` is a schedule's number."""

from dataclasses import dataclass
from datetime import datetime, time

from orchestrator.ledger.owner import task_views
from orchestrator.ledger.owner.table import Asker, Effect, operation
from orchestrator.ledger.schedules import firing, reminders, schedules, troubles
from orchestrator.ledger.team import days
from orchestrator.ledger.team.authority import Rank
from orchestrator.ledger.work import tasks
from orchestrator.protocol.errors import CrewlineError
from orchestrator.protocol.times import MORNING, When, move_when, parse_clock, parse_moment, parse_when
from orchestrator.store import schema as db
from orchestrator.store.schema import Schedule
from orchestrator.store.tx import Tx

LOOKS_NOW = "Crewline looks at the page now, and gives the task if it has changed."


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
    reminder: bool  # it has no agent, and only sends its text
    watch: str = ""  # the page whose change it waits for
    spend: bool = False  # the jobs that a change begins may pay within the tiers
    repo: str | None = None  # that its tasks work in
    trouble: str = ""  # why it has stopped doing its job

    @property
    def on_payments(self) -> str:
        return "⚠️ Its jobs can spend within the tiers without you." if self.spend else "Every payment comes to you."


def view(tx: Tx, one: Schedule) -> ScheduleView:
    zone, c = days.zone(tx), db.firings.c
    return ScheduleView(
        **{name: getattr(one, name) for name in ("id", "agent", "text", "paused", "deleted", "quiet", "skips_missed")},
        reminder=one.reminder,
        watch=one.watch,
        spend=one.spend,
        repo=one.repo,
        trouble=troubles.of(tx, one),
        when=one.spec,
        in_words=When(one.spec).describe(zone),
        misses=db.firings.count(tx, c.schedule_id == one.id, c.missed),
        zone=zone.key,
        upcoming=[due.astimezone(zone).replace(microsecond=0) for due in schedules.upcoming(tx, one)],
    )


@operation(Effect.LOOK, "/schedules", Rank.MEMBER)
def list_schedules(tx: Tx, asker: Asker) -> list[ScheduleView]:
    """List the schedules and reminders, with their ids and next times."""
    return [view(tx, one) for one in schedules.active(tx, asker.project)]


@operation(Effect.STEER, "/schedules", Rank.CAPTION)
def add_schedule(
    tx: Tx,
    asker: Asker,
    when: str,
    text: str,
    agent: str | None = None,
    quiet: bool = False,
    watch: str | None = None,
    spend: bool | None = None,
) -> ScheduleView:
    """Have an agent do a task regularly. `when` is in the owner's time zone, such as "every weekday at 8:00" or
    "every 2h". `text` says what to do each time, without the timing. Set `quiet` to true if the owner wants to hear
    only when something is wrong or new. `watch` is a page's URL, if the task is to be given only when that page has
    changed; the owner is also told if it goes down. Set `spend` only if the owner says that a watch may pay without
    asking."""
    timing, new = parse_when(when, days.zone(tx), tx.now), tasks.NewTask(text, agent)
    draft = schedules.draft(tx, asker.place(tx), timing, new, quiet=quiet, watch=schedules.Watch(watch, spend))
    schedule = schedules.enter(tx, draft)
    if schedule.spend:
        asker.sender.require(Rank.OWNER)
    return view(tx, _written_by(tx, asker, schedule))


@operation(Effect.STEER, "/schedules/change", Rank.CAPTION)
def change_schedule(
    tx: Tx,
    asker: Asker,
    id: str,
    when: str | None = None,
    text: str | None = None,
    quiet: bool | None = None,
    paused: bool | None = None,
    delete: bool | None = None,
    watch: str | None = None,
    spend: bool | None = None,
) -> ScheduleView:
    """Move, reword, pause or delete a schedule or a reminder. `id` is its number. Give only what changes. `when` is a
    whole new timing, or just a time such as "9:30", which keeps the days. `paused` true stops it for now, and false
    lets it run again. `delete` true removes it, and false brings it back. `watch` is a page's URL, or "off", and
    `spend` lets a watch pay without asking."""
    before = schedule = schedules.find(tx, asker.project, id, deleted_too=delete is False)
    if delete:
        return view(tx, schedules.delete(tx, schedule))
    edits = bool(when or text or watch) or quiet is not None or spend is not None
    if not edits and paused is None and delete is None:
        raise CrewlineError("Say what to change: when, text, quiet, paused or delete; or watch or spend.")
    timing = move_when(When(schedule.spec), when, days.zone(tx), tx.now) if when else None
    schedule = schedules.bring_back(tx, schedule, timing)
    if edits:
        schedule = schedules.edit(tx, schedule, timing, text or None, quiet, schedules.Watch(watch, spend))
    if schedule.spend and (before.deleted or not before.spend or before.watch != schedule.watch):
        asker.sender.require(Rank.OWNER)
    if text:
        schedule = _written_by(tx, asker, schedule)
    if paused is not None:
        schedule = schedules.pause(tx, schedule) if paused else schedules.resume(tx, schedule)
    return view(tx, schedule)


@operation(Effect.STEER, "/reminders", Rank.CAPTION)
def remind(tx: Tx, asker: Asker, when: str, text: str) -> ScheduleView:
    """Send the owner a reminder later. No agent does anything. `when` is in the owner's words, such as "Friday",
    "tomorrow 14:00", "in 2 hours" or "every Monday at 9:00"; a day alone means 09:00. `text` is what to remind of."""
    reminder = reminders.add(tx, asker.place(tx), parse_when(when, days.zone(tx), tx.now, MORNING), text)
    return view(tx, _written_by(tx, asker, reminder))


@operation(Effect.STEER, "/reminders/answer", Rank.CAPTION)
def answer_reminder(tx: Tx, asker: Asker, sending: int, snooze: str | None = None) -> datetime | None:
    """Mark a reminder that has arrived as done, or snooze it until a time. Returns when it comes again."""
    until = parse_moment(snooze, days.zone(tx), tx.now, MORNING) if snooze else None
    return reminders.answer(tx, asker.project, sending, until).snoozed_until


@operation(Effect.STEER, "/schedules/run", Rank.CAPTION)
def run_schedule(tx: Tx, asker: Asker, id: str, instead_of: int | None = None) -> task_views.TaskView | None:
    """Run a schedule now, once. If its last task is still open, `instead_of` is that one's number, to cancel it.
    A watch only looks at its page, so no task is returned."""
    schedule = schedules.find(tx, asker.project, id)
    if schedule.reminder:
        raise CrewlineError(f"{schedule.id} is a reminder, so there is nothing to run.")
    task = firing.run_now(tx, schedule, asker.name, instead_of=instead_of)
    return task_views.view(task) if task else None


@operation(Effect.STEER, "/digest", Rank.CAPTION)
def set_digest(tx: Tx, asker: Asker, at: str) -> time | None:
    """Have the digest sent every day at a time such as "8:00", or with "off" not at all."""
    clock = None if at.lower() == "off" else parse_clock(at.lower().removeprefix("at "))
    schedules.set_digest(tx, asker.place(tx), None if clock is None else When(f"{clock.minute} {clock.hour} * * *"))
    return clock


def _written_by(tx: Tx, asker: Asker, schedule: Schedule) -> Schedule:
    return db.schedules.update(tx, schedule, outside=not asker.sender.is_owner_speaking)
