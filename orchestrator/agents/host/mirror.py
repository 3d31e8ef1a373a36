"""Keeps a project's workspace alike on several machines, through the database.

Each machine remembers the version of each file that it last agreed on. Whichever side has changed since then wins, and
if both have, the other's version is kept beside it.
"""

import asyncio
import fcntl
import hashlib
import json
import logging
import os
import stat
from collections.abc import Iterator
from contextlib import contextmanager, nullcontext, suppress
from pathlib import Path
from typing import NamedTuple

from orchestrator.agents.host import writers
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

MAX_BYTES = 25_000_000
MAX_FILES = 10_000
MEMORY = ".crewline/mirror.json"  # in the workspace, so that one which is wiped is filled anew rather than copied
LEFT_OUT = ("node_modules", "__pycache__")
EVERY_SECONDS = 5.0

log = logging.getLogger(__name__)


class Version(NamedTuple):
    digest: str
    stamp: str = ""  # by which a file is known to be unchanged without reading it


async def sync(store: Store, settings: Settings) -> None:
    if settings.config.workspace.sync:
        await patiently(lambda: asyncio.to_thread(_sync, store.database, settings))


async def run(store: Store, settings: Settings) -> None:
    """Sync now and then, for what people put there or look for. Runs sync by themselves, around each step."""
    while True:
        for project in await store.read(db.projects.all):
            try:
                await sync(store, settings.of(project.name))
            except Exception as error:
                if not (is_outage(error) or isinstance(error, OSError | CrewlineError)):
                    raise
                log.warning("The workspace could not be synced (%s).", type(error).__name__)
        await asyncio.sleep(EVERY_SECONDS)


def _sync(database: Database, settings: Settings) -> None:
    root, project = settings.team_workspace, settings.project
    with (settings.home / f"mirror-{project}.lock").open("a") as turn:
        fcntl.flock(turn, fcntl.LOCK_EX)
        era = str(database.read(guards.RESTORED.get).get("at", ""))
        before, faults = _recall(root, era), []
        agreed, theirs, ours = dict(before), database.read(shared_files.digests, project), _look(root)
        if len(ours) > MAX_FILES:
            faults.append(f"It has more than {MAX_FILES:,} files.")
        new = [path for path in ours if path not in agreed and path not in theirs][: max(0, MAX_FILES - len(agreed))]
        for path in sorted({*agreed, *theirs, *new}, key=lambda path: (theirs.get(path) != GONE, path)):
            with _noting(faults):
                found = ours.get(path) or _stat(root, path)  # a folder that cannot be listed has not been emptied
                base = agreed.get(path, Version(GONE))
                agreed[path] = _settle(database, settings, path, found, base, theirs.get(path))
        if (agreed := {path: one for path, one in agreed.items() if one.digest}) != before:
            with _noting(faults):
                workspace.write_bytes(root, MEMORY, json.dumps({"era": era, "files": agreed}).encode())
        if faults:
            database.write(_tell, project, one_line(faults[0], 300))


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
) -> Version:
    root, project, stamp = settings.team_workspace, settings.project, _stamp(found)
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
    if _stamp(_stat(root, path)) != stamp:  # something wrote to it meanwhile, which the next sync sees
        return base
    with writers.apart(database, settings, [path]) if writers.is_any_under_way(settings) else nullcontext():
        if file.digest:
            workspace.delete_empty_folders(root, path)
            workspace.write_bytes(root, path, file.content, executable=file.executable)
        else:
            workspace.delete(root, path)
    return Version(file.digest, "read it again" if file.digest else "")


def _look(root: Path) -> dict[str, os.stat_result]:
    return {path: found for path, found in workspace.walk(root, ".") if stat.S_ISREG(found.st_mode) and _syncs(path)}


def _syncs(path: str) -> bool:
    parts = path.split("/")
    return path.isprintable() and not parts[-1].startswith(workspace.DRAFT) and set(LEFT_OUT).isdisjoint(parts)


def _stat(root: Path, path: str) -> os.stat_result | None:
    with suppress(FileNotFoundError, NotADirectoryError):
        return None if stat.S_ISDIR((found := (root / path).lstat()).st_mode) else found
    return None


def _stamp(found: os.stat_result | None) -> str:
    return f"{found.st_ino} {found.st_size} {found.st_mtime_ns} {found.st_ctime_ns}" if found else ""


def _recall(root: Path, era: str) -> dict[str, Version]:
    """The versions last agreed on. After a restore there are none, so that no old file replaces a newer unseen."""
    with suppress(CrewlineError, ValueError, TypeError, AttributeError, KeyError):
        if (memory := json.loads(workspace.read_bytes(root, MEMORY)))["era"] == era:
            return {path: Version(*one) for path, one in memory["files"].items()}
    return {}
