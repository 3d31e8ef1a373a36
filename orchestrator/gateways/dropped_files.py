"""Files that other programs drop, and files written for them.

Folders are scanned rather than watched, because change events do not arrive from synced and network folders.
"""

import asyncio
import hashlib
import json
import logging
import os
import secrets
import shutil
import stat
from collections.abc import Awaitable, Callable, Iterable
from contextlib import suppress
from dataclasses import dataclass
from itertools import count
from pathlib import Path

from orchestrator.ledger.upkeep import health
from orchestrator.protocol.errors import CrewlineError
from orchestrator.protocol.text import decode, one_line
from orchestrator.settings.sources import flush_folder
from orchestrator.store.writer import Store

MAX_BYTES = 1_000_000
SET_ASIDE = "set-aside"
UNFINISHED = (".tmp", ".part", ".swp", "~")

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Dropped:
    path: Path
    size: int
    modified: int  # nanoseconds


class Scanner:
    """Finds the files that two scans saw unchanged, since not every writer renames a finished file."""

    def __init__(self) -> None:
        self._before: dict[Path, set[Dropped]] = {}

    def settled(self, folder: Path) -> list[Dropped]:
        found = set()
        with os.scandir(folder) as entries:
            for entry in entries:
                unfinished = entry.name.startswith(".") or entry.name.endswith(UNFINISHED)
                with suppress(FileNotFoundError):
                    if not (unfinished or entry.is_dir(follow_symlinks=False)):
                        state = entry.stat(follow_symlinks=False)
                        found.add(Dropped(Path(entry.path), state.st_size, state.st_mtime_ns))
        same, self._before[folder] = found & self._before.get(folder, set()), found
        return sorted(same, key=lambda one: (len(one.path.name), one.path.name))  # numbers in order


def read(path: Path) -> str:
    """A file's text. Raises FileNotFoundError if it has gone."""
    return _text(_bytes(path))


def _bytes(path: Path) -> bytes:
    """A file's content. A link is not followed, since it could lead to a secret."""
    try:
        with os.fdopen(os.open(path, os.O_RDONLY | os.O_NOFOLLOW | os.O_NONBLOCK), "rb") as file:
            if not stat.S_ISREG(os.fstat(file.fileno()).st_mode):
                raise CrewlineError("It is not an ordinary file.")
            data = file.read(MAX_BYTES + 1)
    except FileNotFoundError:
        raise
    except OSError as error:
        cause = "It is a link." if path.is_symlink() else f"It cannot be read ({error.strerror})."
        raise CrewlineError(cause) from None
    if len(data) > MAX_BYTES:
        raise CrewlineError(f"It has more than {MAX_BYTES:,} bytes.")
    return data


def _text(data: bytes) -> str:
    if (text := decode(data)) is None:
        raise CrewlineError("It is not text. Save it as UTF-8.")
    return text


def write(path: Path, text: str, encoding: str = "utf-8", unless: Callable[[], bool] = lambda: False) -> None:
    """Write a file so that readers see all of it or none, and so that it survives a power cut."""
    draft = path.with_name(f".{secrets.token_hex(8)}.tmp")
    try:
        with draft.open("xb") as file:
            file.write(text.encode(encoding, errors="replace"))
            file.flush()
            os.fsync(file.fileno())
        with suppress(OSError):
            shutil.copymode(path, draft)
        if not unless():
            draft.replace(path)
            flush_folder(path.parent)
    finally:
        draft.unlink(missing_ok=True)


def rewrite(path: Path, change: Callable[[str], str]) -> None:
    """Change a file that others write to as well, keeping its encoding and line ends. If they write in the meantime,
    nothing happens, and the next scan tries again."""

    def present() -> bytes:
        with suppress(FileNotFoundError):
            return _bytes(path)
        return b""

    try:
        before = _text(data := present())
    except CrewlineError as error:
        raise CrewlineError(f"{path.name}: {error}") from None
    if (after := change(before)) != before:
        after = after.replace("\n", "\r\n") if b"\r" in data else after
        write(path, after, json.detect_encoding(data), unless=lambda: present() != data)


def move(path: Path, folder: Path, name: str = "") -> Path:
    """Move a file into a folder. Nothing is overwritten: a name that is taken gets a number."""
    folder.mkdir(parents=True, exist_ok=True)
    wanted = Path(name or path.name)
    names = (wanted.name if n == 1 else f"{wanted.stem[:100]}.{n}{wanted.suffix[:10]}" for n in count(1))
    return path.rename(next(target for one in names if not os.path.lexists(target := folder / one)))


def set_aside(path: Path, folder: Path, reason: str) -> None:
    moved = move(path, folder)
    write(moved.with_name(f"{moved.name[:100]}.why.txt"), f"{reason}\n")


def digest(*parts: object) -> str:
    return hashlib.sha256("\0".join(map(str, parts)).encode(errors="replace")).hexdigest()[:32]


async def each(steps: Iterable[Callable[[], Awaitable[object]]]) -> None:
    """Run every step, even after one fails. The first fault is raised at the end."""
    faults: list[Exception] = []
    for step in steps:
        try:
            await step()
        except (OSError, CrewlineError) as error:
            faults.append(error)
    if faults:
        raise faults[0]


async def keep_up(store: Store, what: str, seconds: float, step: Callable[[], Awaitable[object]]) -> None:
    """Repeat a step for good. A folder that is away or full shows in /status, and stops nothing else."""
    reported: str | None = ""
    while True:
        fault = None
        try:
            await step()
        except OSError as error:
            fault = f"{what} cannot be used: {error.strerror} ({one_line(Path(error.filename or '.').name, 60)})."
        except CrewlineError as error:
            fault = f"{what} cannot be used. {error}"
        if fault != reported and await store.write(health.report, what, reported := fault) and fault:
            log.warning("%s", fault)
        await asyncio.sleep(seconds)
