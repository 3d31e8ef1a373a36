"""Mail for other sites' agents, and announcements, as Discord messages."""

import json
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial

from orchestrator.gateways import dropped_files, envelopes
from orchestrator.gateways.discord import metaline
from orchestrator.gateways.discord.incoming import link, linked
from orchestrator.gateways.envelopes import Envelope, Words
from orchestrator.gateways.network import ANNOUNCEMENTS, registry, sites
from orchestrator.gateways.network.sites import Record
from orchestrator.ledger.journal import updates
from orchestrator.ledger.outside import attempts
from orchestrator.ledger.outside.presence import Caller
from orchestrator.ledger.runs import runs
from orchestrator.ledger.team import state
from orchestrator.ledger.work import tasks
from orchestrator.store import schema as db
from orchestrator.store.schema import Agent, Update
from orchestrator.store.states import News, Via
from orchestrator.store.tx import Tx

TYPES = {Words.QUERY: "MESSAGE", Words.REPLY: "REPLY", Words.NOTICE: "NOTICE", Words.BROADCAST: "NOTICE"}
SENT = state.Key("discord:mail", 0)  # by agent: the cursor in its mail
HANDED_BACK = "the site that asked, which takes it back"


@dataclass(frozen=True)
class Post:
    key: str  # the same whenever this is sent again
    channel: str
    parts: list[str]
    pings: list[str]  # the only users that it may notify
    commit: Callable[[Tx], object]


def due(tx: Tx) -> list[Post]:
    """The next post for each receiver, so that a channel which refuses holds up no other."""
    records = sites.records(tx)
    ours = [one for one in records if one.ours]
    home = next((one.channel for one in [*ours, *records] if one.channel), "")
    posts = [_announcement(one, records, home) for one in updates.unhandled(tx, ANNOUNCEMENTS)[:1] if home]
    for record in records if ours else ():
        if not record.ours and (agent := sites.agent_of(tx, record)):
            before = SENT.of(agent.id).get(tx)
            envelope, cursor = envelopes.next_for(tx, agent, before)
            if cursor != before:
                posts.append(_mail(tx, record, agent, envelope, cursor, record.channel or home))
    return posts


def _announcement(waiting: Update, records: list[Record], home: str) -> Post:
    body, done = waiting.body, partial(updates.take, update=waiting)
    if "text" in body:
        return Post(waiting.key, body["channel"] or home, metaline.cut(body["text"], metaline.LIMIT), [], done)
    users = {one.user for one in records if one.user and not one.ours}
    others = sorted(users) if body["type"] == registry.REGISTER else []
    text = f"```json\n{json.dumps(body).replace('`', chr(92) + 'u0060')}\n```"
    if len(text) > metaline.LIMIT // 2 and body["type"] == registry.SNAPSHOT:  # whoever reads it pulls anyway
        brief = [{key: one.get(key) for key in ("agent_id", "status")} for one in body["payload"]["agents"]][:10]
        text = f"```json\n{json.dumps({**body, 'payload': {**body['payload'], 'agents': brief, 'partial': True}})}\n```"
    mentions = " ".join(f"<@{user}>" for user in others[: max(metaline.LIMIT - len(text) - 1, 0) // 24])
    return Post(waiting.key, home, metaline.cut(f"{mentions}\n{text}".strip(), metaline.LIMIT), others[:100], done)


def _mail(tx: Tx, record: Record, agent: Agent, envelope: Envelope | None, cursor: int, channel: str) -> Post:
    kind, task_id, effect = _form(tx, agent, envelope) if envelope else ("", "", None)

    def commit(tx: Tx) -> None:
        SENT.of(agent.id).put(tx, cursor)
        if effect:
            effect(tx)

    if envelope is None or not kind:
        return Post("", channel, [], [], commit)
    ours = [one for one in sites.records(tx) if one.ours]
    local = ((one, sites.agent_of(tx, one)) for one in ours)
    speaker = next((one for one, own in local if own and own.name == envelope.message.sender), ours[0])
    key = dropped_files.digest(agent.id, cursor, envelope.message.created_at)[:12]
    meta = {"task_id": task_id, "type": kind, "from": speaker.id, "to": "-".join(record.id.split())[:64]}
    text = envelope.text if kind != "NOTICE" else envelope.message.text
    return Post(key, channel, metaline.written(record.user, text or "Started.", meta, key), [record.user], commit)


def _form(tx: Tx, agent: Agent, envelope: Envelope) -> tuple[str, str, Callable[[Tx], object] | None]:
    """The type, which is empty if nothing is to be sent; the task's id; and what sending it changes."""
    kind, task = envelope.kind, envelope.task
    if isinstance(kind, Words):
        return TYPES[kind], "", None
    if task is None:
        return kind.name, envelope.message.label, None
    our_id, called = f"tsk_{task.created_at:%Y%m%d}_{task.id:03}", linked(tx, f"called:{task.id}")[1]
    theirs = called["id"] if called and task.requester == agent.name else ""
    if theirs and called.get("over"):
        return "", "", None
    if theirs and kind is News.TASK:  # after two blocks the asker takes over, and its own site sees to that
        return "", "", partial(_hand_back, task_id=task.id, their_id=theirs)
    if kind is News.TASK:
        run = runs.attempt_at(tx, task)
        sent = {"task": task.id, "fence": run.id if run else None}
        return "TASK", our_id, partial(link, key=f"sent:{agent.name}:{our_id}", body=sent)
    if kind in (News.WITHDRAWN, News.CANCELLED) and task.requester != agent.name:
        return "CANCEL", our_id, None
    return "BLOCKED" if kind is News.CANCELLED else kind.name, theirs or our_id, None


def _hand_back(tx: Tx, task_id: int, their_id: str) -> None:
    link(tx, f"called:{task_id}", {"id": their_id, "over": True})
    if (task := db.tasks.get(tx, task_id)).is_open:
        tasks.cancel(tx, task, HANDED_BACK)


def reassure(tx: Tx) -> None:
    """Report on other sites' open tasks. They time a silent one out, but it may be queued or wait for the owner."""
    project, c = tx.config.network.project, db.agents.c
    for agent in db.agents.all(tx, c.project == project, c.via == Via.DISCORD, c.active):
        for task in db.tasks.all(tx, db.tasks.c.project == project, tasks.OPEN, db.tasks.c.requester == agent.name):
            if not attempts.wants_hint(tx, task, agent.name):
                news = f"It is {task.state}" + (f", waiting on {task.shown_wait}." if task.shown_wait else ".")
                envelopes.tell(tx, Caller(project, agent.name, Via.DISCORD), news, type=News.STATUS, task_id=task.id)
