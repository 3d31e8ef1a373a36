"""The roster, and the agents' models and notes."""

from dataclasses import dataclass
from datetime import datetime, timedelta

from orchestrator.ledger.journal import notes
from orchestrator.ledger.money import outside_words
from orchestrator.ledger.outside import presence
from orchestrator.ledger.owner.table import Asker, Effect, operation
from orchestrator.ledger.team import roster
from orchestrator.ledger.team.authority import Rank
from orchestrator.ledger.work import provider_waits, tasks
from orchestrator.protocol.errors import CrewlineError
from orchestrator.protocol.names import agent_name, checked
from orchestrator.protocol.times import parse_duration
from orchestrator.settings.agents import model_id
from orchestrator.settings.prices import search_fault
from orchestrator.store import schema as db
from orchestrator.store.schema import Agent, Note
from orchestrator.store.states import AgentKind, Presence, TaskState, Via
from orchestrator.store.tx import Tx

TOMBSTONES_SHOWN = timedelta(days=7)


@dataclass(frozen=True)
class AgentView:
    name: str
    lead: bool
    role: str
    model: str
    status: str
    reason: str
    task: str | None
    last_seen: datetime | None


@dataclass(frozen=True)
class NoteView:
    id: int
    at: datetime
    agent: str
    decision: bool
    text: str

    @property
    def line(self) -> str:
        return notes.line(Note(id=self.id, project="", agent=self.agent, text=self.text, is_decision=self.decision))


@operation(Effect.LOOK, "/agents", Rank.MEMBER)
def list_agents(tx: Tx, asker: Asker) -> list[AgentView]:
    """List each agent's role, model, status, task and last sign of life."""
    c = db.agents.c
    gone = db.agents.all(tx, c.project == asker.project, ~c.active, c.last_seen > tx.now - TOMBSTONES_SHOWN)
    return [_agent(tx, agent) for agent in [*roster.team(tx, asker.project), *gone]]


@operation(Effect.WIDEN, "/agents/invite", Rank.SCRIPT, secret=True)
def invite_agent(tx: Tx, asker: Asker, name: str, role: str = "", timeout: str = "") -> str:
    """Put an outside agent on the team, and get its token. An earlier token of its ends."""
    caller = presence.Caller(asker.project, name, Via.TOKEN)
    token = presence.invite(tx, caller, asker.name, role, parse_duration(timeout) if timeout else None)
    if not asker.sender.is_owner_speaking:  # the token's holder takes over that agent's jobs
        outside_words.reach_agent(tx, asker.project, checked(agent_name, name), asker.name)
    return token


@operation(Effect.STEER, "/agents/revoke", Rank.SCRIPT)
def revoke_token(tx: Tx, asker: Asker, name: str) -> None:
    """End an agent's token. It stays on the team."""
    presence.revoke(tx, _named(tx, asker, name), asker.name)


@operation(Effect.WIDEN, "/agents/lead")
def appoint_lead(tx: Tx, asker: Asker, name: str) -> None:
    """Appoint the lead."""
    presence.appoint(tx, _named(tx, asker, name), asker.name)


@operation(Effect.STEER, "/agents/offline")
def take_offline(tx: Tx, asker: Asker, name: str, reason: str = "") -> None:
    """Move an agent's tasks on, and give it no more."""
    presence.take_offline(tx, _named(tx, asker, name), asker.name, reason)


@operation(Effect.WIDEN, "/agents/online")
def bring_online(tx: Tx, asker: Asker, name: str) -> None:
    """Bring back an agent that was taken offline."""
    presence.bring_online(tx, _named(tx, asker, name))


@operation(Effect.STEER, "/agents/remove")
def remove_agent(tx: Tx, asker: Asker, name: str, reason: str = "") -> None:
    """Take an outside agent off the team."""
    presence.remove(tx, _named(tx, asker, name), asker.name, reason)


@operation(Effect.WIDEN, "/agents/model")
def set_model(tx: Tx, asker: Asker, name: str, model: str) -> AgentView:
    """Change an agent's model from its next step. "default" goes back to the configured one."""
    agent = _named(tx, asker, name)
    configured = tx.config.agents.get(agent.name)
    try:
        if len(model.split()) > 1:
            raise ValueError("is one word, such as anthropic:claude-opus-5-5")
        chosen = None if model.lower() == "default" else model_id(model, configured.base_url if configured else None)
    except ValueError as error:
        raise CrewlineError(f"The model {error}.") from None
    roster.choose_model(tx, agent, chosen)
    if fault := search_fault(roster.config_of(tx, asker.project, agent.name), tx.config):
        raise CrewlineError(f"The model is unchanged. With that one, agents.{agent.name}.{fault}")
    provider_waits.reconsider(tx, asker.project)
    return _agent(tx, agent)


@operation(Effect.LOOK, "/notes", Rank.CAPTION)
def list_notes(tx: Tx, asker: Asker) -> list[NoteView]:
    """List the agents' notes and decisions."""
    return [_note(note) for note in notes.everything(tx, asker.project)]


@operation(Effect.STEER, "/notes/delete", Rank.SCRIPT)
def delete_note(tx: Tx, asker: Asker, id: str) -> NoteView:
    """Delete a note or a decision, by its number."""
    return _note(notes.forget(tx, asker.place(tx), id))


def _named(tx: Tx, asker: Asker, name: str) -> Agent:
    if not name:
        raise CrewlineError("Which agent? Put its name after the command. /agents lists them.")
    return roster.named(tx, asker.project, name)


def _note(note: Note) -> NoteView:
    return NoteView(note.id, note.created_at, note.agent, note.is_decision, note.text)


def _agent(tx: Tx, agent: Agent) -> AgentView:
    t, c, outside = db.tasks.c, db.calls.c, agent.kind is AgentKind.EXTERNAL
    held = db.tasks.all(tx, t.project == agent.project, tasks.OPEN, t.assignee == agent.name)
    task = min(held, key=lambda task: (task.state is not TaskState.ACK, task.waiting_on is not None), default=None)
    its_calls = (c.project == agent.project, c.agent == agent.name, c.starts_at <= tx.now)
    call = db.calls.first(tx, *its_calls, order=(c.starts_at.desc(),))
    unseen = outside and not agent.last_seen and agent.presence is Presence.ONLINE
    kind = f"{agent.kind} ({agent.via})" if outside and agent.via else agent.kind
    return AgentView(
        name=agent.name,
        lead=agent == roster.lead(tx, agent.project),
        role=agent.role,
        model=roster.model_of(tx, agent) if agent.kind is AgentKind.MODEL else kind,
        status="left" if not agent.active else "not seen yet" if unseen else agent.presence,
        reason="" if agent.reason == "left" else agent.reason,
        task=task.name if task else None,
        last_seen=call.starts_at if call else agent.last_seen,
    )
