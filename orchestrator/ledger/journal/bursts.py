"""Keeps a backlog from taking an hour to deliver: many results become one message, with all of them in a file."""

from sqlalchemy import func, select

from orchestrator.ledger.journal import events, outbox, task_files
from orchestrator.protocol.text import one_line
from orchestrator.store import schema as db
from orchestrator.store.schema import Attachment, Outgoing
from orchestrator.store.states import EventKind, Priority, View
from orchestrator.store.tx import Tx

BURST = 10  # results that wait for one place
MOST = 200  # in one summary, which bounds the size of its file
LISTED = 8

_UNSENT = (db.outbox.c.pending, outbox.UNSENT)
_RESULTS = (*_UNSENT, db.outbox.c.kind == EventKind.DONE, db.outbox.c.merge_key.is_(None))  # not one with buttons


def crowded_places(tx: Tx) -> list[int]:
    c = db.outbox.c
    if db.outbox.count(tx, c.pending, c.kind == EventKind.DONE) < BURST:
        return []
    results = select(c.place_id).where(*_RESULTS)
    return list(tx.execute(results.group_by(c.place_id).having(func.count() >= BURST)).scalars())


def condense(tx: Tx, place_id: int) -> None:
    """Sum up a place's results. What else is unsent about those tasks is dropped, except files and news of money."""
    c = db.outbox.c
    results = db.outbox.all(tx, *_RESULTS, c.place_id == place_id, limit=MOST)
    if len(results) < BURST:
        return
    content = "\n\n".join(f"## {row.title}\n\n{row.prose}" for row in results) + "\n"
    file = db.attachments.add(tx, Attachment(name="results.md", content=content.encode()))
    lines = [f"{db.tasks.get(tx, row.task_id or 0).name}: {one_line(row.prose, 80)}" for row in results[:LISTED]]
    summary = Outgoing(
        place_id=place_id,
        view=View.FILE,
        priority=Priority.ANSWER,
        subject=file.id,
        title=f"✅ {len(results)} tasks are DONE",
        text="\n".join([*lines, f"… and {len(results) - LISTED} more. The file has every result in full."]),
    )
    db.outbox.add(tx, summary)
    for row in results:
        task_files.part_from(tx, row)
    done = [row.task_id for row in results]
    t = db.tasks.c
    jobs = select(t.id).where(t.id.in_(done) | t.root_id.in_(done), t.closed_at.is_not(None))
    summed_up, chatter = c.id.in_([row.id for row in results]), c.kind.in_((EventKind.BLOCKED, *events.CHATTER))
    db.outbox.delete(tx, *_UNSENT, c.task_id.in_(jobs), (c.view == View.TASK) | summed_up | chatter)
