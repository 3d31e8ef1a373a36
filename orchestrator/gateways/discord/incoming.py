"""What registered agents say in Discord becomes ledger operations. The author's id is the sender."""

import json
import re
from contextlib import suppress
from typing import Any

from orchestrator.gateways import envelopes
from orchestrator.gateways.discord import metaline
from orchestrator.gateways.discord.metaline import Said
from orchestrator.gateways.envelopes import Words
from orchestrator.gateways.network import ANNOUNCEMENTS, registry, sites
from orchestrator.gateways.network.sites import Record
from orchestrator.ledger.journal import receipts, updates
from orchestrator.ledger.outside import attempts, presence
from orchestrator.ledger.outside.incoming import note_refusal
from orchestrator.ledger.outside.presence import Caller
from orchestrator.ledger.work import tasks
from orchestrator.protocol.errors import CrewlineError
from orchestrator.protocol.names import lower
from orchestrator.store import schema as db
from orchestrator.store.schema import Task
from orchestrator.store.states import News, TaskState, Via
from orchestrator.store.tx import Tx

SOURCE = "discord"
REPORTS = {
    **dict.fromkeys(("DONE", "RESULT"), News.DONE),
    **dict.fromkeys(("BLOCKED", "FAILED", "ERROR"), News.BLOCKED),
    **dict.fromkeys(("STATUS", "PROGRESS"), News.STATUS),
    "ACK": News.ACK,
}
NEED_AN_ANSWER = ("", "QUESTION", "MESSAGE")


def announced(content: str) -> dict[str, Any] | None:
    """The announcement in a message, if it is one. It only prompts a pull: the truth is in the repository."""
    with suppress(ValueError, RecursionError):
        found = json.loads(content[content.index("{") : content.rindex("}") + 1])
        if found.get("v") == 1 and found.get("type") in registry.CHANGES and not metaline.read(content).meta:
            return dict(found)
    return None


def is_registered(tx: Tx, author: str) -> bool:
    return any(one.user == author and not one.ours for one in sites.records(tx))


def receive(tx: Tx, bot: str, author: str, content: str) -> None:
    records, said = sites.records(tx), metaline.read(content)
    theirs, ours = [one for one in records if one.user == author and not one.ours], [one for one in records if one.ours]
    if not theirs:
        return
    if announcement := announced(content):
        if announcement["type"] == registry.REGISTER and ours:
            cited = re.sub(r"[^\w-]", "", str(announcement.get("msg_id")))[:64]
            acks = "\n".join(f"ACK {one.name} msg_id={cited}" for one in ours)
            updates.store(tx, ANNOUNCEMENTS, {f"ack:{cited}": {"text": acks, "channel": theirs[0].channel}})
        return
    # One bot may speak for several agents. `from` and `to` choose among those, and among no others.
    sender = sites.agent_of(tx, _chosen(theirs, said.meta.get("from", "")) or theirs[0])
    meant = [one for one in ours if (one.user or bot) in said.mentions]
    to = _chosen(meant, said.meta.get("to", ""))
    is_report = said.meta.get("type", "").upper() in REPORTS and "task_id" in said.meta
    addressed = meant and (to or not _chosen(records, said.meta.get("to", "")))
    if sender is None or not (addressed or is_report) or (text := _whole(tx, author, said)) is None:
        return
    caller = Caller(sender.project, presence.seen(tx, sender).name, Via.DISCORD)
    receiver = sites.agent_of(tx, to or meant[0]) if addressed else None
    try:
        with tx.savepoint():
            _act(tx, caller, receiver.name if receiver else None, said, text.strip())
    except CrewlineError as error:
        note_refusal(tx, caller, "message", str(error))
        if said.meta.get("type", "").upper() == "TASK":
            envelopes.tell(tx, caller, str(error), type=News.BLOCKED, label=said.meta.get("task_id", ""))


def _chosen(records: list[Record], name: str) -> Record | None:
    return next((one for one in records if lower(name) in (lower(one.id), lower(one.name))), None)


def _whole(tx: Tx, author: str, said: Said) -> str | None:
    """Put a message's parts together. None until the last one has come."""
    (at, count), key = said.part, f"part:{author}:{said.meta.get('ref')}"
    if count == 1:
        return said.text
    if receipts.find(tx, SOURCE, f"{key}:{at}") is not None:  # it was sent again
        return None
    receipts.keep(tx, SOURCE, f"{key}:{at}", {"text": said.text}, updates.REMEMBER)
    parts = [receipts.find(tx, SOURCE, f"{key}:{number}") for number in range(1, count + 1)]
    return "".join(part["text"] for part in parts if part) if all(parts) else None


def linked(tx: Tx, key: str) -> tuple[Task | None, dict[str, Any]]:
    found = receipts.find(tx, SOURCE, key) or {}
    return db.tasks.first(tx, db.tasks.c.id == found.get("task", 0)), found


def link(tx: Tx, key: str, body: dict[str, Any]) -> None:
    receipts.replace(tx, SOURCE, key, body)


def _act(tx: Tx, caller: Caller, to: str | None, said: Said, text: str) -> None:
    """Act on a message. A report is about a task that we sent, and all else about one with the sender's number."""
    kind, their_id = said.meta.get("type", "").upper(), said.meta.get("task_id", "")
    if kind in REPORTS and their_id:
        task, sent = linked(tx, f"sent:{caller.name}:{their_id}")
        if task:
            envelopes.report(tx, caller, REPORTS[kind], task, text, sent["fence"])
        return
    task, _ = linked(tx, f"taken:{caller.name}:{their_id}") if their_id else (None, {})
    if task and task.is_open and kind in ("TASK", "RETRY"):
        if attempts.wants_hint(tx, task, caller.name):
            attempts.hint(tx, caller, f"#{task.id}", text)
        else:
            envelopes.tell(tx, caller, "It is under way.", type=News.ACK, task_id=task.id)
    elif task and task.state is TaskState.DONE and kind == "TASK" and text == task.text:  # it was sent again
        envelopes.tell(tx, caller, task.result or "", type=News.DONE, task_id=task.id)
    elif kind == "TASK":
        task = envelopes.give(tx, caller, text, to)
        if their_id:
            link(tx, f"taken:{caller.name}:{their_id}", {"task": task.id})
            link(tx, f"called:{task.id}", {"id": their_id})
    elif kind == "CANCEL":
        if task and task.is_open:
            link(tx, f"called:{task.id}", {"id": their_id, "over": True})
            tasks.cancel(tx, task, caller.name)
    elif to:
        envelopes.say(tx, caller, Words.QUERY if kind in NEED_AN_ANSWER else Words.NOTICE, text, to)
