"""A file-only agent's mail becomes letters in its inbox, each exactly once.

A letter is written as a draft, the draft's name is committed with the cursor, and then it is renamed. So after a crash
a draft that is still there has not been delivered, and one that is gone has.
"""

import asyncio
import re
from contextlib import suppress
from dataclasses import asdict, dataclass, replace
from pathlib import Path
from typing import Any

from orchestrator.gateways import dropped_files, envelopes
from orchestrator.gateways.envelopes import Envelope, Words
from orchestrator.gateways.folder import letters, threads
from orchestrator.gateways.folder.layout import Layout
from orchestrator.gateways.folder.letters import Letter
from orchestrator.ledger.outside import attempts
from orchestrator.ledger.runs import runs
from orchestrator.ledger.team import authority, days, state
from orchestrator.protocol.errors import CrewlineError
from orchestrator.settings.load import Settings
from orchestrator.store.schema import Agent
from orchestrator.store.states import News
from orchestrator.store.tx import Tx
from orchestrator.store.writer import Store

BLOCK = 1000
CONTROLLERS = 9000  # from here up, and ours only when no block is free
HOW_TO_ANSWER = (
    "Send an ack now, and a result when you are done, both to inbox-{sender} and with reply_to. If you cannot finish, "
    'put "- status: failed" in the result\'s META, and the reason in its ANSWER. Before you spend any money, ask as '
    "CREWLINE.md says."
)


@dataclass(frozen=True)
class Progress:
    cursor: int = 0
    draft: str = ""
    name: str = ""


@dataclass(frozen=True)
class Due:
    letter: Letter  # with no id yet, unless it is an ack
    time: str
    sent: threads.Sent | None


LAST_ID = state.Key[int | None]("folder:last-id", None)  # by project
PROGRESS = state.Key[dict[str, Any]]("folder:mail", {})  # by agent


def next_id(layout: Layout, last: int | None) -> int:
    """The id for our next letter. All of Crewline's agents share a block, and any id that is used is skipped."""
    used, listed = layout.used_ids(), ""
    if last is not None:
        free = (one for one in range(last + 1, last + 1 + len(used) + 1) if one not in used)
        if (number := next(free)) // BLOCK == last // BLOCK or last >= CONTROLLERS:
            return number
    with suppress(FileNotFoundError, CrewlineError):
        listed = dropped_files.read(layout.path / "PARTICIPANTS.md")
    taken = {one // BLOCK for one in used} | {int(digit) for digit in re.findall(r"\b([0-9])(?:00[01]|xxx)\b", listed)}
    blocks = [block for block in range(CONTROLLERS // BLOCK - 1, 0, -1) if block not in taken]
    return blocks[0] * BLOCK if blocks else max(used | {CONTROLLERS - 1}) + 1


async def deliver(settings: Settings, store: Store, layout: Layout, agent: Agent) -> None:
    progress = Progress(**await store.read(PROGRESS.of(agent.id).get))
    inbox = await asyncio.to_thread(layout.inbox, agent.name)
    while True:
        await asyncio.to_thread(_release, inbox, progress)
        due, cursor = await store.read(_next, agent, progress.cursor)
        if cursor == progress.cursor:
            return
        progress = Progress(cursor)
        if due:
            letter = due.letter
            if letter.type != "ack" or letter.reply_to is None:
                number = await asyncio.to_thread(next_id, layout, await store.read(LAST_ID.of(agent.project).get))
                due = replace(due, letter=(letter := replace(letter, id=number)))
            progress = Progress(cursor, f".crewline-{cursor}.tmp", letter.file_name)
            text = settings.redact(letters.written(letter, due.time))
            await asyncio.to_thread(dropped_files.write, inbox / progress.draft, text)
        await store.write(_commit, progress, agent, due)


def _release(inbox: Path, progress: Progress) -> None:
    if progress.draft and (draft := inbox / progress.draft).exists():
        dropped_files.move(draft, inbox, progress.name)


def _commit(tx: Tx, progress: Progress, agent: Agent, due: Due | None) -> None:
    PROGRESS.of(agent.id).put(tx, asdict(progress))
    if due and due.sent:
        LAST_ID.of(agent.project).put(tx, due.letter.id)
        threads.note_sent(tx, agent, due.letter, due.sent)


def _next(tx: Tx, agent: Agent, cursor: int) -> tuple[Due | None, int]:
    envelope, cursor = envelopes.next_for(tx, agent, cursor)
    if envelope is None:
        return None, cursor
    message, task = envelope.message, envelope.task
    request, settled = threads.request_of(tx, message, task)
    sender = authority.OWNER if message.sender in (authority.MEMBER, authority.SCHEDULE) else message.sender
    kind, sections = _form(tx, agent, envelope, sender)
    if settled:
        kind, sections = settled, {"ANSWER" if settled == "result" else "BODY": envelope.text}
    failed = kind == "result" and envelope.kind is not News.DONE
    letter = Letter(request or 0, sender, agent.name, kind, sections, None if kind == "task" else request, failed)
    run = runs.attempt_at(tx, task) if task else None
    sent = threads.Sent(kind, task.id if task else 0, run.id if run else None)
    time = message.created_at.astimezone(days.zone(tx)).isoformat(timespec="seconds")
    return Due(letter, time, None if kind == "ack" and request is not None else sent), cursor


def _form(tx: Tx, agent: Agent, envelope: Envelope, sender: str) -> tuple[str, dict[str, str]]:
    text, task = envelope.text, envelope.task
    asked = task is not None and task.requester == agent.name
    match envelope.kind:
        case News.TASK if task:
            context = f"Crewline calls this task {task.name}.{text.removeprefix(task.text)}"
            return "task", {"GOAL": task.text, "CONTEXT": context, "OUTPUT_FORMAT": HOW_TO_ANSWER.format(sender=sender)}
        case News.ACK:
            return "ack", {"BODY": "Started."}
        case News.DONE | News.CANCELLED if asked:
            return "result", {"ANSWER": text}
        case News.BLOCKED if task and attempts.wants_hint(tx, task, agent.name):
            wish = "Send a reply with a hint, and it is tried again."
            return "query", {"BODY": f"Your task is blocked: {text}\n\n{wish}"}
        case News.QUESTION | Words.QUERY:
            return "query", {"BODY": text}
        case Words.REPLY | Words.BROADCAST:
            return envelope.kind.name.lower(), {"BODY": text}
        case _:
            return "notice", {"BODY": envelope.message.text}
