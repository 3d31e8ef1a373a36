"""What a workspace held when it was last looked at, who may be changing it now, and the contents of its versions.

All of that is one SQLite file for each project, whichever database the ledger has. These functions block.
"""

import hashlib
import os
import sqlite3
import stat
import time
from collections.abc import Collection, Iterator
from contextlib import closing, contextmanager, suppress
from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple

from orchestrator.protocol.errors import CrewlineError
from orchestrator.store import workspace
from orchestrator.system import locks

if TYPE_CHECKING:
    from orchestrator.settings.load import Settings

MAX_FILE_BYTES = 20_000_000  # a larger file is listed, but no version of it is kept
MAX_BYTES = 1_000_000_000  # of all the versions of a project
SMALL_BYTES, SPARE = 1_000_000, 0.2  # this share of the room is only for files up to that size
MAX_FILES = 50_000
UNDONE = ".undone"  # in the workspace: what an Undo has replaced
LEFT_OUT = frozenset({".git", "node_modules", "__pycache__", ".venv", "venv", ".cache", ".pytest_cache", ".mypy_cache"})
OWN_FOLDERS = frozenset({".crewline", UNDONE, workspace.OUTPUT_FOLDER})
SETTLED_NS = 2 * 10**9  # a second write within one tick of a file system's clock leaves the same dates
TABLES = """
PRAGMA auto_vacuum = FULL;
CREATE TABLE IF NOT EXISTS files (path TEXT PRIMARY KEY, stamp TEXT, digest TEXT, mode INTEGER);
CREATE TABLE IF NOT EXISTS contents (digest TEXT PRIMARY KEY, content BLOB);
CREATE TABLE IF NOT EXISTS writers (name TEXT PRIMARY KEY, task_id INTEGER, only TEXT);
"""


class Version(NamedTuple):
    digest: str = ""  # empty for a file that is not there
    mode: int = 0

    def wherever(self) -> "Version":
        """What stays the same when the file is moved. Of a stamp, that is all but its last date."""
        return self._replace(digest=self.digest.rsplit(" ", 1)[0])


class Difference(NamedTuple):
    path: str
    old: Version
    new: Version


class Writer(NamedTuple):
    """A step that is under way, and may change files."""

    name: str  # of the file that its process keeps locked
    task_id: int | None
    only: str | None  # the one path that it can change, if that is known


class TooMany(CrewlineError):
    pass


def folder_of(settings: "Settings") -> Path:
    return settings.home / "history" / settings.project


def is_followed(path: str) -> bool:
    parts = path.split("/")
    is_text = path.encode(errors="replace").decode() == path
    is_own = parts[0] in OWN_FOLDERS or parts[-1].startswith(workspace.DRAFT)
    return is_text and not is_own and LEFT_OUT.isdisjoint(parts) and len(path) < workspace.MAX_PATH


@contextmanager
def opened(settings: "Settings") -> Iterator["Index"]:
    """Take this project's turn. What the block notes is saved only if it ends well."""
    (folder := folder_of(settings)).mkdir(mode=0o700, parents=True, exist_ok=True)
    with locks.held(folder / "lock"):
        try:
            with closing(sqlite3.connect(folder / "versions.db")) as connection, connection:
                connection.execute("PRAGMA synchronous = NORMAL")
                if not connection.execute("SELECT 1 FROM sqlite_master WHERE name = 'writers'").fetchone():
                    connection.executescript(TABLES)
                yield Index(connection, settings.team_workspace)
        except sqlite3.Error as error:
            raise CrewlineError(f"{folder} cannot be used ({error}). Check the disk, or delete that folder.") from None


class Index:
    def __init__(self, connection: sqlite3.Connection, root: Path) -> None:
        self._connection, self._sql, self._root = connection, connection.execute, root

    def save(self) -> None:
        """Keep what is noted so far, however the turn ends."""
        self._connection.commit()

    def writers(self) -> list[Writer]:
        return [Writer(*row) for row in self._sql("SELECT * FROM writers")]

    def enter(self, writer: Writer) -> None:
        self._sql("INSERT OR REPLACE INTO writers VALUES (?, ?, ?)", writer)

    def leave(self, writer: Writer) -> None:
        self._sql("DELETE FROM writers WHERE name = ?", (writer.name,))

    def content(self, version: Version) -> bytes | None:
        """The bytes of a version, or None if they were not kept."""
        row = self._sql("SELECT content FROM contents WHERE digest = ?", (version.digest,)).fetchone()
        return row[0] if row else None

    def has(self, version: Version) -> bool:
        return bool(self._sql("SELECT 1 FROM contents WHERE digest = ?", (version.digest,)).fetchone())

    def version(self, path: str) -> Version:
        """A file as it was at the last look."""
        return Version(*self._sql("SELECT digest, mode FROM files WHERE path = ?", (path,)).fetchone() or ())

    def look(self, only: Collection[str] | None = None) -> list[Difference]:
        """What has changed since the last look, among these paths or all. Only a file with new dates is read."""
        if only is None:
            found, known = _walk(self._root), dict(self._sql("SELECT path, stamp FROM files"))
        else:
            found, known = {path: one for path in only if (one := _stat(self._root, path))}, dict.fromkeys(only)
        differences = []
        for path in known.keys() - found.keys():
            differences.append(Difference(path, self.version(path), Version()))
            self._sql("DELETE FROM files WHERE path = ?", (path,))
        touched = [path for path, one in found.items() if known.get(path) != workspace.stamp(one)]
        for path in sorted(touched, key=lambda path: found[path].st_size):  # the small ones first, if room runs out
            is_settled = time.time_ns() - found[path].st_ctime_ns > SETTLED_NS
            differences.append(Difference(path, self.version(path), new := self._keep(path, found[path])))
            stamp = workspace.stamp(found[path]) if is_settled else ""
            self._sql("INSERT OR REPLACE INTO files VALUES (?, ?, ?, ?)", (path, stamp, *new))
        return [one for one in differences if one.old != one.new]

    def forget_all_but(self, needed: Collection[str]) -> None:
        """Drop the contents that are neither needed nor those of a present file."""
        for (digest,) in self._sql("SELECT digest FROM contents EXCEPT SELECT digest FROM files").fetchall():
            if digest not in needed:
                self._sql("DELETE FROM contents WHERE digest = ?", (digest,))

    def size(self) -> int:
        return int(self._sql("PRAGMA page_count").fetchone()[0] * self._sql("PRAGMA page_size").fetchone()[0])

    def _keep(self, path: str, found: os.stat_result) -> Version:
        """Store a file's content. A link, or a file that is too large or unreadable, is known by its dates alone."""
        if stat.S_ISREG(found.st_mode) and found.st_size <= MAX_FILE_BYTES:
            with suppress(CrewlineError):
                content = workspace.read_bytes(self._root, path, MAX_FILE_BYTES)
                version = Version(hashlib.sha256(content).hexdigest(), found.st_mode)
                room = MAX_BYTES if len(content) <= SMALL_BYTES else MAX_BYTES * (1 - SPARE)
                if not self.has(version) and self.size() + len(content) <= room:
                    self._sql("INSERT INTO contents VALUES (?, ?)", (version.digest, content))
                return version
        return Version(workspace.stamp(found), found.st_mode)


def _is_file(found: os.stat_result) -> bool:
    return stat.S_ISREG(found.st_mode) or stat.S_ISLNK(found.st_mode)


def is_direct(root: Path, path: str) -> bool:
    """Whether no link lies on the way to a path."""
    above = Path(path).parent
    return os.path.realpath(root / above) == str(Path(os.path.realpath(root), above))


def _stat(root: Path, path: str) -> os.stat_result | None:
    with suppress(OSError):
        if is_direct(root, path) and _is_file(found := (root / path).lstat()):
            return found
    return None


def _walk(root: Path) -> dict[str, os.stat_result]:
    """Every file that is followed. A link that is swapped in for a folder meanwhile is not entered."""
    files, top = {}, os.path.realpath(root)
    for place, inner, names, folder in os.fwalk(top):
        prefix = f"{place}/"[len(top) + 1 :]
        for name in (*inner, *names):
            with suppress(OSError):
                found = os.stat(name, dir_fd=folder, follow_symlinks=False)
                if _is_file(found) and is_followed(prefix + name):
                    files[prefix + name] = found
        inner[:] = [name for name in inner if is_followed(prefix + name)]
        if len(files) > MAX_FILES:
            raise TooMany(f"The workspace has more than {MAX_FILES:,} files.")
    return files
