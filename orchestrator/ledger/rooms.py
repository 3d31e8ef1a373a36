"""Rooms: who is in them, and what each has read. What is said there goes through `speech`."""

from orchestrator.ledger import journal, mail, offers, outside, presence, roster
from orchestrator.ledger.presence import Caller
from orchestrator.protocol.errors import CrewlineError
from orchestrator.protocol.names import place_name
from orchestrator.protocol.text import one_line
from orchestrator.store import schema as db
from orchestrator.store.records import Condition
from orchestrator.store.schema import Member, Message
from orchestrator.store.tx import Tx


def key(name: str) -> str:
    """A room's name in the message log."""
    try:
        return mail.ROOM + place_name(name)
    except ValueError as error:
        raise CrewlineError(f'The room "{one_line(name, 64)}" {error}.') from None


def members(tx: Tx, project: str, room: str) -> list[Member]:
    return db.members.all(tx, db.members.c.project == project, db.members.c.room == room, db.members.c.present)


def seat(tx: Tx, project: str, room: str, name: str, *, history: bool = False) -> Member:
    """Someone's place in a room, made if need be. A new cursor starts at the end."""
    c = db.members.c
    if member := db.members.first(tx, c.project == project, c.room == room, c.name == name):
        return db.members.update(tx, member, last_seen=tx.now, present=True)
    said = [] if history else journal.history(tx, project, room, 1)
    member = Member(project=project, room=room, name=name, cursor=said[0].id if said else 0, last_seen=tx.now)
    return db.members.add(tx, member)


def join(tx: Tx, caller: Caller, room: str, role: str = "", *, history: bool = False) -> list[Member]:
    """Joining a room joins the team."""
    presence.register(tx, caller, role=role)
    member = seat(tx, caller.project, room, caller.name, history=history)
    db.members.update(tx, member, role=one_line(role, presence.MAX_ROLE) or member.role)
    journal.say(tx, caller.project, room, caller.name, f"{caller.name} joined", type="join", via=caller.via)
    return members(tx, caller.project, room)


def visible_to(caller: Caller, room: str) -> tuple[Condition, ...]:
    c = db.messages.c
    allowed = ~c.private | (c.sender == caller.name) | (c.recipient == caller.name)
    return c.project == caller.project, c.room == room, allowed, ~c.internal | (c.sender == caller.name)


def unread(tx: Tx, caller: Caller, room: str = journal.DIRECT, limit: int = mail.PAGE) -> list[Message]:
    """What is new in a room, together with the caller's mail. This only reads."""
    c, m = db.members.c, db.messages.c
    seats = db.members.all(tx, c.project == caller.project, c.name == caller.name, c.room.in_((room, journal.DIRECT)))
    cursors = {member.room: member.cursor for member in seats}
    found = []
    if room != journal.DIRECT and room in cursors:
        found += db.messages.all(
            tx, *visible_to(caller, room), m.id > cursors[room], m.sender != caller.name, limit=limit
        )
    if roster.is_outside(tx, caller.project, caller.name):
        found += mail.after(tx, outside.agent_of(tx, caller), cursors.get(journal.DIRECT, 0), limit)
    return sorted(found, key=lambda one: one.id)[:limit]


def has_news(tx: Tx, caller: Caller, room: str = journal.DIRECT) -> bool:
    """Whether `read` is worth calling. This only reads, so a waiter can ask after every change."""
    on_roster = roster.is_outside(tx, caller.project, caller.name)
    return bool(unread(tx, caller, room, 1) or (on_roster and offers.due(tx, outside.agent_of(tx, caller))))


def read(tx: Tx, caller: Caller, room: str = journal.DIRECT, limit: int = mail.PAGE) -> list[Message]:
    if roster.is_outside(tx, caller.project, caller.name):
        outside.arrive(tx, caller, renews=False)
    found = unread(tx, caller, room, limit)
    for place in {room, journal.DIRECT}:
        member = seat(tx, caller.project, place, caller.name, history=place == journal.DIRECT)
        if ids := [one.id for one in found if one.room.startswith(mail.ROOM) == (place != journal.DIRECT)]:
            db.members.update(tx, member, cursor=ids[-1])
    return found
