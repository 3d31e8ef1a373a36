"""What an outside agent may read, and how far it has read. Its mail comes along with whichever room it reads."""

from dataclasses import dataclass

from orchestrator.ledger.journal import mail, messages
from orchestrator.ledger.outside import attempts, rooms
from orchestrator.ledger.outside.presence import Caller
from orchestrator.ledger.team import authority, roster
from orchestrator.store import schema as db
from orchestrator.store.mapping.records import Condition
from orchestrator.store.schema import Message
from orchestrator.store.tx import Tx


@dataclass(frozen=True)
class Wanted:
    room: str = messages.DIRECT
    sender: str = ""  # what others say meanwhile stays unread
    mine: bool = False
    after: int | None = None  # the reader's own cursor, in place of the stored one


def visible_to(caller: Caller, room: str) -> tuple[Condition, ...]:
    c = db.messages.c
    here = (c.project == caller.project, c.room == room)
    if caller.name == authority.OWNER:
        return here
    own = c.sender == caller.name
    return *here, ~c.private | own | (c.recipient == caller.name), ~c.internal | own


def unread(tx: Tx, caller: Caller, wanted: Wanted, limit: int = mail.PAGE) -> list[Message]:
    """The messages that are new to a reader, oldest first. This only reads."""
    c, found = db.messages.c, []
    if wanted.room != messages.DIRECT:
        cursor, only = _new(tx, caller, wanted, wanted.room)
        only += [] if wanted.mine else [c.sender != caller.name]
        found += db.messages.all(tx, *visible_to(caller, wanted.room), c.id > cursor, *only, limit=limit)
    if roster.is_outside(tx, caller.project, caller.name):
        cursor, only = _new(tx, caller, wanted, messages.DIRECT)
        found += mail.after(tx, attempts.agent_of(tx, caller), cursor, *only, limit=limit)
    return sorted(found, key=lambda one: one.id)[:limit]


def mark(tx: Tx, caller: Caller, wanted: Wanted, through: int) -> None:
    """Mark messages as read. Ids commit in order, so nothing below the last one that was read can still arrive."""
    through = min(through, mail.newest_id(tx))
    for room in {wanted.room, messages.DIRECT}:
        member = rooms.seat(tx, caller.project, room, caller.name, history=True)
        cursor, taken = member.cursor, dict(member.taken or {})
        if wanted.sender:
            taken[wanted.sender] = max(taken.get(wanted.sender, 0), through)
        else:
            cursor = max(cursor, through)
        ahead = {who: at for who, at in taken.items() if at > cursor}
        db.members.update(tx, member, cursor=cursor, taken=ahead or None)


def _new(tx: Tx, caller: Caller, wanted: Wanted, room: str) -> tuple[int, list[Condition]]:
    c, m = db.members.c, db.messages.c
    only = [m.sender == wanted.sender] if wanted.sender else []
    member = db.members.first(tx, c.project == caller.project, c.room == room, c.name == caller.name)
    if wanted.after is not None or member is None:
        return wanted.after or 0, only
    return member.cursor, [*only, *((m.sender != who) | (m.id > at) for who, at in (member.taken or {}).items())]
