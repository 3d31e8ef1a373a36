"""How a command is declared, and what several of them share."""

import re
from collections.abc import Callable
from dataclasses import dataclass
from difflib import get_close_matches
from typing import Any

from orchestrator.chat.card import Card
from orchestrator.chat.incoming import Incoming
from orchestrator.ledger.owner import changes
from orchestrator.ledger.owner.table import Operation
from orchestrator.ledger.team import roster
from orchestrator.ledger.work import tasks
from orchestrator.protocol import tags
from orchestrator.protocol.errors import CrewlineError
from orchestrator.protocol.text import as_name, one_line
from orchestrator.store.tx import Tx

Handler = Callable[[Tx, Incoming, str], Card | str | None]


@dataclass(frozen=True)
class Command:
    usage: str
    summary: str
    handler: Handler


class Group:
    """The commands under one heading of /help."""

    def __init__(self, title: str) -> None:
        self.title = title
        self.commands: dict[str, Command] = {}

    def command(self, usage: str, summary: str) -> Callable[[Handler], Handler]:
        def register(handler: Handler) -> Handler:
            self.commands[usage.split()[0].removeprefix("/")] = Command(usage, summary, handler)
            return handler

        return register


def propose(tx: Tx, message: Incoming, wanted: Operation[..., Any], /, **given: object) -> None:
    """Show the card that asks for a change, if the sender may make it. A yes calls the operation."""
    wanted.check(message.asker)
    changes.propose(tx, message.asker, changes.Change(wanted.name, given))


def first_word(text: str) -> tuple[str, str]:
    first, rest = [*text.split(maxsplit=1), "", ""][:2]
    return first, rest


def leading_agent(tx: Tx, project: str, text: str) -> tuple[str | None, str]:
    """Read `[agent] text`. A near miss of a name is refused, rather than taken for a part of the text."""
    first, rest = first_word(text)
    name, names = as_name(first.rstrip(",:")), [agent.name for agent in roster.team(tx, project)]
    if name.startswith("@") or name in names:
        return name, re.sub(r"^[–—]\s+", "", rest)
    if near := get_close_matches(name, names, n=1, cutoff=0.82):
        raise CrewlineError(
            f'There is no agent "{one_line(name, 40)}". Did you mean {near[0]}? The agents are: {", ".join(names)}. '
            "If that word belongs to the task, put an agent's name before it."
        )
    return None, text


def read_new_task(tx: Tx, project: str, text: str) -> tasks.NewTask:
    to, text = leading_agent(tx, project, text)
    parsed = tags.parse(text)
    if len(parsed.tags) == 1 and parsed.tags[0].kind is tags.Kind.TASK and not parsed.prose:
        return tasks.NewTask.read(parsed.tags[0].text, to or parsed.tags[0].to, parsed.tags[0].name)
    return tasks.NewTask.read(text, to)


def replied_task(message: Incoming) -> str:
    row = message.replying_to
    return f"#{row.task_id}" if row and row.task_id else ""


def read_task(tx: Tx, message: Incoming, text: str) -> tuple[str, str]:
    """The task whose card this replies to, or else the one that the first word names; and the rest of the text."""
    name, rest = first_word(text)
    is_named = text.removeprefix("#").isdecimal() or tasks.by_name(tx, message.place.project, name)
    if (replied := replied_task(message)) and not is_named:
        return replied, text
    if not name:
        raise CrewlineError("Which task? Put its name after the command, or reply to its card. /tasks lists them.")
    return name, rest
