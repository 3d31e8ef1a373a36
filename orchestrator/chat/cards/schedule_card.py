"""A schedule's card, and what its buttons and the commands of the same names do."""

from orchestrator.chat.card import Button, Card
from orchestrator.ledger.journal import outbox
from orchestrator.ledger.owner import scheduling
from orchestrator.ledger.owner.scheduling import ScheduleView
from orchestrator.ledger.owner.table import Asker
from orchestrator.ledger.schedules import schedules
from orchestrator.protocol.text import one_line
from orchestrator.store.states import Priority, View
from orchestrator.store.tx import Tx

CHANGES = ("pause", "resume", "delete")
ACTIONS = (*CHANGES, "run", "show")


def name(schedule: ScheduleView) -> str:
    return f"{'Reminder' if schedule.reminder else 'Schedule'} {schedule.id}"


def line(schedule: ScheduleView) -> str:
    whom = "🔔 you" if schedule.reminder else schedule.agent
    when = f"{schedule.in_words}, on a change" if schedule.watch else schedule.in_words
    return f"{'⏸ ' if schedule.paused else ''}{when} → {whom}: {one_line(schedule.text, 100)}"


def show(tx: Tx, asker: Asker, number: str, remark: str = "") -> None:
    scheduling.list_schedules.check(asker)
    schedule = schedules.find(tx, asker.project, number)
    outbox.add_card(tx, View.SCHEDULE, schedule, Priority.ANSWER, remark=remark, place_id=asker.place(tx).id)


def draw(schedule: ScheduleView, remark: str) -> Card:
    title, lines = f"⏰ {name(schedule)} {remark}".strip(), [line(schedule)]
    if schedule.deleted:
        return Card(title, f"{lines[0]}\nIt will not run again.")
    if times := "; ".join(f"{due:%a %d %b %H:%M}" for due in schedule.upcoming):
        lines.append(f"Next ({schedule.zone}): {times}")
    lines += ["Silent when it has nothing to report."] if schedule.quiet else []
    lines += [f"Each task gets a branch of the repository {schedule.repo}."] if schedule.repo else []
    actions = {"Resume": "resume"} if schedule.paused else {"Pause": "pause"}
    if schedule.watch:
        lines.append(f"Only when this page has changed: {schedule.watch}\n{schedule.on_payments}")
        actions["Run now"] = "run"
    elif not schedule.reminder:
        lines.append(f"After downtime it {'skips what it missed' if schedule.skips_missed else 'runs once'}.")
        actions["Run now"] = "run"
    actions["Delete"] = "delete"
    buttons = tuple(Button(label, f"schedule:{schedule.id}:{action}") for label, action in actions.items())
    return Card(title, "\n".join(lines), buttons=(buttons,))


def act(tx: Tx, asker: Asker, number: str, action: str, instead_of: int | None = None) -> str | None:
    """Do one of ACTIONS, and say what came of it."""
    if action in CHANGES:
        paused, delete = action == "pause", True if action == "delete" else None
        changed = scheduling.change_schedule(tx, asker, number, paused=paused, delete=delete)
        return f"{name(changed)} is {action}d."
    if action == "show":
        show(tx, asker, number)
        return None
    task = scheduling.run_schedule(tx, asker, number, instead_of)
    return f"{task.assignee} has {task.name}." if task else scheduling.LOOKS_NOW
