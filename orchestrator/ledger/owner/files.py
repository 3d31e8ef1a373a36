"""Looking at a project's workspace."""

import stat
from base64 import b64decode, b64encode
from dataclasses import dataclass
from datetime import UTC, datetime
from itertools import islice
from pathlib import PurePosixPath

from orchestrator.ledger.owner.table import Asker, Effect, OnDisk, operation
from orchestrator.ledger.team.authority import Rank
from orchestrator.protocol.errors import CrewlineError
from orchestrator.protocol.text import one_line
from orchestrator.settings.load import Settings
from orchestrator.store import workspace
from orchestrator.store.tx import Tx

MAX_ENTRIES = 5000  # of one folder
MAX_PAGE = 200


@dataclass(frozen=True)
class Entry:
    name: str
    path: str
    is_folder: bool
    size: int
    changed_at: datetime


@dataclass(frozen=True)
class Listing:
    path: str  # empty for the workspace itself
    is_folder: bool  # if not, the one entry is the file at that path
    entries: list[Entry]
    total: int
    complete: bool  # False if the folder holds more than can be listed


@dataclass(frozen=True)
class FileContent:
    name: str
    base64: str

    @property
    def data(self) -> bytes:
        return b64decode(self.base64)


@operation(Effect.LOOK, "/files", Rank.SCRIPT)
def list_files(tx: Tx, asker: Asker, path: str = "", offset: int = 0, limit: int = 50) -> OnDisk[Listing]:
    """List a folder of the workspace: its folders by name, and then its files, newest first."""
    if offset < 0 or not 0 < limit <= MAX_PAGE:
        raise CrewlineError(f"offset starts at 0, and limit is 1 to {MAX_PAGE}.")
    return OnDisk(asker.project, lambda settings: _listing(settings, path, offset, limit))


@operation(Effect.LOOK, "/files/content", Rank.SCRIPT)
def get_file(tx: Tx, asker: Asker, path: str) -> OnDisk[FileContent]:
    """Get a workspace file of up to 50 MB, with any secrets taken out."""

    def read(settings: Settings) -> FileContent:
        data = workspace.without_secrets(workspace.read_bytes(settings.workspace, path), settings.redact)
        return FileContent(one_line(settings.redact(PurePosixPath(path).name)) or "file", b64encode(data).decode())

    return OnDisk(asker.project, read)


def _listing(settings: Settings, path: str, offset: int, limit: int) -> Listing:
    place, is_folder, inside = workspace.look(settings.workspace, path)
    found = list(islice(inside, MAX_ENTRIES + 1))
    entries = [
        Entry(PurePosixPath(at).name, at, stat.S_ISDIR(one.st_mode), one.st_size, _time(one.st_mtime))
        for at, one in found[:MAX_ENTRIES]
        if (stat.S_ISDIR(one.st_mode) or stat.S_ISREG(one.st_mode)) and _may_show(settings, at)
    ]
    entries.sort(key=lambda one: (False, 0) if one.is_folder else (True, -one.changed_at.timestamp()))
    return Listing(place, is_folder, entries[offset : offset + limit], len(entries), len(found) <= MAX_ENTRIES)


def _may_show(settings: Settings, path: str) -> bool:
    """Crewline's own files are left out, and so is a name that is no text or that holds a secret."""
    is_text = path.encode(errors="replace").decode() == path
    return is_text and not PurePosixPath(path).name.startswith(".crewline") and settings.redact(path) == path


def _time(seconds: float) -> datetime:
    """A program can give a file any time, also one that no date can hold."""
    return datetime.fromtimestamp(min(max(seconds, 0), 2**33), UTC)
