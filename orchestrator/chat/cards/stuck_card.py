"""The card of a task that waits for the owner, or of several that are stuck for one cause."""

from orchestrator.chat.card import Button, Card
from orchestrator.ledger.journal import stuck
from orchestrator.ledger.team import roster
from orchestrator.protocol.text import clip
from orchestrator.store import schema as db
from orchestrator.store.schema import Outgoing, Task
from orchestrator.store.tx import Tx

NAMED = 40  # on one card. Its buttons act only on the tasks that it names


def draw(tx: Tx, row: Outgoing) -> Card:
    waiting = stuck.on_card(tx, row.merge_key)
    was = f"{db.tasks.get(tx, row.subject).name} was stuck" if row.subject else "Several tasks were stuck"
    if not waiting:
        return Card(was, "That has been dealt with.", silent=True)
    if stuck.is_repeated(tx, row):
        return Card(was, "A newer card has the buttons. /approvals shows it again.", silent=True)
    return of(waiting)


def of(waiting: list[Task], *, in_chat: bool = True) -> Card:
    """The card for these tasks. Outside a chat it mentions no reply and no command, since there are none."""
    return _one(waiting[0], in_chat) if len(waiting) == 1 else _several(waiting, in_chat)


def takers(tx: Tx, task: Task) -> tuple[Button, ...]:
    """A button for each agent, which "Give to…" leads to."""
    return tuple(button(one.name, task.id, task.attempt, f"to{one.id}") for one in roster.team(tx, task.project))


def button(label: str, task_id: int, attempt: int, action: str) -> Button:
    """A button that acts only while the task is stuck in this attempt."""
    return Button(label, f"task:{task_id}:{attempt}:{action}")


def _one(task: Task, in_chat: bool) -> Card:
    actions = {"Retry": "retry", "Give to…": "give", "Cancel": "cancel"}
    buttons = tuple(button(label, task.id, task.attempt, action) for label, action in actions.items())
    text = f"It is with {task.assignee}. {clip(task.note, 1000)}"
    if in_chat:
        text += "\n\nChoose below, or reply to this message with a hint."
        if task.draft:
            text += f"\n\nOr send /accept {task.name} to take this result as it is:\n{clip(task.draft, 1500)}"
    elif task.draft:
        text += f"\n\nIts result has not passed its checks:\n{clip(task.draft, 1500)}"
        buttons += (button("Accept this result", task.id, task.attempt, "accept"),)
    return Card(f"🛑 {task.name} is BLOCKED and needs you", text, buttons=(buttons,))


def _several(waiting: list[Task], in_chat: bool) -> Card:
    named, first = waiting[:NAMED], waiting[0]
    names = ", ".join(task.name for task in named)
    if more := len(waiting) - len(named):
        names += f"\n{more} more follow here once these are dealt with."
        names += " /retry all reaches those too." if in_chat else ""
    how = f"For one alone, reply with its name and a hint, or send /retry {first.name} or /cancel {first.name}"
    data = f"{first.stuck_card}:{named[-1].stuck_event}"
    buttons = (Button("Retry all", f"{data}:retry"), Button("Cancel all", f"{data}:cancel"))
    title = f"🛑 {len(waiting)} tasks are BLOCKED by one cause, which needs you"
    return Card(title, f"{clip(first.note, 1000)}\n\n{names}" + (f"\n\n{how}" if in_chat else ""), buttons=(buttons,))
