"""Rooms and who is in them. What is said there goes through `incoming`, and is read through `unread`."""

from orchestrator.ledger.journal import events, mail, messages
from orchestrator.ledger.outside import presence
from orchestrator.ledger.outside.presence import Caller
from orchestrator.ledger.team import places, projects, roster, tokens
from orchestrator.protocol.errors import CrewlineError
from orchestrator.protocol.names import checked, place_name
from orchestrator.protocol.text import one_line
from orchestrator.store import schema as db
from orchestrator.store.schema import Member
from orchestrator.store.states import AgentKind, EventKind, Via
from orchestrator.store.tx import Tx

JOIN, LEAVE = "join", "leave"  # types of message
MAX_FAREWELL = 2000


def key(name: str) -> str:
    """A room's name in the message log."""
    return mail.ROOM + checked(place_name, name)


def name_of(room: str) -> str:
    """What an agent calls a room. All mail counts as direct."""
    return room.removeprefix(mail.ROOM) if room.startswith(mail.ROOM) else messages.DIRECT


def members(tx: Tx, project: str, room: str) -> list[Member]:
    return db.members.all(tx, db.members.c.project == project, db.members.c.room == room, db.members.c.present)


def seat(tx: Tx, project: str, room: str, name: str, *, history: bool = False) -> Member:
    """Someone's place in a room, made if need be. A new cursor starts at the end."""
    c = db.members.c
    if member := db.members.first(tx, c.project == project, c.room == room, c.name == name):
        return db.members.update(tx, member, last_seen=tx.now, present=True)
    said = [] if history else messages.history(tx, project, room, 1)
    project, cursor = projects.project(tx, project).name, said[0].id if said else 0
    return db.members.add(tx, Member(project=project, room=room, name=name, cursor=cursor, last_seen=tx.now))


def join(tx: Tx, caller: Caller, room: str, role: str = "", *, history: bool = False) -> None:
    """Join a room, and with it the team. An agent that Crewline runs is on that already, and only takes a seat."""
    if (known := roster.find(tx, caller.project, caller.name)) is None or known.kind is AgentKind.EXTERNAL:
        presence.seen(tx, presence.register(tx, caller, role=role))
    member = seat(tx, caller.project, room, caller.name)
    changes = {"cursor": 0, "taken": None} if history else {}
    db.members.update(tx, member, role=one_line(role, presence.MAX_ROLE) or member.role, **changes)
    _announce(tx, caller, room, JOIN, f"{caller.name} joined", one_line(role, presence.MAX_ROLE))


def leave(tx: Tx, caller: Caller, room: str, farewell: str = "") -> None:
    """Leave a room. Whoever came to the team only through rooms leaves it with the last one."""
    c = db.members.c
    seats = db.members.all(tx, c.project == caller.project, c.name == caller.name, c.room != messages.DIRECT, c.present)
    if (member := next((one for one in seats if one.room == room), None)) is None:
        raise CrewlineError(f"{caller.name} is not in the room {name_of(room)}.")
    db.members.update(tx, member, present=False, last_seen=tx.now)
    _announce(tx, caller, room, LEAVE, f"{caller.name} left", one_line(farewell, MAX_FAREWELL))
    agent = roster.find(tx, caller.project, caller.name)
    if len(seats) == 1 and agent and agent.via is Via.CLI and not agent.configured and not tokens.has_token(tx, agent):
        presence.leave(tx, agent, farewell)


def names(tx: Tx, project: str) -> list[str]:
    c = db.members.c
    return sorted({member.room for member in db.members.all(tx, c.project == project, c.room != messages.DIRECT)})


def existing(tx: Tx, project: str, name: str) -> str:
    if db.members.first(tx, db.members.c.project == project, db.members.c.room == (room := key(name))):
        return room
    known = ", ".join(map(name_of, names(tx, project)[:20])) or "none yet"
    raise CrewlineError(f'There is no room "{name_of(room)}". Joining makes one. The rooms are: {known}.')


def clean(tx: Tx, caller: Caller, room: str) -> None:
    """Remove a room, and free its name. What was said stays in the log, under a name that nobody can join."""
    if caller.via is Via.TOKEN and caller.name not in [one.name for one in members(tx, caller.project, room)]:
        raise CrewlineError(f"Only a member of {name_of(room)} can clean it.")
    c, m = db.members.c, db.messages.c
    db.members.delete(tx, c.project == caller.project, c.room == room)
    db.messages.update_all(tx, m.project == caller.project, m.room == room, room=f"{room} (cleaned)")
    headline = f"{caller.name or 'A script'} cleans the room {name_of(room)}"
    events.record(tx, places.home(tx, caller.project), EventKind.CLEANED, headline)


def _announce(tx: Tx, caller: Caller, room: str, kind: str, news: str, more: str) -> None:
    messages.say(tx, caller.project, room, caller.name, f"{news}: {more}" if more else news, type=kind, via=caller.via)
