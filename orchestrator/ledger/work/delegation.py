"""How agents pass work to each other, and the limits that end a runaway."""

from dataclasses import replace

from orchestrator.ledger.journal import events, messages
from orchestrator.ledger.runs import runs
from orchestrator.ledger.runs.runs import Runaway
from orchestrator.ledger.team import authority, roster
from orchestrator.ledger.work import tasks
from orchestrator.ledger.work.tasks import NewTask
from orchestrator.protocol.errors import CrewlineError
from orchestrator.protocol.text import clip
from orchestrator.store import schema as db
from orchestrator.store.schema import Agent, Run, Task
from orchestrator.store.states import EventKind, MessageKind, Priority, RunKind
from orchestrator.store.tx import Tx

MAX_HANDOFFS = 3


def delegate(tx: Tx, run: Run, new: NewTask, *, outright: bool = False) -> Task:
    """Make a task that an agent gives. All made during one task, or in one turn of conversation, are one job."""
    limits, place = tx.config.tasks, db.places.get(tx, run.place_id)
    new = replace(new, to=_receiver(tx, run, new.to).name)
    check_by = run.agent if new.check else None
    if run.kind is RunKind.CHAT:
        siblings = (db.tasks.c.root_id == run.root_id, db.tasks.c.depth == 0)
        if run.root_id and db.tasks.count(tx, *siblings) + 1 >= limits.max_subtasks:
            raise Runaway(f"{run.agent} tried to make more than {limits.max_subtasks} tasks in one turn.")
        requester, handed_by = (authority.OWNER, run.agent) if outright and not run.message_id else (run.agent, None)
        task = tasks.create(tx, place, new, requester, root_id=run.root_id, handed_by=handed_by, check_by=check_by)
        db.runs.update(tx, run, root_id=task.root)
        if not run.message_id:
            said = f"(gave {task.name} to {task.assignee})"
            messages.say(tx, run.project, messages.chat_room(place.id), run.agent, said)
        return task
    parent = _own_task(tx, run)
    if new.terms.hold:
        raise CrewlineError("Only the owner can put a subtask on hold. Give it when it can start, or give it a start.")
    if parent.depth >= limits.max_depth:
        raise Runaway(f"Tasks nest at most {limits.max_depth} deep (tasks.max_depth), so this one cannot be delegated.")
    if db.tasks.count(tx, db.tasks.c.parent_id == parent.id) >= limits.max_subtasks:
        raise Runaway(
            f"A task has at most {limits.max_subtasks} subtasks (tasks.max_subtasks), so no more can be made."
        )
    links = {"root_id": parent.root, "parent_id": parent.id, "depth": parent.depth + 1}
    return tasks.create(tx, place, new, run.agent, check_by=check_by, **links)


def hand_off(tx: Tx, run: Run, to: str | None, text: str) -> Task:
    """Give a task to another agent outright. The sender hears only how it ends."""
    task, receiver = _own_task(tx, run), _receiver(tx, run, to)
    if receiver.name == run.agent:
        raise CrewlineError("A handoff needs another agent to receive the task.")
    if (number := task.handoffs + 1) > MAX_HANDOFFS:
        raise Runaway(f"This task has been handed off {MAX_HANDOFFS} times, and cannot be handed off again.")
    headline = f"{run.agent} hands {task.name} to {receiver.name}"
    events.record(tx, task, EventKind.HANDOFF, headline, clip(text, 500), tell=Priority.ROUTINE)
    task = db.tasks.update(tx, task, handoffs=number, handed_by=run.agent, handoff=text, blocks_by_assignee=0)
    return tasks.reassign(tx, task, receiver, run.agent, MessageKind.HANDOFF, f"[HANDOFF:{task.name}] {text}")


def _receiver(tx: Tx, run: Run, name: str | None) -> Agent:
    others = [] if name else roster.stand_ins(tx, run.project, run.agent)
    return others[0] if others else roster.able(tx, run.project, name or run.agent)


def _own_task(tx: Tx, run: Run) -> Task:
    task = runs.task_of(tx, run)
    if task.taken_over:
        raise CrewlineError("You took this task over, so you may not pass it on. Do it yourself or report it blocked.")
    return task
