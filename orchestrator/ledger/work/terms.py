"""A task's terms: its priority, its start, its due date and its hold. `runs.park` is what makes it wait."""

from dataclasses import dataclass
from datetime import datetime, time, timedelta
from typing import Any, Protocol
from zoneinfo import ZoneInfo

from orchestrator.ledger.journal import events, messages
from orchestrator.ledger.runs import runs
from orchestrator.ledger.team import days, roster
from orchestrator.ledger.work import dependencies, order
from orchestrator.protocol import times
from orchestrator.protocol.errors import CrewlineError
from orchestrator.protocol.options import yes_or_no
from orchestrator.protocol.text import one_line
from orchestrator.store import schema as db
from orchestrator.store.schema import Task
from orchestrator.store.states import EventKind, Priority, RunKind, RunState, TaskPriority, TaskState, Wait
from orchestrator.store.tx import Tx

OPTIONS = ("priority", "start", "due", "hold")
DATES = ("start", "due")
NO_DATE = ("none", "never", "no", "off", "null")
LONGEST_NOTICE = timedelta(hours=8)  # so "due on Friday" is brought up that afternoon


@dataclass(frozen=True)
class Terms:
    """Terms as someone wrote them. What is None or empty was not mentioned."""

    priority: str | None = None
    start: str | None = None
    due: str | None = None
    hold: bool | None = None

    @classmethod
    def read(cls, options: dict[str, str]) -> "Terms":
        hold = yes_or_no("hold", options["hold"]) if "hold" in options else None
        return cls(options.get("priority"), options.get("start"), options.get("due"), hold)


class HasTerms(Protocol):
    """A task, or a view of one."""

    @property
    def priority(self) -> TaskPriority: ...
    @property
    def start(self) -> datetime | None: ...
    @property
    def due(self) -> datetime | None: ...
    @property
    def hold(self) -> bool: ...


def columns(tx: Tx, terms: Terms, parent: Task | None) -> dict[str, Any]:
    """What a new task is stored with. A subtask has its parent's priority, unless it is given its own."""
    inherited = parent.priority if parent else TaskPriority.NORMAL
    start = _date(tx, "start", terms.start, times.MORNING) if terms.start else None
    due = _date(tx, "due", terms.due, times.END_OF_DAY) if terms.due else None
    _check_order(tx, start, due)
    return {
        "priority": _priority(terms.priority) if terms.priority else inherited,
        "start": start,
        "due": due,
        "warn_at": _warning_time(tx, start, due),
        "held_by": parent.held_by if parent else None,
    }


def change(tx: Tx, task: Task, terms: Terms, by: str) -> Task:
    """Change what is mentioned. A resolved time is taken even if it is past, so that a change can be undone."""
    if not task.is_open:
        raise CrewlineError(f"{task.name} is already {task.state}.")
    if not (terms.priority or terms.start or terms.due) and terms.hold is None:
        raise CrewlineError("Say what to change: priority, start, due or hold.")
    start, due = task.start, task.due
    if terms.start:
        start = times.read_stamp(terms.start) or _date(tx, "start", terms.start, times.MORNING)
    if terms.due:
        due = times.read_stamp(terms.due) or _date(tx, "due", terms.due, times.END_OF_DAY)
    if (start, due) != (task.start, task.due):
        _check_order(tx, start, due)
        warns = due != task.due or task.warn_at is not None
        db.tasks.update(tx, task, start=start, due=due, warn_at=_warning_time(tx, start, due) if warns else None)
    if terms.priority:
        _pass_down_priority(tx, task, _priority(terms.priority))
    held_by = task.held_by if terms.hold is None else _holder(tx, task, terms.hold)
    _pass_down_hold(tx, task, held_by)
    task = db.tasks.get(tx, task.id)
    now = describe(tx, task) or "normal priority, no dates, not on hold"
    events.record(tx, task, EventKind.UPDATED, f"{by} changes {task.name}", now)
    return task


def describe(tx: Tx, task: Task) -> str:
    """The terms in words, or nothing if it has none."""
    return in_words(task, days.zone(tx))


def in_words(task: HasTerms, zone: ZoneInfo) -> str:
    parts = [] if task.priority is TaskPriority.NORMAL else [f"{task.priority} priority"]
    for label, moment in (("start", task.start), ("due", task.due)):
        if moment:
            parts.append(f"{label} {moment.astimezone(zone):%a %d %b %Y %H:%M}")
    return ", ".join([*parts, "on hold"] if task.hold else parts)


def warn(tx: Tx, task: Task) -> None:
    """Tell the owner, once, of a task that is still open as its due date comes."""
    db.tasks.update(tx, task, warn_at=None)
    if not task.is_open or task.due is None:
        return
    headline = f"⏳ {task.name} {'is' if task.due > tx.now else 'was'} due {days.local_time(tx, task.due)}"
    waits = f", waiting on: {task.shown_wait}" if task.shown_wait else ""
    stage = "has not started" if task.state is TaskState.TASK else "is not finished"
    buttons = [(label, f"task:{task.id}:0:{label.lower()}") for label in ("Stop", "Details")]
    detail = f"It {stage}. It is with {task.assignee}{waits}."
    events.record(tx, task, EventKind.DUE, headline, detail, tell=Priority.ANSWER, buttons=buttons)


def _priority(text: str) -> TaskPriority:
    try:
        return TaskPriority(text.strip().lower())
    except ValueError:
        raise CrewlineError(f'priority is "{one_line(text, 20)}", but it must be high, normal or low.') from None


def _date(tx: Tx, name: str, text: str, default: time) -> datetime | None:
    if (word := text.strip().lower()) in NO_DATE or (name, word) == ("start", "now"):
        return None
    try:
        return times.parse_moment(text, days.zone(tx), tx.now, default)
    except CrewlineError as error:
        raise CrewlineError(f"{name}: {error}") from None


def _check_order(tx: Tx, start: datetime | None, due: datetime | None) -> None:
    if start and due and due <= start and start > tx.now:
        raise CrewlineError(
            f"It would be due ({days.local_time(tx, due)}) before it starts ({days.local_time(tx, start)}). "
            "Change one of the two."
        )


def _warning_time(tx: Tx, start: datetime | None, due: datetime | None) -> datetime | None:
    """When to warn of a due date: with a quarter of the task's time left, or less for a long task."""
    if due is None or due <= tx.now:
        return None
    return due - min((due - max(tx.now, start or tx.now)) / 4, LONGEST_NOTICE)


def _pass_down_priority(tx: Tx, task: Task, priority: TaskPriority) -> None:
    order.set_priority(tx, task, priority)
    for child in dependencies.open_subtasks(tx, task):
        _pass_down_priority(tx, child, priority)


def _holder(tx: Tx, task: Task, hold: bool) -> int | None:
    """Whose hold is to stop the task. A subtask cannot go on while a task above it is held."""
    if hold:
        return task.id
    above = db.tasks.get(tx, task.parent_id).held_by if task.parent_id else None
    if above and task.held_by != task.id:
        name = db.tasks.get(tx, above).name
        raise CrewlineError(f"{task.name} is held because {name} is, which it is a part of. Release {name}.")
    return above


def _pass_down_hold(tx: Tx, task: Task, held_by: int | None) -> None:
    was_stopped = task.hold or task.waiting_on in runs.PARKED
    task = runs.update_task(tx, task, held_by=held_by)
    _stop_or_go(tx, task, was_stopped=was_stopped)
    for child in dependencies.open_subtasks(tx, task):
        _pass_down_hold(tx, child, child.id if child.held_by == child.id else held_by)


def _stop_or_go(tx: Tx, task: Task, *, was_stopped: bool) -> None:
    """Have a task's run follow its terms. One in a worker's hands is given back at its next step."""
    if (run := runs.attempt_at(tx, task)) is None:
        return
    is_outside = run.kind is RunKind.TASK and roster.is_outside(tx, task.project, run.agent)
    stop = runs.stopped_by(tx, run)
    if task.waiting_on in runs.PARKED:
        runs.requeue(tx, run)
    elif stop and task.waiting_on is Wait.PROVIDER:  # so that it is not the one to probe
        runs.park(tx, db.runs.update(tx, run, outages=None))
    elif run.state is RunState.READY or (run.state is RunState.RUNNING and is_outside):
        runs.park(tx, run)
    if is_outside and run.offered and was_stopped != (stop is not None):
        until = "the owner releases it" if stop is Wait.HOLD else days.local_time(tx, runs.starts_at(tx, task))
        news = f"Stop work on {task.name}, and pay nothing for it, until {until}." if stop else f"{task.name} goes on."
        messages.notify(tx, task.project, run.agent, news, task_id=task.id)


def begin(tx: Tx, task: Task) -> None:
    """Let a task go on whose start has come."""
    _stop_or_go(tx, task, was_stopped=True)
