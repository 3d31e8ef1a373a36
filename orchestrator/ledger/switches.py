"""Pausing and resuming a project, and bringing the ledger in line when the service starts."""

import json
from dataclasses import astuple, dataclass

from orchestrator.ledger import (
    approvals,
    budgets,
    journal,
    leases,
    places,
    preferences,
    presence,
    roster,
    runs,
    schedules,
    tasks,
)
from orchestrator.store import schema as db
from orchestrator.store.schema import Place
from orchestrator.store.states import AgentKind, Mode, RunKind, RunState, TaskState, Wait
from orchestrator.store.tx import Tx

STRICTNESS = (Mode.NORMAL, Mode.READONLY, Mode.PAUSED)
VERBS = {Mode.NORMAL: "resumes", Mode.READONLY: "allows only reading in", Mode.PAUSED: "pauses"}


@dataclass(frozen=True)
class Switch:
    mode: Mode
    by: str = ""
    at: str = ""  # an ISO time
    reason: str = ""


def state(tx: Tx, project: str | None) -> Switch:
    """A project's own switch or, with None, the one for everything."""
    if stored := preferences.get(tx, f"switch:{project or ''}"):
        mode, *rest = json.loads(stored)
        return Switch(Mode(mode), *rest)
    return Switch(places.project(tx, project).mode if project else Mode.NORMAL)


def turn(tx: Tx, project: str | None, mode: Mode, by: str, reason: str = "") -> bool:
    """While paused nothing starts and no timeout runs. What is in flight ends its step and is then given back.

    Returns whether the switch moved.
    """
    if state(tx, project).mode is mode:
        return False
    for one in db.projects.all(tx):  # from here on a project's mode may no longer be its own
        _save(tx, one.name, state(tx, one.name))
    _save(tx, project, Switch(mode, by, tx.now.isoformat(timespec="seconds"), reason))
    place = places.home(tx, project or places.DEFAULT_PROJECT)
    journal.record(tx, place, "switch", f"{by} {VERBS[mode]} all work", reason)
    _apply(tx)
    return True


def set_mode(tx: Tx, place: Place, mode: Mode, by: str) -> None:
    turn(tx, place.project, mode, by)


def add_project(tx: Tx, name: str, mode: Mode = Mode.NORMAL) -> None:
    """One that exists stays as it is."""
    if db.projects.first(tx, db.projects.c.name == name) is None:
        places.home(tx, name)
        _save(tx, name, Switch(mode))
        _apply(tx)


def configured(tx: Tx) -> list[str]:
    named = [agent.project for agent in tx.config.agents.values()]
    return list(dict.fromkeys([places.DEFAULT_PROJECT, tx.config.bridge.project, *named]))


def add_configured(tx: Tx) -> None:
    for name in configured(tx):
        add_project(tx, name)


def _save(tx: Tx, project: str | None, switch: Switch) -> None:
    preferences.put(tx, f"switch:{project or ''}", json.dumps(astuple(switch)))


def _apply(tx: Tx) -> None:
    for project in db.projects.all(tx):
        mode = max(state(tx, None).mode, state(tx, project.name).mode, key=STRICTNESS.index)
        if mode is not project.mode:
            db.projects.update(tx, project, mode=mode)
            if project.mode is Mode.PAUSED:
                _restart_clocks(tx, project.name)


def start_up(tx: Tx, *, alone: bool = False) -> None:
    """Make the roster match the configuration. The time that Crewline was down counts against nobody.

    A service that is sure to be alone need not wait for the leases of its dead predecessor.
    """
    if alone:
        leased = (db.runs.c.state == RunState.RUNNING, db.runs.c.lease_until.is_not(None))
        db.runs.update_all(tx, *leased, lease_until=tx.now)
    add_configured(tx)
    for project in db.projects.all(tx):
        _start_project(tx, project.name)
    schedules.follow_zone(tx)


def _start_project(tx: Tx, project: str) -> None:
    preferences.drop_lapsed(tx, project)
    roster.enrol(tx, project)
    ours = roster.configured(tx, project)
    gone = [
        agent
        for agent in roster.team(tx, project)
        if agent.name not in ours and (agent.configured or agent.name in tx.config.agents)
    ]
    for agent in gone:
        db.agents.update(tx, agent, active=False)
    for agent in gone:
        presence.hand_over(tx, agent)
    outside = [agent.name for agent in roster.team(tx, project) if agent.kind is AgentKind.EXTERNAL]
    stranded = (db.runs.c.project == project, db.runs.c.agent.in_(outside), db.runs.c.kind != RunKind.TASK, runs.LIVE)
    while run := db.runs.first(tx, *stranded):
        leases.fail(tx, run, f"{run.agent} now works outside Crewline.")
    _restart_clocks(tx, project)
    budgets.reconsider(tx, project)


def _restart_clocks(tx: Tx, project: str) -> None:
    roster.mark_free(tx, project)
    expected = (db.agents.c.project == project, db.agents.c.deadline.is_not(None))
    db.agents.update_all(tx, *expected, deadline=tx.now + presence.SILENCE)
    c = db.runs.c
    for run in db.runs.all(tx, c.project == project, c.state == RunState.RUNNING, c.kind.in_(db.HOLDING)):
        if (deadline := runs.task_of(tx, run).deadline) and deadline < tx.now + roster.timeout(tx, run.agent):
            runs.sign_of_life(tx, run)
    hinting = (db.tasks.c.state == TaskState.BLOCKED, db.tasks.c.waiting_on == Wait.ANSWER)
    for task in db.tasks.all(tx, db.tasks.c.project == project, tasks.OPEN, *hinting):
        db.tasks.update(tx, task, deadline=tx.now + roster.timeout(tx, task.requester))
    for approval in approvals.pending(tx, project):
        if approval.peer:
            db.approvals.update(tx, approval, deadline=tx.now + roster.timeout(tx, approval.peer))
