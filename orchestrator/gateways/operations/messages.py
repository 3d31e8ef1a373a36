"""Messages and rooms."""

from typing import Literal

from typing_extensions import TypedDict  # pydantic describes no other kind before Python 3.12

from orchestrator.gateways.operations.base import Arguments, LongPoll, has_offer_due, look_in, operation
from orchestrator.ledger.journal import mail, messages
from orchestrator.ledger.outside import incoming, rooms, unread
from orchestrator.ledger.outside.presence import Caller
from orchestrator.protocol.errors import CrewlineError
from orchestrator.protocol.names import lower
from orchestrator.store import schema as db
from orchestrator.store.states import Via
from orchestrator.store.tx import Tx

Message = TypedDict(
    "Message",
    {
        "id": int,
        "room": str,
        "from": str,
        "to": str | None,
        "type": str,
        "reply_to": int | None,
        "text": str,
        "ts": float,
    },
)


class Sent(TypedDict):
    message: Message
    tasks: list[str]  # those that its tags made
    problems: list[str]  # why a tag had no effect


class Page(TypedDict):
    messages: list[Message]
    more: bool


class Member(TypedDict):
    name: str
    role: str
    last_seen: float
    idle_seconds: int


class Members(TypedDict):
    members: list[Member]


class Room(TypedDict):
    name: str
    members: list[str]


class Rooms(TypedDict):
    rooms: list[Room]


class Done(TypedDict):
    ok: bool


def _room(name: str) -> str:
    return rooms.key(name) if name else messages.DIRECT


def _wanted(given: Arguments) -> unread.Wanted:
    sender = lower(given.get("sender", "")).removeprefix("@")
    return unread.Wanted(_room(given.get("room", "")), sender, given.get("mine", False), given.get("after"))


def _has_messages(page: Page) -> bool:
    return bool(page["messages"])


def _has_news(tx: Tx, caller: Caller, given: Arguments) -> bool:
    return bool(unread.unread(tx, caller, _wanted(given), 1)) or has_offer_due(tx, caller)


@operation("POST /messages")
def send_message(
    tx: Tx,
    caller: Caller,
    text: str,
    to: str = "",
    room: str = "",
    type: Literal["", "question", "answer", "status", "done"] = "",
    reply_to: int | None = None,
) -> Sent:
    """Say something to the team, in a room, or in private to one agent or to "owner". Tags in the text act."""
    said = incoming.Speech(text, to or None, _room(room), private=True, type=type, reply_to=reply_to)
    heard = incoming.hear(tx, caller, said)
    made = [task.name for task in heard.made]
    return {"message": _shown(heard.message), "tasks": made, "problems": list(heard.problems)}


@operation("POST /messages/read", LongPoll(_has_messages, _has_news))
def read_messages(
    tx: Tx,
    caller: Caller,
    room: str = "",
    sender: str = "",
    mine: bool = False,
    peek: bool = False,
    after: int | None = None,
    wait: float = 0,
) -> Page:
    """Get what is new for you: your mail and, if you name one, a room. At most 200 messages come at once. They count
    as read, unless you peek. With `after`, you get those after that id, read or not."""
    wanted = _wanted({"room": room, "sender": sender, "mine": mine, "after": after})
    if room:
        seat = wanted.room if wait else rooms.existing(tx, caller.project, room)
        rooms.seat(tx, caller.project, seat, caller.name, history=True)
    look_in(tx, caller)
    found = unread.unread(tx, caller, wanted, mail.PAGE + 1)
    page: Page = {"messages": [_shown(one) for one in found[: mail.PAGE]], "more": len(found) > mail.PAGE}
    if page["messages"] and not peek:
        unread.mark(tx, caller, wanted, page["messages"][-1]["id"])
    return page


@operation("GET /messages", LongPoll(_has_messages, lambda tx, who, given: _has_news(tx, who, {"after": 0, **given})))
def poll_messages(tx: Tx, caller: Caller, after: int = 0, room: str = "", wait: float = 0) -> Page:
    """Get the messages after an id that you keep yourself. Nothing counts as read, so a lost answer loses nothing."""
    return read_messages(tx, caller, room, peek=True, after=after, wait=wait)


@operation("POST /messages/mark")
def mark_read(tx: Tx, caller: Caller, through: int, room: str = "", sender: str = "") -> Done:
    """After a peek, mark all up to this id as read. Give the same room and sender as in the peek."""
    unread.mark(tx, caller, _wanted({"room": room, "sender": sender}), through)
    return {"ok": True}


@operation("POST /rooms/join")
def join_room(tx: Tx, caller: Caller, room: str, role: str = "", history: bool = False) -> Members:
    """Join a room, which is made if need be. With `history`, all that was said there is unread for you."""
    rooms.join(tx, caller, rooms.key(room), role, history=history)
    return room_members(tx, caller, room)


@operation("POST /rooms/leave")
def leave_room(tx: Tx, caller: Caller, room: str, text: str = "") -> Done:
    """Leave a room, with a last word if you like."""
    rooms.leave(tx, caller, rooms.existing(tx, caller.project, room), text)
    return {"ok": True}


@operation("GET /rooms/members")
def room_members(tx: Tx, caller: Caller, room: str) -> Members:
    """List who is in a room."""
    members: list[Member] = []
    for one in rooms.members(tx, caller.project, rooms.existing(tx, caller.project, room)):
        seen, idle = one.last_seen.timestamp(), max(0, int((tx.now - one.last_seen).total_seconds()))
        members.append({"name": one.name, "role": one.role, "last_seen": seen, "idle_seconds": idle})
    return {"members": members}


@operation("GET /rooms/log")
def room_log(tx: Tx, caller: Caller, room: str, before: int | None = None, tail: int = mail.PAGE) -> Page:
    """Get the end of a room's transcript: the last `tail` messages, at most 200, that came before an id."""
    if not 0 < tail <= mail.PAGE:
        raise CrewlineError(f"tail is 1 to {mail.PAGE}. For earlier messages, ask again with before.")
    earlier = [] if before is None else [db.messages.c.id < before]
    visible = unread.visible_to(caller, rooms.existing(tx, caller.project, room))
    found = db.messages.latest(tx, tail + 1, *visible, *earlier)
    return {"messages": [_shown(one) for one in found[-tail:]], "more": len(found) > tail}


@operation("GET /rooms")
def list_rooms(tx: Tx, caller: Caller) -> Rooms:
    """List the rooms, with their members."""
    seated = {rooms.name_of(key): rooms.members(tx, caller.project, key) for key in rooms.names(tx, caller.project)}
    return {"rooms": [{"name": name, "members": [one.name for one in members]} for name, members in seated.items()]}


@operation("POST /rooms/clean")
def clean_rooms(tx: Tx, caller: Caller, room: str = "") -> Rooms:
    """Remove a room or, with none named, all of yours. Tasks and the audit trail stay."""
    chosen = list_rooms(tx, caller)["rooms"]
    if room:
        named = rooms.name_of(rooms.existing(tx, caller.project, room))
        chosen = [one for one in chosen if one["name"] == named]
    elif caller.via is Via.TOKEN:
        chosen = [one for one in chosen if caller.name in one["members"]]
    for one in chosen:
        rooms.clean(tx, caller, rooms.key(one["name"]))
    return {"rooms": chosen}


def _shown(message: db.Message) -> Message:
    return {
        "id": message.id,
        "room": rooms.name_of(message.room),
        "from": message.sender,
        "to": message.recipient,
        "type": message.type or "message",
        "reply_to": message.reply_to,
        "text": message.text,
        "ts": message.created_at.timestamp(),
    }
