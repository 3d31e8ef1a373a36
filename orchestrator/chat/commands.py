"""The slash commands."""

import re
from collections.abc import Callable
from dataclasses import dataclass
from difflib import get_close_matches

from orchestrator.chat import approval_cards, listings
from orchestrator.chat.card import Card
from orchestrator.chat.incoming import Incoming, reply
from orchestrator.ledger import approvals, blocks, outbox, reports, roster, schedules, switches, tasks
from orchestrator.protocol import tags
from orchestrator.protocol.errors import CrewlineError
from orchestrator.protocol.text import one_line
from orchestrator.protocol.times import When, split_when
from orchestrator.store import schema as db
from orchestrator.store.schema import Approval, Outgoing, Schedule, Task
from orchestrator.store.states import Mode, Priority, View, Wait
from orchestrator.store.tx import Tx

Handler = Callable[[Tx, Incoming, str], Card | str | None]
CARDS_AT_ONCE = 10


@dataclass(frozen=True)
class Command:
    usage: str
    summary: str
    handler: Handler


COMMANDS: dict[str, Command] = {}


def command(usage: str, summary: str) -> Callable[[Handler], Handler]:
    def register(handler: Handler) -> Handler:
        COMMANDS[usage.split()[0].removeprefix("/")] = Command(usage, summary, handler)
        return handler

    return register


def run(tx: Tx, message: Incoming) -> bool:
    """Run the message if it is a command."""
    found = re.fullmatch(r"/(\w+)(?:\s+(.*))?", message.text.strip(), re.DOTALL)
    if found is None:
        return False
    name = "help" if found[1].lower() == "start" else found[1].lower()
    if name not in COMMANDS:
        guess = "".join(f" Did you mean /{guess}?" for guess in get_close_matches(name, COMMANDS, n=1))
        raise CrewlineError(f"There is no command /{one_line(name, 32)}.{guess} /help lists them.")
    if answer := COMMANDS[name].handler(tx, message, found[2] or ""):
        reply(tx, message.place, answer)
    return True


def _first_word(text: str) -> tuple[str, str]:
    first, rest = [*text.split(maxsplit=1), "", ""][:2]
    return first, rest


def _order(tx: Tx, project: str, text: str) -> tasks.Order:
    """Read `[agent] text`. A near miss of a name is refused, rather than sent to the lead as a part of the text."""
    first, rest = _first_word(text)
    name, names = first.rstrip(",:").lower(), [agent.name for agent in roster.team(tx, project)]
    to = None
    if name.startswith("@") or name in names:
        to, text = name, rest
    elif near := get_close_matches(name, names, n=1, cutoff=0.82):
        raise CrewlineError(
            f'There is no agent "{one_line(name, 40)}". Did you mean {near[0]}? The agents are: {", ".join(names)}. '
            "If that word belongs to the task, put an agent's name before it."
        )
    parsed = tags.parse(text)
    if len(parsed.tags) == 1 and parsed.tags[0].kind is tags.Kind.TASK and not parsed.prose:
        return tasks.Order(parsed.tags[0].text, to or parsed.tags[0].to, parsed.tags[0].name)
    return tasks.Order(text, to)


def _task(tx: Tx, message: Incoming, text: str, usage: str) -> tuple[Task, str]:
    """The task whose card this replies to, or else the one that the first word names; and the rest of the text."""
    name, rest = _first_word(text)
    replied = message.replying_to.task_id if message.replying_to else None
    if replied and not tasks.by_name(tx, message.place.project, name.lower()):
        return db.tasks.get(tx, replied), text
    if not name:
        raise CrewlineError(f"Which task? Send {COMMANDS[usage].usage}, or reply to its card. /tasks lists them.")
    return tasks.find(tx, message.place.project, name), rest


@command("/task [agent] text", "Give a task; with no agent, to the lead")
def _new_task(tx: Tx, message: Incoming, text: str) -> None:
    if not text:
        raise CrewlineError("Say what to do, as in: /task fetch the price list")
    tasks.create(tx, message.place, _order(tx, message.place.project, text))


@command("/status", "What needs you, and what is under way")
def _status(tx: Tx, message: Incoming, _: str) -> Card:
    return listings.status(tx, message.place.project)


@command("/tasks", "Open and recent tasks")
def _tasks(tx: Tx, message: Incoming, _: str) -> Card:
    return listings.task_list(tx, message.place.project)


@command("/cancel task", "Cancel a task and its subtasks")
def _cancel(tx: Tx, message: Incoming, text: str) -> str:
    task, _ = _task(tx, message, text, "cancel")
    return f"🚫 {tasks.cancel(tx, task, message.sender.name).name} is CANCELLED."


@command("/retry task [hint]", "Retry a blocked task")
def _retry(tx: Tx, message: Incoming, text: str) -> None:
    blocks.owner_retries(tx, *_task(tx, message, text, "retry"))


@command("/give task agent", "Move a task to another agent")
def _give(tx: Tx, message: Incoming, text: str) -> None:
    task, agent = _task(tx, message, text, "give")
    if not agent:
        raise CrewlineError(f"To whom? Send /give {task.name} and an agent's name.")
    blocks.owner_gives(tx, task, agent.removeprefix("to "))


@command("/approvals", "Everything that waits for you, with its buttons")
def _approvals(tx: Tx, message: Incoming, _: str) -> str | None:
    project = message.place.project
    stuck = db.tasks.all(tx, db.tasks.c.project == project, tasks.OPEN, db.tasks.c.waiting_on == Wait.OWNER)
    waiting: list[Approval | Task] = [*approvals.pending(tx, project), *stuck]
    for subject in waiting[:CARDS_AT_ONCE]:
        view = View.STUCK if isinstance(subject, Task) else View.APPROVAL
        outbox.add_card(tx, view, subject, Priority.ANSWER, place_id=message.place.id)
    if len(waiting) > CARDS_AT_ONCE:
        return f"Those are the oldest {CARDS_AT_ONCE} of {len(waiting)}. Decide them, then ask again."
    return None if waiting else "Nothing waits for you."


@command("/spend [days]", "Payments and model cost, by day, agent and task")
def _spend(tx: Tx, message: Incoming, text: str) -> None:
    if not re.fullmatch(r"[0-9]{0,2}", text) or not 1 <= (days := int(text or 7)) <= reports.MAX_DAYS:
        raise CrewlineError(f"Give a number of days from 1 to {reports.MAX_DAYS}, as in: /spend 7")
    db.outbox.add(tx, Outgoing(place_id=message.place.id, view=View.SPENDING, priority=Priority.ANSWER, subject=days))


@command("/schedule when [agent] text", "Give a task on a schedule")
def _schedule(tx: Tx, message: Incoming, text: str) -> Card:
    if not text:
        raise CrewlineError("Say when and what, as in: /schedule every weekday at 9am check the prices")
    when, rest = split_when(text, tx.config.zone, tx.now)
    schedule = schedules.add(tx, message.place, when, _order(tx, message.place.project, rest))
    times: list[str] = []
    due = schedule.deadline
    while due and len(times) < 3:
        times.append(approval_cards.local_time(tx, due))
        due = when.after(due, tx.config.zone)
    return Card(
        f"⏰ Schedule {schedule.id} added",
        f"{_describe(tx, schedule)}\nNext ({tx.config.timezone}): {'; '.join(times)}",
    )


@command("/schedules", "List the schedules")
def _schedules(tx: Tx, message: Incoming, _: str) -> Card:
    lines = [f"{schedule.id}. {_describe(tx, schedule)}" for schedule in schedules.active(tx, message.place.project)]
    return Card("Schedules", "\n".join(lines) or "None yet. Try: /schedule every 2h check the prices")


def _describe(tx: Tx, schedule: Schedule) -> str:
    return f"{When(schedule.spec).describe(tx.config.zone)} → {schedule.agent}: {one_line(schedule.text, 100)}"


@command("/unschedule number", "Delete a schedule")
def _unschedule(tx: Tx, message: Incoming, text: str) -> str:
    return f"Schedule {schedules.delete(tx, message.place.project, text).id} is deleted."


@command("/pause", "Start no model call, tool or payment")
def _pause(tx: Tx, message: Incoming, _: str) -> str:
    switches.set_mode(tx, message.place, Mode.PAUSED, message.sender.name)
    return "⏸ Paused. Nothing starts until you send /resume."


@command("/resume", "Go on after a pause")
def _resume(tx: Tx, message: Incoming, _: str) -> str:
    message.sender.require_owner()
    switches.set_mode(tx, message.place, Mode.NORMAL, message.sender.name)
    return "▶️ Resumed."


@command("/help", "This list")
def _help(tx: Tx, message: Incoming, _: str) -> Card:
    names = ", ".join(agent.name for agent in roster.team(tx, message.place.project))
    lines = [f"{command.usage} — {command.summary}" for command in COMMANDS.values()]
    lines += [
        "",
        "@agent [TASK:name] text gives a task a name of your choice.",
        "Anything else is conversation with the lead, or with the @agent that it starts with.",
        f"Agents, lead first: {names}",
    ]
    return Card("Crewline", "\n".join(lines))
