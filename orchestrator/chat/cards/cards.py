"""Draws an outbox row. Cards are drawn when they are delivered, so they always show the present."""

from dataclasses import replace
from typing import assert_never

from orchestrator.chat.card import Button, Card, File
from orchestrator.chat.cards import digest, listings, pages, schedule_card
from orchestrator.ledger.journal import outbox
from orchestrator.ledger.owner import control, requests, scheduling
from orchestrator.ledger.owner.table import Asker
from orchestrator.ledger.team import days, places, projects
from orchestrator.ledger.work import questions
from orchestrator.protocol.text import clip, one_line
from orchestrator.store import schema as db
from orchestrator.store.schema import Outgoing, Task
from orchestrator.store.states import Priority, TaskState, View, Wait
from orchestrator.store.tx import Tx


def draw(tx: Tx, row: Outgoing) -> Card:
    silent = row.priority == Priority.ROUTINE or days.is_quiet(tx)
    project = db.places.get(tx, row.place_id).project
    card = replace(_content(tx, row, project), silent=silent)
    if project == projects.DEFAULT_PROJECT or project in places.bindings(tx):
        return card
    return replace(card, title=f"[{project}] {card.title}".strip())  # it shares the home chat


def _content(tx: Tx, row: Outgoing, project: str) -> Card:
    subject, asker = row.subject or 0, Asker.crewline(project)
    match row.view:
        case View.NOTE:
            buttons = tuple(tuple(Button(label, data) for label, data in line) for line in row.buttons or ())
            return Card(row.title, row.text, row.prose, buttons)
        case View.TASK:
            return _task(db.tasks.get(tx, subject), row.text)
        case View.STUCK:
            task = db.tasks.get(tx, subject)
            return _stuck(
                task, current=task.waiting_on is Wait.OWNER and row.merge_key == outbox.merge_key(row.view, task)
            )
        case View.APPROVAL:
            return _request(requests.view(tx, db.approvals.get(tx, subject)), row.text)
        case View.SPENDING:
            return listings.spending(tx, asker, days=subject)
        case View.FILE:
            file = db.attachments.get(tx, subject)
            return Card(row.title, row.text, file=File(file.name, file.content))
        case View.SCHEDULE:
            return schedule_card.draw(scheduling.view(tx, db.schedules.get(tx, subject)), row.text)
        case View.DIGEST:
            return digest.draw(control.show_digest(tx, asker))
        case View.LIST:
            return pages.draw(tx, row, asker)
        case _:
            assert_never(row.view)


def task_button(task: Task, label: str, action: str) -> Button:
    return Button(label, f"task:{task.id}:{task.attempt}:{action}")


def _request(request: requests.RequestView, remark: str) -> Card:
    if request.outcome:
        return Card(request.title, request.text)
    data = f"approval:{request.id}"
    rows: list[tuple[Button, ...]] = [
        (Button(one_line(choice, questions.MAX_CHOICE), f"{data}:{at}"),) for at, choice in enumerate(request.choices)
    ]
    if request.yes:
        rows.append((Button(request.yes, f"{data}:yes", "success"), Button(request.no, f"{data}:no", "danger")))
    return Card(request.title, f"{request.text}\n{remark}".strip(), buttons=tuple(rows))


def _task(task: Task, remark: str) -> Card:
    lines = [
        one_line(task.text, 300),
        f"{task.requester} → {task.assignee}" + (" (took over)" if task.taken_over else ""),
    ]
    if task.waiting_on:
        lines.append(f"Waiting on: {listings.waits_on(task)}")
    elif task.state is TaskState.ACK and task.activity:
        lines.append(f"Now at: {task.activity}")
    if task.blocks:
        lines.append(f"Blocks: {task.blocks}")
    if task.state is TaskState.DONE:
        lines += [f"Result: {one_line(task.result or '', 300)}"] if task.parent_id else []
    elif task.note:
        lines.append(f"{'Cancelled' if task.state is TaskState.CANCELLED else 'Latest'}: {one_line(task.note, 300)}")
    actions = ("Stop", "Details") if task.is_open else ("Details",)
    buttons = tuple(Button(label, f"task:{task.id}:0:{label.lower()}") for label in actions)  # for any attempt
    title = f"{listings.ICONS[task.state]} {task.name} · {task.state}"
    return Card(title, "\n".join(filter(None, [*lines, remark])), buttons=(buttons,))


def _stuck(task: Task, *, current: bool) -> Card:
    if not current:
        return Card(f"{task.name} was stuck", "That has been dealt with.")
    buttons = (
        task_button(task, "Retry", "retry"),
        task_button(task, "Give to…", "give"),
        task_button(task, "Cancel", "cancel"),
    )
    text = f"It is with {task.assignee}. {clip(task.note, 1000)}\n\nChoose below, or reply to this message with a hint."
    if task.draft:
        text += f"\n\nOr send /accept {task.name} to take this result as it is:\n{clip(task.draft, 1500)}"
    return Card(f"🛑 {task.name} is BLOCKED and needs you", text, buttons=(buttons,))
