"""What reaches an outside agent outside any room: offers, results, verdicts, and words addressed to it or to all."""

from datetime import datetime, timedelta

from orchestrator.ledger.journal import messages
from orchestrator.ledger.team import authority, state, tokens
from orchestrator.store import schema as db
from orchestrator.store.mapping.records import Condition
from orchestrator.store.schema import Agent, Message
from orchestrator.store.states import AgentKind, Via
from orchestrator.store.tx import Tx

ROOM = "room:"  # before the name of a room that agents join
PAGE = 200
TWINS_WITHIN = timedelta(minutes=1)
LOOK_BACK = 10_000  # messages
LAST_STAMP = state.Key("bridge:stamp", 0)


def after(tx: Tx, agent: Agent, cursor: int, *only: Condition, limit: int = PAGE) -> list[Message]:
    """An agent's mail, oldest first. Ids commit in order, so the last one's is the next cursor. This only reads."""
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


def open_to_bridge(tx: Tx, reader: Agent, other: Agent) -> list[Condition]:
    """What the shared token may read. Of an agent that Crewline runs, or that has a token, only the other's words."""
    if reader.kind is AgentKind.EXTERNAL and not tokens.has_token(tx, reader):
        return []
    c = db.messages.c
    from_other = (c.sender == other.name) & ((c.room == messages.DIRECT) | c.task_id.is_not(None))
    return [from_other | ((c.sender == authority.CREWLINE) & (c.room == messages.DIRECT)), ~c.private]


def open_to_log(project: str, echo: bool) -> list[Condition]:
    """What chat.log may show. With `echo`, that includes what came from it."""
    c = db.messages.c
    open_rooms = (~c.room.startswith("run:"), ~c.room.startswith("overheard:"))
    if echo:
        return [c.project == project, ~c.private, *open_rooms, ~c.internal | (c.room == messages.IMPORTED)]
    return [c.project == project, ~c.private, *open_rooms, ~c.internal, c.via.is_(None) | (c.via != Via.LOG)]


def has_twin(tx: Tx, project: str, sender: str, via: Via, text: str, written: datetime) -> bool:
    """Whether the sender has just said the same words by another way in."""
    c, words = db.messages.c, text.split()
    recent = (c.id > newest_id(tx) - LOOK_BACK, c.created_at > min(written, tx.now) - TWINS_WITHIN)
    theirs = (c.project == project, c.room == messages.DIRECT, c.sender == sender, c.via != via)
    alike = c.text.contains(max(words, key=len, default="")[:100], autoescape=True)
    return any(one.text.split() == words for one in db.messages.all(tx, *recent, *theirs, alike))


def newest_id(tx: Tx) -> int:
    return newest.id if (newest := db.messages.last(tx)) else 0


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
