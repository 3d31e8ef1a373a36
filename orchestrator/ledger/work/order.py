"""Which of an agent's queued tasks comes first: by priority, then by age, and none is passed over for ever."""

from orchestrator.store import schema as db
from orchestrator.store.schema import Run, Task
from orchestrator.store.states import RunKind, RunState, TaskPriority
from orchestrator.store.tx import Tx

LANES = {TaskPriority.HIGH: -1, TaskPriority.NORMAL: 0, TaskPriority.LOW: 1}
FRONT = -2
MAX_OVERTAKEN = 8


def set_priority(tx: Tx, task: Task, priority: TaskPriority) -> None:
    c = db.runs.c
    db.tasks.update(tx, task, priority=priority)
    db.runs.update_all(tx, c.task_id == task.id, c.state != RunState.ENDED, lane=LANES[priority], overtaken=0)


def note_start(tx: Tx, run: Run) -> None:
    """Count a start against the oldest run that it overtakes. One that has been overtaken enough goes next."""
    c = db.runs.c
    queue = (c.state == RunState.READY, c.agent == run.agent, c.project == run.project, c.kind == RunKind.TASK)
    if passed := db.runs.first(tx, *queue, c.lane > run.lane, c.id < run.id):
        count = passed.overtaken + 1
        db.runs.update(tx, passed, overtaken=count, lane=FRONT if count >= MAX_OVERTAKEN else passed.lane)
