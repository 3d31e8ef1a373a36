"""The chat's own cards, for the board. They are drawn and pressed by the chat's code, so both always offer the same."""

from collections.abc import Container
from dataclasses import dataclass, field, replace
from datetime import datetime, timedelta

from orchestrator.board.rights import may
from orchestrator.chat.card import Button, Card
from orchestrator.chat.cards import cards, stuck_card, task_details
from orchestrator.ledger.journal import outbox, stuck
from orchestrator.ledger.owner import money
from orchestrator.ledger.owner.table import Asker
from orchestrator.ledger.owner.task_views import Details, TaskView, view
from orchestrator.ledger.runs import outages
from orchestrator.ledger.work import provider_waits
from orchestrator.protocol.causes import Cause
from orchestrator.store import schema as db
from orchestrator.store.mapping.records import Condition
from orchestrator.store.schema import Approval, Outage, Outgoing, Task
from orchestrator.store.states import ApprovalKind, EventKind, View, Wait
from orchestrator.store.tx import Tx

MOST = 50  # cards in one list
LOOKED_THROUGH = 2000  # of the newest messages
NOTICES_LAST = timedelta(days=1)
# The board has pages in place of these.
PAGES = (
    View.TASK,
    View.STUCK,
    View.SPENDING,
    View.AUDIT,
    View.FILE,
    View.WORKSPACE,
    View.SCHEDULE,
    View.DIGEST,
    View.LIST,
)


@dataclass(frozen=True)
class Posted:
    key: str
    project: str
    card: Card
    tasks: list[TaskView] = field(default_factory=list)  # that it is about
    menus: dict[str, tuple[Button, ...]] = field(default_factory=dict)  # by the data of the button that opens each
    question: str = ""  # the request that a reply answers
    stuck: Task | None = None  # the task for which a reply is a hint
    asks: bool = True  # it waits for a decision
    about_a_key: bool = False


@dataclass(frozen=True)
class Inbox:
    waiting: list[Posted]  # for a decision
    more: int  # that follow once these are dealt with
    notices: list[Posted]  # that need nothing, but have a button


def inbox(tx: Tx, asker: Asker) -> Inbox:
    """The cards of all projects. New ones come last, so that they push no other aside."""
    money.list_approvals.check(asker)
    undecided = [one for project in db.projects.all(tx) for one in outbox.undecided(tx, project.name)]
    subjects = {_key(one): one for one in undecided if isinstance(one, Task) or not one.peer}
    dated = [(_since(tx, one), _decision(tx, one)) for one in list(subjects.values())[:MOST]]
    newest, c = db.outbox.last(tx), db.outbox.c
    may_count = (c.created_at > tx.now - NOTICES_LAST) | (c.merge_key.is_not(None) & (c.view != View.APPROVAL))
    rows = _news(tx, c.id > (newest.id if newest else 0) - LOOKED_THROUGH, may_count)
    notices = []
    for row, posted in _with_buttons(tx, rows, subjects):
        if posted.asks:
            dated.append((row.created_at, posted))
        elif row.created_at > tx.now - NOTICES_LAST:
            notices.append(posted)
    for project in db.projects.all(tx):
        dated += [(one.since, _outage(one, project.name)) for one in provider_waits.left_to_owner(tx, project.name)]
    dated.sort(key=lambda pair: pair[0])
    return Inbox([posted for _, posted in dated], max(len(subjects) - MOST, 0), notices)


def of_task(tx: Tx, asker: Asker, details: Details) -> tuple[list[Button], list[Posted]]:
    """The buttons of a task's own card, and its other cards that have any."""
    if not may(asker, money.list_approvals):
        return [], []
    task = db.tasks.get(tx, details.id)
    own = (_drawn(tx, View.TASK, task), task_details.card(details))
    undecided = outbox.undecided(tx, task.project)
    asked = {
        _key(one): one for one in undecided if isinstance(one, Approval) and one.task_id == task.id and not one.peer
    }
    found = [_stuck(tx, [task])] if task.waiting_on is Wait.OWNER else []
    found += [_decision(tx, one) for one in asked.values()]
    found += [posted for _, posted in _with_buttons(tx, _news(tx, db.outbox.c.task_id == task.id), asked)]
    on_cards = {one.data for posted in found for line in posted.card.buttons for one in line}
    buttons = {one.data: one for card in own for line in _as_page(card).buttons for one in line}
    found = [replace(one, tasks=[], card=replace(one.card, prose="")) for one in found]  # the page has both already
    return [one for data, one in buttons.items() if data not in on_cards], found


def _is_a_decision(row: Outgoing, card: Card) -> bool:
    """It offers a choice, and is edited once that is made. One button alone, such as Undo, asks for nothing."""
    return row.merge_key is not None and sum(map(len, card.buttons)) > 1


def _outage(outage: Outage, project: str) -> Posted:
    card = Card(f"⚠️ {outages.headline(outage)}, and work waits", outage.text)
    return Posted(f"outage-{outage.id}-{project}", project, card, about_a_key=outage.cause is Cause.KEY)


def _news(tx: Tx, *where: Condition) -> list[Outgoing]:
    """The messages that Crewline sent unasked and that may have buttons. A due date's has only those of its task."""
    c = db.outbox.c
    is_news = c.kind.not_in(("", EventKind.DUE)) | c.merge_key.is_not(None)
    has_buttons = (c.view != View.NOTE) | (is_news & c.buttons.is_not(None))
    return db.outbox.latest(tx, 2 * MOST, *where, c.view.not_in(PAGES), has_buttons)


def _with_buttons(tx: Tx, rows: list[Outgoing], known: Container[str | None]) -> list[tuple[Outgoing, Posted]]:
    """Each card once, though every front end has its own copy, and a card may have been asked for again."""
    found: dict[object, tuple[Outgoing, Posted]] = {}
    for row in rows:
        if row.merge_key not in known and (card := _as_page(_draw(tx, row))).buttons:
            about = [view(db.tasks.get(tx, row.task_id))] if row.task_id else []
            project = db.places.get(tx, row.place_id).project
            posted = Posted(f"message-{row.id}", project, card, about, asks=_is_a_decision(row, card))
            found[row.merge_key or card.buttons] = row, posted
    return list(found.values())


def _decision(tx: Tx, subject: Approval | Task) -> Posted:
    if isinstance(subject, Task):
        return _stuck(tx, stuck.on_card(tx, subject.stuck_card))
    about = [view(db.tasks.get(tx, subject.task_id))] if subject.task_id else []
    question = subject.key if subject.kind is ApprovalKind.QUESTION else ""
    return Posted(
        f"request-{subject.key}", subject.project, _drawn(tx, View.APPROVAL, subject), about, question=question
    )


def _stuck(tx: Tx, waiting: list[Task]) -> Posted:
    task, card, about = waiting[0], stuck_card.of(waiting), [view(one) for one in waiting[: stuck_card.NAMED]]
    if len(waiting) > 1:
        return Posted(task.stuck_card.replace(":", "-"), task.project, card, about)
    menu = {stuck_card.button("", task.id, task.attempt, "give").data: stuck_card.takers(tx, task)}
    return Posted(f"stuck-{task.id}-{task.attempt}-alone", task.project, card, about, menu, stuck=task)


def _drawn(tx: Tx, kind: View, subject: Approval | Task) -> Card:
    return _draw(tx, Outgoing(place_id=subject.place_id, view=kind, priority=0, subject=subject.id))


def _draw(tx: Tx, row: Outgoing) -> Card:
    """With no kind a result comes without its files, which may be large. The project is named apart from the title."""
    card = cards.draw(tx, replace(row, kind=""))
    return replace(card, title=card.title.removeprefix(f"[{db.places.get(tx, row.place_id).project}] "))


def _as_page(card: Card) -> Card:
    """Without Details, which is a link here."""
    lines = (tuple(one for one in line if not one.data.endswith(":details")) for line in card.buttons)
    return replace(card, buttons=tuple(filter(None, lines)))


def _key(subject: Approval | Task) -> str:
    return outbox.merge_key(View.STUCK if isinstance(subject, Task) else View.APPROVAL, subject)


def _since(tx: Tx, subject: Approval | Task) -> datetime:
    event = db.events.first(tx, db.events.c.id == subject.stuck_event) if isinstance(subject, Task) else None
    return (event or subject).created_at
