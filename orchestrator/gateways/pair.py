"""Agents A and B, whom the bridge, the inbox and chat.log speak for."""

from datetime import timedelta

from orchestrator.ledger import journal, presence, roster, speech
from orchestrator.ledger.presence import Caller
from orchestrator.protocol.errors import CrewlineError
from orchestrator.store import schema as db
from orchestrator.store.schema import Agent
from orchestrator.store.states import Via
from orchestrator.store.tx import Tx

SAME_MESSAGE_WITHIN = timedelta(minutes=1)
LOOK_BACK = 50


def pair(tx: Tx) -> tuple[Agent, Agent]:
    """Those that the settings name, and else the first two. Appointing a lead does not change them."""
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


def hear_once(tx: Tx, caller: Caller, said: speech.Speech) -> None:
    """The scripts that drop a message in the inbox also append it to chat.log. That is one message, not two."""
    c = db.messages.c
    recent = db.messages.latest(tx, LOOK_BACK, c.project == caller.project, c.room == journal.DIRECT)
    if not any(
        (one.sender, one.text.split()) == (caller.name, said.text.split())
        and one.via not in (None, caller.via)
        and tx.now - one.created_at < SAME_MESSAGE_WITHIN
        for one in recent
    ):
        speech.hear(tx, caller, said)
