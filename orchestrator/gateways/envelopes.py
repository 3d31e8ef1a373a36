"""Mail by its kind, for the gateways that have typed messages instead of tags: the shared folder and Discord."""

import re
from contextlib import suppress
from dataclasses import dataclass
from enum import Enum, auto

from orchestrator.ledger.journal import mail, messages
from orchestrator.ledger.outside import attempts, incoming
from orchestrator.ledger.outside.presence import Caller
from orchestrator.ledger.talk import with_outside
from orchestrator.ledger.team import authority
from orchestrator.ledger.work import tasks
from orchestrator.protocol import tags
from orchestrator.protocol.errors import CrewlineError
from orchestrator.store import schema as db
from orchestrator.store.schema import Agent, Message, Task
from orchestrator.store.states import News
from orchestrator.store.tx import Tx

LEADING_TAG = re.compile(r"\[[A-Z]+:[^\]\n]*\] ?")
ABOUT_A_TASK = (*tags.INSTRUCTING, *tags.CLOSING, tags.Kind.ACK)


class Words(Enum):
    """What is not news of a task."""

    QUERY = auto()
    REPLY = auto()
    NOTICE = auto()
    BROADCAST = auto()


@dataclass(frozen=True)
class Envelope:
    kind: News | Words
    message: Message
    text: str  # without the tag
    task: Task | None = None


def next_for(tx: Tx, agent: Agent, cursor: int) -> tuple[Envelope | None, int]:
    """The next thing to pass on, and the cursor behind it."""
    for message in mail.after(tx, agent, cursor, limit=20):
        cursor = message.id
        if envelope := _sealed(tx, agent, message):
            return envelope, cursor
    return None, cursor


def _sealed(tx: Tx, agent: Agent, message: Message) -> Envelope | None:
    if message.via is None and message.type in list(News):
        task = db.tasks.get(tx, message.task_id) if message.task_id else None
        if message.type == News.TASK and not (task and task.is_open and task.assignee == agent.name):
            return None  # it has moved on while the gateway was away
        tag = LEADING_TAG.match(message.text)
        return Envelope(News(message.type), message, message.text[tag.end() if tag else 0 :], task)
    if message.via and any(tag.kind in ABOUT_A_TASK for tag in tags.parse(message.text, final=True).tags):
        return None  # the ledger's own copy follows
    if message.recipient is None:  # those on the same gateway had it from its sender
        return None if message.via is agent.via else Envelope(Words.BROADCAST, message, message.text)
    if message.sender == authority.CREWLINE or message.type == with_outside.NOTICE:
        return Envelope(Words.NOTICE, message, message.text)
    return Envelope(Words.REPLY if message.reply_to else Words.QUERY, message, message.text)


def give(tx: Tx, caller: Caller, text: str, to: str | None) -> Task:
    """Make a task. Its name is only a wish, since the sender knows it by an id of its own."""
    return attempts.create(tx, caller, tasks.NewTask(text, to, stem=tags.slug(text)))


def report(tx: Tx, caller: Caller, kind: News, task: Task, text: str, fence: int | None = None) -> None:
    """Act on news of a task. A result counts even if it answers an earlier offer, but a failure does not."""
    number = f"#{task.id}"
    if kind is News.DONE:
        attempts.finish(tx, caller, number, text)
    elif kind is News.BLOCKED:
        attempts.block(tx, caller, number, text.strip() or "No reason was given.", fence)
    elif kind is News.STATUS and text.strip():
        attempts.checkpoint(tx, caller, number, text)
    else:
        attempts.arrive(tx, caller)
        with suppress(CrewlineError), tx.savepoint():  # an ACK that comes late, or in a pause
            attempts.claim(tx, caller, number)


def say(tx: Tx, caller: Caller, kind: Words, text: str, to: str | None) -> Message:
    """Pass on words. Only a query gets an answer, so programs that answer everything cannot talk in a circle."""
    said = incoming.Speech(text, to, type="" if kind is Words.QUERY else with_outside.NOTICE)
    return incoming.hear(tx, caller, said).message


def tell(tx: Tx, caller: Caller, text: str, **details: object) -> Message:
    return messages.notify(tx, caller.project, caller.name, text, private=True, **details)
