"""The cards of tasks that wait for the owner. Those of one place that are stuck for one cause share a card."""

import hashlib
import re
from datetime import timedelta

from orchestrator.ledger.journal import events, outbox
from orchestrator.store import schema as db
from orchestrator.store.schema import Outgoing, Task
from orchestrator.store.states import EventKind, Priority, View, Wait
from orchestrator.store.tx import Tx

STUCK = (db.tasks.c.closed_at.is_(None), db.tasks.c.waiting_on == Wait.OWNER)
SCROLLED_AWAY = timedelta(hours=12)  # nobody would see an edit to an older card
REQUEST_ID = re.compile(r"\breq[_-]\w+")  # a provider's, which differs each time


def cause_of(reason: str) -> str:
    """What two reasons share if they say the same, apart from case, spacing, a full stop and a request's id."""
    words = REQUEST_ID.sub("", reason.casefold()).rstrip(". \n").split()
    return hashlib.sha256(" ".join(words).encode(errors="replace")).hexdigest()[:16]


def enter(tx: Tx, task: Task) -> None:
    """Put a task that has just got stuck on a card. Only a new card rings, or a new copy of an old one."""
    events.record(tx, task, EventKind.STUCK, f"{task.name} waits for the owner", task.note)
    (event,), c = db.events.latest(tx, 1), db.tasks.c
    cause = cause_of(task.note) if task.draft is None else ""  # a result to accept must be read by itself
    same = (c.project == task.project, c.place_id == task.place_id, c.cause == cause, c.id != task.id)
    fellow = db.tasks.first(tx, *STUCK, *same) if cause else None
    card = fellow.stuck_card if fellow else f"{View.STUCK}:{task.id}:{task.attempt}"
    task = db.tasks.update(tx, task, cause=cause, stuck_card=card, stuck_event=event.id)
    _retire_notices(tx, task)
    if fellow:
        db.outbox.update_all(tx, db.outbox.c.merge_key == card, subject=None, task_id=None)
        outbox.redraw(tx, View.STUCK, task)
    recent = (db.outbox.c.merge_key == card, db.outbox.c.created_at > tx.now - SCROLLED_AWAY)
    if not (fellow and db.outbox.count(tx, *recent)):
        outbox.add_card(tx, View.STUCK, task, Priority.URGENT)


def leave(tx: Tx, task: Task) -> None:
    """Take a task off its card. If one other is left on it, a reply to the card reaches that one."""
    outbox.redraw(tx, View.STUCK, task)
    db.tasks.update(tx, task, cause="", stuck_card="")
    _retire_notices(tx, task)
    left, c = on_card(tx, task.stuck_card, limit=2), db.outbox.c
    shared = (c.merge_key == task.stuck_card, c.subject.is_(None))
    db.outbox.update_all(tx, *shared, task_id=left[0].id if len(left) == 1 else None)


def on_card(tx: Tx, card: str | None, limit: int | None = None) -> list[Task]:
    """The tasks on a card, in the order in which they got stuck."""
    c = db.tasks.c
    return db.tasks.all(tx, *STUCK, c.stuck_card == card, order=(c.stuck_event,), limit=limit)


def is_repeated(tx: Tx, row: Outgoing) -> bool:
    """Whether the same front end has a newer copy of this card, which then has the buttons."""
    followers = outbox.FOLLOWERS.get(tx)

    def follower(copy: Outgoing) -> str | None:
        frontend = db.places.get(tx, copy.place_id).frontend
        return frontend if frontend in followers else None

    newer = db.outbox.all(tx, db.outbox.c.merge_key == row.merge_key, db.outbox.c.id > row.id)
    return follower(row) in map(follower, newer)


def _retire_notices(tx: Tx, task: Task) -> None:
    c = db.outbox.c
    for row in db.outbox.all(tx, c.task_id == task.id, c.view == View.NOTE):
        if row.buttons:
            outbox.edit(tx, row, buttons=None)
