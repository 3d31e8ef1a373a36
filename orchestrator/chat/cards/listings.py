"""Overviews that fit a phone's screen."""

from orchestrator.chat.card import Card
from orchestrator.chat.cards.spending import sum_text
from orchestrator.ledger.owner import control
from orchestrator.ledger.owner.task_views import TaskView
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
    Wait.PROVIDER: "the model's provider",
}
MODES = {Mode.PAUSED: ["⏸ Paused. /resume goes on."], Mode.READONLY: ["👁 Read-only. /resume ends that."]}


def waits_on(task: Task | TaskView) -> str:
    if task.state is TaskState.BLOCKED and task.waiting_on is Wait.ANSWER:
        return f"a hint from {task.requester}"
    return WAITS[task.waiting_on] if task.waiting_on else ""


def task_line(task: Task | TaskView) -> str:
    waiting = f", waiting on {waits_on(task)}" if task.waiting_on else ""
    return f"{ICONS[task.state]} {task.name} · {task.state} · {task.assignee}{waiting}"


def warnings(now: control.Status) -> list[str]:
    return [*MODES.get(now.mode, ()), *(f"⚠️ {fault}" for fault in now.faults)]


def status(now: control.Status) -> Card:
    needs = [f"• {one.text}" for one in now.needs_you]
    lines = warnings(now)
    lines += [f"Needs you: {len(needs)} (/approvals)", *first(needs, len(needs))] if needs else ["Nothing needs you."]
    lines += ["", f"Open tasks: {now.open_tasks}", *first([*map(task_line, now.oldest)], now.open_tasks)]
    lines += ["", f"Agents: {', '.join(now.agents)}", f"Today: {sum_text(now.today)}"]
    if errors := now.undelivered:
        lines.append(f"Messages that may not have arrived: {len(errors)} ({one_line(errors[-1], 80)})")
    return Card("Status", "\n".join(lines))


def first(lines: list[str], count: int, shown: int = control.SHOWN) -> list[str]:
    return lines[:shown] + ([f"… and {count - shown} more"] if count > shown else [])
