"""Agents A and B, whom the bridge, the inbox and chat.log speak for."""

from datetime import datetime

from orchestrator.ledger.journal import mail
from orchestrator.ledger.outside import incoming, presence
from orchestrator.ledger.outside.presence import Caller
from orchestrator.ledger.team import roster
from orchestrator.protocol.errors import CrewlineError
from orchestrator.store.schema import Agent
from orchestrator.store.states import Via
from orchestrator.store.tx import Tx


def pair(tx: Tx) -> tuple[Agent, Agent]:
    """Agents A and B: those that the settings name, and else the first two. Appointing a lead changes neither."""
    config = tx.config.bridge
    for name in filter(None, (config.a, config.b)):
        if roster.find(tx, config.project, name) is None:
            presence.register(tx, Caller(config.project, name, Via.BRIDGE))
    order = {name: at for at, name in enumerate(tx.config.agents)}
    team = sorted(roster.team(tx, config.project), key=lambda agent: (order.get(agent.name, len(order)), agent.id))
    others = (agent for agent in team if agent.name not in (config.a, config.b))
    a, b = (roster.find(tx, config.project, name) if name else next(others, None) for name in (config.a, config.b))
    if a is None or b is None or a == b:
        raise CrewlineError("This needs two different agents, A and B. Add one, or set bridge.a and bridge.b.")
    return a, b


def hear_once(tx: Tx, caller: Caller, said: incoming.Speech, written: datetime) -> None:
    """Take in a message, unless it came already: the scripts that drop one in the inbox also append it to chat.log."""
    if not mail.has_twin(tx, caller.project, caller.name, caller.via, said.text, written):
        incoming.hear(tx, caller, said)
