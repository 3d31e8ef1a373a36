"""Who is on the team, and who stands in for whom."""

from datetime import timedelta
from typing import TYPE_CHECKING

from orchestrator.ledger.team import preferences
from orchestrator.protocol.errors import CrewlineError
from orchestrator.protocol.names import RESERVED_NAMES
from orchestrator.protocol.text import as_name, one_line
from orchestrator.store import schema as db
from orchestrator.store.schema import Agent
from orchestrator.store.states import AgentKind, Presence
from orchestrator.store.tx import Tx

if TYPE_CHECKING:
    from orchestrator.settings.agents import AgentConfig

NO_AGENTS = "There are no agents yet. Set ANTHROPIC_API_KEY or OPENAI_API_KEY, or list agents in crewline.toml."
APPOINTED = -1  # the position of a lead that an owner chose
AFTER_THE_CONFIGURED = 1000  # and that of every agent that registered


def configured(tx: Tx, project: str) -> dict[str, "AgentConfig"]:
    return {name: config for name, config in tx.config.agents.items() if config.project == project}


def enrol(tx: Tx, project: str) -> None:
    """Give each configured agent its row."""
    for position, (name, config) in enumerate(configured(tx, project).items()):
        kind = AgentKind.EXTERNAL if config.external else AgentKind.COMMAND if config.command else AgentKind.MODEL
        details = config.model_dump(include={"role", "backup"})
        details |= {"kind": kind, "model": config.model or ""}
        if known := entry(tx, project, name):
            has_left = known.configured and config.external and known.reason
            details["position"] = APPOINTED if known.position == APPOINTED else position
            db.agents.update(tx, known, active=known.active or not has_left, configured=True, **details)
        else:
            db.agents.add(tx, Agent(project=project, name=name, position=position, free_since=tx.now, **details))


def team(tx: Tx, project: str) -> list[Agent]:
    """The active agents, lead first."""
    return db.agents.all(tx, db.agents.c.project == project, db.agents.c.active, order=(db.agents.c.position,))


def entry(tx: Tx, project: str, name: str) -> Agent | None:
    """The agent of exactly this name, even if it has left."""
    return db.agents.first(tx, db.agents.c.project == project, db.agents.c.name == name)


def find(tx: Tx, project: str, name: str) -> Agent | None:
    c = db.agents.c
    return db.agents.first(tx, c.project == project, c.name == as_name(name).removeprefix("@"), c.active)


def is_outside(tx: Tx, project: str, name: str) -> bool:
    agent = None if name in RESERVED_NAMES else find(tx, project, name)
    return agent is not None and agent.kind is AgentKind.EXTERNAL


def named(tx: Tx, project: str, name: str | None) -> Agent:
    """The agent of this name. With no name it is the lead or, while that is away, whoever can do the work."""
    if name and (agent := find(tx, project, name)):
        return agent
    agents = team(tx, project)
    if not agents:
        raise CrewlineError(NO_AGENTS)
    if name:
        names = ", ".join(agent.name for agent in agents)
        raise CrewlineError(f'There is no agent "{one_line(name, 40)}". The agents are: {names}.')
    willing = stand_ins(tx, project, agents[0].name) if agents[0].presence is Presence.OFFLINE else []
    return next((one for one in willing if one.presence is not Presence.OFFLINE), agents[0])


def able(tx: Tx, project: str, name: str | None) -> Agent:
    """The agent to give something to: as `named`, but never one that an owner took offline."""
    if (agent := named(tx, project, name)).held_offline:
        raise CrewlineError(f"{agent.name} is offline ({agent.reason}). An owner brings it back with /online.")
    return agent


def lead(tx: Tx, project: str) -> Agent | None:
    """The project's lead agent. It stays the lead when it is gone, until an owner chooses another."""
    c = db.agents.c
    chosen = (c.position == APPOINTED) | c.configured
    return db.agents.first(tx, c.project == project, chosen, order=(c.position,))


def appoint(tx: Tx, agent: Agent) -> None:
    c = db.agents.c
    for former in db.agents.all(tx, c.project == agent.project, c.position == APPOINTED):
        names = list(configured(tx, agent.project))
        position = names.index(former.name) if former.name in names else AFTER_THE_CONFIGURED
        db.agents.update(tx, former, position=position)
    db.agents.update(tx, agent, position=APPOINTED)


def stand_ins(tx: Tx, project: str, name: str) -> list[Agent]:
    """Everyone else, best first: the agent's backup, then the others in turn from its place on the list.

    Those that are offline come last, and those that registered by themselves after those that the owner configured.
    """
    agents = [agent for agent in team(tx, project) if agent.name == name or not agent.held_offline]
    at = next((index for index, agent in enumerate(agents) if agent.name == name), None)
    if at is None:
        return agents
    return sorted(
        agents[at + 1 :] + agents[:at],
        key=lambda other: (other.presence is Presence.OFFLINE, other.name != agents[at].backup, not other.configured),
    )


def config_of(tx: Tx, project: str, name: str) -> "AgentConfig":
    """An agent's settings, with the model that the owner has chosen in chat. Its identity is its name."""
    agent = tx.config.agents[name]
    if not agent.model or (model := preferences.setting(tx, f"model:{project}:{name}", agent.model)) == agent.model:
        return agent
    # A price belongs to one model, and an address and a key to one provider.
    elsewhere = model.partition(":")[0] != agent.model.partition(":")[0]
    dropped = ("price", "base_url", "api_key_env") if elsewhere else ("price",)
    return agent.model_copy(update={"model": model, **dict.fromkeys(dropped)})


def models_of(tx: Tx, project: str, name: str) -> list["AgentConfig"]:
    """An agent's settings for its own model, and then for each fallback."""
    return [config_of(tx, project, name), *tx.config.agents[name].fallbacks()]


def model_of(tx: Tx, agent: Agent) -> str:
    return preferences.setting(tx, f"model:{agent.project}:{agent.name}", agent.model)


def choose_model(tx: Tx, agent: Agent, model: str | None) -> None:
    """Put an agent on another model. None goes back to the configured one, and so does a change of that."""
    if agent.kind is not AgentKind.MODEL:
        raise CrewlineError(f"{agent.name} is not run on a model of Crewline's choosing.")
    preferences.override(tx, f"model:{agent.project}:{agent.name}", agent.model, model)


def timeout(tx: Tx, name: str) -> timedelta:
    config = tx.config.agents.get(name)
    if config and (config.timeout or not config.external):
        return config.timeout or tx.config.tasks.timeout
    agent = None if name in RESERVED_NAMES else db.agents.first(tx, db.agents.c.name == name, db.agents.c.active)
    return timedelta(seconds=agent.timeout_seconds) if agent and agent.timeout_seconds else tx.config.tasks.timeout


def mark_free(tx: Tx, project: str, name: str | None = None) -> None:
    """Note that a queued task is from now on this agent's to claim, or with no name everyone's."""
    for agent in team(tx, project):
        if name in (None, agent.name) and agent.free_since != tx.now:
            db.agents.update(tx, agent, free_since=tx.now)
