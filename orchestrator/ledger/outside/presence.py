"""Outside agents come, show that they are alive, fall silent and leave."""

from dataclasses import dataclass
from datetime import datetime, timedelta

from orchestrator.ledger.journal import events
from orchestrator.ledger.runs import runs
from orchestrator.ledger.team import places, roster, tokens
from orchestrator.ledger.work import blocks, claims, tasks
from orchestrator.protocol.errors import CrewlineError
from orchestrator.protocol.names import agent_name, checked
from orchestrator.protocol.text import one_line
from orchestrator.store import schema as db
from orchestrator.store.schema import Agent
from orchestrator.store.states import AgentKind, EventKind, Presence, Priority, Via, Wait
from orchestrator.store.tx import Tx

SILENCE = timedelta(minutes=30)
MAX_AGENTS = 200  # in one project
MAX_ROLE = 200


@dataclass(frozen=True)
class Caller:
    """Who a gateway says is speaking. It need not be on the roster."""

    project: str
    name: str
    via: Via


def register(tx: Tx, caller: Caller, *, role: str = "", address: str = "", timeout: timedelta | None = None) -> Agent:
    """Put an outside agent on the roster, or bring its entry up to date. A name is unique across all projects."""
    name, c = checked(agent_name, caller.name), db.agents.c
    known = roster.entry(tx, caller.project, name)
    if db.agents.count(tx, c.name == name, c.active, (c.project != caller.project) | (c.kind != AgentKind.EXTERNAL)):
        raise CrewlineError(f'The name "{name}" is taken. Choose another.')
    seconds = int(timeout.total_seconds()) if timeout else None
    given = {"role": one_line(role, MAX_ROLE), "address": address, "timeout_seconds": seconds}
    details = {key: value for key, value in given.items() if value}
    if known and known.active:
        return db.agents.update(tx, known, via=caller.via if address else known.via or caller.via, **details)
    if len(roster.team(tx, caller.project)) >= MAX_AGENTS:
        raise CrewlineError(f"A team has at most {MAX_AGENTS} agents. An owner must remove one first.")
    places.home(tx, caller.project)  # makes the project, if it is new
    last, kind = roster.AFTER_THE_CONFIGURED, AgentKind.EXTERNAL
    new = Agent(project=caller.project, name=name, kind=kind, position=last, free_since=tx.now, configured=False)
    fresh = {"active": True, "kind": kind, "model": "", "presence": Presence.ONLINE, "reason": "", "free_since": tx.now}
    agent = db.agents.update(tx, known or db.agents.add(tx, new), via=caller.via, last_seen=tx.now, **fresh | details)
    _mention(tx, agent, EventKind.JOINED, f"👋 {name} joins the team", agent.role)
    return agent


def invite(tx: Tx, caller: Caller, by: str, role: str = "", timeout: timedelta | None = None) -> str:
    """Register an agent and return its new token. The owner always hears, since a token can judge tier 2 requests."""
    agent = register(tx, caller, role=role, timeout=timeout)
    events.announce(tx, agent.project, EventKind.TOKEN, f"🔑 {by} makes a token for {agent.name}")
    return tokens.issue(tx, agent.name, agent.project)


def revoke(tx: Tx, agent: Agent, by: str) -> None:
    if not tokens.has_token(tx, agent):
        raise CrewlineError(f"{agent.name} has no token.")
    tokens.revoke(tx, agent.name)
    _mention(tx, agent, EventKind.TOKEN, f"🔑 {by} ends {agent.name}'s token")


def seen(tx: Tx, agent: Agent, status: Presence | None = None) -> Agent:
    """Note a sign of life. One with a status is a heartbeat, after which the agent is expected to be present."""
    if agent.held_offline:
        return db.agents.update(tx, agent, last_seen=tx.now)
    if status is Presence.OFFLINE:
        raise CrewlineError("Only an owner takes an agent offline. A heartbeat says online or degraded.")
    if returned := agent.presence is Presence.OFFLINE:
        events.announce(tx, agent.project, EventKind.ONLINE, f"🟢 {agent.name} is back")
    deadline = tx.now + SILENCE if status or returned or agent.deadline else None
    status = status or (Presence.ONLINE if returned else agent.presence)
    return db.agents.update(tx, agent, last_seen=tx.now, presence=status, reason="", deadline=deadline)


def seen_at(tx: Tx, agent: Agent, moment: datetime) -> None:
    """Count a heartbeat that was left at an earlier moment. If the first one is too old, the agent is offline."""
    if (deadline := min(moment, tx.now) + SILENCE) <= tx.now:
        if agent.deadline is None and agent.presence is not Presence.OFFLINE:
            on_silence(tx, db.agents.update(tx, agent, last_seen=moment))
    elif agent.deadline is None or deadline > agent.deadline:
        agent = seen(tx, agent, Presence.ONLINE)
        db.agents.update(tx, agent, last_seen=min(moment, tx.now), deadline=agent.deadline and deadline)


def vouch_for(tx: Tx, agent: Agent, status: Presence) -> None:
    """Take a registry's word on an agent's status. It is no heartbeat, so no further one is expected."""
    if not agent.held_offline:
        db.agents.update(tx, agent, presence=status, last_seen=tx.now)


def forget_address(tx: Tx, agent: Agent) -> Agent:
    return db.agents.update(tx, agent, address="")


def on_silence(tx: Tx, agent: Agent) -> None:
    """Mark a silent agent offline. Its tasks move on by their own timeouts."""
    db.agents.update(tx, agent, presence=Presence.OFFLINE, reason="silent for 30 minutes", deadline=None)
    headline = f"🔴 {agent.name} is offline"
    detail = "It has given no sign of life for 30 minutes." + _if_lead(tx, agent)
    events.record(tx, places.home(tx, agent.project), EventKind.OFFLINE, headline, detail, tell=Priority.URGENT)


def take_offline(tx: Tx, agent: Agent, by: str, reason: str = "") -> None:
    """Hold an agent offline. Its tasks move on, and it is offered none until `bring_online`."""
    reason = one_line(reason) or f"by {by}"
    agent = db.agents.update(tx, agent, presence=Presence.OFFLINE, held_offline=True, reason=reason, deadline=None)
    _mention(tx, agent, EventKind.OFFLINE, f"🔴 {by} takes {agent.name} offline", reason + _if_lead(tx, agent))
    hand_over(tx, agent, f"{agent.name} was taken offline.")


def bring_online(tx: Tx, agent: Agent) -> None:
    if not agent.held_offline:
        raise CrewlineError(f"Nobody took {agent.name} offline.")
    db.agents.update(tx, agent, presence=Presence.ONLINE, held_offline=False, reason="", free_since=tx.now)
    _mention(tx, agent, EventKind.ONLINE, f"🟢 {agent.name} is back")


def leave(tx: Tx, agent: Agent, reason: str = "") -> None:
    """Take an agent off the team, and hand its tasks over. The row stays as a tombstone."""
    reason = one_line(reason)
    agent = db.agents.update(tx, agent, active=False, reason=reason or "left", deadline=None, held_offline=False)
    db.members.update_all(tx, db.members.c.project == agent.project, db.members.c.name == agent.name, present=False)
    remark, home = _if_lead(tx, agent), places.home(tx, agent.project)
    tell = Priority.URGENT if remark else Priority.ANSWER
    events.record(tx, home, EventKind.LEFT, f"👋 {agent.name} leaves the team", (reason + remark).strip(), tell=tell)
    hand_over(tx, agent)


def remove(tx: Tx, agent: Agent, by: str, reason: str = "") -> None:
    if agent.kind is not AgentKind.EXTERNAL:
        raise CrewlineError(f"Crewline runs {agent.name}. Take it offline, or out of crewline.toml.")
    leave(tx, agent, f"Removed by {by}. {reason}")


def appoint(tx: Tx, agent: Agent, by: str) -> None:
    roster.appoint(tx, agent)
    _mention(tx, agent, EventKind.LEAD, f"⭐ {by} makes {agent.name} the lead")


def _mention(tx: Tx, agent: Agent, kind: EventKind, headline: str, detail: str = "") -> None:
    events.record(tx, places.home(tx, agent.project), kind, headline, detail, tell=Priority.ROUTINE)


def _if_lead(tx: Tx, agent: Agent) -> str:
    if (lead := roster.lead(tx, agent.project)) and lead.id == agent.id:
        return "\nIt is the lead. Others do the work meanwhile, and nobody is promoted: /lead chooses another."
    return ""


def hand_over(tx: Tx, agent: Agent, reason: str = "") -> None:
    reason = reason or f"{agent.name} is no longer on the team."
    if not db.agents.get(tx, agent.id).active:
        tokens.revoke(tx, agent.name)
    c = db.tasks.c
    for task in db.tasks.all(tx, c.project == agent.project, c.assignee == agent.name, tasks.OPEN):
        if task.waiting_on is not Wait.OWNER:
            blocks.block(tx, db.tasks.get(tx, task.id), reason)
    while run := db.runs.first(tx, db.runs.c.project == agent.project, db.runs.c.agent == agent.name, runs.LIVE):
        claims.fail(tx, run, reason)
