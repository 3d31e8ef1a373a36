"""Giving tasks, and looking after them."""

from dataclasses import replace

from orchestrator.chat.card import Card
from orchestrator.chat.cards import browser, listings, pages, task_details
from orchestrator.chat.commands.base import Group, first_word, read_new_task, read_task, replied_task
from orchestrator.chat.incoming import Incoming, give
from orchestrator.ledger.owner import control, work
from orchestrator.ledger.team import days, roster
from orchestrator.ledger.work import debates, tasks, terms
from orchestrator.protocol.errors import CrewlineError
from orchestrator.protocol.options import split_options
from orchestrator.protocol.text import one_line
from orchestrator.store.states import TaskState
from orchestrator.store.tx import Tx

group = Group("Work")


@group.command("/task [agent] text", "Give a task; with only a task's name, show its details")
def _task(tx: Tx, message: Incoming, text: str) -> Card | None:
    project = message.place.project
    if tasks.by_name(tx, project, text) if text else replied_task(message):
        return task_details.card(work.show_task(tx, message.asker, text or replied_task(message)))
    if not text:
        raise CrewlineError("Say what to do, as in: /task fetch the price list")
    give(tx, message, read_new_task(tx, project, text))
    return None


@group.command("/status", "What needs you, and what is under way")
def _status(tx: Tx, message: Incoming, _: str) -> Card:
    return listings.status(control.show_status(tx, message.asker))


@group.command("/tasks", "Open and recent tasks")
def _tasks(tx: Tx, message: Incoming, _: str) -> None:
    pages.show(tx, message.asker, "Tasks")


@group.command("/cancel task", "Cancel a task and its subtasks")
def _cancel(tx: Tx, message: Incoming, text: str) -> str:
    return f"🚫 {work.cancel_task(tx, message.asker, _only_task(tx, message, text)).name} is CANCELLED."


def _only_task(tx: Tx, message: Incoming, text: str) -> str:
    """The task that a command names. Only with no words is it the card replied to, so a typo cannot act on that."""
    return read_task(tx, replace(message, replying_to=None) if text else message, text)[0]


@group.command("/restart task", "Start a cancelled task again")
def _restart(tx: Tx, message: Incoming, text: str) -> None:
    work.restart_task(tx, message.asker, _only_task(tx, message, text))


@group.command("/hold task", "Stop a task and its subtasks for now")
def _hold(tx: Tx, message: Incoming, text: str) -> str:
    task = work.update_task(tx, message.asker, _only_task(tx, message, text), hold=True)
    return f"⏸ {task.name} is on hold. /release {task.name} lets it go on."


@group.command("/release task", "Let a held task go on")
def _release(tx: Tx, message: Incoming, text: str) -> str:
    task = work.update_task(tx, message.asker, _only_task(tx, message, text), hold=False)
    return listings.task_line(task, days.zone(tx))


@group.command("/update task [priority=high] [start=when] [due=when]", "Change a task's priority or dates")
def _update(tx: Tx, message: Incoming, text: str) -> str:
    name, rest = read_task(tx, message, text)
    options, rest = split_options(rest, terms.OPTIONS, terms.DATES)
    if rest or not options:
        raise CrewlineError("Say what to change, as in: /update invoices priority=high due=Friday 14:00 start=none")
    task = work.update_task(tx, message.asker, name, **vars(terms.Terms.read(options)))
    return listings.task_line(task, days.zone(tx))


@group.command("/retry task|all [hint]", "Retry a blocked task, or all that are stuck")
def _retry(tx: Tx, message: Incoming, text: str) -> str | None:
    word, hint = first_word(text)
    namesake = tasks.by_name(tx, message.place.project, "all")
    is_one = (namesake and namesake.state is TaskState.BLOCKED) or (hint and replied_task(message))
    if word.lower() != "all" or is_one:
        work.retry_task(tx, message.asker, *read_task(tx, message, text))
        return None
    names = ", ".join(task.name for task in work.retry_all(tx, message.asker, hint))
    return f"🔁 Tried again: {one_line(names, 1000)}." if names else "No task is stuck."


@group.command("/give task agent", "Move a task to another agent")
def _give(tx: Tx, message: Incoming, text: str) -> None:
    task, agent = read_task(tx, message, text)
    if not agent:
        name = tasks.find(tx, message.place.project, task).name
        raise CrewlineError(f"To whom? Send /give {name} and an agent's name.")
    work.give_task(tx, message.asker, task, agent.removeprefix("to "))


@group.command("/accept task", "Take a result that has not passed its check")
def _accept(tx: Tx, message: Incoming, text: str) -> None:
    work.accept_result(tx, message.asker, read_task(tx, message, text)[0])


@group.command("/debate [agent agent] [rounds=2] topic", "Have two agents debate; as a reply, review that result")
def _debate(tx: Tx, message: Incoming, text: str) -> None:
    names: list[str] = []
    while len(names) < 2 and (first := first_word(text)[0].rstrip(",:")):
        if not (first.startswith("@") or roster.find(tx, message.place.project, first)):
            break
        names, text = [*names, first], first_word(text)[1]
    options, topic = split_options(text, ("rounds",))
    about, rounds = replied_task(message), options.get("rounds", str(debates.DEFAULT_ROUNDS))
    if not (topic or about):
        raise CrewlineError("Say what about, as in: /debate should we move to Postgres?")
    topic = topic or "Is this result right and complete?"
    work.start_debate(tx, message.asker, topic, tuple(names), int(rounds) if rounds in set("123456789") else 0, about)


@group.command("/files [path]", "Browse the workspace, or get a file from it")
def _files(tx: Tx, message: Incoming, text: str) -> None:
    browser.show(tx, message.asker, text.strip("`").lstrip("/"))
