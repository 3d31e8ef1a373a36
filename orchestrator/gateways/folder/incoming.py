"""Letters in our inboxes become ledger operations, and are then archived."""

import asyncio
from contextlib import suppress
from pathlib import Path

from orchestrator.gateways import dropped_files, envelopes
from orchestrator.gateways.envelopes import Words
from orchestrator.gateways.folder import letters, people, threads
from orchestrator.gateways.folder.layout import EXITED, OURS, Layout
from orchestrator.gateways.folder.letters import Letter
from orchestrator.ledger.journal import events, receipts
from orchestrator.ledger.outside import attempts
from orchestrator.ledger.outside.incoming import note_refusal
from orchestrator.ledger.outside.presence import Caller
from orchestrator.ledger.team import authority, roster
from orchestrator.protocol.errors import CrewlineError
from orchestrator.protocol.names import agent_name, checked, lower
from orchestrator.protocol.text import one_line
from orchestrator.settings.load import Settings
from orchestrator.store import schema as db
from orchestrator.store.schema import Task
from orchestrator.store.states import EventKind, News, Via
from orchestrator.store.tx import Tx
from orchestrator.store.writer import Store


def waiting(layout: Layout, scanner: dropped_files.Scanner) -> list[tuple[str, Path]]:
    found = [
        (name, file)
        for name, inbox in _our_inboxes(layout).items()
        for file in scanner.settled(inbox)
        if file.path.name != EXITED and not file.path.name.lower().endswith(("-sent.md", "desktop.ini", "thumbs.db"))
    ]
    return [(name, file.path) for name, file in sorted(found, key=lambda one: (one[1].modified, one[1].path.name))]


def senders(layout: Layout) -> set[str]:
    """Those whose letters are yet to be taken in."""
    ours = _our_inboxes(layout).values()
    names = (letters.FILE_NAME.fullmatch(file.name) for inbox in ours for file in inbox.iterdir() if file.is_file())
    return {lower(named[2]) for named in names if named and named[3].lower() != "sent"}


def _our_inboxes(layout: Layout) -> dict[str, Path]:
    return {name: inbox for name, inbox in layout.inboxes().items() if (inbox / OURS).exists()}


async def take(settings: Settings, store: Store, layout: Layout, inbox: str, path: Path) -> None:
    named = letters.FILE_NAME.fullmatch(path.name)
    with suppress(FileNotFoundError):
        try:
            letter = letters.read(settings.redact(await asyncio.to_thread(dropped_files.read, path)))
            if named and lower(named[2]) != letter.sender:
                raise CrewlineError(f'Its name says that it is from "{named[2]}", but its META says "{letter.sender}".')
            await store.write(_receive, layout.project, inbox, letter)
        except CrewlineError as error:
            news = settings.redact(f"{one_line(path.name, 80)} was set aside, and did nothing. {error}")
            key = dropped_files.digest(inbox, news, (await asyncio.to_thread(path.lstat)).st_mtime_ns)
            await store.write(_tell_sender, layout.project, lower(named[2]) if named else "", news, key)
            await asyncio.to_thread(dropped_files.set_aside, path, layout.path / dropped_files.SET_ASIDE, str(error))
        else:
            await asyncio.to_thread(layout.inbox, letter.sender)
            await asyncio.to_thread(dropped_files.move, path, layout.archive(letter.id))


def _tell_sender(tx: Tx, project: str, name: str, news: str, key: str) -> None:
    if not receipts.is_new(tx, f"folder:{project}", key):
        return
    if (agent := roster.find(tx, project, name)) and people.uses_files(agent):
        envelopes.tell(tx, Caller(project, name, Via.FOLDER), f"{news} Send it again, under a new id.")
    else:
        headline, once = "⚠️ A file in the shared folder was set aside", f"set-aside:folder:{tx.now:%F %H}"
        events.announce(tx, project, EventKind.SET_ASIDE, headline, news, once=once)


def _receive(tx: Tx, project: str, inbox: str, letter: Letter) -> None:
    """Act on a letter once. It is known by all that it says, so two that share an id both count, and a copy not."""
    to = None if letter.type == "broadcast" else inbox
    key = dropped_files.digest(to or "", letter.id, letter.sender, letter.type, letter.reply_to, letter.text)
    name = checked(agent_name, letter.sender)
    if (known := roster.entry(tx, project, name)) and not known.active:
        raise CrewlineError(f"{name} has left the team. Deleting its {EXITED} brings it back.")
    caller = Caller(project, people.admit(tx, project, name).name, Via.FOLDER)
    if not (receipts.is_new(tx, f"folder:{project}", key) or letter.type == "ack"):  # each ack is a sign of life
        return
    try:
        with tx.savepoint():
            _act(tx, caller, to, letter)
    except CrewlineError as error:
        note_refusal(tx, caller, letter.type, str(error))
        answer = envelopes.tell(tx, caller, f"Your {letter.type} {letter.id:04} had no effect. {error}")
        threads.note_answer(tx, answer, letter, "result" if letter.type == "task" else "notice")
    else:
        if letter.type not in ("task", "ack", "broadcast"):  # a task is acknowledged when its agent starts it
            threads.note_answer(tx, envelopes.tell(tx, caller, "Received."), letter, "ack")


def _act(tx: Tx, caller: Caller, inbox: str | None, letter: Letter) -> None:
    text, to = letter.text or letter.title, authority.OWNER if inbox == authority.CREWLINE else inbox
    sent = threads.answered_by(tx, caller, letter)
    task = db.tasks.first(tx, db.tasks.c.id == sent.task_id) if sent else _only_task(tx, caller, letter)
    if letter.type == "task":
        given = envelopes.give(tx, caller, letter.text, None if to == authority.OWNER else to)
        threads.note_request(tx, given, letter)
    elif letter.type == "ack":
        if task:
            envelopes.report(tx, caller, News.ACK, task, "")
        attempts.arrive(tx, caller)
    elif task and letter.type in ("reply", "result") and attempts.wants_hint(tx, task, caller.name):
        attempts.hint(tx, caller, f"#{task.id}", text)
    elif task and letter.type == "result" and (sent is None or sent.type == "task"):
        kind = News.BLOCKED if letter.failed else News.DONE
        envelopes.report(tx, caller, kind, task, letter.text, sent.fence if sent else None)
    elif letter.type == "result" and sent is None:
        raise CrewlineError("It answers no task that you were sent. Name the task's id in reply_to.")
    else:
        kind_of_words = Words.QUERY if letter.type == "query" else Words.NOTICE
        threads.note_request(tx, envelopes.say(tx, caller, kind_of_words, text, to), letter)


def _only_task(tx: Tx, caller: Caller, letter: Letter) -> Task | None:
    """The task that a result is about if it names none: the one that its sender holds."""
    held = attempts.attempts(tx, attempts.agent_of(tx, caller))
    return db.tasks.get(tx, held[0].task_id or 0) if len(held) == 1 and letter.reply_to is None else None
