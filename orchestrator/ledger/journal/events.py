"""The log of what happened. An event can be told to the owner too."""

from collections.abc import Sequence
from datetime import timedelta

from orchestrator.ledger.journal import outbox, task_files
from orchestrator.ledger.team import places, preferences
from orchestrator.ledger.team.preferences import Verbosity
from orchestrator.store import schema as db
from orchestrator.store.schema import Approval, Attachment, Event, Outgoing, Place, Run, Schedule, Task
from orchestrator.store.states import EventKind, Priority, View
from orchestrator.store.tx import Tx

# The news that /verbose low leaves out.
CHATTER = (EventKind.RETRY, EventKind.HANDOFF, EventKind.GIVEN, EventKind.DEBATE, EventKind.SAID)
# The news that asks nothing of the owner, so that it makes no sound unless it is urgent.
HUSHED = (
    EventKind.BUDGET,
    EventKind.DOWNTIME,
    EventKind.LEFT,
    EventKind.ONLINE,
    EventKind.REGISTRY,
    EventKind.SETTINGS,
    EventKind.SET_ASIDE,
    EventKind.SKIPPED,
    EventKind.STALL,
)
SAME_CAUSE = timedelta(days=2)  # an alert that is repeated hourly or daily rings again only after such a gap
SAME_DEAFNESS = timedelta(hours=3)  # shorter, since the owner's orders to stop go unheard meanwhile

About = Task | Run | Approval | Schedule | Place


def record(
    tx: Tx,
    about: About,
    kind: EventKind,
    headline: str,
    detail: str = "",
    *,
    tell: Priority | None = None,
    prose: bool = False,
    silent: bool = False,
    once: str | None = None,
    buttons: Sequence[tuple[str, str]] = (),
) -> None:
    """Log an event, and with `tell` send it to the owner too. `prose` marks the detail as a model's Markdown."""
    if once and db.events.first(tx, db.events.c.project == about.project, db.events.c.once == once):
        return
    task_id = about.id if isinstance(about, Task) else about.task_id if isinstance(about, Run | Approval) else None
    event = Event(project=about.project, kind=kind, task_id=task_id, headline=headline, detail=detail, once=once)
    event = db.events.add(tx, event)
    if tell is not None and not (kind in CHATTER and preferences.verbosity(tx, about.project) is Verbosity.LOW):
        note = Outgoing(
            place_id=about.id if isinstance(about, Place) else about.place_id,
            view=View.NOTE,
            priority=tell,
            silent=silent or (kind in HUSHED and tell is not Priority.URGENT) or _is_repeat(tx, event),
            kind=kind,
            buttons=outbox.button_row(buttons),
            task_id=task_id,
            title=headline,
            text="" if prose else detail,
            prose=detail if prose else "",
        )
        outbox.add(tx, note)


def _is_repeat(tx: Tx, event: Event) -> bool:
    if event.once is None:
        return False
    c = db.events.c
    same = (c.project == event.project, c.once.is_not(None), c.kind == event.kind, c.headline == event.headline)
    gap = SAME_DEAFNESS if event.kind is EventKind.DEAF else SAME_CAUSE
    return db.events.count(tx, *same, c.created_at > tx.now - gap) > 1


def announce(
    tx: Tx, project: str, kind: EventKind, headline: str, detail: str = "", *, once: str | None = None
) -> None:
    """Log an event, and tell the owner in the project's home."""
    record(tx, places.home(tx, project), kind, headline, detail, tell=Priority.ANSWER, once=once)


def send_file(tx: Tx, run: Run, name: str, content: bytes, caption: str = "") -> None:
    """Send the owner a file. Its content is stored, so it arrives even if it changes or is on another machine."""
    headline, file = f"📎 {run.agent} sends {name}", Attachment(name=name, content=content)
    record(tx, run, EventKind.FILE, headline, caption)
    result_follows = run.task_id is not None and db.tasks.get(tx, run.task_id).parent_id is None
    wait = tx.now + task_files.LONGEST_WAIT if result_follows else None
    outbox.add_file(
        tx, run.place_id, Priority.ANSWER, file, headline, text=caption, task_id=run.task_id, not_before=wait
    )
