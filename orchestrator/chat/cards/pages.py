"""Long lists, a page at a time. Turning a page edits the same message."""

from collections.abc import Callable

from orchestrator.chat.card import Button, Card
from orchestrator.chat.cards import listings, schedule_card
from orchestrator.ledger.journal import notes
from orchestrator.ledger.schedules import schedules
from orchestrator.ledger.work import tasks
from orchestrator.store import schema as db
from orchestrator.store.schema import Outgoing, Place
from orchestrator.store.states import Priority, View
from orchestrator.store.tx import Tx

PAGE = 10
Entry = tuple[str, Button | None]
Lister = Callable[[Tx, str, int], tuple[int, list[Entry]]]  # from an offset: how many there are, and one page


def _tasks(tx: Tx, project: str, offset: int) -> tuple[int, list[Entry]]:
    """Open tasks first, each group newest first."""
    ours, newest = db.tasks.c.project == project, (db.tasks.c.id.desc(),)
    found = db.tasks.all(tx, ours, tasks.OPEN, order=newest, limit=offset + PAGE)
    closed = db.tasks.all(tx, ours, ~tasks.OPEN, order=newest, limit=offset + PAGE - len(found))
    lines = [*map(listings.task_line, found + closed)]
    if closed:
        lines[len(found)] = f"\nRecently closed:\n{lines[len(found)]}"
    return db.tasks.count(tx, ours), [(line, None) for line in lines[offset:]]


def _notes(tx: Tx, project: str, offset: int) -> tuple[int, list[Entry]]:
    found = notes.everything(tx, project)
    return len(found), [(notes.line(note), None) for note in found[offset : offset + PAGE]]


def _schedules(tx: Tx, project: str, offset: int) -> tuple[int, list[Entry]]:
    found = schedules.active(tx, project)
    return len(found), [
        (f"{one.id}. {schedule_card.line(tx, one)}", Button(f"⚙️ {one.id}", f"schedule:{one.id}:show"))
        for one in found[offset : offset + PAGE]
    ]


LISTS: dict[str, tuple[Lister, str]] = {
    "Tasks": (_tasks, "No tasks yet. Try: /task fetch the price list"),
    "Notes": (_notes, "None yet."),
    "Schedules": (_schedules, "None yet. Try: /schedule every 2h check the prices"),
}


def show(tx: Tx, place: Place, title: str) -> None:
    db.outbox.add(tx, Outgoing(place_id=place.id, view=View.LIST, priority=Priority.ANSWER, title=title, subject=0))


def turn(tx: Tx, place: Place, row_id: int, page: int) -> None:
    c = db.outbox.c
    if (row := db.outbox.first(tx, c.id == row_id, c.view == View.LIST)) and db.places.get(
        tx, row.place_id
    ).project == place.project:
        db.outbox.update(tx, row, subject=page, version=row.version + 1, pending=True)


def draw(tx: Tx, row: Outgoing, project: str) -> Card:
    lister, empty = LISTS[row.title]
    page = row.subject or 0
    count, entries = lister(tx, project, page * PAGE)
    last = max(count - 1, 0) // PAGE
    if page > last:  # the list has shrunk since the button was drawn
        page, entries = last, lister(tx, project, last * PAGE)[1]
    own = [button for _, button in entries if button]
    turns = [("‹ Back", page - 1)] * (page > 0) + [("Next ›", page + 1)] * (page < last)
    rows = (own[:5], own[5:], [Button(label, f"page:{row.id}:{to}") for label, to in turns])
    title = f"{row.title}, page {page + 1} of {last + 1}" if last else row.title
    return Card(
        title, "\n".join(line for line, _ in entries).strip() or empty, buttons=tuple(tuple(row) for row in rows if row)
    )
