"""Messages on their way to the owner. A row is written with the change it reports, and stays until delivered."""

from collections.abc import Collection, Sequence
from datetime import datetime, timedelta

from sqlalchemy import exists, or_, select

from orchestrator.store import schema as db
from orchestrator.store.schema import Approval, Outgoing, Place, Post, Schedule, Task
from orchestrator.store.states import ApprovalState, EventKind, Priority, View, Wait
from orchestrator.store.tx import Tx

MAX_PAUSE = timedelta(minutes=10)
MAX_STRIKES = 5
CARDS_AT_ONCE = 10
GIVEN_UP = "given-up"  # marks the note about a dropped message, so that dropping that note makes no other
Subject = Task | Approval | Schedule


def merge_key(view: View, subject: Subject) -> str:
    """Each time a task gets stuck it has a card of its own, so that old buttons cannot act on a later attempt."""
    attempt = f":{subject.attempt}" if view is View.STUCK and isinstance(subject, Task) else ""
    return f"{view}:{subject.id}{attempt}"


def add_card(
    tx: Tx, view: View, subject: Subject, priority: Priority, *, remark: str = "", place_id: int | None = None
) -> None:
    card = Outgoing(
        place_id=place_id or subject.place_id,
        view=view,
        priority=priority,
        subject=subject.id,
        task_id=subject.id if isinstance(subject, Task) else getattr(subject, "task_id", None),
        text=remark,
        merge_key=merge_key(view, subject),
    )
    db.outbox.add(tx, card)


def note(
    tx: Tx,
    place: Place,
    *,
    title: str = "",
    text: str = "",
    prose: str = "",
    buttons: list[list[list[str]]] | None = None,
    task_id: int | None = None,
) -> None:
    """Answer with a message that never changes. `buttons` holds rows of `[label, data]`."""
    row = Outgoing(
        place_id=place.id,
        view=View.NOTE,
        priority=Priority.ANSWER,
        task_id=task_id,
        title=title,
        text=text,
        prose=prose,
        buttons=buttons or [],
    )
    db.outbox.add(tx, row)


def add_view(tx: Tx, place: Place, view: View, subject: int, title: str = "") -> None:
    """Answer with a list or a chart, which is drawn when it is delivered."""
    db.outbox.add(tx, Outgoing(place_id=place.id, view=view, priority=Priority.ANSWER, subject=subject, title=title))


def turn_page(tx: Tx, project: str, row_id: int, page: int) -> None:
    """Have one of this project's lists edited to show another page."""
    row = db.outbox.first(tx, db.outbox.c.id == row_id, db.outbox.c.view == View.LIST)
    if row and db.places.get(tx, row.place_id).project == project:
        db.outbox.update(tx, row, subject=page, version=row.version + 1, pending=True)


def redraw(tx: Tx, view: View, subject: Subject) -> None:
    """Have every card of this subject edited. Changes that come faster than delivery merge into one edit."""
    c = db.outbox.c
    db.outbox.update_all(tx, c.merge_key == merge_key(view, subject), version=c.version + 1, pending=True)


def next_for(
    tx: Tx, frontend: str, *, skip: Collection[int] = (), skip_routine: Collection[int] = (), by_priority: bool = True
) -> tuple[Outgoing, Place] | None:
    """The most urgent row for this front end. Unsent news of the same task goes first, to keep its story in order."""
    c = db.outbox.c
    ours = select(db.places.c.id).where(db.places.c.frontend.in_((frontend, "")), db.places.c.id.not_in(skip))
    due = (c.pending, c.place_id.in_(ours), or_(c.not_before.is_(None), c.not_before <= tx.now))
    allowed = or_(c.priority < int(Priority.ROUTINE), c.place_id.not_in(skip_routine))
    row = db.outbox.first(tx, *due, allowed, order=(c.priority,) if by_priority else ())
    if row is None:
        return None
    if row.task_id is not None:
        unsent = ~exists().where(db.posts.c.outgoing_id == c.id)
        earlier = [c.task_id == row.task_id, c.id < row.id, unsent, allowed]
        if row.priority == Priority.URGENT:  # agents' exchanges can be many, and an alert is clear without them
            earlier.append(c.kind.not_in((EventKind.SAID, EventKind.DEBATE)))
        row = db.outbox.first(tx, *due, *earlier) or row
    return row, db.places.get(tx, row.place_id)


def next_retry(tx: Tx) -> datetime | None:
    c = db.outbox.c
    row = db.outbox.first(tx, c.pending, c.not_before > tx.now, order=(c.not_before,))
    return row.not_before if row else None


def repost_open(tx: Tx, frontend: str) -> None:
    """Cards that need the owner, but were shown only somewhere else such as the console, are shown here too."""
    stuck = db.tasks.all(tx, db.tasks.c.closed_at.is_(None), db.tasks.c.waiting_on == Wait.OWNER)
    asked = db.approvals.all(tx, db.approvals.c.state == ApprovalState.PENDING)
    c = db.outbox.c
    for key in [merge_key(View.STUCK, task) for task in stuck] + [merge_key(View.APPROVAL, one) for one in asked]:
        card = db.outbox.first(tx, c.merge_key == key)
        if card and not posts_of(tx, card, frontend):
            db.outbox.update(tx, card, pending=True, strikes=0)


def show_again(tx: Tx, project: str, place_id: int | None = None) -> int:
    """New cards for the oldest of what waits for a decision. Returns how much waits in all."""
    t, a = db.tasks.c, db.approvals.c
    asked = db.approvals.all(tx, a.project == project, a.state == ApprovalState.PENDING)
    waiting: list[Approval | Task] = [one for one in asked if not (one.expires_at and one.expires_at <= tx.now)]
    waiting += db.tasks.all(tx, t.project == project, t.closed_at.is_(None), t.waiting_on == Wait.OWNER)
    for subject in waiting[:CARDS_AT_ONCE]:
        view = View.STUCK if isinstance(subject, Task) else View.APPROVAL
        add_card(tx, view, subject, Priority.ANSWER, place_id=place_id)
    return len(waiting)


def posts_of(tx: Tx, row: Outgoing, frontend: str) -> Sequence[Post]:
    return db.posts.all(tx, db.posts.c.outgoing_id == row.id, db.posts.c.frontend == frontend)


def posted(tx: Tx, row: Outgoing, frontend: str, chat: str, message: str, digest: str = "") -> None:
    """One part has arrived. A restart goes on with the next."""
    db.posts.add(tx, Post(outgoing_id=row.id, frontend=frontend, chat=chat, message=message, digest=digest))


def edited(tx: Tx, post: Post, digest: str) -> None:
    db.posts.update(tx, post, digest=digest)


def forget_posts(tx: Tx, row: Outgoing, frontend: str) -> None:
    """Have a row sent anew, since its messages are gone from the chat."""
    db.posts.delete(tx, db.posts.c.outgoing_id == row.id, db.posts.c.frontend == frontend)


def delivered(tx: Tx, row: Outgoing) -> None:
    """A card that changed while it was being sent stays pending."""
    c = db.outbox.c
    db.outbox.update_all(
        tx, c.id == row.id, pending=c.version != row.version, failures=0, strikes=0, not_before=None, error=""
    )


def failed(tx: Tx, row: Outgoing, error: str, *, strike: bool = False) -> None:
    """Try again later and let the rest pass. An outage is no strike, so it never costs a message."""
    pause = min(timedelta(seconds=2 ** min(row.failures, 10)), MAX_PAUSE)
    counts = {"failures": row.failures + 1, "strikes": row.strikes + strike}
    db.outbox.update(tx, row, not_before=tx.now + pause, error=error, pending=counts["strikes"] < MAX_STRIKES, **counts)
    if strike and counts["strikes"] == MAX_STRIKES and row.merge_key != GIVEN_UP:
        _tell_given_up(tx, row, error)


def _tell_given_up(tx: Tx, row: Outgoing, error: str) -> None:
    """It may have been a result, or the only card of a task that waits. A reply to this note reaches the task."""
    about = f" about {db.tasks.get(tx, row.task_id).name}" if row.task_id else ""
    alert = Outgoing(
        place_id=row.place_id,
        view=View.NOTE,
        priority=Priority.URGENT,
        task_id=row.task_id,
        title=f"⚠️ A message{about} may not have arrived",
        text=f"It failed {MAX_STRIKES} times ({error}). /tasks and /approvals show what waits for you.",
        merge_key=GIVEN_UP,
    )
    db.outbox.add(tx, alert)


def troubled(tx: Tx) -> list[Outgoing]:
    """Messages of the last day that have not been delivered, or not for certain."""
    c = db.outbox.c
    return db.outbox.all(tx, c.not_before > tx.now - timedelta(days=1), order=(c.not_before,))


def behind(tx: Tx, frontend: str, chat: str, message: str) -> Outgoing | None:
    """The row that a chat message carried, for making sense of a reply to it."""
    c = db.posts.c
    post = db.posts.last(tx, c.frontend == frontend, c.chat == chat, c.message == message)
    return db.outbox.get(tx, post.outgoing_id) if post else None
