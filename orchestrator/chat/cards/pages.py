"""Long lists, a page at a time. Turning a page edits the same message."""

from collections.abc import Callable

from orchestrator.chat.card import Button, Card
from orchestrator.chat.cards import listings, schedule_card
from orchestrator.ledger.journal import outbox
from orchestrator.ledger.owner import scheduling, team, work
from orchestrator.ledger.owner.table import Asker
from orchestrator.ledger.team import days
from orchestrator.store.schema import Outgoing
from orchestrator.store.states import TaskState, View
from orchestrator.store.tx import Tx

PAGE = 10
Entry = tuple[str, Button | None]
Lister = Callable[[Tx, Asker, int], tuple[int, list[Entry]]]  # from an offset: how many there are, and one page


def _tasks(tx: Tx, asker: Asker, offset: int) -> tuple[int, list[Entry]]:
    found = work.list_tasks(tx, asker, 0, offset + PAGE)
    lines = [listings.task_line(task, days.zone(tx)) for task in found.tasks]
    if closed := [at for at, task in enumerate(found.tasks) if task.state in (TaskState.DONE, TaskState.CANCELLED)]:
        lines[closed[0]] = f"\nRecently closed:\n{lines[closed[0]]}"
    return found.total, [(line, None) for line in lines[offset:]]


def _notes(tx: Tx, asker: Asker, offset: int) -> tuple[int, list[Entry]]:
    found = team.list_notes(tx, asker)
    return len(found), [(note.line, None) for note in found[offset : offset + PAGE]]


def _schedules(tx: Tx, asker: Asker, offset: int) -> tuple[int, list[Entry]]:
    found = scheduling.list_schedules(tx, asker)
    return len(found), [
        (f"{one.id}. {schedule_card.line(one)}", Button(f"⚙️ {one.id}", f"schedule:{one.id}:show"))
        for one in found[offset : offset + PAGE]
    ]


LISTS: dict[str, tuple[Lister, str]] = {
    "Tasks": (_tasks, "No tasks yet. Try: /task fetch the price list"),
    "Notes": (_notes, "None yet."),
    "Schedules": (_schedules, "None yet. Try: /schedule every 2h check the prices"),
}


def show(tx: Tx, asker: Asker, title: str) -> None:
    LISTS[title][0](tx, asker, 0)  # refuses whoever may not see it
    outbox.add_view(tx, asker.place(tx), View.LIST, 0, title)


def draw(tx: Tx, row: Outgoing, asker: Asker) -> Card:
    lister, empty = LISTS[row.title]
    page = row.subject or 0
    count, entries = lister(tx, asker, page * PAGE)
    last = max(count - 1, 0) // PAGE
    if page > last:  # the list has shrunk since the button was drawn
        page, entries = last, lister(tx, asker, last * PAGE)[1]
    own = [button for _, button in entries if button]
    turns = [(label, to) for label, to in (("‹ Back", page - 1), ("Next ›", page + 1)) if 0 <= to <= last]
    rows = (own[:5], own[5:], [Button(label, f"page:{row.id}:{to}") for label, to in turns])
    title = f"{row.title}, page {page + 1} of {last + 1}" if last else row.title
    text = "\n".join(line for line, _ in entries).strip() or empty
    return Card(title, text, buttons=tuple(tuple(row) for row in rows if row))
