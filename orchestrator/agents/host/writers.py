"""Works out who changed which file of the plain workspace.

The workspace is looked at before and after each step that can write. What has changed between two looks is put down to
the steps that were under way in between: to nobody if there was none, and with doubt if there were several.
"""

import asyncio
import fcntl
import logging
import os
import secrets
import time
from collections import defaultdict
from collections.abc import AsyncIterator, Callable, Collection, Iterator
from contextlib import ExitStack, asynccontextmanager, contextmanager, suppress
from functools import partial
from pathlib import Path

from orchestrator.agents.host import uploads
from orchestrator.ledger.journal import events, file_changes
from orchestrator.ledger.journal.file_changes import Seen
from orchestrator.protocol.errors import CrewlineError
from orchestrator.settings.load import Settings
from orchestrator.store.database import Database
from orchestrator.store.history import index as history
from orchestrator.store.history.index import Difference, Index, Writer
from orchestrator.store.schema import Run
from orchestrator.store.states import EventKind
from orchestrator.store.writer import Store, patiently
from orchestrator.system import locks

BATCH = 500  # changes in one transaction, so that a task that unpacks an archive holds up no button
TIDY_SECONDS, TIDY_SECONDS_WHEN_FULL = 24 * 3600, 600

log = logging.getLogger(__name__)


@asynccontextmanager
async def step(store: Store, settings: Settings, run: Run, path: str | None = None) -> AsyncIterator[None]:
    """Put what changes during the block down to this run. With `path`, it can change only that file.

    A fault here costs the list of changes, and never the step.
    """
    only = None if path is None else inside(settings.workspace, path)
    if settings.checkout or only == "":
        yield
        return
    writer = Writer(f"{secrets.token_hex(8)}.step", run.task_id, only)
    with ExitStack() as alive:
        with suppress(OSError):  # then the first look fails too, and says why
            alive.enter_context(_sign_of_life(history.folder_of(settings) / writer.name))
        begun = asyncio.ensure_future(_tried(store, run, partial(_begin, store.database, settings, writer)))
        try:
            await asyncio.shield(begun)
            yield
        finally:
            if await begun:
                await _tried(store, run, partial(_end, store.database, settings, writer))


@contextmanager
def apart(database: Database, settings: Settings, paths: Collection[str]) -> Iterator[Index]:
    """Change these files so that no task is taken to have done it. The index has just looked at them. This blocks.

    Each file gets a writer without a task, or after a crash its change would be put down to a step that died too.
    """
    followed = [path for path in paths if history.is_followed(path)]
    marks = [Writer(f"{number}.apart", None, path) for number, path in enumerate(followed)]
    with history.opened(settings) as index:
        _look(database, settings, index, followed)
        for mark in marks:
            index.enter(mark)
        index.save()
        yield index
        index.look(followed)
        for mark in marks:
            index.leave(mark)


def is_any_under_way(settings: Settings) -> bool:
    return any(history.folder_of(settings).glob("*.step"))


def settle(database: Database, settings: Settings) -> None:
    """List what the steps that a crash cut off may have changed, before anybody changes more. This blocks."""
    if not all([_is_alive(file) for file in history.folder_of(settings).glob("*.step")]):  # noqa: C419 - each clears its file
        with history.opened(settings) as index:
            _look(database, settings, index, ())


def inside(root: Path, path: str) -> str:
    """The name under which a file is followed; empty if it is not."""
    with suppress(ValueError, OSError, RuntimeError):
        if history.is_followed(name := (root / path).resolve().relative_to(root.resolve()).as_posix()):
            return name
    return ""


@contextmanager
def _sign_of_life(file: Path) -> Iterator[None]:
    """A file that stays locked for as long as this process is in the block."""
    file.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
    with locks.held(file):
        try:
            yield
        finally:
            with suppress(OSError):
                file.unlink()


def _is_alive(file: Path) -> bool:
    try:
        with file.open() as other:
            fcntl.flock(other, fcntl.LOCK_SH | fcntl.LOCK_NB)
    except BlockingIOError:
        return True
    except FileNotFoundError:
        return False
    file.unlink(missing_ok=True)
    return False


async def _tried(store: Store, run: Run, work: Callable[[], None]) -> bool:
    try:
        await patiently(lambda: asyncio.to_thread(work))
    except Exception as error:
        why = str(error) if isinstance(error, CrewlineError | OSError) else type(error).__name__
        log.warning("Changes to the workspace could not be followed: %s", why)
        headline, once = "Some changed files may not be listed", f"changes:{run.task_id}"
        await store.write(partial(events.record, once=once), run, EventKind.FILE, headline, why)
        return False
    return True


def _begin(database: Database, settings: Settings, writer: Writer) -> None:
    with history.opened(settings) as index:
        _tidy(database, settings, index)
        _look(database, settings, index, None if writer.only is None else [writer.only])
        index.enter(writer)


def _end(database: Database, settings: Settings, writer: Writer) -> None:
    with history.opened(settings) as index:
        _look(database, settings, index, None if writer.only is None else [writer.only])
        index.leave(writer)


def _look(database: Database, settings: Settings, index: Index, only: Collection[str] | None) -> None:
    """Record who has changed what. The ledger is written before the index, so a crash loses no change."""
    writers, dead = defaultdict[str | None, list[Writer]](list), set()
    for writer in index.writers():
        writers[writer.only].append(writer)
        if not _is_alive(history.folder_of(settings) / writer.name):
            dead.add(writer)
    try:
        differences = index.look(None if dead else only)
    except history.TooMany:
        if only is None:
            raise
        differences = index.look(only)
    seen = [Seen(one, tasks) for one in differences if any(tasks := _suspects(one, writers, dead))]
    seen = [one for one in seen if settings.redact(one.difference.path) == one.difference.path]
    for at in range(0, len(seen), BATCH):
        database.write(file_changes.record, settings.project, seen[at : at + BATCH])
    for one in dead:
        index.leave(one)


def _suspects(change: Difference, by_path: dict[str | None, list[Writer]], dead: set[Writer]) -> frozenset[int | None]:
    """The tasks that may have made a change. None among them means that it may have been somebody else."""
    able = by_path.get(change.path) or by_path.get(None, [])
    may_be_sent = os.path.dirname(change.path) == uploads.FOLDER and not change.old.digest  # noqa: PTH120
    is_doubtful = any(one in dead or (may_be_sent and one.only is None) for one in able)
    return frozenset([*(one.task_id for one in able), *([None] if is_doubtful else [])])


def _tidy(database: Database, settings: Settings, index: Index) -> None:
    mark, is_full = history.folder_of(settings) / "tidied", index.size() > history.MAX_BYTES / 2
    if not mark.exists():
        mark.touch()
    elif abs(time.time() - mark.stat().st_mtime) > (TIDY_SECONDS_WHEN_FULL if is_full else TIDY_SECONDS):
        index.forget_all_but(database.write(file_changes.expire, settings.project))
        mark.touch()
