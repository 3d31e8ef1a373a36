"""What is shown of a task. Its timeline is in the owner's zone."""

from collections import Counter
from dataclasses import dataclass, fields, replace
from datetime import datetime
from typing import Literal

from orchestrator.ledger.journal import file_changes
from orchestrator.ledger.journal.file_changes import Changed, Standing
from orchestrator.ledger.runs import runs
from orchestrator.ledger.runs.runs import ToolUse
from orchestrator.ledger.team import days
from orchestrator.protocol.text import one_line
from orchestrator.store import schema as db
from orchestrator.store.schema import Task
from orchestrator.store.states import EventKind, PaymentState, TaskPriority, TaskState, Wait
from orchestrator.store.tx import Tx

TROUBLE = (EventKind.BLOCKED, EventKind.STUCK, EventKind.FAILED, EventKind.DEATH)
MOST_FILES = 1000
REMARKS = {
    Standing.OWN: "",
    Standing.UNSURE: " (perhaps by somebody else)",
    Standing.MIXED: " (others changed it in between)",
    Standing.UNDONE: " (undone)",
}


@dataclass(frozen=True)
class TaskView:
    id: int
    name: str
    state: TaskState
    requester: str
    assignee: str
    blocks: int
    waiting_on: Wait | None
    result: str | None
    priority: TaskPriority
    start: datetime | None  # like `due`, in UTC
    due: datetime | None
    hold: bool  # it is on hold, or a task above it is
    repo: str | None
    branch: str | None


@dataclass(frozen=True)
class Moment:
    at: datetime
    kind: EventKind
    headline: str
    detail: str


@dataclass(frozen=True)
class FileView:
    path: str
    change: Literal["added", "changed", "deleted"]
    standing: Standing

    @property
    def line(self) -> str:
        return f"{self.change}: {one_line(self.path, 200)}{REMARKS[self.standing]}"


@dataclass(frozen=True)
class Details(TaskView):
    text: str
    subtasks: list[TaskView]
    timeline: list[Moment]
    tool_calls: list[ToolUse]
    model_calls: int
    tokens: int
    model_cost: int  # millionths of a dollar
    unpriced_tokens: int
    on_subscription: int  # an estimate in the unit of the model cost, and no part of it
    paid: int  # cents
    currency: str
    paid_in_other_currencies: dict[str, int]
    last_error: str | None
    zone: str
    files: list[FileView]  # of the plain workspace, that it and its subtasks changed; the first MOST_FILES
    file_count: int
    can_undo: bool


def view(task: Task) -> TaskView:
    stored = TaskView(*(getattr(task, field.name) for field in fields(TaskView)))
    return replace(stored, waiting_on=task.shown_wait)


def details(tx: Tx, task: Task) -> Details:
    happened, zone = db.events.all(tx, db.events.c.task_id == task.id), days.zone(tx)
    uses = [use for run in db.runs.all(tx, db.runs.c.task_id == task.id) for use in runs.tool_uses(tx, run)]
    errors = [event.detail or event.headline for event in happened if event.kind in TROUBLE]
    errors = errors or [f"{use.tool}: {use.result}" for use in uses if use.failed]
    c, p = db.calls.c, db.payments.c
    calls = db.calls.all(tx, c.root_id == task.root, c.task_id == task.id, c.settled)
    paid: Counter[str] = Counter()
    for payment in db.payments.all(tx, p.root_id == task.root, p.task_id == task.id, p.state == PaymentState.PAID):
        paid[payment.currency] += payment.amount
    own, changed = tx.config.money.currency, file_changes.of(tx, task)
    return Details(
        **vars(view(task)),
        text=task.text,
        zone=zone.key,
        subtasks=[view(child) for child in db.tasks.all(tx, db.tasks.c.parent_id == task.id)],
        timeline=[Moment(one.created_at.astimezone(zone), one.kind, one.headline, one.detail) for one in happened],
        tool_calls=uses,
        model_calls=len(calls),
        tokens=sum(call.tokens for call in calls),
        model_cost=sum(call.cost for call in calls),
        unpriced_tokens=sum(call.unpriced for call in calls),
        on_subscription=sum(call.covered for call in calls),
        paid=paid.pop(own, 0),
        currency=own,
        paid_in_other_currencies=dict(paid),
        last_error=errors[-1] if errors else None,
        files=[file_view(one) for one in changed[:MOST_FILES]],
        file_count=len(changed),
        can_undo=not task.is_open and any(one.standing is Standing.OWN for one in changed),
    )


def file_view(changed: Changed) -> FileView:
    path, old, new = changed.whole
    return FileView(path, "deleted" if not new.digest else "changed" if old.digest else "added", changed.standing)
