"""Overviews that fit a phone's screen."""

from orchestrator.chat.card import Card
from orchestrator.chat.cards.chart import spend_chart
from orchestrator.ledger.money import reports, tiers
from orchestrator.ledger.owner import control, money
from orchestrator.ledger.owner.table import Asker
from orchestrator.ledger.owner.task_views import TaskView
from orchestrator.protocol.amounts import cost_text, dollars
from orchestrator.protocol.text import one_line
from orchestrator.store.schema import Task
from orchestrator.store.states import Mode, TaskState, Wait
from orchestrator.store.tx import Tx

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


def spending(tx: Tx, asker: Asker, days: int) -> Card:
    report, project = money.show_spending(tx, asker, days), asker.project
    unattended = f"{dollars(tiers.unattended_today(tx, project))} of {dollars(tx.config.daily_unattended(project))}"
    lines = [f"Total: {sum_text(report.total)}", f"Approved without you today: {unattended}"]
    groups = {
        "By day": [(f"{day:%a %d %b}", total) for day, total in reversed(report.by_day.items())],
        "By agent": sorted(report.by_agent.items(), key=_dearest),
        "By task": sorted(report.by_task.items(), key=_dearest),
    }
    for heading, entries in groups.items():
        if listed := [f"{name}: {sum_text(total)}" for name, total in entries if total != reports.Sum()]:
            lines += ["", heading, *first(listed, len(listed), 7)]
    chart = spend_chart([(day, total.payments, total.cost) for day, total in report.by_day.items()])
    return Card("Spending today" if days == 1 else f"Spending, last {days} days", "\n".join(lines), photo=chart)


def _dearest(entry: tuple[str, reports.Sum]) -> int:
    return -(entry[1].payments * 10_000 + entry[1].cost)


def sum_text(total: reports.Sum) -> str:
    unpriced = f" + {total.unpriced:,} tokens with no known price" if total.unpriced else ""
    return f"payments {dollars(total.payments)}, models {cost_text(total.cost)}{unpriced}"


def first(lines: list[str], count: int, shown: int = control.SHOWN) -> list[str]:
    return lines[:shown] + ([f"… and {count - shown} more"] if count > shown else [])
