"""The chat's own cards, for the board. They are drawn and pressed by the chat's code, so both always offer the same."""

from collections.abc import Container
from dataclasses import dataclass, field, replace
from datetime import datetime, timedelta

from orchestrator.board.rights import may
from orchestrator.chat.card import Button, Card
from orchestrator.chat.cards import cards, reminder_card, schedule_card, stuck_card, task_details
from orchestrator.ledger.journal import outbox, stuck
from orchestrator.ledger.owner import money, requests, scheduling
from orchestrator.ledger.owner.table import Asker
from orchestrator.ledger.owner.task_views import Details, TaskView, view
from orchestrator.ledger.runs import outages
from orchestrator.ledger.schedules import reminders, troubles
from orchestrator.ledger.work import branches, provider_waits
from orchestrator.protocol.causes import Cause
from orchestrator.store import schema as db
from orchestrator.store.mapping.records import Condition
from orchestrator.store.schema import Approval, Branch, Firing, Outage, Outgoing, Schedule, Task
from orchestrator.store.states import ApprovalKind, BranchState, EventKind, View, Wait
from orchestrator.store.tx import Tx

MOST = 50  # cards in one list
LOOKED_THROUGH = 2000  # of the newest messages, for notices
NOTICES_LAST = timedelta(days=1)
SHOWN_ELSEWHERE = ("", EventKind.DUE)  # answers in the chat, and news that has only its task's buttons
OF_SCHEDULES = (EventKind.SKIPPED, EventKind.ERROR)  # with no task, news of a trouble that has a card here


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
    """The cards of all projects. New ones come last, so that they push no other aside.

    What waits is read from its own table, since a message may be old, pruned or never delivered.
    """
    money.list_approvals.check(asker)
    projects = [one.name for one in db.projects.all(tx)]
    undecided = [one for project in projects for one in outbox.undecided(tx, project)]
    subjects = {_key(one): one for one in undecided if isinstance(one, Task) or not one.peer}
    ready, reminded = db.branches.all(tx, db.branches.c.state == BranchState.READY), reminders.unanswered(tx)
    dated = [(_since(tx, one), _decision(tx, one)) for one in list(subjects.values())[:MOST]]
    dated += [(db.tasks.get(tx, one.task_id).closed_at or tx.now, _branch(tx, one)) for one in ready[:MOST]]
    dated += [(one.created_at, _reminder(tx, one)) for one in reminded[:MOST]]
    troubled = [(one.created_at, _schedule(tx, one)) for one in troubles.everywhere(tx)]
    dated += [(since, posted) for since, posted in troubled if posted.asks]
    for project in projects:
        dated += [(one.since, _outage(one, project)) for one in provider_waits.left_to_owner(tx, project)]
    dated.sort(key=lambda pair: pair[0])
    newest, c = db.outbox.last(tx), db.outbox.c
    recent = (c.id > (newest.id if newest else 0) - LOOKED_THROUGH, c.created_at > tx.now - NOTICES_LAST)
    notices = [posted for _, posted in troubled if not posted.asks] + _notices(tx, subjects, *recent)
    more = sum(max(len(kind) - MOST, 0) for kind in (subjects, ready, reminded))
    return Inbox([posted for _, posted in dated], more, notices)


def of_task(tx: Tx, asker: Asker, details: Details) -> tuple[list[Button], list[Posted]]:
    """The buttons of a task's own card, and its other cards that have any."""
    if not may(asker, money.list_approvals):
        return [], []
    task = db.tasks.get(tx, details.id)
    own = (_drawn(tx, View.TASK, task), task_details.card(details))
    undecided = [one for one in outbox.undecided(tx, task.project) if isinstance(one, Approval)]
    asked = {_key(one): one for one in undecided if one.task_id == task.id and not one.peer}
    found = [_stuck(tx, [task])] if task.waiting_on is Wait.OWNER else []
    found += [_decision(tx, one) for one in asked.values()]
    if (branch := branches.of(tx, task)) and branch.task_id == task.id and branch.state is BranchState.READY:
        found.append(_branch(tx, branch))
    found += _notices(tx, asked, db.outbox.c.task_id == task.id)
    on_cards = {one.data for posted in found for line in posted.card.buttons for one in line}
    buttons = {one.data: one for card in own for line in _as_page(card).buttons for one in line}
    found = [replace(one, tasks=[], card=replace(one.card, prose="")) for one in found]  # the page has both already
    return [one for data, one in buttons.items() if data not in on_cards], found


def _branch(tx: Tx, branch: Branch) -> Posted:
    """The card of a branch that is ready. While its last message is kept, that says how it was checked."""
    task, c = db.tasks.get(tx, branch.task_id), db.outbox.c
    its = c.task_id.in_([one.id for one in branches.tasks_on(tx, branch)])
    if told := db.outbox.last(tx, its, c.view == View.NOTE, c.merge_key.is_not(None)):
        card = _draw(tx, told)
    else:
        title = f"🌿 {task.name} is {task.state}, and its change waits for you"
        card = Card(title, f"{branches.offer_text(branch)}\n{branch.note}", task.result or "")
    text = f"{card.text}\n{branches.standing(branch)}." if branch.wanted else card.text
    card = replace(card, text=text, buttons=(tuple(Button(*one) for one in branches.buttons(branch)),))
    return Posted(f"branch-{branch.id}-{branch.commit}", branch.project, card, [view(task)])


def _reminder(tx: Tx, firing: Firing) -> Posted:
    reminder = db.schedules.get(tx, firing.schedule_id)
    return Posted(f"reminder-{firing.id}", reminder.project, reminder_card.draw(tx, firing, reminder.text))


def _schedule(tx: Tx, schedule: Schedule) -> Posted:
    """The card of a schedule in trouble. A paused one waits for the owner, but a failing watch may mend by itself."""
    shown = scheduling.view(tx, schedule)
    card = schedule_card.draw(shown, "is in trouble")
    card = replace(card, text="\n".join([shown.trouble, schedule_card.line(shown), shown.watch]))
    return Posted(f"trouble-{schedule.id}", schedule.project, card, asks=schedule.paused)


def _outage(outage: Outage, project: str) -> Posted:
    card = Card(f"⚠️ {outages.headline(outage)}, and work waits", outage.text)
    return Posted(f"outage-{outage.id}-{project}", project, card, about_a_key=outage.cause is Cause.KEY)


def _notices(tx: Tx, known: Container[str | None], *where: Condition) -> list[Posted]:
    """The messages that ask for nothing, but have a button such as Undo. Each comes once, though it has copies."""
    c, found = db.outbox.c, dict[object, Posted]()
    is_news = (c.view == View.NOTE) & c.merge_key.is_(None) & c.buttons.is_not(None) & c.kind.not_in(SHOWN_ELSEWHERE)
    is_news &= c.task_id.is_not(None) | c.kind.not_in(OF_SCHEDULES)
    for row in db.outbox.latest(tx, 2 * MOST, *where, is_news | (c.view == View.APPROVAL)):
        if row.merge_key not in known and (card := _as_page(_draw(tx, row))).buttons:
            about = [view(db.tasks.get(tx, row.task_id))] if row.task_id else []
            project = db.places.get(tx, row.place_id).project
            found[row.merge_key or card.buttons] = Posted(f"message-{row.id}", project, card, about, asks=False)
    return list(found.values())


def _decision(tx: Tx, subject: Approval | Task) -> Posted:
    if isinstance(subject, Task):
        return _stuck(tx, stuck.on_card(tx, subject.stuck_card))
    about = [view(db.tasks.get(tx, subject.task_id))] if subject.task_id else []
    question = subject.key if subject.kind is ApprovalKind.QUESTION else ""
    card = _drawn(tx, View.APPROVAL, subject)
    if question:  # here it has a field for that
        card = replace(card, text=card.text.replace(f"\n{requests.HOW_TO_ANSWER}\n", "\n"))
    return Posted(f"request-{subject.key}", subject.project, card, about, question=question)


def _stuck(tx: Tx, waiting: list[Task]) -> Posted:
    task, card = waiting[0], stuck_card.of(waiting, in_chat=False)
    about = [view(one) for one in waiting[: stuck_card.NAMED]]
    if len(waiting) > 1:
        return Posted(task.stuck_card.replace(":", "-"), task.project, card, about)
    menu = {stuck_card.button("", task.id, task.attempt, "give").data: stuck_card.takers(tx, task)}
    return Posted(f"stuck-{task.id}-{task.attempt}-alone", task.project, card, about, menu, stuck=task)


def _drawn(tx: Tx, kind: View, subject: Approval | Task) -> Card:
    return _draw(tx, Outgoing(place_id=subject.place_id, view=kind, priority=0, subject=subject.id))


def _draw(tx: Tx, row: Outgoing) -> Card:
    """Draw a row without the project in its title. Clearing `kind` leaves out a result's files, which may be large."""
    card = cards.draw(tx, replace(row, kind=""))
    return replace(card, title=card.title.removeprefix(f"[{db.places.get(tx, row.place_id).project}] "))


def _as_page(card: Card) -> Card:
    """A card without its Details button, which is a link here."""
    lines = (tuple(one for one in line if not one.data.endswith(":details")) for line in card.buttons)
    return replace(card, buttons=tuple(filter(None, lines)))


def _key(subject: Approval | Task) -> str:
    return outbox.merge_key(View.STUCK if isinstance(subject, Task) else View.APPROVAL, subject)


def _since(tx: Tx, subject: Approval | Task) -> datetime:
    event = db.events.first(tx, db.events.c.id == subject.stuck_event) if isinstance(subject, Task) else None
    return (event or subject).created_at
