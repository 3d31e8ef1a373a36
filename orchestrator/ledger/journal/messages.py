"""The log of what was said."""

from typing import Any

from orchestrator.ledger.journal import outbox
from orchestrator.ledger.team import preferences
from orchestrator.ledger.team.authority import CREWLINE, MEMBER, OWNER, SCHEDULE
from orchestrator.ledger.team.preferences import Verbosity
from orchestrator.store import schema as db
from orchestrator.store.mapping.records import Condition
from orchestrator.store.schema import Message, Task
from orchestrator.store.states import EventKind, MessageKind, Priority
from orchestrator.store.tx import Tx

DIRECT = "direct"  # the room for what is said in no room; with no recipient, a message there is for the whole team
IMPORTED = "imported"  # the room for history from before Crewline
OPENING = (MessageKind.TASK, MessageKind.ACK)  # what a task's history need not repeat to its holder


def task_room(task_id: int) -> str:
    return f"task:{task_id}"


def chat_room(place_id: int) -> str:
    return f"chat:{place_id}"


def say(tx: Tx, project: str, room: str, sender: str, text: str, to: str | None = None, **details: Any) -> Message:
    return db.messages.add(tx, Message(project=project, room=room, sender=sender, recipient=to, text=text, **details))


def notify(tx: Tx, project: str, to: str, text: str, **details: Any) -> Message:
    """Send an outside agent mail from Crewline itself."""
    return say(tx, project, DIRECT, CREWLINE, text, to, **details)


def say_on(tx: Tx, task: Task, sender: str, text: str, to: str | None = None, **details: Any) -> Message:
    """Add to a task's history. What is addressed to its holder reaches it at its next step."""
    show_exchange(tx, task, sender, text, to)
    return say(tx, task.project, task_room(task.id), sender, text, to, **{"task_id": task.id, **details})


def show_exchange(tx: Tx, task: Task, sender: str, text: str, to: str | None) -> None:
    """With /verbose all, the owner sees what one agent says to another."""
    by_agent = sender not in (OWNER, MEMBER, CREWLINE, SCHEDULE)
    to_agent = to not in (None, OWNER, MEMBER, SCHEDULE)
    if by_agent and to_agent and preferences.verbosity(tx, task.project) is Verbosity.ALL:
        title = f"{sender} → {to}"
        outbox.add_note(tx, task.place_id, Priority.ROUTINE, title, prose=text, kind=EventKind.SAID, task_id=task.id)


def history(tx: Tx, project: str, room: str, count: int) -> list[Message]:
    return db.messages.latest(tx, count, db.messages.c.project == project, db.messages.c.room == room)


def of_task(tx: Tx, task: Task, count: int, *only: Condition) -> list[Message]:
    """The end of a task's history, oldest first."""
    c = db.messages.c
    return db.messages.latest(tx, count, c.project == task.project, c.room == task_room(task.id), *only)


def checkpoint(tx: Tx, task: Task) -> Message | None:
    return next(iter(of_task(tx, task, 1, db.messages.c.kind == MessageKind.CHECKPOINT)), None)


def instructions(tx: Tx, task: Task, count: int) -> list[Message]:
    """What has been added to a task's goal: the owner's words, handoffs and hints."""
    c = db.messages.c
    asks = (c.sender == OWNER) | c.kind.in_((MessageKind.HANDOFF, MessageKind.HINT, MessageKind.RELAYED))
    return of_task(tx, task, count, asks, c.kind != MessageKind.TASK)
