"""Messages on their way to the owner. A row is written with the change it reports, and stays until delivered."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from datetime import datetime, timedelta
from typing import Any, TypedDict, Unpack

from sqlalchemy import exists

from orchestrator.ledger.journal import task_files
from orchestrator.ledger.team import places, state
from orchestrator.store import schema as db
from orchestrator.store.mapping.records import Condition
from orchestrator.store.schema import Approval, Attachment, Outgoing, Place, Post, Schedule, Task
from orchestrator.store.states import ApprovalState, EventKind, PaymentState, Priority, View, Wait
from orchestrator.store.tx import Tx

MAX_PAUSE = timedelta(minutes=10)
MAX_STRIKES = 5
CARDS_AT_ONCE = 10
GIVEN_UP = "given-up"  # marks the note about a dropped message, so that dropping that note makes no other
IN_ALBUM = "album"  # the digest of a post that came in one request with the post after it
UNSENT = ~exists().where(db.posts.c.outgoing_id == db.outbox.c.id)
# The first front end delivers the home chat. Each of these gets copies of its rows, at a place with no chat.
FOLLOWERS: state.Key[list[str]] = state.Key("frontends:followers", [])
Subject = Task | Approval | Schedule
Buttons = list[list[list[str]]]  # rows of [label, data]


class Details(TypedDict, total=False):
    """The further fields of an `Outgoing` that a note or a file may set."""

    text: str
    prose: str
    kind: EventKind
    task_id: int | None
    merge_key: str
    not_before: datetime | None


def add(tx: Tx, row: Outgoing) -> None:
    """Queue a message. One for the home chat reaches every front end, each at its own pace."""
    db.outbox.add(tx, row)
    for frontend in FOLLOWERS.get(tx):
        if not (place := db.places.get(tx, row.place_id)).frontend:
            db.outbox.add(tx, replace(row, place_id=places.place(tx, frontend, name=place.project).id))


def add_note(tx: Tx, place_id: int, priority: Priority, title: str, **details: Unpack[Details]) -> None:
    """Queue a message whose words are stored with it, where a card's are drawn when it is delivered."""
    add(tx, Outgoing(place_id=place_id, view=View.NOTE, priority=priority, title=title, **details))


def add_file(
    tx: Tx, place_id: int, priority: Priority, file: Attachment, title: str, **details: Unpack[Details]
) -> None:
    """Store a file and queue it. It makes no sound, since the result, answer or card that it belongs to rings."""
    row = Outgoing(place_id=place_id, view=View.FILE, priority=priority, silent=True, title=title, **details)
    add(tx, replace(row, subject=db.attachments.add(tx, file).id))


def button_row(buttons: Sequence[tuple[str, str]]) -> Buttons | None:
    """One row of buttons, each a label and its data, in the form that is stored."""
    return [[list(button) for button in buttons]] if buttons else None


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
    """The key that all cards of a subject share, by which they are found to be edited."""
    return subject.stuck_card if view is View.STUCK and isinstance(subject, Task) else f"{view}:{subject.id}"


def add_card(
    tx: Tx, view: View, subject: Subject, priority: Priority, *, remark: str = "", place_id: int | None = None
) -> None:
    """Queue a card. Only an urgent one rings: any other is routine, a repeat or something that the owner asked for."""
    urgent = priority is Priority.URGENT
    card = Outgoing(
        place_id=place_id or subject.place_id,
        view=view,
        priority=Priority.DECISION if urgent and view is View.APPROVAL else priority,
        silent=not urgent,
        subject=subject.id,
        task_id=subject.id if isinstance(subject, Task) else getattr(subject, "task_id", None),
        text=remark,
        merge_key=merge_key(view, subject),
    )
    if view is View.STUCK and (earlier := db.outbox.last(tx, db.outbox.c.merge_key == card.merge_key)):
        card = replace(card, subject=earlier.subject, task_id=earlier.task_id)
        redraw(tx, view, subject)  # so that the earlier ones lose their buttons
    if card.priority == Priority.DECISION and card.task_id:  # the owner may need them to decide
        task_files.release(tx, card.task_id)
    add(tx, card)


def note(tx: Tx, place: Place, *, title: str = "", buttons: Buttons | None = None, **details: Unpack[Details]) -> None:
    """Answer the owner, who is looking at the chat, without a sound."""
    row = Outgoing(place_id=place.id, view=View.NOTE, priority=Priority.ANSWER, silent=True, title=title, **details)
    add(tx, replace(row, buttons=buttons or []))


def add_view(tx: Tx, place: Place, view: View, subject: int, title: str = "") -> None:
    """Answer with a list or a chart, which is drawn when it is delivered."""
    add(tx, Outgoing(place_id=place.id, view=view, priority=Priority.ANSWER, silent=True, subject=subject, title=title))


def turn_page(tx: Tx, project: str, row_id: int, page: int) -> None:
    """Have one of this project's lists edited to show another page."""
    row = db.outbox.first(tx, db.outbox.c.id == row_id, db.outbox.c.view == View.LIST)
    if row and db.places.get(tx, row.place_id).project == project:
        edit(tx, row, subject=page)


def turn_to_folder(tx: Tx, row: Outgoing, path: str, page: int) -> None:
    edit(tx, row, text=path, subject=page)


def has_card(tx: Tx, view: View, subject: Subject) -> bool:
    return db.outbox.first(tx, db.outbox.c.merge_key == merge_key(view, subject)) is not None


def redraw(tx: Tx, view: View, subject: Subject) -> None:
    """Have every card of this subject edited. Changes that come faster than delivery merge into one edit."""
    edit_all(tx, merge_key(view, subject))


def edit(tx: Tx, row: Outgoing, **changes: Any) -> None:
    """Change a row, and have its message edited in the chat."""
    db.outbox.update(tx, row, version=row.version + 1, pending=True, **changes)


def edit_all(tx: Tx, key: str, **changes: Any) -> None:
    """Change every row with this merge key, and have their messages edited in the chat."""
    c = db.outbox.c
    db.outbox.update_all(tx, c.merge_key == key, version=c.version + 1, pending=True, **changes)


def next_for(
    tx: Tx, frontend: str, *, waiting: Mapping[int, int] | None = None, by_priority: bool = True
) -> tuple[Outgoing, Place] | None:
    """The most urgent row for this front end. Unsent news of the same task goes first, but not before a decision.

    `waiting` gives, by place, the priority from which on rows must wait.
    """
    c = db.outbox.c
    names = [frontend] if frontend in FOLLOWERS.get(tx) else [frontend, ""]
    waiting, ours = waiting or {}, [place.id for place in db.places.all(tx, db.places.c.frontend.in_(names))]
    ways: list[tuple[Condition, ...]] = [(c.place_id.in_([one for one in ours if one not in waiting]),)]
    ways += [(c.place_id == one, c.priority < waiting[one]) for one in ours if one in waiting]
    due = [(c.pending, *way, when) for way in ways for when in (c.not_before.is_(None), c.not_before <= tx.now)]
    firsts = filter(None, (db.outbox.first(tx, *where, order=(c.priority,) if by_priority else ()) for where in due))
    row = min(firsts, key=lambda one: (one.priority if by_priority else 0, one.id), default=None)
    if row is None:
        return None
    if row.task_id is not None and row.priority != Priority.DECISION:
        earlier = [c.task_id == row.task_id, c.id < row.id]
        if row.priority == Priority.URGENT:  # agents' exchanges can be many, and an alert is clear without them
            earlier.append(c.kind.not_in((EventKind.SAID, EventKind.DEBATE)))
        before = sorted((one for where in due for one in db.outbox.all(tx, *where, *earlier)), key=lambda one: one.id)
        row = next((one for one in before if not db.posts.first(tx, db.posts.c.outgoing_id == one.id)), row)
    return row, db.places.get(tx, row.place_id)


def next_retry(tx: Tx) -> datetime | None:
    c = db.outbox.c
    row = db.outbox.first(tx, c.pending, c.not_before > tx.now, order=(c.not_before,))
    return row.not_before if row else None


def repost_open(tx: Tx, frontend: str) -> None:
    """Show the cards that need the owner here too, if they were shown only elsewhere, such as in the console."""
    followers, c = FOLLOWERS.get(tx), db.outbox.c
    for project in db.projects.all(tx):
        for view, subject in _cards_that_wait(tx, project.name):
            same = c.merge_key == merge_key(view, subject)
            copies = [(one, db.places.get(tx, one.place_id).frontend) for one in db.outbox.all(tx, same)]
            ours = [one for one, at in copies if at == frontend or not (at or frontend in followers)]
            if not ours and any(not at for _, at in copies):
                own = places.place(tx, frontend, name=project.name).id
                add_card(tx, view, subject, Priority.URGENT, place_id=own)
            elif ours and not posts_of(tx, card := ours[-1 if view is View.STUCK else 0], frontend):
                db.outbox.update(tx, card, pending=True, strikes=0)


def show_again(tx: Tx, project: str, place_id: int | None = None) -> int:
    """Add new cards for the oldest of what waits for a decision. Returns how many cards wait in all."""
    cards = _cards_that_wait(tx, project)
    for view, subject in cards[:CARDS_AT_ONCE]:
        add_card(tx, view, subject, Priority.ANSWER, place_id=place_id)
    return len(cards)


def to_pay(tx: Tx, project: str) -> list[Approval]:
    """The approved requests whose cards wait for the owner to pay them by hand."""
    owed = db.payments.all(tx, db.payments.c.project == project, db.payments.c.state == PaymentState.TO_PAY)
    return [db.approvals.get(tx, payment.approval_id) for payment in owed]


def undecided(tx: Tx, project: str) -> list[Approval | Task]:
    """The requests that can still be decided or paid by hand, and then the stuck tasks."""
    t, a = db.tasks.c, db.approvals.c
    asked = db.approvals.all(tx, a.project == project, a.state == ApprovalState.PENDING)
    stuck = db.tasks.all(tx, t.project == project, t.closed_at.is_(None), t.waiting_on == Wait.OWNER)
    asked = [one for one in asked if not (one.expires_at and one.expires_at <= tx.now)]
    return [*asked, *to_pay(tx, project), *stuck]


def _cards_that_wait(tx: Tx, project: str) -> list[tuple[View, Subject]]:
    cards = [(View.STUCK if isinstance(one, Task) else View.APPROVAL, one) for one in undecided(tx, project)]
    return list({merge_key(*card): card for card in cards}.values())


def posts_of(tx: Tx, row: Outgoing, frontend: str) -> Sequence[Post]:
    """The chat messages that carry a row, one for each request that sent some. An album counts once."""
    c = db.posts.c
    return db.posts.all(tx, c.outgoing_id == row.id, c.frontend == frontend, c.digest != IN_ALBUM)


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
    cleared = {"failures": 0, "strikes": 0, "not_before": None, "error": ""}
    priority = max(row.priority, int(Priority.URGENT))  # an edit is no new decision
    db.outbox.update_all(tx, c.id == row.id, pending=c.version != row.version, priority=priority, **cleared)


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
    task_files.part_from(tx, row)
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
    return db.outbox.all(tx, c.not_before > tx.now - timedelta(days=1), c.failures > 0, order=(c.not_before,))


def behind(tx: Tx, frontend: str, chat: str, message: str) -> Outgoing | None:
    """The row that a chat message carried, for making sense of a reply to it."""
    c = db.posts.c
    post = db.posts.last(tx, c.frontend == frontend, c.chat == chat, c.message == message)
    return db.outbox.get(tx, post.outgoing_id) if post else None
