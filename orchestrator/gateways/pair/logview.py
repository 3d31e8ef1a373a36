"""A project's traffic as the entries of chat.log."""

from collections.abc import Mapping
from dataclasses import dataclass
from datetime import datetime

from orchestrator.gateways.pair.log_format import SYSTEM, TEAM, Entry
from orchestrator.ledger.journal import mail
from orchestrator.ledger.outside import rooms
from orchestrator.protocol.text import one_line
from orchestrator.store import schema as db
from orchestrator.store.mapping.records import Condition
from orchestrator.store.schema import Event, Message
from orchestrator.store.states import EventKind
from orchestrator.store.tx import Tx

PAGE = 500
# Only their headlines are shown. Every other kind of event has a message that says the same, or may be private.
NEWS = (
    *(EventKind.TAKEOVER, EventKind.GIVEN, EventKind.STUCK, EventKind.SWITCH),
    *(EventKind.ASKED, EventKind.APPROVED, EventKind.DENIED, EventKind.EXPIRED, EventKind.PAYMENT),
    *(EventKind.JOINED, EventKind.LEFT, EventKind.OFFLINE, EventKind.ONLINE, EventKind.LEAD),
)


@dataclass(frozen=True)
class Cursor:
    message: int = 0
    event: int = 0


def end(tx: Tx) -> Cursor:
    return Cursor(mail.newest_id(tx), event.id if (event := db.events.last(tx)) else 0)


def after(tx: Tx, project: str, cursor: Cursor, *, echo: bool) -> tuple[list[Entry], Cursor]:
    """The next page, and the cursor behind it. With `echo`, it includes what came from chat.log itself."""
    said = db.messages.all(tx, db.messages.c.id > cursor.message, *mail.open_to_log(project, echo), limit=PAGE)
    news = db.events.all(tx, db.events.c.id > cursor.event, *_news(project), limit=PAGE)
    last = end(tx)
    message = said[-1].id if len(said) == PAGE else last.message
    return _entries(said, news), Cursor(message, news[-1].id if len(news) == PAGE else last.event)


def latest(tx: Tx, project: str, count: int) -> tuple[list[Entry], Cursor]:
    said = db.messages.latest(tx, count, *mail.open_to_log(project, echo=True))
    news = db.events.latest(tx, count, *_news(project))
    return _entries(said, news)[-count:] if count else [], end(tx)


def spelt(entry: Entry, names: Mapping[str, str]) -> Entry:
    """Spell an entry's names as their owner wrote them, since pollers look for the capitals too."""
    return Entry(entry.at, names.get(entry.sender, entry.sender), names.get(entry.receiver, entry.receiver), entry.text)


def _news(project: str) -> list[Condition]:
    return [db.events.c.project == project, db.events.c.kind.in_(NEWS)]


def _entries(said: list[Message], news: list[Event]) -> list[Entry]:
    timed = [(one.created_at, _entry(one)) for one in said]
    timed += [(one.created_at, Entry(local(one.created_at), SYSTEM, "", one_line(one.headline, 500))) for one in news]
    return [entry for _, entry in sorted(timed, key=lambda pair: pair[0])]


def _entry(message: Message) -> Entry:
    at = local(message.created_at)
    if message.type in (rooms.JOIN, rooms.LEAVE):
        return Entry(at, SYSTEM, "", f"{rooms.name_of(message.room)}: {message.text}")
    if message.sender == SYSTEM.lower():
        return Entry(at, SYSTEM, "", message.text)
    return Entry(at, message.sender, message.recipient or TEAM, message.text)


def local(moment: datetime) -> datetime:
    """A time by the machine's clock, which the other writers use."""
    return moment.astimezone().replace(tzinfo=None, microsecond=0)
