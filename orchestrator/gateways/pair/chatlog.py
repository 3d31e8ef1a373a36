"""COLLAB_LOG: Crewline appends the team's traffic, and takes in what others append.

Every entry, ours or another's, leaves a receipt. So a file that was truncated, rotated or rewritten can simply be read
again from its start.
"""

import asyncio
import time
from dataclasses import asdict, dataclass, field, replace
from datetime import timedelta
from pathlib import Path

from orchestrator.gateways import dropped_files
from orchestrator.gateways.pair import agents, log_format, logfile, logview
from orchestrator.gateways.pair.log_format import Entry
from orchestrator.gateways.pair.logfile import Chunk, Position
from orchestrator.ledger.journal import messages, receipts
from orchestrator.ledger.outside import incoming
from orchestrator.ledger.outside.presence import Caller
from orchestrator.ledger.team import authority, roster
from orchestrator.ledger.upkeep import restoring
from orchestrator.protocol import tags
from orchestrator.protocol.errors import CrewlineError
from orchestrator.protocol.names import lower
from orchestrator.protocol.text import clip, one_line
from orchestrator.settings.load import Settings
from orchestrator.store import schema as db
from orchestrator.store.states import Via
from orchestrator.store.tx import Tx
from orchestrator.store.writer import Store

SCAN_SECONDS = 0.25
UNFINISHED_LINE_SECONDS = 5  # how long a last line with no newline is given to get one
BATCH = 100  # entries in one transaction
LONGEST_BACKLOG = timedelta(days=30)  # an entry that claims to be older has a wrong clock
SOURCE = "chatlog"
THE_OWNER = ("owner", "user", "human")


@dataclass(frozen=True)
class State:
    position: Position
    cursor: logview.Cursor
    history_until: str = ""  # entries from before this time were there before Crewline
    rereading: bool = False  # the position was lost, so history may come by again
    speakers: list[str] = field(default_factory=list)  # of the last entry, if it was another's and may go on
    pending: str = ""  # recorded as ours, and perhaps not yet in the file
    pending_after: int = 0


async def run(settings: Settings, store: Store) -> None:
    await dropped_files.keep_up(store, "chat.log", SCAN_SECONDS, _Follower(settings, store).step)


class _Follower:
    def __init__(self, settings: Settings, store: Store) -> None:
        self._settings, self._store, self._path = settings, store, Path(settings.env["COLLAB_LOG"])
        self._project, self._watch = settings.config.bridge.project, store.watch(db.messages, db.events)
        self._names = {lower(name): name for key in "AB" if (name := settings.env.get(f"AGENT_{key}_NAME"))}
        self._state: State | None = None
        self._seen: tuple[Chunk | None, float] = None, 0  # the last chunk, and since when it has been the same

    async def step(self) -> None:
        if self._state is None:
            tail = await asyncio.to_thread(logfile.tail, self._path)
            self._state = await self._store.write(_open, str(self._path), tail)
        if await self._take_in(self._state):
            await self._give_out(self._state)

    async def _take_in(self, progress: State) -> bool:
        """Take in what others have appended. False while one of them is in the middle of a line."""
        chunk = await asyncio.to_thread(logfile.unread, self._path, progress.position)
        self._state = progress = replace(
            progress, rereading=bool(chunk.data) and (progress.rereading or chunk.start != progress.position.offset)
        )
        if not chunk.data:
            return True
        if chunk != self._seen[0]:
            self._seen = chunk, time.monotonic()
        entries, quiet = log_format.split(chunk.data, chunk.encoding), time.monotonic() - self._seen[1]
        ended, full = chunk.data.rstrip(b"\0").endswith((b"\n", b"\r")), len(chunk.data) == logfile.CHUNK
        if (full and len(entries) > 1) or quiet < (SCAN_SECONDS / 2 if ended or full else UNFINISHED_LINE_SECONDS):
            entries.pop()  # more lines of it may follow
        for at in range(0, len(entries), BATCH):
            batch = entries[at : at + BATCH]
            progress = replace(progress, position=chunk.position(batch[-1][0]))
            self._state = progress = await self._store.write(self._take, progress, [entry for _, entry in batch])
        return ended or quiet >= UNFINISHED_LINE_SECONDS

    def _take(self, tx: Tx, progress: State, entries: list[Entry]) -> State:
        for entry in entries:
            if entry.at is None:
                said = entry.redacted(self._settings.redact)
                if progress.speakers and entry.text:
                    _hear(tx, replace(said, sender=progress.speakers[0], receiver=progress.speakers[1]))
                continue
            old = progress.rereading and str(entry.at) < progress.history_until
            theirs = not old and receipts.find(tx, SOURCE, _our_key(entry)) is None
            if new := theirs and receipts.is_new(tx, SOURCE, key_of(entry)):
                _hear(tx, entry.redacted(self._settings.redact))
            progress = replace(progress, speakers=[entry.sender, entry.receiver] if new else [])
        return _save(tx, str(self._path), progress)

    async def _give_out(self, progress: State) -> None:
        after = progress.pending_after if progress.pending else None
        if not progress.pending and self._watch.take():
            entries, cursor = await self._store.read(logview.after, self._project, progress.cursor, echo=False)
            if cursor != progress.cursor:
                self._watch.ring()  # there may be another page
            shown = (logview.spelt(one.redacted(self._settings.redact), self._names) for one in entries)
            pending = "".join(log_format.written(one, joined=self._settings.config.bridge.one_line) for one in shown)
            self._state = progress = replace(progress, cursor=cursor, pending=pending)
            if progress.pending:
                progress = replace(progress, pending_after=await asyncio.to_thread(logfile.size, self._path))
        if progress.pending:
            self._state = await self._store.write(_record_as_ours, str(self._path), progress)
            await asyncio.to_thread(logfile.append, self._path, progress.pending, after)
            self._state = await self._store.write(_save, str(self._path), replace(progress, pending=""))


def key_of(entry: Entry) -> str:
    return dropped_files.digest(entry.at, entry.sender, entry.receiver, entry.text)


def _our_key(entry: Entry) -> str:
    """The key of an entry that we wrote. Only its first line counts, since another's stray lines may follow it."""
    return "ours:" + key_of(replace(entry, text=entry.text.strip().partition("\n")[0].strip()))


def _open(tx: Tx, path: str, tail: Chunk) -> State:
    """Load the progress in a file, or start it. What a new file already holds is history, and none of it runs."""
    if saved := restoring.CHAT_LOG.of(path).get(tx):
        saved["position"], saved["cursor"] = Position(**saved["position"]), logview.Cursor(**saved["cursor"])
        return State(**saved)
    entries = [entry for _, entry in log_format.split(tail.data, tail.encoding) if entry.at]
    until = min(max((str(entry.at) for entry in entries[-BATCH:]), default=""), str(logview.local(tx.now)))
    for entry in entries:
        if str(entry.at) >= until:
            receipts.is_new(tx, SOURCE, key_of(entry))
    c, m = db.tasks.c, db.messages.c  # an outside agent may know of its open tasks only through this file
    oldest = db.tasks.first(tx, c.project == tx.config.bridge.project, c.closed_at.is_(None))
    first = oldest and db.messages.first(tx, m.project == oldest.project, m.room == messages.task_room(oldest.id))
    cursor = replace(logview.end(tx), message=first.id - 1) if first else logview.end(tx)
    return _save(tx, path, State(tail.position(len(tail.data)), cursor, until))


def _save(tx: Tx, path: str, progress: State) -> State:
    restoring.CHAT_LOG.of(path).put(tx, asdict(progress))
    return progress


def _record_as_ours(tx: Tx, path: str, progress: State) -> State:
    for _, entry in log_format.split(progress.pending.encode(errors="replace")):
        receipts.is_new(tx, SOURCE, _our_key(entry))
    return _save(tx, path, progress)


def _hear(tx: Tx, entry: Entry) -> None:
    """Act on an entry. One that cannot act, such as one in the owner's name, is kept as history."""
    project = tx.config.bridge.project
    try:
        with tx.savepoint():
            if not entry.receiver or lower(entry.sender) in THE_OWNER:
                raise CrewlineError("Anyone can write that name.")
            to = None if entry.receiver.upper() in (log_format.TEAM, "ALL") else _agent(tx, entry.receiver)
            now = logview.local(tx.now)
            age = max(now - (entry.at or now), timedelta())
            written = tx.now - min(age, LONGEST_BACKLOG)
            caller = Caller(project, _agent(tx, entry.sender), Via.LOG)
            agents.hear_once(tx, caller, incoming.Speech(entry.text, to), written)
    except CrewlineError:
        keep(tx, project, entry, Via.LOG)
        for tag in tags.parse(entry.text).tags[: incoming.MAX_TAGS]:
            if tag.kind is tags.Kind.AUTHORIZED:
                incoming.report_authorization(tx, project, one_line(entry.sender, 40), tag)


def keep(tx: Tx, project: str, entry: Entry, via: Via) -> None:
    sender, to = (lower(one_line(name, 64)) for name in (entry.sender, entry.receiver))
    text, everyone = clip(entry.text, logfile.CHUNK), to in ("", log_format.TEAM.lower())
    messages.say(tx, project, messages.IMPORTED, sender, text, None if everyone else to, via=via, internal=True)


def _agent(tx: Tx, written: str) -> str:
    if roster.find(tx, tx.config.bridge.project, name := lower(written)):
        return name
    if name in ("a", "b"):
        return agents.pair(tx)["ab".index(name)].name
    return authority.OWNER if name in THE_OWNER else name
