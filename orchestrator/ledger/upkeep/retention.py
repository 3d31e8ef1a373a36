"""Which old rows may go. Tasks, events and the money trail never do, nor does anything of a job that is still open."""

from collections.abc import Iterator
from datetime import timedelta
from typing import Any

from sqlalchemy import Select, func, or_, select

from orchestrator.ledger.journal import messages
from orchestrator.ledger.runs import runs
from orchestrator.ledger.work import tasks
from orchestrator.store import schema as db
from orchestrator.store.mapping.records import Records
from orchestrator.store.states import View
from orchestrator.store.tx import Tx

BATCH = 256  # rows in one transaction, so that pruning never holds up a button
CARDS = (View.APPROVAL, View.STUCK, View.SCHEDULE)  # their buttons can still act
Batch = tuple[Records[Any], list[int]]


def expired(tx: Tx, message_age: timedelta | None, transcript_age: timedelta | None) -> list[Batch]:
    """The rows that may go, in batches. This only reads, and stays true, since a closed task never opens again."""
    found = [(table, list(tx.execute(query).scalars())) for table, query in _queries(tx, message_age, transcript_age)]
    return [(table, ids[at : at + BATCH]) for table, ids in found for at in range(0, len(ids), BATCH)]


def delete(tx: Tx, table: Records[Any], ids: list[int]) -> None:
    if table is db.outbox:
        rows = db.outbox.all(tx, db.outbox.c.id.in_(ids))
        db.attachments.delete(tx, db.attachments.c.id.in_([row.subject for row in rows if row.view is View.FILE]))
        db.posts.delete(tx, db.posts.c.outgoing_id.in_(ids))
    table.delete(tx, table.c.id.in_(ids))


def _queries(
    tx: Tx, message_age: timedelta | None, transcript_age: timedelta | None
) -> Iterator[tuple[Records[Any], Select[Any]]]:
    t, m, r, o = db.tasks.c, db.messages.c, db.runs.c, db.outbox.c
    open_jobs = select(func.coalesce(t.root_id, t.id)).where(tasks.OPEN)
    followed = select(t.follows_id).where(tasks.OPEN, t.follows_id.is_not(None))
    needed = select(t.id).where(or_(t.id.in_(open_jobs), t.root_id.in_(open_jobs), t.id.in_(followed)))
    if message_age:
        rooms = [messages.IMPORTED, *map(messages.task_room, tx.execute(needed).scalars())]
        answered = select(r.message_id).where(runs.LIVE, r.message_id.is_not(None))
        newest = select(func.max(m.id)).scalar_subquery()  # readers' cursors are measured against it
        unneeded = (m.room.not_in(rooms), or_(m.task_id.is_(None), m.task_id.not_in(needed)), m.id.not_in(answered))
        yield db.messages, select(m.id).where(m.created_at < tx.now - message_age, m.id < newest, *unneeded)
        delivered = (~o.pending, o.view.not_in(CARDS), or_(o.task_id.is_(None), o.task_id.not_in(needed)))
        yield db.outbox, select(o.id).where(o.created_at < tx.now - message_age, *delivered)
    if transcript_age:
        recent = select(db.steps.c.run_id).where(db.steps.c.created_at >= tx.now - transcript_age)
        over = select(r.id).where(~runs.LIVE, or_(r.task_id.is_(None), r.task_id.not_in(needed)), r.id.not_in(recent))
        # The last first, so that what a crash leaves of a transcript can still be read from its start.
        yield db.steps, select(db.steps.c.id).where(db.steps.c.run_id.in_(over)).order_by(db.steps.c.id.desc())
