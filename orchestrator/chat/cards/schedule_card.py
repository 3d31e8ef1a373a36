"""A schedule's card, and what its buttons and the commands of the same names do."""

from orchestrator.chat.card import Button, Card
from orchestrator.ledger.journal import outbox
from orchestrator.ledger.schedules import firing, schedules
from orchestrator.ledger.team import days
from orchestrator.ledger.team.authority import Rank, Sender
from orchestrator.protocol.text import one_line
from orchestrator.protocol.times import When
from orchestrator.store.schema import Place, Schedule
from orchestrator.store.states import Priority, View
from orchestrator.store.tx import Tx

ACTIONS = ("pause", "resume", "run", "delete", "show")


def line(tx: Tx, schedule: Schedule) -> str:
    paused = "⏸ " if schedule.paused else ""
    when = When(schedule.spec).describe(days.zone(tx))
    return f"{paused}{when} → {schedule.agent}: {one_line(schedule.text, 100)}"


def show(tx: Tx, place: Place, schedule: Schedule, remark: str = "") -> None:
    outbox.add_card(tx, View.SCHEDULE, schedule, Priority.ANSWER, remark=remark, place_id=place.id)


def draw(tx: Tx, schedule: Schedule, remark: str) -> Card:
    title, lines = f"⏰ Schedule {schedule.id} {remark}".strip(), [line(tx, schedule)]
    if schedule.deleted:
        return Card(title, f"{lines[0]}\nIt will not run again.")
    if times := "; ".join(days.local_time(tx, due) for due in schedules.upcoming(tx, schedule)):
        lines.append(f"Next ({days.zone(tx)}): {times}")
    lines += ["Silent when it has nothing to report."] if schedule.quiet else []
    lines.append(f"After downtime it {'skips what it missed' if schedule.skips_missed else 'runs once'}.")
    actions = {"Resume": "resume"} if schedule.paused else {"Pause": "pause"}
    actions |= {"Run now": "run", "Delete": "delete"}
    buttons = tuple(Button(label, f"schedule:{schedule.id}:{action}") for label, action in actions.items())
    return Card(title, "\n".join(lines), buttons=(buttons,))


def act(tx: Tx, place: Place, sender: Sender, number: str, action: str) -> str:
    """`action` is one of ACTIONS, or "replace" and the id of the open task to cancel."""
    schedule = schedules.find(tx, place.project, number)
    if action == "show":
        show(tx, place, schedule)
        return ""
    sender.require(Rank.SCRIPT)
    if action == "run" or action.startswith("replace"):
        task = firing.run_now(
            tx, schedule, sender.name, instead_of=int(action.removeprefix("replace")) if action != "run" else None
        )
        return f"{task.assignee} has {task.name}."
    {"pause": schedules.pause, "resume": schedules.resume, "delete": schedules.delete}[action](tx, schedule)
    return f"Schedule {schedule.id} is {action}d."
