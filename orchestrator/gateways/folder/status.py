"""Keeps Crewline's part of STATE.md, PROGRESS.md, PARTICIPANTS.md, LEASES.md and CONTROLLER.md current."""

from contextlib import suppress
from dataclasses import dataclass
from datetime import timedelta
from functools import partial

from orchestrator.chat.cards import listings
from orchestrator.gateways import dropped_files
from orchestrator.gateways.folder import outgoing, people, state_files
from orchestrator.gateways.folder.layout import CONTROLLER, Layout
from orchestrator.ledger.owner.table import Asker
from orchestrator.ledger.owner.team import list_agents
from orchestrator.ledger.runs import runs
from orchestrator.ledger.team import days, roster
from orchestrator.ledger.upkeep import switches
from orchestrator.ledger.work import tasks
from orchestrator.protocol.errors import CrewlineError
from orchestrator.protocol.text import one_line
from orchestrator.store import schema as db
from orchestrator.store.states import RunKind, RunState
from orchestrator.store.tx import Tx

RENEWAL = timedelta(minutes=30)
LISTED = 50


@dataclass(frozen=True)
class Status:
    blocks: dict[str, str]
    leases: list[state_files.Lease]
    controller: str


def gather(tx: Tx, project: str) -> Status:
    """What the status files show. Names and states only, since a task's text and result may be private."""
    t, r, zone = db.tasks.c, db.runs.c, days.zone(tx)
    ours = {agent.name for agent in roster.team(tx, project) if people.is_relayed(agent)}
    still_open = db.tasks.all(tx, t.project == project, tasks.OPEN, limit=LISTED)
    open_lines = [f"- {listings.task_line(task)}" for task in still_open]
    closed = [
        f"- {task.closed_at.astimezone(zone):%F %R} {listings.task_line(task)}"
        for task in db.tasks.latest(tx, LISTED, t.project == project)
        if task.closed_at
    ]
    first = (outgoing.LAST_ID.of(project).get(tx) or 0) // outgoing.BLOCK * outgoing.BLOCK
    ids = f"They send with the ids {first}-{first + outgoing.BLOCK - 1}." if first else "They have not sent yet."
    agents = [
        f"- {one.name}{' (controller)' if one.lead else ''}: {one.status}. {one_line(one.role)}".rstrip()
        for one in list_agents(tx, Asker.crewline(project))
        if one.name in ours
    ]
    leases = []
    for run in db.runs.all(tx, r.state == RunState.RUNNING, r.project == project, r.kind == RunKind.TASK):
        if run.agent in ours:
            renewed = run.created_at + (tx.now - run.created_at) // RENEWAL * RENEWAL
            span = run.created_at, renewed + state_files.LEASE
            start, end = (at.astimezone(zone).isoformat(timespec="seconds") for at in span)
            task = runs.task_of(tx, run)
            leases.append(state_files.Lease(task.name, run.agent, start, end, "working", state_files.OUR_HOST))
    blocks = {
        "STATE.md": [f"Crewline: {switches.describe(tx, project)}", "", *(open_lines or ["No task is open."])],
        "PROGRESS.md": closed or ["No task has closed yet."],
        "PARTICIPANTS.md": [f"Crewline's agents, with owner and crewline. {ids}", "", *agents],
    }
    controller = "nobody"
    if lead := roster.lead(tx, project):
        controller = lead.name if lead.active else f"{lead.name} (has left)"
    return Status({name: "\n".join(lines) for name, lines in blocks.items()}, leases, f"{project}: {controller}")


def write(layout: Layout, status: Status) -> None:
    for name, body in status.blocks.items():
        dropped_files.rewrite(layout.path / name, partial(state_files.with_block, name="CREWLINE", body=body))
    dropped_files.rewrite(layout.path / "LEASES.md", partial(state_files.with_leases, ours=status.leases))
    controller = partial(state_files.with_block, name=f"CREWLINE {layout.project}", body=status.controller)
    dropped_files.rewrite(layout.root / CONTROLLER, controller)


def leases_of_others(layout: Layout) -> set[state_files.Lease]:
    with suppress(FileNotFoundError, CrewlineError):
        return {one for one in layout.leases() if one.host != state_files.OUR_HOST}
    return set()
