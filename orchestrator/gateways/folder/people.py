"""Keeps the roster and the inboxes alike. An inbox that is not ours is an agent that works only with files."""

import os
from contextlib import suppress
from dataclasses import dataclass
from datetime import UTC, datetime, timedelta
from pathlib import Path

from orchestrator.gateways import dropped_files
from orchestrator.gateways.folder.layout import ALIVE, EXITED, OURS, Layout
from orchestrator.ledger.journal import events
from orchestrator.ledger.outside import presence
from orchestrator.ledger.outside.presence import Caller
from orchestrator.ledger.team import authority, roster, tokens
from orchestrator.protocol.errors import CrewlineError
from orchestrator.protocol.names import RESERVED_NAMES
from orchestrator.protocol.text import one_line
from orchestrator.store import schema as db
from orchestrator.store.schema import Agent
from orchestrator.store.states import AgentKind, EventKind, Via
from orchestrator.store.tx import Tx

ALWAYS_OURS = (authority.OWNER, authority.CREWLINE)
ALIVE_EVERY = timedelta(minutes=5)


@dataclass(frozen=True)
class Inbox:
    name: str
    alive: datetime | None
    exited: str | None  # the reason


def look(layout: Layout) -> list[Inbox]:
    """The inboxes that others read."""
    named = layout.inboxes().items()
    theirs = [(name, path) for name, path in named if name not in RESERVED_NAMES and not (path / OURS).exists()]
    return [Inbox(name, modified(path / ALIVE), _farewell(path / EXITED)) for name, path in theirs]


def modified(path: Path) -> datetime | None:
    with suppress(FileNotFoundError):
        return datetime.fromtimestamp(int(path.stat().st_mtime), UTC)
    return None


def _farewell(path: Path) -> str | None:
    with suppress(FileNotFoundError, CrewlineError):
        lines = dropped_files.read(path)[:2000].split("\n")
        return one_line(" ".join(line for line in lines if not line.startswith("#")))
    return "" if os.path.lexists(path) else None


def everyone(tx: Tx, project: str) -> list[Agent]:
    return db.agents.all(tx, db.agents.c.project == project)


def uses_files(agent: Agent) -> bool:
    return agent.kind is AgentKind.EXTERNAL and agent.via is Via.FOLDER


def is_relayed(agent: Agent) -> bool:
    """Whether Crewline reads an agent's inbox for it. One that has shown no way in yet may still come by files."""
    return agent.kind is not AgentKind.EXTERNAL or agent.via not in (None, Via.FOLDER)


def admit(tx: Tx, project: str, name: str) -> Agent:
    known = roster.entry(tx, project, name)
    if known and known.active and (is_relayed(known) or tokens.has_token(tx, known)):
        raise CrewlineError(f"{name} does not work through this folder, so no file can speak for it.")
    return presence.register(tx, Caller(project, name, Via.FOLDER), address=name, timeout=tx.config.folder.timeout)


def note(tx: Tx, project: str, inbox: Inbox) -> None:
    known = roster.entry(tx, project, inbox.name)
    if known and (is_relayed(known) if known.active else known.address):
        return  # it is ours, or an owner has removed it and its tombstone is yet to be written
    if inbox.exited is not None:
        if known and known.active:
            presence.leave(tx, presence.forget_address(tx, known), inbox.exited)
        return
    try:
        with tx.savepoint():
            agent = admit(tx, project, inbox.name)
    except CrewlineError as error:
        headline, once = f"⚠️ inbox-{one_line(inbox.name, 40)} in the shared folder is left out", f"inbox:{inbox.name}"
        events.announce(tx, project, EventKind.FOLDER, headline, str(error), once=once)
        return
    if inbox.alive:
        presence.seen_at(tx, agent, inbox.alive)


def keep_inboxes(layout: Layout, agents: list[Agent], now: datetime) -> list[Agent]:
    """Give our agents an inbox and signs of life. Returns the file-only agents that just got a tombstone."""
    inboxes, buried = layout.inboxes(), []
    for name in ALWAYS_OURS:
        _keep_alive(_claim(layout, inboxes, name), now, now)
    for agent in agents:
        if agent.active and is_relayed(agent):
            (path := _claim(layout, inboxes, agent.name)).joinpath(EXITED).unlink(missing_ok=True)
            seen = agent.last_seen if agent.kind is AgentKind.EXTERNAL else now
            _keep_alive(path, None if agent.held_offline else seen, now)
        elif not agent.active and (left := inboxes.get(agent.name)) and (agent.address or (left / OURS).exists()):
            if not (left / EXITED).exists():
                reason = agent.reason or "It is no longer on the team."
                dropped_files.write(left / EXITED, f"# Exited\n\n{now:%F %R} UTC. {reason}\n")
            if uses_files(agent):
                buried.append(agent)
    return buried


def _claim(layout: Layout, inboxes: dict[str, Path], name: str) -> Path:
    if not ((path := inboxes.get(name) or layout.inbox(name)) / OURS).exists():
        dropped_files.write(path / OURS, "Crewline reads this inbox.\n")
    return path


def _keep_alive(inbox: Path, seen: datetime | None, now: datetime) -> None:
    if seen is None or now - seen >= presence.SILENCE:
        return
    if (written := modified(inbox / ALIVE)) is None or seen - written > ALIVE_EVERY:
        dropped_files.write(inbox / ALIVE, f"{seen.astimezone().isoformat(timespec='seconds')}\n")
