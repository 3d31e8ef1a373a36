"""Giving a cancelled task anew."""

from typing import Any

from orchestrator.ledger.team import authority, roster
from orchestrator.ledger.work import dependencies, tasks
from orchestrator.ledger.work.terms import Terms
from orchestrator.protocol.errors import CrewlineError
from orchestrator.store import schema as db
from orchestrator.store.schema import Task
from orchestrator.store.states import MessageKind, TaskState
from orchestrator.store.tx import Tx


def restart(tx: Tx, old: Task) -> Task:
    """Make a task with the old one's text and options. It follows that one, so what was refused or paid counts."""
    if old.state is not TaskState.CANCELLED:
        raise CrewlineError(f"{old.name} is {old.state}, and only a CANCELLED task can be restarted.")
    c = db.tasks.c
    if again := db.tasks.last(tx, c.id > old.id, c.follows_id == old.id, c.text == old.text):
        raise CrewlineError(f"{old.name} has been restarted already, as #{again.id}, which is {again.state}.")
    parent = db.tasks.get(tx, old.parent_id) if old.parent_id else None
    links: dict[str, Any] = {"follows_id": old.id, "check_by": old.check_by, "speakers": old.speakers}
    if parent and parent.is_open:
        links |= {"parent_id": parent.id, "root_id": old.root_id, "depth": old.depth}
    task = tasks.create(tx, db.places.get(tx, old.place_id), _like(tx, old), old.requester, **links)
    for waiting in dependencies.pass_on(tx, old, task):
        may_start = waiting.state is TaskState.BLOCKED and not dependencies.cancelled(tx, waiting)
        if may_start and (agent := roster.find(tx, task.project, waiting.assignee)):
            freed, said = db.tasks.update(tx, waiting, note=""), f"{task.name} was restarted."
            tasks.reassign(tx, freed, agent, authority.CREWLINE, MessageKind.PLAIN, said)
    return task


def _like(tx: Tx, old: Task) -> tasks.NewTask:
    """What was asked for, without the dates that have passed and the agents that have left."""
    start, due = (moment.isoformat() if moment and moment > tx.now else None for moment in (old.start, old.due))
    agent = roster.find(tx, old.project, old.assignee) or roster.able(tx, old.project, None)
    reviewer = old.reviewer if old.reviewer != agent.name else None
    after = tuple(f"#{needed.id}" for needed in dependencies.needed_by(tx, old))
    terms = Terms(old.priority, start, due, hold=old.held_by == old.id)
    return tasks.NewTask(old.text, agent.name, None, after, reviewer, old.check, old.name, terms, old.repo)
