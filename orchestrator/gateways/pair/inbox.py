"""COLLAB_INBOX: each file that is dropped there is a message from agent A to agent B."""

import asyncio
from contextlib import suppress
from datetime import UTC, datetime
from functools import partial
from pathlib import Path

from orchestrator.gateways import dropped_files
from orchestrator.gateways.pair import agents
from orchestrator.ledger.journal import events, receipts
from orchestrator.ledger.outside import incoming
from orchestrator.ledger.outside.presence import Caller
from orchestrator.protocol.errors import CrewlineError
from orchestrator.protocol.text import one_line
from orchestrator.settings.load import Settings
from orchestrator.store.states import EventKind, Via
from orchestrator.store.tx import Tx
from orchestrator.store.writer import Store

SCAN_SECONDS = 0.25
SOURCE = "inbox"


async def run(settings: Settings, store: Store) -> None:
    step = partial(_take_all, settings, store, Path(settings.env["COLLAB_INBOX"]), dropped_files.Scanner())
    await dropped_files.keep_up(store, "The inbox", SCAN_SECONDS, step)


def _waiting(folder: Path, scanner: dropped_files.Scanner) -> list[dropped_files.Dropped]:
    folder.mkdir(parents=True, exist_ok=True)
    return [one for one in scanner.settled(folder) if one.path.name.startswith("msg") or one.path.suffix == ".txt"]


async def _take_all(settings: Settings, store: Store, folder: Path, scanner: dropped_files.Scanner) -> None:
    if files := await asyncio.to_thread(_waiting, folder, scanner):
        await store.write(agents.pair)  # with no B, the files are not at fault, and so they stay
    await dropped_files.each(partial(_take, settings, store, file) for file in files)


async def _take(settings: Settings, store: Store, file: dropped_files.Dropped) -> None:
    path = file.path
    try:
        text = settings.redact(await asyncio.to_thread(dropped_files.read, path))
        if not await asyncio.to_thread(_is_unchanged, file):
            return
        await store.write(_hear, file, text)
    except FileNotFoundError:
        pass
    except CrewlineError as error:
        await store.write(_tell, settings.redact(path.name), str(error))
        await asyncio.to_thread(dropped_files.set_aside, path, path.parent / dropped_files.SET_ASIDE, str(error))
    else:
        await asyncio.to_thread(_delete, file)


def _is_unchanged(file: dropped_files.Dropped) -> bool:
    """Whether this is still the file that was scanned. A writer may rename its next message to the same name."""
    return ((now := file.path.lstat()).st_size, now.st_mtime_ns) == (file.size, file.modified)


def _delete(file: dropped_files.Dropped) -> None:
    with suppress(FileNotFoundError):
        if _is_unchanged(file):
            file.path.unlink()


def _hear(tx: Tx, file: dropped_files.Dropped, text: str) -> None:
    if receipts.is_new(tx, SOURCE, dropped_files.digest(file.path.name, file.modified, text)):
        (a, b), written = agents.pair(tx), datetime.fromtimestamp(min(file.modified / 1e9, tx.now.timestamp()), UTC)
        agents.hear_once(tx, Caller(a.project, a.name, Via.INBOX), incoming.Speech(text.strip("\n"), b.name), written)


def _tell(tx: Tx, name: str, reason: str) -> None:
    """Tell the owner of a file that was set aside. Once an hour, since a broken writer makes hundreds."""
    headline, once = f"⚠️ {one_line(name, 60)} in the inbox was set aside", f"set-aside:{tx.now:%F %H}"
    detail = f"{reason} It is in the inbox's folder {dropped_files.SET_ASIDE}, as are any others."
    events.announce(tx, tx.config.bridge.project, EventKind.SET_ASIDE, headline, detail, once=once)
