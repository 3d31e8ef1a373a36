"""Which tasks wait for which. A parent waits for its subtasks, and any task for those that it was given after."""

from collections.abc import Sequence

from sqlalchemy import or_, select

from orchestrator.protocol.errors import CrewlineError
from orchestrator.store import schema as db
from orchestrator.store.schema import Dependency, Task
from orchestrator.store.states import TaskState
from orchestrator.store.tx import Tx

OPEN = db.tasks.c.closed_at.is_(None)
MAX_NEEDS = 20


def add(tx: Tx, task: Task, needs: Sequence[Task]) -> None:
    if len(needs) > MAX_NEEDS:
        raise CrewlineError(f"A task can come after at most {MAX_NEEDS} others.")
    for needed in {needed.id: needed for needed in needs}.values():
        if task.id in _waits_of(tx, needed):
            raise CrewlineError(f"{task.name} cannot come after {needed.name}, which would itself be waiting for it.")
        db.dependencies.add(tx, Dependency(task_id=task.id, needs_id=needed.id))


def open_subtasks(tx: Tx, task: Task) -> list[Task]:
    return db.tasks.all(tx, db.tasks.c.parent_id == task.id, OPEN)


def needed_by(tx: Tx, task: Task) -> list[Task]:
    links = db.dependencies.all(tx, db.dependencies.c.task_id == task.id)
    return [db.tasks.get(tx, needed) for needed in sorted(link.needs_id for link in links)]


def needing(tx: Tx, task: Task) -> list[Task]:
    links = db.dependencies.all(tx, db.dependencies.c.needs_id == task.id)
    return [waiting for link in links if (waiting := db.tasks.get(tx, link.task_id)).is_open]


def cancelled(tx: Tx, task: Task) -> list[Dependency]:
    """The links to cancelled tasks that keep this one from starting."""
    links = db.dependencies.all(tx, db.dependencies.c.task_id == task.id)
    return [link for link in links if not link.waived and db.tasks.get(tx, link.needs_id).state is TaskState.CANCELLED]


def waive(tx: Tx, task: Task) -> None:
    """Let a task start without the cancelled ones that someone was asked about."""
    for link in cancelled(tx, task):
        db.dependencies.update(tx, link, waived=True)


def pass_on(tx: Tx, old: Task, new: Task) -> list[Task]:
    """Have the tasks that still wait for a cancelled one wait for its restart instead. Returns them."""
    moved = []
    for link in db.dependencies.all(tx, db.dependencies.c.needs_id == old.id, ~db.dependencies.c.waived):
        if (waiting := db.tasks.get(tx, link.task_id)).is_open and waiting.id not in _waits_of(tx, new):
            db.dependencies.update(tx, link, needs_id=new.id, asked=False)
            moved.append(waiting)
    return moved


def _waits_of(tx: Tx, task: Task) -> set[int]:
    """The task and every open one that must close before it can."""
    c, found, edge = db.dependencies.c, {task.id}, {task.id} if task.is_open else set()
    while edge:
        direct = or_(db.tasks.c.parent_id.in_(edge), db.tasks.c.id.in_(select(c.needs_id).where(c.task_id.in_(edge))))
        edge = {other.id for other in db.tasks.all(tx, OPEN, direct)} - found
        found |= edge
    return found
