"""Messages on their way to the owner. A row is written with the change it reports, and stays until delivered."""

from collections.abc import Collection, Sequence
from dataclasses import replace
from datetime import datetime, timedelta

from sqlalchemy import exists, or_, select

from orchestrator.ledger.team import places, state
from orchestrator.store import schema as db
from orchestrator.store.schema import Approval, Outgoing, Place, Post, Schedule, Task
from orchestrator.store.states import ApprovalState, EventKind, Priority, View, Wait
from orchestrator.store.tx import Tx

MAX_PAUSE = timedelta(minutes=10)
MAX_STRIKES = 5
CARDS_AT_ONCE = 10
GIVEN_UP = "given-up"  # marks the note about a dropped message, so that dropping that note makes no other
UNSENT = ~exists().where(db.posts.c.outgoing_id == db.outbox.c.id)
# The first front end delivers the home chat. Each of these gets copies of its rows, at a place with no chat.
FOLLOWERS: state.Key[list[str]] = state.Key("frontends:followers", [])
Subject = Task | Approval | Schedule


def add(tx: Tx, row: Outgoing) -> None:
    """Queue a message. One for the home chat reaches every front end, each at its own pace."""
    db.outbox.add(tx, row)
    for frontend in FOLLOWERS.get(tx):
        if not (place := db.places.get(tx, row.place_id)).frontend:
            db.outbox.add(tx, replace(row, place_id=places.place(tx, frontend, name=place.project).id))


def set_followers(tx: Tx, frontends: list[str]) -> None:
    """Name the front ends that run beside the first. The copies for one that has left are no longer due."""
    c, gone = db.outbox.c, set(FOLLOWERS.get(tx)) - set(frontends)
    for place in db.places.all(tx, db.places.c.frontend.in_(gone), db.places.c.chat == ""):
        db.outbox.delete(tx, c.place_id == place.id, UNSENT)
        db.outbox.update_all(tx, c.place_id == place.id, pending=False, failures=0, not_before=None)
    FOLLOWERS.put(tx, frontends or None)
    for frontend in frontends:
        repost_open(tx, frontend)


def merge_key(view: View, subject: Subject) -> str:
    """What all cards of a subject share. Each stuck attempt has its own, so old buttons cannot act on a later one."""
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
    add(tx, card)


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
    add(tx, row)


def add_view(tx: Tx, place: Place, view: View, subject: int, title: str = "") -> None:
    """Answer with a list or a chart, which is drawn when it is delivered."""
    add(tx, Outgoing(place_id=place.id, view=view, priority=Priority.ANSWER, subject=subject, title=title))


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
    names = [frontend] if frontend in FOLLOWERS.get(tx) else [frontend, ""]
    ours = select(db.places.c.id).where(db.places.c.frontend.in_(names), db.places.c.id.not_in(skip))
    due = (c.pending, c.place_id.in_(ours), or_(c.not_before.is_(None), c.not_before <= tx.now))
    allowed = or_(c.priority < int(Priority.ROUTINE), c.place_id.not_in(skip_routine))
    row = db.outbox.first(tx, *due, allowed, order=(c.priority,) if by_priority else ())
    if row is None:
        return None
    if row.task_id is not None:
        earlier = [c.task_id == row.task_id, c.id < row.id, UNSENT, allowed]
        if row.priority == Priority.URGENT:  # agents' exchanges can be many, and an alert is clear without them
            earlier.append(c.kind.not_in((EventKind.SAID, EventKind.DEBATE)))
        row = db.outbox.first(tx, *due, *earlier) or row
    return row, db.places.get(tx, row.place_id)


def next_retry(tx: Tx) -> datetime | None:
    c = db.outbox.c
    row = db.outbox.first(tx, c.pending, c.not_before > tx.now, order=(c.not_before,))
    return row.not_before if row else None


def repost_open(tx: Tx, frontend: str) -> None:
    """Show the cards that need the owner here too, if they were shown only elsewhere, such as in the console."""
    for project in db.projects.all(tx):
        for view, subject in _waiting(tx, project.name):
            same = db.outbox.c.merge_key == merge_key(view, subject)
            card = db.outbox.first(tx, same)
            if card and frontend in FOLLOWERS.get(tx) and not db.places.get(tx, card.place_id).frontend:
                own = places.place(tx, frontend, name=project.name).id
                if not (card := db.outbox.first(tx, same, db.outbox.c.place_id == own)):
                    add_card(tx, view, subject, Priority.URGENT, place_id=own)
            if card and not posts_of(tx, card, frontend):
                db.outbox.update(tx, card, pending=True, strikes=0)


def show_again(tx: Tx, project: str, place_id: int | None = None) -> int:
    """Add new cards for the oldest of what waits for a decision. Returns how much waits in all."""
    waiting = _waiting(tx, project)
    for view, subject in waiting[:CARDS_AT_ONCE]:
        add_card(tx, view, subject, Priority.ANSWER, place_id=place_id)
    return len(waiting)


def _waiting(tx: Tx, project: str) -> list[tuple[View, Subject]]:
    t, a = db.tasks.c, db.approvals.c
    asked = db.approvals.all(tx, a.project == project, a.state == ApprovalState.PENDING)
    asked = [one for one in asked if not (one.expires_at and one.expires_at <= tx.now)]
    stuck = db.tasks.all(tx, t.project == project, t.closed_at.is_(None), t.waiting_on == Wait.OWNER)
    return [*((View.APPROVAL, one) for one in asked), *((View.STUCK, task) for task in stuck)]


def posts_of(tx: Tx, row: Outgoing, frontend: str) -> Sequence[Post]:
    return db.posts.all(tx, db.posts.c.outgoing_id == row.id, db.posts.c.frontend == frontend)


def posted(tx: Tx, row: Outgoing, frontend: str, chat: str, message: str, digest: str = "") -> None:
    """Record that one part has arrived, so that a restart goes on with the next."""
    db.posts.add(tx, Post(outgoing_id=row.id, frontend=frontend, chat=chat, message=message, digest=digest))


def edited(tx: Tx, post: Post, digest: str) -> None:
    db.posts.update(tx, post, digest=digest)


def forget_posts(tx: Tx, row: Outgoing, frontend: str) -> None:
    """Have a row sent anew, since its messages are gone from the chat."""
    db.posts.delete(tx, db.posts.c.outgoing_id == row.id, db.posts.c.frontend == frontend)


def delivered(tx: Tx, row: Outgoing) -> None:
    """Record that all of a row has arrived. A card that changed while it was being sent stays pending."""
    c = db.outbox.c
    db.outbox.update_all(
        tx, c.id == row.id, pending=c.version != row.version, failures=0, strikes=0, not_before=None, error=""
    )


def failed(tx: Tx, row: Outgoing, error: str, *, strike: bool = False) -> None:
    """Try again later and let the rest pass. An outage is no strike, so it never costs a message."""
    pause = min(timedelta(seconds=2 ** min(row.failures, 10)), MAX_PAUSE)
    strikes = row.strikes + 1 if strike else row.strikes
    counts = {"failures": row.failures + 1, "strikes": strikes}
    db.outbox.update(tx, row, not_before=tx.now + pause, error=error, pending=strikes < MAX_STRIKES, **counts)
    if strike and strikes == MAX_STRIKES and row.merge_key != GIVEN_UP:
        _tell_given_up(tx, row, error)


def _tell_given_up(tx: Tx, row: Outgoing, error: str) -> None:
    """Tell of a dropped message, which may have been a result or a task's only card. A reply reaches the task."""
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
