"""The files that a task sends wait for its result, so that both come as one message.

Each is an outbox row that is due a little later. So whatever becomes of the task, its files are delivered.
"""

from datetime import timedelta

from sqlalchemy import func, select

from orchestrator.store import schema as db
from orchestrator.store.mapping.records import Condition
from orchestrator.store.schema import Outgoing
from orchestrator.store.states import EventKind, View
from orchestrator.store.tx import Tx

LONGEST_WAIT = timedelta(minutes=10)
MOST = 10  # in one album
MOST_BYTES = 45_000_000  # in one request, of which Telegram takes 50 MB


def gather(tx: Tx, task_id: int) -> None:
    """Make as many waiting files as fit a part of the task's result."""
    a, sizes = db.attachments.c, dict[int | None, int]()
    for row in db.outbox.all(tx, *_waiting(tx, task_id)):
        size = tx.execute(select(func.length(a.content)).where(a.id == row.subject)).scalar_one()
        if len(more := {**sizes, row.subject: size}) <= MOST and sum(more.values()) <= MOST_BYTES:
            sizes = more  # by file, since each front end has a row of its own
            db.outbox.update(tx, row, pending=False, not_before=None, merge_key=_key(task_id))


def release(tx: Tx, task_id: int) -> None:
    """Send waiting files now, as no result is near."""
    for row in db.outbox.all(tx, *_waiting(tx, task_id)):
        db.outbox.update(tx, row, not_before=None)


def of_result(tx: Tx, row: Outgoing) -> list[Outgoing]:
    """The files that come with this row, if it is a result."""
    if row.kind != EventKind.DONE or row.task_id is None:
        return []
    c = db.outbox.c
    return db.outbox.all(tx, c.merge_key == _key(row.task_id), c.task_id == row.task_id, c.place_id == row.place_id)


def part_from(tx: Tx, result: Outgoing) -> None:
    """Send a result's files by themselves after all."""
    for row in of_result(tx, result):
        db.outbox.update(tx, row, pending=True, merge_key=None)


def _waiting(tx: Tx, task_id: int) -> tuple[Condition, ...]:
    c = db.outbox.c
    return c.not_before > tx.now, c.task_id == task_id, c.view == View.FILE, c.failures == 0


def _key(task_id: int) -> str:
    return f"result-files:{task_id}"
