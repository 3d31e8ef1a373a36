"""What a team remembers: each agent's notes, the shared decision log, and its past tasks and messages."""

from dataclasses import dataclass
from datetime import datetime

from sqlalchemy import ColumnElement, or_

from orchestrator.ledger.journal import events, messages
from orchestrator.protocol.errors import CrewlineError
from orchestrator.protocol.text import one_line
from orchestrator.store import schema as db
from orchestrator.store.mapping.records import Condition
from orchestrator.store.schema import Message, Note, Place, Run, Task
from orchestrator.store.states import EventKind, MessageKind
from orchestrator.store.tx import Tx

MAX_NOTE = 500
MAX_NOTES = 50  # for each agent; they all go into every one of its runs
RECENT_DECISIONS = 20
MAX_WORDS = 8
MAX_HITS = 10  # of tasks, of messages and of decisions
LABEL = 20  # the most that is put before a copy of a result, besides the task's name


@dataclass(frozen=True)
class Hit:
    at: datetime
    source: str
    excerpt: str


def remember(tx: Tx, run: Run, text: str, *, decision: bool) -> Note:
    if not 0 < len(text := text.strip()) <= MAX_NOTE:
        raise CrewlineError(f"A note has 1 to {MAX_NOTE} characters. Keep longer material in a file.")
    if not decision and len(notes_of(tx, run.project, run.agent)) >= MAX_NOTES:
        raise CrewlineError(f"You have {MAX_NOTES} notes. Forget one first.")
    events.record(tx, run, EventKind.NOTE, f"{run.agent} {'logs a decision' if decision else 'makes a note'}", text)
    return db.notes.add(tx, Note(project=run.project, agent=run.agent, text=text, is_decision=decision))


def line(note: Note) -> str:
    return f"{note.id}. {note.agent}{', decision' if note.is_decision else ''}: {one_line(note.text, MAX_NOTE)}"


def notes_of(tx: Tx, project: str, agent: str) -> list[Note]:
    return db.notes.all(tx, db.notes.c.project == project, db.notes.c.agent == agent, ~db.notes.c.is_decision)


def recent_decisions(tx: Tx, project: str) -> list[Note]:
    return db.notes.latest(tx, RECENT_DECISIONS, db.notes.c.project == project, db.notes.c.is_decision)


def everything(tx: Tx, project: str) -> list[Note]:
    return db.notes.all(tx, db.notes.c.project == project)


def forget(tx: Tx, about: Place | Run, number: str) -> Note:
    """Delete an entry. The owner can delete any, and an agent its own notes, but nothing of the decision log."""
    allowed = notes_of(tx, about.project, about.agent) if isinstance(about, Run) else everything(tx, about.project)
    note = next((note for note in allowed if str(note.id) == number.strip()), None)
    if note is None:
        raise CrewlineError(f'There is no note "{one_line(number, 20)}" to delete. Give a number from the list.')
    db.notes.delete(tx, db.notes.c.id == note.id)
    return note


def search(tx: Tx, run: Run, query: str) -> list[Hit]:
    """The newest entries that hold every word. Of conversations, only the run's own: another may be private."""
    project, words = run.project, query.split()
    if not 0 < len(words) <= MAX_WORDS:
        raise CrewlineError(f"Search for 1 to {MAX_WORDS} words.")

    t, m, n = db.tasks.c, db.messages.c, db.notes.c
    hits = []
    found = db.tasks.latest(tx, MAX_HITS, t.project == project, *holding(words, t.name, t.text, t.result))
    for task in found:
        excerpt = f"{_around(task.text, words, 300)} -> {_around(task.result or '', words)}"
        hits.append(Hit(task.created_at, f"task {task.name} ({task.state})", excerpt))
    own_chat = "" if run.message_id else messages.chat_room(run.place_id)
    readable = or_(m.room.startswith("task:"), m.room == messages.IMPORTED, m.room == own_chat)
    its_own = m.kind.not_in((*messages.OPENING, MessageKind.RESULT))  # a task's hit stands for those
    said = db.messages.latest(tx, 3 * MAX_HITS, m.project == project, readable, its_own, *holding(words, m.text))
    once = {one.text: one for one in said if not any(_repeats(one, task) for task in found)}
    for message in list(once.values())[-MAX_HITS:]:
        hits.append(Hit(message.created_at, f"message from {message.sender}", _around(message.text, words)))
    for note in db.notes.latest(tx, MAX_HITS, n.project == project, n.is_decision, *holding(words, n.text)):
        hits.append(Hit(note.created_at, f"decision by {note.agent}", one_line(note.text, MAX_NOTE)))
    return hits


def holding(words: list[str], *columns: ColumnElement[str]) -> list[Condition]:
    """The conditions that each word is in one of these columns, in any case."""
    return [or_(*(column.icontains(word, autoescape=True) for column in columns)) for word in words[:MAX_WORDS]]


def _repeats(message: Message, task: Task) -> bool:
    """Whether a message is a task's result once more, as it went to a check or into the conversation."""
    if not task.result or message.sender != task.assignee:
        return False
    return 0 <= message.text.find(task.result[:1000]) <= len(task.name) + LABEL


def _around(text: str, words: list[str], limit: int = 500) -> str:
    start = max(text.lower().find(words[0].lower()) - 150, 0)
    return ("…" if start else "") + one_line(text[start : start + 1000], limit)
