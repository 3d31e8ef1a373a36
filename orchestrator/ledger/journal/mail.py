"""What reaches an outside agent outside any room: offers, results, verdicts, and words addressed to it or to all."""

from orchestrator.ledger.journal import messages
from orchestrator.store import schema as db
from orchestrator.store.mapping.records import Condition
from orchestrator.store.schema import Agent, Message
from orchestrator.store.tx import Tx

ROOM = "room:"  # before the name of a room that agents join
PAGE = 200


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
