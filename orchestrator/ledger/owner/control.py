"""Overviews, switches, projects and preferences."""

import re
from dataclasses import dataclass
from datetime import time, timedelta
from zoneinfo import available_timezones

from orchestrator.ledger.journal import outbox
from orchestrator.ledger.money import reports
from orchestrator.ledger.owner.table import Asker, Effect, operation
from orchestrator.ledger.owner.task_views import TaskView, view
from orchestrator.ledger.runs import approvals, outages
from orchestrator.ledger.schedules import schedules
from orchestrator.ledger.team import days, places, preferences, projects, roster
from orchestrator.ledger.team.authority import Rank
from orchestrator.ledger.team.preferences import Verbosity
from orchestrator.ledger.upkeep import health, stray_projects, switches
from orchestrator.ledger.work import provider_waits, tasks
from orchestrator.protocol.errors import CrewlineError
from orchestrator.protocol.names import checked, lower, place_name
from orchestrator.protocol.text import one_line
from orchestrator.protocol.times import parse_clock
from orchestrator.settings.config import Config
from orchestrator.store import schema as db
from orchestrator.store.schema import Task
from orchestrator.store.states import ApprovalState, BranchState, EventKind, Mode, TaskState
from orchestrator.store.tx import Tx

SHOWN = 5  # open tasks in the status
START = 200  # characters of a result in the digest


@dataclass(frozen=True)
class Need:
    """A request or a stuck task. A branch, a provider's fault, and what waits in another project, has only its text."""

    text: str
    request: str = ""
    task: TaskView | None = None
    attempt: int = 0


@dataclass(frozen=True)
class Status:
    mode: Mode
    faults: list[str]
    needs_you: list[Need]
    open_tasks: int
    oldest: list[TaskView]
    agents: list[str]
    today: reports.Sum
    undelivered: list[str]  # the error of each message that may not have arrived
    held: list[str]  # the tasks that were put on hold
    zone: str


@dataclass(frozen=True)
class Finished:
    name: str
    text: str


@dataclass(frozen=True)
class Digest:
    status: Status
    done: list[Finished]  # each with the start of its result
    mended: list[Finished]  # done without the owner in spite of a block or an outage, each with its last trouble
    spent: reports.Sum


@dataclass(frozen=True)
class ProjectView:
    name: str
    mode: Mode
    chat: str
    topic: str
    agents: list[str]


@dataclass(frozen=True)
class Preferences:
    verbosity: Verbosity
    quiet_hours: tuple[time, time] | None
    timezone: str


@operation(Effect.LOOK, "/status", Rank.MEMBER)
def show_status(tx: Tx, asker: Asker) -> Status:
    """Show what needs the owner, and what is under way."""
    project, ours = asker.project, (db.tasks.c.project == asker.project, tasks.OPEN)
    needs, faults = _needs(tx, project), [*health.faults(tx).values(), *stray_projects.warnings(tx)]
    faults += outages.summaries(tx)
    needs += [Need(f"{outages.headline(one)}, and work waits") for one in provider_waits.left_to_owner(tx, project)]
    for guest in places.guests(tx, project):
        needs += [Need(f"[{guest}] {one.text}") for one in _needs(tx, guest)]
        if cause := places.out_of_reach(tx, guest):
            faults.append(cause)
    return Status(
        mode=projects.project(tx, project).mode,
        faults=faults,
        needs_you=[*needs, *map(Need, waiting_elsewhere(tx, project))],
        open_tasks=db.tasks.count(tx, *ours),
        oldest=[view(task) for task in db.tasks.all(tx, *ours, limit=SHOWN)],
        agents=[agent.name for agent in roster.team(tx, project)],
        today=reports.today(tx, project),
        undelivered=[row.error for row in outbox.troubled(tx)],
        held=[task.name for task in db.tasks.all(tx, *ours, db.tasks.c.held_by > 0) if task.held_by == task.id],
        zone=days.zone(tx).key,
    )


@operation(Effect.LOOK, "/digest", Rank.CAPTION)
def show_digest(tx: Tx, asker: Asker) -> Digest:
    """Sum up the last 24 hours."""
    t, project, since = db.tasks.c, asker.project, tx.now - timedelta(days=1)
    done = db.tasks.all(tx, t.project == project, t.state == TaskState.DONE, t.closed_at > since)
    return Digest(
        status=show_status(tx, asker),
        done=[Finished(task.name, one_line(task.result or "", START)) for task in done if task.parent_id is None],
        mended=[Finished(task.name, how) for task in done if (how := _how_it_mended(tx, task))],
        spent=reports.spent_since(tx, project, since),
    )


@operation(Effect.STEER, "/pause", Rank.CAPTION)
def pause(tx: Tx, asker: Asker, which: str = "all", reason: str = "") -> str:
    """Start no model call, tool or payment. `which` is a project's name, or "all"."""
    return _switch(tx, asker, which, Mode.PAUSED, reason)


@operation(Effect.STEER, "/readonly", Rank.CAPTION)
def read_only(tx: Tx, asker: Asker, which: str = "all", reason: str = "") -> str:
    """Allow only reading and answering. In a pause that lets more happen, so it then needs an owner."""
    return _switch(tx, asker, which, Mode.READONLY, reason)


@operation(Effect.WIDEN, "/resume")
def resume(tx: Tx, asker: Asker, which: str = "all", reason: str = "") -> str:
    """Go on after a pause or read-only mode."""
    return _switch(tx, asker, which, Mode.NORMAL, reason)


@operation(Effect.LOOK, "/projects", Rank.CAPTION)
def list_projects(tx: Tx, asker: Asker) -> list[ProjectView]:
    """List the projects."""
    bound = places.bindings(tx)
    return [
        ProjectView(one.name, one.mode, *bound.get(one.name, ("", "")), [a.name for a in roster.team(tx, one.name)])
        for one in db.projects.all(tx)
    ]


@operation(Effect.WIDEN, "/projects")
def add_project(tx: Tx, asker: Asker, name: str) -> str:
    """Make a project, which has limits of its own to spend. Answers with its name."""
    switches.add_project(tx, name := checked(place_name, name))
    return name


@operation(Effect.WIDEN, "/projects/bind")
def bind_project(tx: Tx, asker: Asker, name: str) -> None:
    """Give the chat or topic that this is asked in to a project. It works only from a chat."""
    places.bind(tx, name, asker.place(tx))


@operation(Effect.LOOK, "/preferences", Rank.CAPTION)
def show_preferences(tx: Tx, asker: Asker) -> Preferences:
    """Show the verbosity, the quiet hours and the time zone."""
    return Preferences(preferences.verbosity(tx, asker.project), days.quiet_hours(tx), days.zone(tx).key)


@operation(Effect.STEER, "/preferences/verbosity")
def set_verbosity(tx: Tx, asker: Asker, level: str) -> Preferences:
    """Choose how much of the agents' work is shown: low, normal or all."""
    if (level := {"off": "low", "on": "all"}.get(level.lower(), level.lower())) not in list(Verbosity):
        raise CrewlineError("Choose /verbose low, /verbose normal or /verbose all.")
    preferences.set_verbosity(tx, asker.project, Verbosity(level))
    return show_preferences(tx, asker)


@operation(Effect.STEER, "/preferences/quiet-hours")
def set_quiet_hours(tx: Tx, asker: Asker, hours: str) -> Preferences:
    """Set the hours in which nothing makes a sound, such as "22:00-07:00", or "off"."""
    days.set_quiet_hours(tx, None if hours.lower() == "off" else _hours(hours))
    return show_preferences(tx, asker)


@operation(Effect.WIDEN, "/preferences/timezone")
def set_timezone(tx: Tx, asker: Asker, zone: str) -> Preferences:
    """Change the time zone, to one such as "Europe/Berlin" or "Tokyo"."""
    known = {name.lower(): name for name in available_timezones()}
    cities = {name.rpartition("/")[2]: known[name] for name in sorted(known, key=len) if "/" in name}
    wanted = zone.lower().replace(" ", "_")
    name = Config.model_validate({"timezone": known.get(wanted) or cities.get(wanted) or zone}).timezone
    preferences.override(tx, "timezone", tx.config.timezone, name)
    days.follow_zone(tx)
    schedules.follow_zone(tx)
    return show_preferences(tx, asker)


def waiting_elsewhere(tx: Tx, project: str) -> list[str]:
    """For the home chat: how much waits in the chats of other projects, which the owner may not be seeing."""
    if project != projects.DEFAULT_PROJECT:
        return []
    elsewhere = [name for name in places.bindings(tx) if name != project and not places.out_of_reach(tx, name)]
    return [f"{len(needs)} waiting in the chat of {name}" for name in elsewhere if (needs := _needs(tx, name))]


def _needs(tx: Tx, project: str) -> list[Need]:
    needs = []
    for one in outbox.undecided(tx, project):
        if isinstance(one, Task):
            needs.append(Need(f"{one.name} is stuck: {one_line(one.note, 60)}", task=view(one), attempt=one.attempt))
        elif one.state is ApprovalState.USED:
            needs.append(Need(f"{approvals.summary(one)} is still to pay", request=one.key))
        elif not one.peer:
            needs.append(Need(f"{approvals.summary(one)} ({one.asker})", request=one.key))
    ready = db.branches.all(tx, db.branches.c.project == project, db.branches.c.state == BranchState.READY)
    return [*needs, *(Need(f"{one.name} waits for Merge or Discard (/repo)") for one in ready)]


def _how_it_mended(tx: Tx, task: Task) -> str:
    """Empty if the task met no trouble, or came to the owner after all."""
    if not task.blocks:
        return "outlasted an outage" if task.root_id is None and provider_waits.has_delayed(tx, task) else ""
    c = db.events.c
    latest = {event.kind: event for event in db.events.all(tx, c.task_id == task.id)}
    if EventKind.BLOCKED not in latest or EventKind.STUCK in latest or EventKind.GIVEN in latest:
        return ""
    cure = f"{task.assignee} took over" if task.taken_over else "retried"
    return f"{cure} after “{one_line(latest[EventKind.BLOCKED].detail, 60)}”"


def _switch(tx: Tx, asker: Asker, which: str, mode: Mode, reason: str) -> str:
    project = None if lower(which) == "all" else projects.known(tx, lower(which))
    if switches.is_looser(tx, project, mode):
        resume.check(asker)
    return switches.command(tx, project, mode, asker.name, reason, tell=asker.chat is None)


def _hours(text: str) -> tuple[time, time]:
    ends = re.split(r"\s*[-–—−]+\s*|\s+to\s+", text.lower())
    if len(ends) != 2 or (hours := (parse_clock(ends[0]), parse_clock(ends[1])))[0] == hours[1]:
        raise CrewlineError("Give two different times, as in: /quiet 22:00-07:00")
    return hours
