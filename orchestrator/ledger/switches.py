"""Pausing and resuming a project, and bringing the ledger in line when the service starts."""

from orchestrator.ledger import (
    approvals,
    blocks,
    budgets,
    journal,
    leases,
    places,
    preferences,
    roster,
    runs,
    schedules,
    tasks,
)
from orchestrator.store import schema as db
from orchestrator.store.schema import Place
from orchestrator.store.states import AgentKind, Mode, RunKind, RunState, TaskState, Wait
from orchestrator.store.tx import Tx


def set_mode(tx: Tx, place: Place, mode: Mode, by: str) -> None:
    """While paused nothing starts and no timeout runs. What is in flight ends its step and is then given back."""
    project = places.project(tx, place.project)
    if project.mode is mode:
        return
    db.projects.update(tx, project, mode=mode)
    journal.record(tx, place, "switch", f"{by} {'pauses' if mode is Mode.PAUSED else 'resumes'} all work")
    if mode is Mode.NORMAL:
        _restart_clocks(tx, project.name)


def start_up(tx: Tx, *, alone: bool = False) -> None:
    """Make the roster match the configuration. The time that Crewline was down counts against nobody.

    A service that is sure to be alone need not wait for the leases of its dead predecessor.
    """
    if alone:
        leased = (db.runs.c.state == RunState.RUNNING, db.runs.c.lease_until.is_not(None))
        db.runs.update_all(tx, *leased, lease_until=tx.now)
    project = places.project(tx).name
    preferences.drop_lapsed(tx, project)
    roster.enrol(tx, project)
    gone = [agent for agent in roster.team(tx, project) if agent.name not in tx.config.agents]
    for agent in gone:
        db.agents.update(tx, agent, active=False)
    for agent in gone:
        _dismiss(tx, project, agent.name)
    outside = [agent.name for agent in roster.team(tx, project) if agent.kind is AgentKind.EXTERNAL]
    stranded = (db.runs.c.project == project, db.runs.c.agent.in_(outside), db.runs.c.kind != RunKind.TASK, runs.LIVE)
    while run := db.runs.first(tx, *stranded):
        leases.fail(tx, run, f"{run.agent} now works outside Crewline.")
    _restart_clocks(tx, project)
    budgets.reconsider(tx, project)
    schedules.follow_zone(tx)


def _dismiss(tx: Tx, project: str, name: str) -> None:
    reason = f"{name} is no longer on the team."
    c = db.tasks.c
    for task in db.tasks.all(tx, c.project == project, c.assignee == name, tasks.OPEN):
        if task.waiting_on is not Wait.OWNER:
            blocks.block(tx, db.tasks.get(tx, task.id), reason)
    while run := db.runs.first(tx, db.runs.c.project == project, db.runs.c.agent == name, runs.LIVE):
        leases.fail(tx, run, reason)


def _restart_clocks(tx: Tx, project: str) -> None:
    roster.mark_free(tx, project)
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
