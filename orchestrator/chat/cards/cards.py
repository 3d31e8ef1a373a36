"""Draws an outbox row. Cards are drawn when they are delivered, so they always show the present."""

from dataclasses import replace
from typing import assert_never

from orchestrator.chat.card import Button, Card, File
from orchestrator.chat.cards import (
    audit_file,
    digest,
    listings,
    pages,
    reminder_card,
    schedule_card,
    spending,
    stuck_card,
)
from orchestrator.ledger.journal import task_files
from orchestrator.ledger.owner import control, money, requests, scheduling
from orchestrator.ledger.owner.table import Asker
from orchestrator.ledger.team import days, places, projects
from orchestrator.ledger.work import branches, questions, terms
from orchestrator.protocol.text import one_line
from orchestrator.store import schema as db
from orchestrator.store.schema import Outgoing, Task
from orchestrator.store.states import EventKind, Priority, TaskState, View, Wait
from orchestrator.store.tx import Tx

STORY = (EventKind.BLOCKED, EventKind.RETRY, EventKind.TAKEOVER)
TOLD = 7  # the latest lines of a task's story that its card shows


def draw(tx: Tx, row: Outgoing) -> Card:
    silent = row.silent or row.priority == Priority.ROUTINE or days.is_quiet(tx)
    project = db.places.get(tx, row.place_id).project
    card = _content(tx, row, project)
    card = replace(card, silent=silent or card.silent)
    if project == projects.DEFAULT_PROJECT or project not in places.guests(tx, projects.DEFAULT_PROJECT):
        return card
    if row.view in (View.APPROVAL, View.STUCK) and (cause := places.out_of_reach(tx, project)):
        card = replace(card, text=f"{card.text}\n\n{cause}")
    return replace(card, title=f"[{project}] {card.title}".strip())  # it shares the home chat


def _content(tx: Tx, row: Outgoing, project: str) -> Card:
    subject, asker = row.subject or 0, Asker.crewline(project)
    match row.view:
        case View.NOTE:
            buttons = tuple(tuple(Button(label, data) for label, data in line) for line in row.buttons or ())
            return _with_files(tx, Card(row.title, row.text, row.prose, buttons), task_files.of_result(tx, row))
        case View.TASK:
            return _task(tx, db.tasks.get(tx, subject), row.text)
        case View.STUCK:
            return stuck_card.draw(tx, row)
        case View.APPROVAL:
            return _request(requests.view(tx, db.approvals.get(tx, subject)), row.text)
        case View.SPENDING:
            return spending.card(tx, asker, days=subject)
        case View.AUDIT:
            return audit_file.card(money.audit(tx, asker), days.day_start(tx).date())
        case View.FILE:
            return Card(row.title, row.text, files=(_file(tx, row),))
        case View.WORKSPACE:
            return Card()  # the courier fills it in, from the disk
        case View.SCHEDULE:
            return schedule_card.draw(scheduling.view(tx, db.schedules.get(tx, subject)), row.text)
        case View.REMINDER:
            return reminder_card.draw(tx, db.firings.get(tx, subject), row.text)
        case View.DIGEST:
            return replace(digest.draw(control.show_digest(tx, asker)), silent=True)
        case View.LIST:
            return pages.draw(tx, row, asker)
        case _:
            assert_never(row.view)


def _file(tx: Tx, row: Outgoing) -> File:
    file = db.attachments.get(tx, row.subject or 0)
    return File(file.name, file.content)


def _with_files(tx: Tx, card: Card, rows: list[Outgoing]) -> Card:
    files = tuple(_file(tx, row) for row in rows)
    captions = [f"📎 {file.name}: {row.text}" for file, row in zip(files, rows, strict=True) if row.text]
    return replace(card, text="\n".join(filter(None, [card.text, *captions])), files=files)


def _request(request: requests.RequestView, remark: str) -> Card:
    if request.to_pay:
        paid = Button(request.yes, f"by-hand:{request.id}:yes", "success")
        choices = ((paid, Button(request.no, f"by-hand:{request.id}:no")),)
        return Card(request.title, request.text, buttons=choices, copyable=tuple(request.copyable))
    if request.outcome:
        undo = ((Button(request.undo, f"undo:{request.id}"),),) if request.undo else ()
        return Card(request.title, request.text, buttons=undo, silent=True)
    data = f"approval:{request.id}"
    rows: list[tuple[Button, ...]] = [
        (Button(one_line(choice, questions.MAX_CHOICE), f"{data}:{at}"),) for at, choice in enumerate(request.choices)
    ]
    if request.yes:
        rows.append((Button(request.yes, f"{data}:yes", "success"), Button(request.no, f"{data}:no", "danger")))
    return Card(request.title, f"{request.text}\n{remark}".strip("\n"), buttons=tuple(rows))


def _task(tx: Tx, task: Task, remark: str) -> Card:
    lines = [
        one_line(task.text, 300),
        f"{task.requester} → {task.assignee}" + (" (took over)" if task.taken_over else ""),
        terms.describe(tx, task),
    ]
    if branch := branches.of(tx, task):
        lines += [branches.standing(branch), branch.note]
    story = _story(tx, task) if task.blocks else ()
    lines += ["…", *story[-TOLD:]] if len(story) > TOLD else story
    if task.shown_wait:
        lines.append(f"Waiting on: {listings.waits_on(task)}")
    elif task.state is TaskState.ACK and task.activity:
        lines.append(f"Now at: {task.activity}")
    if task.state is TaskState.DONE:
        lines += [f"Result: {one_line(task.result or '', 300)}"] if task.parent_id else []
    elif task.note and not any(line.endswith(one_line(task.note, 300)) for line in story):
        lines.append(f"{'Cancelled' if task.state is TaskState.CANCELLED else 'Latest'}: {one_line(task.note, 300)}")
    actions: tuple[str, ...] = ("Stop", "Details") if task.is_open else ("Details",)
    if task.hold and task.held_by == task.id:
        actions = ("Release", *actions)
    buttons = tuple(Button(label, f"task:{task.id}:0:{label.lower()}") for label in actions)  # for any attempt
    if branch and branch.task_id == task.id:
        buttons = (*(Button(label, data) for label, data in branches.buttons(branch)), *buttons)
    title = f"{listings.ICONS[task.state]} {task.name} · {task.state}"
    rows = () if task.waiting_on is Wait.OWNER else (buttons,)  # then its stuck card is the only live one
    return Card(title, "\n".join(filter(None, [*lines, remark])), buttons=rows, story=story)


def _story(tx: Tx, task: Task) -> tuple[str, ...]:
    told = db.events.all(tx, db.events.c.task_id == task.id, db.events.c.kind.in_(STORY))
    return tuple(f"{one.headline}: {one_line(one.detail, 300)}" if one.detail else one.headline for one in told)
