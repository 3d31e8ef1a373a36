"""Keeps a project's workspace alike on several machines, through the database.

Each machine remembers the version of each file that it last agreed on. Whichever side has changed since then wins, and
if both have, the other's version is kept beside it.
"""

import asyncio
import hashlib
import logging
import os
import stat
import time
from collections.abc import Collection, Iterator
from contextlib import contextmanager, nullcontext
from pathlib import Path

from orchestrator.agents.host import writers
from orchestrator.agents.host.agreed import Agreed, Version, stat_of
from orchestrator.ledger.journal import events
from orchestrator.ledger.money import guards
from orchestrator.ledger.team import shared_files
from orchestrator.ledger.team.shared_files import GONE
from orchestrator.protocol.errors import CrewlineError
from orchestrator.protocol.text import one_line
from orchestrator.settings.load import Settings
from orchestrator.store import schema as db
from orchestrator.store import workspace
from orchestrator.store.backends import is_outage
from orchestrator.store.database import Database
from orchestrator.store.schema import File
from orchestrator.store.states import EventKind
from orchestrator.store.tx import Tx
from orchestrator.store.writer import Store, patiently
from orchestrator.system import locks

MAX_BYTES = 25_000_000
MAX_FILES = 10_000
LEFT_OUT = ("node_modules", "__pycache__")
EVERY_SECONDS = 5.0
LONGEST_PAUSE_SECONDS = 120.0
IDLE_SHARE = 0.003  # of its time, at most, an idle machine spends on looking through its workspaces

log = logging.getLogger(__name__)
_known: dict[Path, Agreed] = {}  # by workspace


async def sync(store: Store, settings: Settings, only: Collection[str] | None = None) -> None:
    """Take in what other machines have changed, and hand in our changes: all, or those of the files `only`."""
    if settings.config.workspace.sync:
        await patiently(lambda: asyncio.to_thread(_sync, store.database, settings, only))


async def run(store: Store, settings: Settings) -> None:
    """Sync now and then, for what people put there or look for. Runs sync by themselves, around each step."""
    look_at = 0.0
    while True:
        began = time.monotonic()
        for project in await store.glance(db.projects.all):
            try:
                await sync(store, settings.of(project.name), None if began >= look_at else ())
            except Exception as error:
                if not (is_outage(error) or isinstance(error, OSError | CrewlineError)):
                    raise
                log.warning("The workspace could not be synced (%s).", type(error).__name__)
        if began >= look_at:
            look_at = began + min((time.monotonic() - began) / IDLE_SHARE, LONGEST_PAUSE_SECONDS)
        await asyncio.sleep(EVERY_SECONDS)


def _sync(database: Database, settings: Settings, only: Collection[str] | None = None) -> None:
    root, project, faults = settings.team_workspace, settings.project, list[str]()
    with locks.held(settings.home / f"mirror-{project}.lock"):
        known = database.read(_caught_up, root, project)
        agreed, theirs, changes = known.files, known.theirs, dict[str, Version]()
        changed = _changed(root, agreed, only, faults)
        new = [path for path in changed if path not in agreed and path not in theirs]
        known.unsettled |= set(changed) - set(new[max(0, MAX_FILES - len(agreed)) :])
        try:
            for path in sorted(known.unsettled, key=lambda path: (theirs.get(path) != GONE, path)):
                with _noting(faults):
                    base = agreed.get(path, Version(GONE))
                    if now := _settle(database, settings, path, stat_of(root, path), base, theirs.get(path)):
                        known.unsettled.discard(path)
                        changes |= {path: now} if now != base else {}
        finally:
            with _noting(faults):
                if changes:
                    known.note(changes)
        if faults:
            database.write(_tell, project, one_line(faults[0], 300))


def _caught_up(tx: Tx, root: Path, project: str) -> Agreed:
    era = str(guards.RESTORED.get(tx).get("at", ""))
    if (known := _known.get(root)) is None or not known.is_current(era):
        known = _loaded(root, era)
    news, newest = shared_files.digests(tx, project, known.cursor)
    # A row goes only when a newer takes its place, so either means that the database has been emptied.
    if newest < known.cursor or (known.files and not news and not shared_files.has_any(tx, project)):
        known = _loaded(root, era)
        news, newest = shared_files.digests(tx, project)
    known.cursor = newest
    known.theirs |= news
    known.unsettled.update(news)
    return known


def _loaded(root: Path, era: str) -> Agreed:
    known = _known[root] = Agreed(root, era)
    known.load()
    return known


def _changed(root: Path, agreed: dict[str, Version], only: Collection[str] | None, faults: list[str]) -> list[str]:
    """The files that may have changed here."""
    if only is not None:
        return [path for path in only if _syncs(path) and not any(part[0] == "." for part in path.split("/")[:-1])]
    entries = workspace.walk(root, ".")
    ours = {path: workspace.stamp(found) for path, found in entries if stat.S_ISREG(found.st_mode) and _syncs(path)}
    if len(ours) > MAX_FILES:
        faults.append(f"It has more than {MAX_FILES:,} files.")
    changed = [path for path, stamp in ours.items() if path not in agreed or agreed[path].stamp != stamp]
    return [*changed, *(agreed.keys() - ours.keys())]


def _tell(tx: Tx, project: str, fault: str) -> None:
    headline = f"⚠️ The workspace on {os.uname().nodename} is not wholly synced"
    once = f"sync:{os.uname().nodename}:{tx.now:%F}"
    events.announce(tx, project, EventKind.SYNC, headline, fault, once=once)


@contextmanager
def _noting(faults: list[str]) -> Iterator[None]:
    try:
        yield
    except (CrewlineError, OSError) as error:
        faults.append(str(error))


def _settle(
    database: Database, settings: Settings, path: str, found: os.stat_result | None, base: Version, theirs: str | None
) -> Version | None:
    root, project, stamp = settings.team_workspace, settings.project, workspace.stamp(found)
    unchanged = stamp == base.stamp and theirs is not None
    content = workspace.read_bytes(root, path, MAX_BYTES) if found and not unchanged else b""
    executable = bool(found and found.st_mode & stat.S_IXUSR)
    digest = hashlib.sha256(content).hexdigest() + ("x" if executable else "") if found else GONE
    if unchanged:
        digest = base.digest
    if digest == (theirs or GONE):
        return Version(digest, stamp)
    if digest != base.digest or theirs is None:
        file = File(project=project, path=path, digest=digest, content=content, executable=executable)
        if database.write(shared_files.offer, file, base.digest):
            return Version(digest, stamp)
    file = database.read(shared_files.fetch, project, path)
    if workspace.stamp(stat_of(root, path)) != stamp:  # something wrote to it meanwhile, so the next sync tries again
        return None
    with writers.apart(database, settings, [path]) if writers.is_any_under_way(settings) else nullcontext():
        if file.digest:
            workspace.delete_empty_folders(root, path)
            workspace.write_bytes(root, path, file.content, executable=file.executable)
        else:
            workspace.delete(root, path)
    return Version(file.digest, "read it again" if file.digest else "")


def _syncs(path: str) -> bool:
    parts = path.split("/")
    return path.isprintable() and not parts[-1].startswith(workspace.DRAFT) and set(LEFT_OUT).isdisjoint(parts)
