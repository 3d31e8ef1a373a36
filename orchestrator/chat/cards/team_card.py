"""The roster, as the chat and the command line show it."""

from dataclasses import dataclass
from datetime import datetime, timedelta

from orchestrator.chat.card import Card
from orchestrator.ledger.team import roster
from orchestrator.ledger.work import tasks
from orchestrator.protocol.text import one_line
from orchestrator.protocol.times import duration_text
from orchestrator.store import schema as db
from orchestrator.store.schema import Agent
from orchestrator.store.states import AgentKind, Presence, TaskState
from orchestrator.store.tx import Tx

ICONS = {"online": "🟢", "degraded": "🟡", "offline": "🔴", "left": "🪦", "not seen yet": "⚪"}
TOMBSTONES_SHOWN = timedelta(days=7)


@dataclass(frozen=True)
class Entry:
    name: str
    lead: bool
    role: str
    model: str
    status: str
    reason: str
    task: str | None
    last_seen: datetime | None


def entries(tx: Tx, project: str) -> list[Entry]:
    c, lead = db.agents.c, roster.lead(tx, project)
    gone = db.agents.all(tx, c.project == project, ~c.active, c.last_seen > tx.now - TOMBSTONES_SHOWN)
    return [_entry(tx, agent, lead) for agent in [*roster.team(tx, project), *gone]]


def model_of(tx: Tx, agent: Agent) -> str:
    if agent.kind is AgentKind.MODEL:
        return roster.model_of(tx, agent)
    return agent.kind + (f" ({agent.via})" if agent.via and agent.kind is AgentKind.EXTERNAL else "")


def card(tx: Tx, project: str) -> Card:
    lines = []
    for one in entries(tx, project):
        ago = timedelta(minutes=int((tx.now - one.last_seen).total_seconds() // 60)) if one.last_seen else None
        facts = [
            one.status + (one.reason and f" ({one.reason})"),
            f"on {one.task}" if one.task else "",
            "" if ago is None else f"seen {duration_text(ago)} ago" if ago > timedelta() else "seen just now",
        ]
        lines.append(f"{ICONS[one.status]} {one.name}{' ⭐ lead' * one.lead} · {one.model}")
        lines += [f"    {line}" for line in (one_line(one.role, 80), ", ".join(filter(None, facts))) if line]
    return Card("Agents", "\n".join(lines) or roster.NO_AGENTS)


def _entry(tx: Tx, agent: Agent, lead: Agent | None) -> Entry:
    t, c = db.tasks.c, db.calls.c
    held = db.tasks.all(tx, t.project == agent.project, tasks.OPEN, t.assignee == agent.name)
    task = min(held, key=lambda task: (task.state is not TaskState.ACK, task.waiting_on is not None), default=None)
    call = db.calls.first(
        tx, c.project == agent.project, c.agent == agent.name, c.starts_at <= tx.now, order=(c.starts_at.desc(),)
    )
    unseen = agent.kind is AgentKind.EXTERNAL and not agent.last_seen and agent.presence is Presence.ONLINE
    return Entry(
        name=agent.name,
        lead=agent == lead,
        role=agent.role,
        model=model_of(tx, agent),
        status="left" if not agent.active else "not seen yet" if unseen else agent.presence,
        reason="" if agent.reason == "left" else agent.reason,
        task=task.name if task else None,
        last_seen=call.starts_at if call else agent.last_seen,
    )
