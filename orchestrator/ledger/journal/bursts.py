"""Keeps a backlog from taking an hour to deliver: many results become one message, with all of them in a file."""

from sqlalchemy import exists, func, select

from orchestrator.ledger.journal import events
from orchestrator.protocol.text import one_line
from orchestrator.store import schema as db
from orchestrator.store.schema import Attachment, Outgoing
from orchestrator.store.states import EventKind, Priority, View
from orchestrator.store.tx import Tx

BURST = 10  # results that wait for one place
MOST = 200  # in one summary, which bounds the size of its file
LISTED = 8

_UNSENT = (db.outbox.c.pending, ~exists().where(db.posts.c.outgoing_id == db.outbox.c.id))


def crowded_places(tx: Tx) -> list[int]:
    c = db.outbox.c
    query = (
        select(c.place_id).where(*_UNSENT, c.kind == EventKind.DONE).group_by(c.place_id).having(func.count() >= BURST)
    )
    return list(tx.execute(query).scalars())


def condense(tx: Tx, place_id: int) -> None:
    """Sum up a place's results. What else is unsent about those tasks is dropped, except files and news of money."""
    c = db.outbox.c
    results = db.outbox.all(tx, *_UNSENT, c.place_id == place_id, c.kind == EventKind.DONE, limit=MOST)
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
    done = [row.task_id for row in results]
    trees = select(db.tasks.c.id).where(
        db.tasks.c.id.in_(done) | db.tasks.c.root_id.in_(done), db.tasks.c.closed_at.is_not(None)
    )
    over = (
        (c.view == View.TASK) | c.id.in_([row.id for row in results]) | c.kind.in_((EventKind.BLOCKED, *events.CHATTER))
    )
    db.outbox.delete(tx, *_UNSENT, c.task_id.in_(trees), over)
