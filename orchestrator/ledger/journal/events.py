"""The two append-only logs: events say what happened, messages hold what was said."""

from collections.abc import Sequence
from typing import Any

from orchestrator.ledger.team import preferences
from orchestrator.ledger.team.authority import CREWLINE, MEMBER, OWNER, SCHEDULE
from orchestrator.ledger.team.preferences import Verbosity
from orchestrator.store import schema as db
from orchestrator.store.schema import Approval, Attachment, Event, Message, Outgoing, Place, Run, Schedule, Task
from orchestrator.store.states import Priority, View
from orchestrator.store.tx import Tx

DIRECT = "direct"  # the room for what is said in no room; with no recipient, a message there is for the whole team
IMPORTED = "imported"  # the room for history from before Crewline
CHATTER = ("retry", "handoff", "given", "debate", "said")  # kinds of news that /verbose low leaves out

About = Task | Run | Approval | Schedule | Place


def task_room(task_id: int) -> str:
    return f"task:{task_id}"


def chat_room(place_id: int) -> str:
    return f"chat:{place_id}"


def record(
    tx: Tx,
    about: About,
    kind: str,
    headline: str,
    detail: str = "",
    *,
    tell: Priority | None = None,
    prose: bool = False,
    once: str | None = None,
    buttons: Sequence[tuple[str, str]] = (),
) -> None:
    """Log an event, and with `tell` send it to the owner too. `prose` marks the detail as a model's Markdown."""
    if once and db.events.first(tx, db.events.c.project == about.project, db.events.c.once == once):
        return
    task_id = about.id if isinstance(about, Task) else about.task_id if isinstance(about, Run | Approval) else None
    event = Event(project=about.project, kind=kind, task_id=task_id, headline=headline, detail=detail, once=once)
    db.events.add(tx, event)
    if tell is not None and not (kind in CHATTER and preferences.verbosity(tx, about.project) is Verbosity.LOW):
        note = Outgoing(
            place_id=about.id if isinstance(about, Place) else about.place_id,
            view=View.NOTE,
            priority=tell,
            kind=kind,
            buttons=[[list(button) for button in buttons]] if buttons else None,
            task_id=task_id,
            title=headline,
            text="" if prose else detail,
            prose=detail if prose else "",
        )
        db.outbox.add(tx, note)


def say(tx: Tx, project: str, room: str, sender: str, text: str, to: str | None = None, **details: Any) -> Message:
    return db.messages.add(tx, Message(project=project, room=room, sender=sender, recipient=to, text=text, **details))


def say_on(tx: Tx, task: Task, sender: str, text: str, to: str | None = None, **details: Any) -> Message:
    """Add to a task's history. What is addressed to its holder reaches it at its next step."""
    show_exchange(tx, task, sender, text, to)
    return say(tx, task.project, task_room(task.id), sender, text, to, **{"task_id": task.id, **details})


def show_exchange(tx: Tx, task: Task, sender: str, text: str, to: str | None) -> None:
    """With /verbose all, the owner sees what one agent says to another."""
    by_agent = sender not in (OWNER, MEMBER, CREWLINE, SCHEDULE)
    if (
        by_agent
        and to not in (None, OWNER, MEMBER, SCHEDULE)
        and preferences.verbosity(tx, task.project) is Verbosity.ALL
    ):
        note = Outgoing(
            place_id=task.place_id,
            view=View.NOTE,
            priority=Priority.ROUTINE,
            kind="said",
            task_id=task.id,
            title=f"{sender} → {to}",
            prose=text,
        )
        db.outbox.add(tx, note)


def history(tx: Tx, project: str, room: str, count: int) -> list[Message]:
    return db.messages.latest(tx, count, db.messages.c.project == project, db.messages.c.room == room)


def send_file(tx: Tx, run: Run, name: str, content: bytes, caption: str = "") -> None:
    """The content is stored, so the owner gets what was sent even if the file changes or is on another machine."""
    headline, file = f"📎 {run.agent} sends {name}", db.attachments.add(tx, Attachment(name=name, content=content))
    record(tx, run, "file", headline, caption)
    row = Outgoing(
        place_id=run.place_id,
        view=View.FILE,
        priority=Priority.ANSWER,
        subject=file.id,
        task_id=run.task_id,
        title=headline,
        text=caption,
    )
    db.outbox.add(tx, row)
