"""A run's life: it is queued, held under a fence, waits without a worker, and ends."""

import hashlib
from dataclasses import dataclass, replace
from datetime import datetime
from typing import Any

from orchestrator.ledger.journal import messages, outbox
from orchestrator.ledger.team import authority, projects, roster
from orchestrator.protocol.errors import CrewlineError
from orchestrator.store import schema as db
from orchestrator.store.mapping.records import Condition
from orchestrator.store.schema import Approval, Message, Place, Run, Step, Task
from orchestrator.store.states import MessageKind, RunKind, RunState, View, Wait
from orchestrator.store.tx import Tx

LIVE = db.runs.c.state.in_((RunState.READY, RunState.RUNNING, RunState.WAITING))
PARKED = (Wait.HOLD, Wait.START)
OCCUPYING = (RunKind.TASK, RunKind.ANSWER)  # an agent starts no new task while it has one of these


@dataclass(frozen=True)
class Claim:
    """Proof of holding a run. Each new claim has a higher fence, which makes the earlier ones worthless."""

    run_id: int
    fence: int


@dataclass(frozen=True)
class ToolUse:
    agent: str
    tool: str
    arguments: str
    result: str | None = None
    failed: bool = False
    at: datetime | None = None  # when it was asked for; an older service does not say


class StaleClaim(Exception):
    """The run has ended, waits, or has another holder."""


class Paused(Exception):
    """Nothing may start now. The holder gives the run back."""


class Runaway(CrewlineError):
    """An agent has hit a limit on passing work or questions around. Its run fails."""


def holding(tx: Tx, claim: Claim) -> Run | None:
    run = db.runs.get(tx, claim.run_id)
    return run if run.state is RunState.RUNNING and run.fence == claim.fence else None


def held(tx: Tx, claim: Claim) -> Run:
    if run := holding(tx, claim):
        return run
    raise StaleClaim


def proceed(tx: Tx, claim: Claim) -> Run:
    """Check the claim, the pause and the hold before anything starts: a model call, a tool or a payment."""
    run = held(tx, claim)
    if projects.is_paused(tx, run.project) or stopped_by(tx, run):
        raise Paused
    return run


def task_of(tx: Tx, run: Run) -> Task:
    assert run.task_id is not None
    return db.tasks.get(tx, run.task_id)


def update_task(tx: Tx, task: Task, **changes: Any) -> Task:
    """Change a task, and have its card show that."""
    outbox.redraw(tx, View.TASK, task)
    return db.tasks.update(tx, task, **changes)


def approval_of(tx: Tx, run: Run) -> Approval:
    assert run.approval_id is not None
    return db.approvals.get(tx, run.approval_id)


def lineage(tx: Tx, task_id: int | None) -> list[int]:
    """A task, its parent, and so on upwards."""
    return [task_id, *lineage(tx, db.tasks.get(tx, task_id).parent_id)] if task_id else []


def attempt_at(tx: Tx, task: Task) -> Run | None:
    """The run that holds a task, or is queued or waiting to."""
    return db.runs.first(tx, db.runs.c.task_id == task.id, db.runs.c.kind.in_(db.HOLDING), LIVE)


def scope(about: Task | Run | Approval | Place) -> dict[str, Any]:
    """The columns that put a new row in the same project, place, task and job."""
    if isinstance(about, Place):
        return {"project": about.project, "place_id": about.id}
    task_id, root_id = (about.id, about.root) if isinstance(about, Task) else (about.task_id, about.root_id)
    return {"project": about.project, "place_id": about.place_id, "task_id": task_id, "root_id": root_id}


def start(
    tx: Tx, about: Task | Approval, agent: str, kind: RunKind, prompt: str = "", cursor: int = 0, lane: int = 0
) -> Run:
    decides = about.id if isinstance(about, Approval) else None
    run = Run(agent=agent, kind=kind, prompt=prompt, approval_id=decides, cursor=cursor, lane=lane, **scope(about))
    return db.runs.add(tx, run)


def start_turn(tx: Tx, place: Place, agent: str, prompt: str, **details: Any) -> Run:
    """Queue a turn of conversation."""
    run = Run(project=place.project, place_id=place.id, agent=agent, kind=RunKind.CHAT, prompt=prompt, **details)
    return db.runs.add(tx, run)


def move(tx: Tx, run: Run, state: RunState, **changes: Any) -> Run:
    """Take a run out of its holder's hands, if it has one."""
    if run.state is RunState.RUNNING:
        # A call that never went out is free. One that did keeps its worst case, unless its answer still comes.
        in_flight = (db.calls.c.run_id == run.id, ~db.calls.c.settled)
        if db.calls.count(tx, *in_flight):
            db.calls.delete(tx, *in_flight, db.calls.c.starts_at > tx.now)
            db.calls.update_all(tx, *in_flight, settled=True)
        if run.kind in OCCUPYING:
            roster.mark_free(tx, run.project, run.agent)
    cleared = dict.fromkeys(("lease_until", "deadline", "idle_since", "outages"))
    return db.runs.update(tx, run, state=state, **(cleared | changes))


def end_all(tx: Tx, *where: Condition) -> None:
    for run in db.runs.all(tx, LIVE, *where):
        move(tx, run, RunState.ENDED)


def wait(tx: Tx, run: Run, why: Wait, approval: Approval | None = None) -> None:
    """Put a run to sleep, which frees the worker and the agent and stops the task's clock."""
    move(tx, run, RunState.WAITING, approval_id=approval.id if approval else None)
    if run.holds_task:
        update_task(tx, task_of(tx, run), waiting_on=why, deadline=None)


def requeue(tx: Tx, run: Run) -> None:
    """Let a run go on from its last saved step."""
    move(tx, run, RunState.READY)
    if run.holds_task:
        update_task(tx, task_of(tx, run), waiting_on=None, deadline=tx.now + roster.timeout(tx, run.agent))
        park(tx, db.runs.get(tx, run.id))


def stopped_by(tx: Tx, run: Run) -> Wait | None:
    """Why a run may not go on: its task is on hold, or is to start later."""
    if not run.holds_task:
        return None
    if (task := task_of(tx, run)).hold:
        return Wait.HOLD
    return Wait.START if starts_at(tx, task) > tx.now else None


def starts_at(tx: Tx, task: Task) -> datetime:
    """When a task may go on: now, or at the latest start among it and the tasks above it."""
    above = starts_at(tx, db.tasks.get(tx, task.parent_id)) if task.parent_id else tx.now
    return max(above, task.start or above)


def park(tx: Tx, run: Run) -> bool:
    """Put a run to sleep if it may not go on. It keeps its steps and its verdict, and `requeue` wakes it."""
    if (why := stopped_by(tx, run)) is None:
        return False
    move(tx, run, RunState.WAITING)
    task = task_of(tx, run)
    update_task(tx, task, waiting_on=why, deadline=starts_at(tx, task) if why is Wait.START else None)
    return True


def waiting_for(tx: Tx, approval: Approval) -> list[Run]:
    return db.runs.all(tx, db.runs.c.state == RunState.WAITING, db.runs.c.approval_id == approval.id)


def sign_of_life(tx: Tx, run: Run, at: datetime | None = None) -> None:
    """Restart the holder's clock, from now or from the end of a delay that is not its doing."""
    deadline = (at or tx.now) + roster.timeout(tx, run.agent)
    if run.holds_task:
        db.tasks.update(tx, task_of(tx, run), deadline=deadline)
    elif run.kind is RunKind.CHAT:
        db.runs.update(tx, run, deadline=deadline)


def save_step(tx: Tx, run: Run, kind: str, body: dict[str, Any]) -> Step:
    return db.steps.add(tx, Step(run_id=run.id, kind=kind, body=body))


def save_toolset(tx: Tx, tools: str) -> int:
    """Store tools' descriptions, unless an earlier run has."""
    digest = hashlib.sha256(tools.encode()).hexdigest()
    known = db.toolsets.first(tx, db.toolsets.c.digest == digest)
    return (known or db.toolsets.add(tx, db.Toolset(digest=digest, tools=tools))).id


def steps_of(tx: Tx, run_id: int, after: int = 0) -> list[Step]:
    return db.steps.all(tx, db.steps.c.run_id == run_id, db.steps.c.id > after)


def tool_uses(tx: Tx, run: Run, last: int | None = None) -> list[ToolUse]:
    """The calls in a run's transcript that have ended, and the one under way. Results come in the order of calls.

    With `last`, it reads only as far back as that many take.
    """
    c = db.steps.c
    first = db.steps.latest(tx, last, c.run_id == run.id, c.kind == "result")[:1] if last else []
    start = db.steps.last(tx, c.run_id == run.id, c.kind == "reply", c.id < first[0].id) if first else None
    start_id = start.id if start else 0
    ended: list[ToolUse] = []
    asked: list[ToolUse] = []
    for step in db.steps.all(tx, c.run_id == run.id, c.kind.in_(("reply", "result")), c.id >= start_id):
        if step.kind == "reply":
            calls = step.body["calls"]
            asked += [ToolUse(run.agent, call["name"], call["arguments"], at=step.created_at) for call in calls]
        else:
            ended.append(replace(asked.pop(0), result=step.body["text"], failed=step.body["failed"]))
    return ended + asked[:1]


def _room(run: Run) -> str:
    return messages.task_room(run.task_id) if run.kind is RunKind.TASK and run.task_id else f"run:{run.id}"


def tell(tx: Tx, run: Run, text: str, kind: MessageKind = MessageKind.PLAIN) -> None:
    """Leave a message that the agent reads before its next model call."""
    messages.say(tx, run.project, _room(run), authority.CREWLINE, text, to=run.agent, task_id=run.task_id, kind=kind)


def unread(tx: Tx, run: Run) -> list[Message]:
    c = db.messages.c
    new = (c.id > run.cursor, c.recipient == run.agent)
    return db.messages.all(tx, c.project == run.project, c.room == _room(run), *new)


def take_unread(tx: Tx, run: Run) -> list[Message]:
    if messages := unread(tx, run):
        db.runs.update(tx, run, cursor=messages[-1].id)
    return messages
