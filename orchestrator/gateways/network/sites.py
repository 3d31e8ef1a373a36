"""The registry as the ledger sees it: which agents are this site's, and the others as outside agents on the roster."""

from contextlib import suppress
from dataclasses import dataclass
from typing import Any

from orchestrator.gateways.network.registry import Registry
from orchestrator.ledger.outside import presence
from orchestrator.ledger.outside.presence import Caller
from orchestrator.ledger.team import projects, roster, state
from orchestrator.ledger.upkeep import health
from orchestrator.protocol.errors import CrewlineError
from orchestrator.protocol.names import agent_name, lower
from orchestrator.protocol.text import one_line
from orchestrator.store import schema as db
from orchestrator.store.schema import Agent
from orchestrator.store.states import Presence, Via
from orchestrator.store.tx import Tx

RECORDS = state.Key[dict[str, dict[str, Any]]]("network:records", {})
OURS = state.Key[list[str]]("network:ours", [])  # the ids of this site's agents
SINCE = state.Key[float]("network:since", 0)  # when it first registered one


@dataclass(frozen=True)
class Record:
    id: str
    name: str
    user: str  # on Discord
    channel: str
    ours: bool


def claim(tx: Tx, agent_id: str) -> None:
    OURS.put(tx, list(dict.fromkeys([*OURS.get(tx), agent_id])))
    SINCE.put(tx, SINCE.get(tx) or tx.now.timestamp())


def records(tx: Tx) -> list[Record]:
    ours = OURS.get(tx)
    return [
        Record(key, str(one.get("name") or key), _snowflake(one, "user"), _snowflake(one, "channel"), key in ours)
        for key, one in RECORDS.get(tx).items()
    ]


def _snowflake(record: dict[str, Any], kind: str) -> str:
    text = str(record.get(f"discord_{kind}_id") or "").strip()
    return text if text.isascii() and text.isdecimal() and len(text) <= 20 else ""


def agent_of(tx: Tx, record: Record) -> Agent | None:
    """Another site's agent on our roster. One of our own records is the agent of that id or name, or else the lead."""
    team = roster.team(tx, tx.config.network.project)
    if not record.ours:
        return next((one for one in team if one.via is Via.DISCORD and one.address == record.id), None)
    local = [one for one in team if one.via is not Via.DISCORD]
    return next((one for one in local if one.name in (lower(record.id), lower(record.name))), next(iter(local), None))


def reconcile(tx: Tx, registry: Registry, constitution: str) -> None:
    project, before, faults = tx.config.network.project, RECORDS.get(tx), []
    RECORDS.put(tx, registry["agents"])
    OURS.put(tx, [key for key in OURS.get(tx) if key in registry["agents"]])
    projects.CONSTITUTION.of(project).put(tx, constitution or None)
    theirs = {one.id: one for one in records(tx) if not one.ours and one.user}
    for agent in roster.team(tx, project):
        if agent.via is Via.DISCORD and agent.address not in theirs:
            presence.leave(tx, agent, "It was removed from the registry.")
    for key, record in theirs.items():
        try:
            with tx.savepoint():
                _note(tx, record, registry["agents"][key], before.get(key))
        except CrewlineError as error:
            faults.append(f"{one_line(key, 40)} from the registry is left out. {error}")
    health.report(tx, "registry", next(iter(faults), None))


def _note(tx: Tx, record: Record, now: dict[str, Any], before: dict[str, Any] | None) -> None:
    """Bring an agent in line with its record. An owner's own word on it stands until that record changes."""
    config, c = tx.config.network, db.agents.c
    agent = agent_of(tx, record)
    if agent is None and now == before and db.agents.count(tx, c.via == Via.DISCORD, c.address == record.id):
        return
    name = agent.name if agent else _name(record)
    if agent is None and (known := roster.find(tx, config.project, name)) and (known.via or not known.configured):
        raise CrewlineError(f'The name "{name}" is taken here.')
    caller, role = Caller(config.project, name, Via.DISCORD), str(now.get("role") or "")
    if agent is None or now != before:
        agent = presence.register(tx, caller, role=role, address=record.id, timeout=config.timeout)
        status, was = now.get("status"), (before or {}).get("status")
        if status == "offline" and was != "offline":
            presence.take_offline(tx, agent, "The registry", str(now.get("offline_reason") or "as the registry says"))
        elif status != "offline" and was == "offline" and agent.held_offline:
            presence.bring_online(tx, agent)
        elif status in ("online", "degraded"):
            presence.vouch_for(tx, agent, Presence(status))


def _name(record: Record) -> str:
    for written in (record.id, record.name):
        with suppress(ValueError):
            return agent_name("-".join(written.replace(".", " ").split()))
    raise CrewlineError("Neither its id nor its name can name an agent.")
