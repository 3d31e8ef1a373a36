"""Pausing and resuming a project, or all of them."""

from collections.abc import Collection, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import astuple, dataclass

from orchestrator.ledger.journal import events
from orchestrator.ledger.outside import presence
from orchestrator.ledger.runs import approvals, runs
from orchestrator.ledger.team import places, projects, roster, state
from orchestrator.ledger.work import provider_waits, tasks
from orchestrator.protocol.text import one_line
from orchestrator.store import schema as db
from orchestrator.store.states import EventKind, Mode, Priority, RunState, TaskState, Wait
from orchestrator.store.tx import Tx

SWITCH = state.Key[list[str]]("switch", [])  # the fields of a Switch, by project
STRICTNESS = (Mode.NORMAL, Mode.READONLY, Mode.PAUSED)
VERBS = {Mode.NORMAL: "resumes", Mode.READONLY: "allows only reading in", Mode.PAUSED: "pauses"}
ICONS = {Mode.NORMAL: "▶️", Mode.READONLY: "👁", Mode.PAUSED: "⏸"}
ANSWERS = {
    Mode.NORMAL: "▶️ Resumed.",
    Mode.READONLY: "👁 Read-only: no new tasks, file writes, commands or payments until you send /resume.",
    Mode.PAUSED: "⏸ Paused. Nothing starts until you send /resume.",
}


@dataclass(frozen=True)
class Switch:
    mode: Mode
    by: str = ""
    at: str = ""  # an ISO time
    reason: str = ""


def current(tx: Tx, project: str | None) -> Switch:
    """A project's own switch or, with None, the one for everything."""
    if stored := SWITCH.of(project or "").get(tx):
        return Switch(Mode(stored[0]), *stored[1:])
    return Switch(projects.project(tx, project).mode if project else Mode.NORMAL)


def turn(tx: Tx, project: str | None, mode: Mode, by: str, reason: str = "", *, tell: bool = True) -> None:
    """Set a switch. In a pause nothing starts and no timeout runs; what is in flight ends its step and goes back."""
    moved, every = current(tx, project).mode is not mode, db.projects.all(tx)
    for one in every:  # from here on a project's mode may no longer be its own
        _save(tx, one.name, current(tx, one.name))
    _save(tx, project, Switch(mode, by, tx.now.isoformat(), one_line(reason)))
    _apply(tx)
    if moved:
        what = f"the project {project}" if project and len(every) > 1 else "all work"
        place, news = places.home(tx, project or projects.DEFAULT_PROJECT), f"{ICONS[mode]} {by} {VERBS[mode]} {what}"
        events.record(tx, place, EventKind.SWITCH, news, one_line(reason), tell=Priority.ANSWER if tell else None)


def command(tx: Tx, project: str | None, mode: Mode, by: str, reason: str = "", *, tell: bool = True) -> str:
    """Turn a switch for someone, and answer. With one project, its switch and the one over all are the same."""
    every = [one.name for one in db.projects.all(tx)]
    if len(every) == 1:
        project = project or every[0]
        if _strictness(current(tx, None)) > STRICTNESS.index(mode):
            turn(tx, None, Mode.NORMAL, by, reason, tell=False)
    turn(tx, project, mode, by, reason, tell=tell)
    if len(every) == 1:
        return ANSWERS[mode]
    lines = [f"{one.name}: {describe(tx, one.name)}" for one in db.projects.all(tx)]
    return "\n".join([*lines, 'Add a project\'s name to the command, or "all" for the switch over all of them.'])


def tighten(tx: Tx, wanted: Mapping[str | None, Switch]) -> None:
    """Take over those of these switches that are stricter than the present ones."""
    for project in [None, *(one.name for one in db.projects.all(tx))]:
        _save(tx, project, max(now := current(tx, project), wanted.get(project, now), key=_strictness))
    _apply(tx)


def read_only_projects(tx: Tx) -> list[str]:
    return [one.name for one in db.projects.all(tx, db.projects.c.mode == Mode.READONLY)]


@contextmanager
def as_it_was(tx: Tx, read_only: Collection[str] | None) -> Iterator[None]:
    """Handle a message that a switch has overtaken as it would have been, with just these projects read-only.

    Nothing starts meanwhile, since no other transaction sees it.
    """
    every = [] if read_only is None else db.projects.all(tx)
    changed = [one for one in every if (one.mode is Mode.READONLY) != (one.name in (read_only or ()))]
    with tx.savepoint():
        for one in changed:
            db.projects.update(tx, one, mode=Mode.NORMAL if one.mode is Mode.READONLY else Mode.READONLY)
        yield
        for one in changed:
            db.projects.update(tx, one, mode=_mode_of(tx, one.name))


def _strictness(switch: Switch) -> int:
    return STRICTNESS.index(switch.mode)


def is_looser(tx: Tx, project: str | None, mode: Mode) -> bool:
    """Whether a mode would let work go on, which only an owner may do. Anyone who may give work may stop it."""
    modes = [current(tx, None).mode, *(one.mode for one in db.projects.all(tx) if project in (None, one.name))]
    return any(STRICTNESS.index(mode) < STRICTNESS.index(now) for now in modes) or mode is Mode.NORMAL


def describe(tx: Tx, project: str) -> str:
    mode, own = projects.project(tx, project).mode, current(tx, project)
    if mode is Mode.NORMAL:
        return f"{ICONS[mode]} on"
    cause = own if own.mode is mode else current(tx, None)
    details = [f"by {cause.by}" if cause.by else "", cause.reason, "" if cause is own else "with all projects"]
    return ", ".join(filter(None, [f"{ICONS[mode]} {'paused' if mode is Mode.PAUSED else 'read-only'}", *details]))


def add_project(tx: Tx, name: str, mode: Mode = Mode.NORMAL) -> None:
    """Make a project. One that exists stays as it is."""
    if db.projects.first(tx, db.projects.c.name == name) is None:
        others = db.projects.all(tx)
        if len(others) == 1 and _strictness(only := current(tx, others[0].name)):  # it was meant for everything
            tighten(tx, {None: only})
            _save(tx, others[0].name, Switch(Mode.NORMAL))
        places.home(tx, name)
        _save(tx, name, Switch(mode))
        _apply(tx)


def configured(tx: Tx) -> list[str]:
    named = [agent.project for agent in tx.config.agents.values()]
    gateways = (tx.config.bridge.project, tx.config.network.project)
    return list(dict.fromkeys([projects.DEFAULT_PROJECT, *tx.config.projects, *gateways, *named]))


def add_configured(tx: Tx) -> None:
    for name in configured(tx):
        add_project(tx, name)


def _save(tx: Tx, project: str | None, switch: Switch) -> None:
    SWITCH.of(project or "").put(tx, list(astuple(switch)))


def _mode_of(tx: Tx, project: str) -> Mode:
    return max(current(tx, None).mode, current(tx, project).mode, key=STRICTNESS.index)


def _apply(tx: Tx) -> None:
    for project in db.projects.all(tx):
        mode = _mode_of(tx, project.name)
        if mode is not project.mode:
            db.projects.update(tx, project, mode=mode)
            if project.mode is not Mode.NORMAL:
                restart_clocks(tx, project.name)


def restart_clocks(tx: Tx, project: str) -> None:
    roster.mark_free(tx, project)
    provider_waits.reconsider(tx, project)
    expected = (db.agents.c.project == project, db.agents.c.deadline.is_not(None))
    db.agents.update_all(tx, *expected, deadline=tx.now + presence.SILENCE)
    for run in db.runs.all(tx, db.runs.c.project == project, db.runs.c.state == RunState.RUNNING):
        db.runs.update(tx, run, idle_since=None)
        deadline = runs.task_of(tx, run).deadline if run.holds_task else run.deadline
        if deadline and deadline < tx.now + roster.timeout(tx, run.agent):
            runs.sign_of_life(tx, run)
    hinting = (db.tasks.c.state == TaskState.BLOCKED, db.tasks.c.waiting_on == Wait.ANSWER)
    for task in db.tasks.all(tx, db.tasks.c.project == project, tasks.OPEN, *hinting):
        db.tasks.update(tx, task, deadline=tx.now + roster.timeout(tx, task.requester))
    for approval in approvals.pending(tx, project):
        if approval.peer:
            db.approvals.update(tx, approval, deadline=tx.now + roster.timeout(tx, approval.peer))
