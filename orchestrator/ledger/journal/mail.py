"""What reaches an outside agent outside any room: offers, results, verdicts, and words addressed to it or to all."""

from datetime import datetime

from orchestrator.ledger.journal import messages
from orchestrator.ledger.team import state
from orchestrator.store import schema as db
from orchestrator.store.mapping.records import Condition
from orchestrator.store.schema import Agent, Message
from orchestrator.store.tx import Tx

ROOM = "room:"  # before the name of a room that agents join
PAGE = 200
LAST_STAMP = state.Key("bridge:stamp", 0)


def after(tx: Tx, agent: Agent, cursor: int, *only: Condition, limit: int = PAGE) -> list[Message]:
    """Oldest first. Ids commit in order, so the last one's id is the next cursor. This only reads."""
    c = db.messages.c
    new = (c.project == agent.project, c.id > cursor, ~c.internal, c.sender != agent.name, *only)
    addressed = db.messages.all(tx, *new, c.recipient == agent.name, ~c.room.startswith(ROOM), limit=limit)
    to_all = (c.room == messages.DIRECT, c.recipient.is_(None), c.created_at >= agent.created_at)
    return sorted(addressed + db.messages.all(tx, *new, *to_all, limit=limit), key=lambda one: one.id)[:limit]


def reaching(agent: Agent) -> Condition:
    """The same messages as one condition, for a query that another index narrows down."""
    c = db.messages.c
    to_all = (c.room == messages.DIRECT) & c.recipient.is_(None) & (c.created_at >= agent.created_at)
    return (c.sender != agent.name) & (((c.recipient == agent.name) & ~c.room.startswith(ROOM)) | to_all)


def stamp(tx: Tx, message: Message) -> int:
    """A message's number on the bridge, given on first use: milliseconds that always rise."""
    if message.stamp is not None:
        return message.stamp
    number = max(stamp_at(tx.now), LAST_STAMP.get(tx)) + 1
    LAST_STAMP.put(tx, number)
    db.messages.update(tx, message, stamp=number)
    return number


def stamp_at(moment: datetime) -> int:
    return int(moment.timestamp() * 1000)
