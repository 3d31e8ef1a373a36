"""Overviews that fit a phone's screen."""

from zoneinfo import ZoneInfo

from orchestrator.chat.card import Card
from orchestrator.chat.cards.spending import sum_text
from orchestrator.ledger.owner import control
from orchestrator.ledger.owner.task_views import TaskView
from orchestrator.ledger.work import terms
from orchestrator.protocol.text import one_line
from orchestrator.store.schema import Task
from orchestrator.store.states import Mode, TaskState, Wait

ICONS = {
    TaskState.TASK: "📋",
    TaskState.ACK: "⚙️",
    TaskState.DONE: "✅",
    TaskState.BLOCKED: "⚠️",
    TaskState.CANCELLED: "🚫",
}
WAITS = {
    Wait.APPROVAL: "an approval",
    Wait.ANSWER: "an answer",
    Wait.TASKS: "other tasks",
    Wait.BUDGET: "the budget",
    Wait.OWNER: "you",
    Wait.START: "its start",
    Wait.HOLD: "your /release",
    Wait.PROVIDER: "the model's provider",
}
MODES = {Mode.PAUSED: ["⏸ Paused. /resume goes on."], Mode.READONLY: ["👁 Read-only. /resume ends that."]}


def waits_on(task: Task | TaskView) -> str:
    wait = task.shown_wait if isinstance(task, Task) else task.waiting_on
    if task.state is TaskState.BLOCKED and wait is Wait.ANSWER:
        return f"a hint from {task.requester}"
    return WAITS[wait] if wait else ""


def task_line(task: Task | TaskView, zone: ZoneInfo | None = None) -> str:
    """One line about a task. Given a zone, it has the priority and the dates too."""
    waiting = f", waiting on {what}" if (what := waits_on(task)) else ""
    asked = f" ({words})" if zone and (words := terms.in_words(task, zone)) else ""
    return f"{ICONS[task.state]} {task.name} · {task.state} · {task.assignee}{waiting}{asked}"


def on_hold(now: control.Status) -> list[str]:
    return [f"On hold: {len(now.held)} ({one_line(', '.join(now.held), 300)})"] if now.held else []


def warnings(now: control.Status) -> list[str]:
    return [*MODES.get(now.mode, ()), *(f"⚠️ {fault}" for fault in now.faults)]


def status(now: control.Status) -> Card:
    needs = [f"• {one.text}" for one in now.needs_you]
    lines = warnings(now)
    where = " (/approvals)" if any(one.request or one.task for one in now.needs_you) else ""
    lines += [f"Needs you: {len(needs)}{where}", *first(needs, len(needs))] if needs else ["Nothing needs you."]
    oldest = [task_line(task, ZoneInfo(now.zone)) for task in now.oldest]
    lines += ["", f"Open tasks: {now.open_tasks}", *first(oldest, now.open_tasks), *on_hold(now)]
    lines += ["", f"Agents: {', '.join(now.agents)}", f"Today: {sum_text(now.today)}"]
    if errors := now.undelivered:
        lines.append(f"Messages that may not have arrived: {len(errors)} ({one_line(errors[-1], 80)})")
    return Card("Status", "\n".join(lines))


def first(lines: list[str], count: int, shown: int = control.SHOWN) -> list[str]:
    return lines[:shown] + ([f"… and {count - shown} more"] if count > shown else [])
