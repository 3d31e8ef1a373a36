"""Tasks: making, assigning, handing off, finishing and cancelling them. Blocks are in `blocks`."""

from dataclasses import dataclass, replace
from itertools import count
from typing import Any

from sqlalchemy import exists

from orchestrator.ledger import approvals, journal, orders, outbox, roster, runs
from orchestrator.protocol import tags
from orchestrator.protocol.errors import CrewlineError
from orchestrator.protocol.text import clip, one_line
from orchestrator.store import schema as db
from orchestrator.store.schema import Agent, Place, Run, Task
from orchestrator.store.states import ApprovalKind, Priority, RunKind, RunState, TaskState, View, Wait
from orchestrator.store.tx import Tx

OPEN = db.tasks.c.closed_at.is_(None)
MAX_TEXT = 50_000
MAX_HANDOFFS = 3


@dataclass(frozen=True)
class Order:
    """What someone asks for. The name is made from the text if none is given."""

    text: str
    to: str | None = None
    name: str | None = None


def create(tx: Tx, place: Place, order: Order, requester: str = journal.OWNER, **links: Any) -> Task:
    text = order.text.strip()
    if not text:
        raise CrewlineError("A task needs a text that says what to do.")
    if len(text) > MAX_TEXT:
        raise CrewlineError(f"A task's text is at most {MAX_TEXT:,} characters. Put the rest in a workspace file.")
    agent = roster.named(tx, place.project, order.to)
    name = _free_name(tx, place.project, order)
    task = Task(
        project=place.project, place_id=place.id, name=name, text=text, requester=requester, assignee=agent.name
    )
    task = db.tasks.add(tx, replace(task, **links))
    journal.record(tx, task, "created", f"{requester} gives {name} to {agent.name}", clip(text, 500))
    others = "" if order.to else ", ".join(other.name for other in roster.stand_ins(tx, place.project, agent.name))
    remark = others and f"No agent was named, so it went to the lead, {agent.name}. The others are: {others}."
    outbox.add_card(tx, View.TASK, task, Priority.ROUTINE, remark=remark)
    return _queue(tx, task, agent, requester, f"[TASK:{name}] {text}")


def delegate(tx: Tx, run: Run, order: Order, *, outright: bool = False) -> Task:
    """An agent gives a task. All tasks made during one task, or in one turn of conversation, share a root."""
    limits = tx.config.tasks
    others = roster.stand_ins(tx, run.project, run.agent)
    order = replace(order, to=order.to or (others[0].name if others else run.agent))
    place = db.places.get(tx, run.place_id)
    if run.kind is RunKind.CHAT:
        if run.root_id and db.tasks.count(tx, db.tasks.c.root_id == run.root_id) + 1 >= limits.max_subtasks:
            raise CrewlineError(f"One turn of conversation makes at most {limits.max_subtasks} tasks.")
        requester, handed_by = (journal.OWNER, run.agent) if outright else (run.agent, None)
        task = create(tx, place, order, requester, root_id=run.root_id, handed_by=handed_by)
        db.runs.update(tx, run, root_id=task.root)
        journal.say(tx, run.project, journal.chat_room(place.id), run.agent, f"(gave {task.name} to {task.assignee})")
        return task
    parent = runs.task_of(tx, run)
    _check_may_pass_on(parent)
    if parent.depth >= limits.max_depth:
        raise CrewlineError(f"Tasks nest at most {limits.max_depth} deep. Do this one yourself.")
    if db.tasks.count(tx, db.tasks.c.parent_id == parent.id) >= limits.max_subtasks:
        raise CrewlineError(f"A task has at most {limits.max_subtasks} subtasks. Do this one yourself.")
    return create(tx, place, order, run.agent, root_id=parent.root, parent_id=parent.id, depth=parent.depth + 1)


def reassign(tx: Tx, task: Task, agent: Agent, sender: str, said: str, hint: str = "", **changes: Any) -> Task:
    """Start a new attempt. In another agent's hands a task keeps no unused approval."""
    _let_go(tx, task)
    if agent.name != task.assignee:
        approvals.void(tx, f"The task went to {agent.name}.", db.approvals.c.task_id == task.id)
    task = db.tasks.update(tx, task, attempt=task.attempt + 1, deaths=0, **changes)
    return _queue(tx, task, agent, sender, said, hint)


def hand_off(tx: Tx, run: Run, to: str | None, text: str) -> Task:
    """The receiver owns the task outright, and the sender hears only how it ends."""
    task = runs.task_of(tx, run)
    _check_may_pass_on(task)
    if task.handoffs >= MAX_HANDOFFS:
        raise CrewlineError(f"This task has been handed off {MAX_HANDOFFS} times. Finish it or report it blocked.")
    receiver = (
        roster.named(tx, task.project, to) if to else next(iter(roster.stand_ins(tx, task.project, run.agent)), None)
    )
    if receiver is None or receiver.name == run.agent:
        raise CrewlineError("A handoff needs another agent to receive the task.")
    headline = f"{run.agent} hands {task.name} to {receiver.name}"
    journal.record(tx, task, "handoff", headline, clip(text, 500), tell=Priority.ROUTINE)
    changes = {"handoffs": task.handoffs + 1, "handed_by": run.agent, "handoff": text, "blocks_by_assignee": 0}
    return reassign(tx, task, receiver, run.agent, f"[HANDOFF:{task.name}] {text}", "", **changes)


def report_progress(tx: Tx, run: Run, text: str) -> None:
    """Shown on the card, and kept as a checkpoint for whoever tries next."""
    task = db.tasks.update(tx, runs.task_of(tx, run), note=text)
    journal.say_on(tx, task, run.agent, f"[STATUS:{task.name}] {text}")
    outbox.redraw(tx, View.TASK, task)


def finish(tx: Tx, task: Task, result: str) -> None:
    task = _close(tx, task, TaskState.DONE, result=result)
    tell = None if task.parent_id else Priority.ANSWER
    journal.record(tx, task, "done", f"✅ {task.name} is DONE ({task.assignee})", result, tell=tell, prose=True)
    _report(tx, task, task.assignee, f"[DONE:{task.name}] {result}")


def cancel(tx: Tx, task: Task, by: str) -> Task:
    """Cancel a task and everything under it, and wake whatever waits on it."""
    task = db.tasks.get(tx, task.id)
    if not task.is_open:
        raise CrewlineError(f"{task.name} is already {task.state}.")
    task = _close(tx, task, TaskState.CANCELLED, note=f"by {by}")
    journal.record(tx, task, "cancelled", f"{by} cancels {task.name}")
    for child in open_subtasks(tx, task):
        cancel(tx, child, by)
    _report(tx, task, journal.CREWLINE, f"The task {task.name} was cancelled by {by}. It has no result.")
    return task


def find(tx: Tx, project: str, name: str) -> Task:
    """By name, the open one first, or by number."""
    c, name = db.tasks.c, name.strip().removeprefix("#")
    task = by_name(tx, project, name.lower())
    if task is None and name.isascii() and name.isdecimal() and len(name) < 19:
        task = db.tasks.first(tx, c.project == project, c.id == int(name))
    if task is None:
        names = ", ".join(task.name for task in db.tasks.latest(tx, 10, c.project == project, OPEN))
        hint = f"Open now: {names}." if names else "No task is open."
        raise CrewlineError(f'There is no task "{one_line(name, 64)}". {hint}')
    return task


def by_name(tx: Tx, project: str, name: str) -> Task | None:
    return db.tasks.last(tx, db.tasks.c.project == project, db.tasks.c.name == name)


def open_subtasks(tx: Tx, task: Task) -> list[Task]:
    return db.tasks.all(tx, db.tasks.c.parent_id == task.id, OPEN)


def stop_attempt(tx: Tx, task: Task) -> None:
    """End every run of a task, and withdraw the requests that only they were waiting for."""
    runs.end_all(tx, db.runs.c.task_id == task.id)
    approvals.void(tx, "The attempt ended.", db.approvals.c.task_id == task.id, approvals.PENDING)
    if task.waiting_on is Wait.BUDGET:
        awaited = exists().where(db.runs.c.approval_id == db.approvals.c.id, db.runs.c.state == RunState.WAITING)
        approvals.void(tx, "Nothing waits for it any more.", db.approvals.c.kind == ApprovalKind.BUDGET, ~awaited)


def _let_go(tx: Tx, task: Task) -> None:
    stop_attempt(tx, task)
    if task.waiting_on is Wait.OWNER:
        outbox.redraw(tx, View.STUCK, task)


def _queue(tx: Tx, task: Task, agent: Agent, sender: str, said: str, hint: str = "") -> Task:
    message = journal.say_on(tx, task, sender, said, to=agent.name)
    deadline = tx.now + roster.timeout(tx, agent.name)
    task = db.tasks.update(tx, task, assignee=agent.name, state=TaskState.TASK, waiting_on=None, deadline=deadline)
    outbox.redraw(tx, View.TASK, task)
    orders.screen(tx, task, runs.start(tx, task, agent.name, RunKind.TASK, hint, cursor=message.id), agent)
    return db.tasks.get(tx, task.id)


def _close(tx: Tx, task: Task, state: TaskState, **changes: Any) -> Task:
    _let_go(tx, task)
    approvals.void(tx, f"The task is {state}.", db.approvals.c.task_id == task.id)
    task = db.tasks.update(tx, task, state=state, waiting_on=None, deadline=None, closed_at=tx.now, **changes)
    outbox.redraw(tx, View.TASK, task)
    return task


def _report(tx: Tx, task: Task, sender: str, text: str) -> None:
    """Tell whoever asked how a task ended: its parent, or else the conversation that it came from."""
    journal.say_on(tx, task, sender, text, to=task.handed_by)
    if task.parent_id is None:
        journal.say(tx, task.project, journal.chat_room(task.place_id), sender, clip(text, 2000))
        return
    parent = db.tasks.get(tx, task.parent_id)
    journal.say_on(tx, parent, sender, text, to=parent.assignee)
    if parent.waiting_on is Wait.TASKS and not open_subtasks(tx, parent) and (run := runs.attempt_at(tx, parent)):
        runs.requeue(tx, run)


def _check_may_pass_on(task: Task) -> None:
    if task.taken_over:
        raise CrewlineError("You took this task over, so you may not pass it on. Do it yourself or report it blocked.")


def _free_name(tx: Tx, project: str, order: Order) -> str:
    def holder(name: str) -> Task | None:
        return db.tasks.first(tx, db.tasks.c.project == project, db.tasks.c.name == name, OPEN)

    if order.name:
        if taken := holder(name := tags.task_name(order.name)):
            raise CrewlineError(
                f'The task "{name}" is already open, with {taken.assignee}. Choose another name, or cancel that one.'
            )
        return name
    stem = tags.slug(order.text)
    return next(name for n in count(1) if not holder(name := stem if n == 1 else f"{stem}-{n}"))
